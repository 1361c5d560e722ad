use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::base::embedded::{STACK_FILE, STACKS, STARTER_FILES};
use crate::base::error::Problem;
use crate::base::events::Reporter;
use crate::base::files;
use crate::stack::{FILE_NAMES, schema, to_dns_name};

/// State and data are kept outside the project, so only these can land in it.
const IGNORED: &str = "\
# `lakehouse env --format dotenv` and `--format pyiceberg` print the stack's secrets.
.env
.pyiceberg.yaml
# `lakehouse render` writes credentials.
credentials.json
secrets.yaml
__pycache__/
";

/// Write a starter project: a stack file, its lock, two jobs and sample data
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse init my-project")]
pub struct Init {
    /// The project's folder, which also names the stack
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Init {
    pub fn run(self, reporter: &Reporter) -> Result<()> {
        write_project(&self.dir, reporter)?;
        reporter.note("Next, in that folder: lakehouse up");
        Ok(())
    }
}

pub fn write_project(folder: &Path, reporter: &Reporter) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    let folder = fs_err::canonicalize(folder)?;
    let name = stack_name(&folder.file_name().unwrap_or_default().to_string_lossy());
    let name_line = format!("name: {}", serde_saphyr::to_string(&name)?);
    let stacks = STACKS.map(|(file, text)| (file, text.replacen("name: dev\n", &name_line, 1)));
    let schema_file = format!("stacks/{}", schema::FILE_NAME);
    let schema = schema::text();
    let stacks = stacks.iter().map(|(file, text)| (*file, text.as_bytes()));
    let contents: Vec<_> =
        STARTER_FILES.into_iter().chain([(&*schema_file, schema.as_bytes())]).chain(stacks).collect();

    let exists = |file: &str| folder.join(file).symlink_metadata().is_ok();
    let differs = |(file, bytes): &&(&str, &[u8])| {
        exists(file) && std::fs::read(folder.join(file)).ok().as_deref() != Some(bytes)
    };
    let kept: Vec<_> = contents.iter().filter(differs).map(|(file, _)| *file).collect();
    let is_a_project =
        |file: &&str| (*file == STACK_FILE && kept.contains(file)) || (*file != STACK_FILE && exists(file));
    if let Some(file) = FILE_NAMES.into_iter().find(is_a_project) {
        bail!(
            Problem::input(format!("{} already exists", folder.join(file).display()))
                .hint("name a new folder: `lakehouse init DIR`")
        );
    }
    // A starter manifest must not come to run the user's program of the same name, nor the other way round.
    let is_wanted = |file: &str| !exists(file) && !kept.iter().any(|kept| is_same_job(kept, file));
    write_ignore_file(&folder, reporter)?;
    for (file, bytes) in contents.iter().filter(|(file, _)| is_wanted(file)) {
        files::write_atomically(&folder.join(file), bytes, files::PUBLIC)?;
    }
    if !kept.is_empty() {
        reporter.note(&format!("Left as they are: {}", kept.join(", ")));
    }
    reporter.note(&format!("Wrote stack {name} to {}", folder.display()));
    Ok(())
}

fn is_same_job(one: &str, other: &str) -> bool {
    one.starts_with("jobs/") && Path::new(one).with_extension("") == Path::new(other).with_extension("")
}

/// One that is there already is the user's.
fn write_ignore_file(folder: &Path, reporter: &Reporter) -> Result<()> {
    let path = folder.join(".gitignore");
    if path.symlink_metadata().is_err() {
        return files::write_atomically(&path, IGNORED, files::PUBLIC);
    }
    let present = std::fs::read_to_string(path).unwrap_or_default();
    let wanted = IGNORED.lines().filter(|line| !line.starts_with('#'));
    let missing = Vec::from_iter(wanted.filter(|line| !present.lines().any(|known| known.trim() == *line)));
    if !missing.is_empty() {
        reporter.note(&format!("Consider adding to your .gitignore: {}", missing.join(" ")));
    }
    Ok(())
}

fn stack_name(folder: &str) -> String {
    Some(to_dns_name(folder)).filter(|name| !name.is_empty()).unwrap_or_else(|| "lakehouse".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_folder_gives_a_valid_name(folder in "[a-zA-Z0-9é _.-]{0,60}") {
            prop_assert!(crate::stack::is_dns_name(&stack_name(&folder), 1..=30, "-"));
        }
    }
}
