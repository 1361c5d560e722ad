//! What each stack uses of a cache, and what is left over. The records are in the cache, which stacks of several homes
//! may share.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Packages, Runtime, conda};
use crate::base::{files, format};

const FORMAT: u64 = 1;
const RECORDS: &str = "usage";
/// All that is in these can be downloaded or built again.
const PRUNABLE: [&str; 4] = ["runtimes", "downloads", "unpacked", "pypi"];

/// Of one stack on one target.
#[derive(Serialize, Deserialize)]
pub struct Usage {
    version: u64,
    /// The record counts for as long as this folder has the state of this stack.
    pub state_folder: PathBuf,
    pub stack_id: String,
    /// Within the cache.
    pub paths: BTreeSet<PathBuf>,
    pub images: BTreeSet<String>,
    /// Those of `images` that are built for the user's own services.
    pub own_images: BTreeSet<String>,
}

impl Usage {
    pub fn new(state_folder: PathBuf, stack_id: String) -> Self {
        Self {
            version: FORMAT,
            state_folder,
            stack_id,
            paths: BTreeSet::new(),
            images: BTreeSet::new(),
            own_images: BTreeSet::new(),
        }
    }

    pub fn path(cache: &Path, name: &str) -> PathBuf {
        cache.join(RECORDS).join(name).with_added_extension("json")
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        format::read(path, FORMAT)
    }

    /// Each with its file.
    pub fn all(cache: &Path) -> Result<Vec<(PathBuf, Self)>> {
        let paths =
            files::entries(&cache.join(RECORDS))?.filter(|path| path.extension().is_some_and(|end| end == "json"));
        paths.filter_map(|path| Self::read(&path).map(|usage| Some((path, usage?))).transpose()).collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.paths.extend(other.paths);
        self.images.extend(other.images);
        self.own_images.extend(other.own_images);
    }
}

/// LAKEHOUSE_CACHE may name a folder that has a `downloads/` of the user's own.
fn is_ours(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let last_word = name.trim_end_matches(".deleted").rsplit('-').next().unwrap_or_default();
    let is_digest = [16, 64].contains(&last_word.len()) && last_word.chars().all(|c| c.is_ascii_hexdigit());
    let is_unpacked =
        folder.parent().is_some_and(|above| above.ends_with("unpacked")) && folder.join("info/index.json").exists();
    folder.is_dir() && (is_digest || is_unpacked)
}

/// The folders of a cache that none of `usages` names.
pub fn unused(cache: &Path, usages: &[Usage]) -> Result<Vec<PathBuf>> {
    let used: BTreeSet<_> = usages.iter().flat_map(|usage| &usage.paths).map(|path| cache.join(path)).collect();
    let mut unused = Vec::new();
    for folder in PRUNABLE {
        unused.extend(files::entries(&cache.join(folder))?.filter(|path| is_ours(path) && !used.contains(path)));
    }
    Ok(unused)
}

/// Commands share this lock while they use the cache, and `stacks prune` takes it alone.
pub fn lock_path(cache: &Path) -> PathBuf {
    cache.join("in-use")
}

impl Packages {
    /// Keeps `stacks prune` away until this is dropped. A cache that cannot be written to cannot be pruned either.
    pub(super) async fn hold_cache(&self) {
        let path = lock_path(&self.cache);
        let share = move || {
            fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
            let file = File::options().create(true).append(true).open(path)?;
            file.lock_shared()?;
            Ok(file)
        };
        self.cache_lock.get_or_init(async || files::blocking(share).await.ok()).await;
    }

    /// Every folder that the runtime has, or may come to have, within the cache.
    pub fn paths_of(&self, runtime: &Runtime) -> Vec<PathBuf> {
        let conda = &runtime.solution.conda;
        let downloads = conda.values().chain(runtime.maven.values()).map(|pin| format!("downloads/{}", pin.sha256));
        let unpacked = conda.keys().map(|file| {
            format!("unpacked/{}", conda::file_name(file).trim_end_matches(".conda").trim_end_matches(".tar.bz2"))
        });
        let wheels = self.wheels_folder(runtime).and_then(|path| Some(path.strip_prefix(&self.cache).ok()?.to_owned()));
        downloads.chain(unpacked).map(PathBuf::from).chain(wheels).chain([runtime.prefix_in(Path::new(""))]).collect()
    }
}
