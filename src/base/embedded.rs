//! The files that ship inside the binary.

use include_dir::{Dir, include_dir};

pub static VALUES: Dir = include_dir!("$CARGO_MANIFEST_DIR/values");
pub static SERVICE_CHART: Dir = include_dir!("$CARGO_MANIFEST_DIR/charts/service");
pub static IMAGE_RECIPE: Dir = include_dir!("$CARGO_MANIFEST_DIR/images");
pub static RUNTIME_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/runtime");

pub const DEFAULT_LOCK: &str = include_str!("../../stacks/lakehouse.lock");
pub const STACK_FILE: &str = "stacks/lakehouse.yaml";
pub const MINIMAL_STACK_FILE: &str = "stacks/minimal.yaml";
/// The default goes last, as its presence is what makes a folder a project.
pub const STACKS: [(&str, &str); 2] = [
    (MINIMAL_STACK_FILE, include_str!("../../stacks/minimal.yaml")),
    (STACK_FILE, include_str!("../../stacks/lakehouse.yaml")),
];

macro_rules! with_contents {
    ($($path:literal),* $(,)?) => { [$(($path, include_bytes!(concat!("../../", $path)))),*] };
}

/// A new project, apart from its stack files.
pub const STARTER_FILES: [(&str, &[u8]); 8] = with_contents![
    "data/README.md",
    "data/make_sample.py",
    "data/yellow_sample.parquet",
    "jobs/main_iceberg.py",
    "jobs/main_iceberg.yaml",
    "jobs/spark_pi.py",
    "jobs/spark_pi.yaml",
    "stacks/lakehouse.lock",
];

/// Changes whenever a file in the folder does.
pub fn digest(folder: &Dir) -> String {
    let files = folder.files().map(|file| crate::base::files::sha256(file.contents()));
    crate::base::files::sha256(files.chain(folder.dirs().map(digest)).collect::<String>())
}
