//! Snapshots on this machine: a manifest for each, and contents filed under their checksum and shared between them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::base::error::{Problem, suggest};
use crate::base::files;
use crate::base::format;
use crate::clients::s3::Object;
use crate::stack::is_dns_name;
use crate::state::Project;

pub const FORMAT: u64 = 1;
pub const PARALLEL_OBJECTS: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Content {
    #[serde(deserialize_with = "files::checksum")]
    pub sha256: String,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub object: Object,
    #[serde(flatten)]
    pub content: Content,
    /// As the store had it, to tell without reading an object that it is unchanged.
    pub etag: String,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u64,
    /// In RFC 3339.
    pub saved: String,
    /// A plain SQL dump of the metastore's database, if the stack had one.
    pub database: Option<Content>,
    pub buckets: BTreeSet<String>,
    pub objects: Vec<Entry>,
}

impl Manifest {
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        self.objects.iter().map(|entry| &entry.content).chain(&self.database)
    }
}

pub struct Store {
    folder: PathBuf,
    /// What this command has written, or read back and found whole.
    verified: RefCell<BTreeSet<Content>>,
}

/// Content on its way in.
pub struct Incoming {
    file: NamedTempFile,
    hasher: Sha256,
    size: u64,
}

impl Incoming {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(self.file.write_all(bytes)?)
    }
}

impl Store {
    pub fn of(project: &Project) -> Self {
        Self { folder: project.folders.snapshots(&project.stack.name), verified: RefCell::default() }
    }

    /// Held while anything is added or deleted.
    pub async fn lock(&self) -> Result<std::fs::File> {
        files::create_dir_with_mode(&self.folder, 0o700)?;
        let lock = files::lock(&self.folder.join("lock"), || {}).await?;
        files::remove_dir(&self.scratch())?;
        [self.scratch(), self.folder.join("contents")].iter().try_for_each(fs_err::create_dir_all)?;
        Ok(lock)
    }

    pub fn scratch(&self) -> PathBuf {
        self.folder.join("incoming")
    }

    pub fn path(&self, content: &Content) -> PathBuf {
        self.folder.join("contents").join(&content.sha256)
    }

    fn manifest_path(&self, name: &str) -> Result<PathBuf> {
        if !is_dns_name(name, 1..=100, "._-") {
            bail!(Problem::input(format!(
                "`{name}` cannot name a snapshot; use lower-case letters, digits, and inner dots and dashes"
            )));
        }
        Ok(self.folder.join(format!("{name}.json")))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.manifest_path(name)?.exists())
    }

    pub fn names(&self) -> Result<BTreeSet<String>> {
        let entries =
            files::if_present(fs_err::read_dir(&self.folder))?.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect())
    }

    pub fn read(&self, name: &str) -> Result<Manifest> {
        match format::read(&self.manifest_path(name)?, FORMAT)? {
            Some(manifest) => Ok(manifest),
            None => bail!(Problem::input(format!("no snapshot `{name}`; {}", suggest(name, self.names()?)))),
        }
    }

    pub fn begin(&self) -> Result<Incoming> {
        Ok(Incoming { file: NamedTempFile::new_in(self.scratch())?, hasher: Sha256::new(), size: 0 })
    }

    pub async fn finish(&self, Incoming { file, hasher, size }: Incoming) -> Result<Content> {
        let content = Content { sha256: hex::encode(hasher.finalize()), size };
        let path = self.path(&content);
        files::blocking(move || {
            file.as_file().sync_all()?;
            Ok(file.persist(path).map(drop)?)
        })
        .await?;
        self.verified.borrow_mut().insert(content.clone());
        Ok(content)
    }

    pub async fn add_file(&self, path: &Path) -> Result<Content> {
        let content = Content { sha256: files::sha256_of_file(path).await?, size: fs_err::metadata(path)?.len() };
        fs_err::File::open(path)?.sync_all()?;
        fs_err::rename(path, self.path(&content))?;
        self.verified.borrow_mut().insert(content.clone());
        Ok(content)
    }

    /// The snapshot exists from this moment, and not before.
    pub fn commit(&self, name: &str, manifest: &Manifest) -> Result<()> {
        fs_err::File::open(self.folder.join("contents"))?.sync_all()?;
        files::write_json(&self.manifest_path(name)?, manifest)
    }

    pub async fn is_whole(&self, content: &Content) -> bool {
        if self.verified.borrow().contains(content) {
            return true;
        }
        let is_whole = files::sha256_of_file(&self.path(content)).await.is_ok_and(|sum| sum == content.sha256);
        self.verified.borrow_mut().extend(is_whole.then(|| content.clone()));
        is_whole
    }

    pub async fn require_whole(&self, manifest: &Manifest) -> Result<()> {
        let contents = stream::iter(manifest.contents().collect::<BTreeSet<_>>()).map(Ok);
        let check = async |content| {
            ensure!(self.is_whole(content).await, "{} is missing or damaged", self.path(content).display());
            Ok(())
        };
        contents.try_for_each_concurrent(PARALLEL_OBJECTS, check).await
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        fs_err::remove_file(self.manifest_path(name)?)?;
        self.collect_garbage()
    }

    /// Keeps everything while any manifest is unreadable, since it may need any of it.
    pub fn collect_garbage(&self) -> Result<()> {
        let mut needed = BTreeSet::new();
        for name in self.names()? {
            let Ok(manifest) = self.read(&name) else { return Ok(()) };
            needed.extend(manifest.contents().map(|content| self.path(content)));
        }
        for entry in fs_err::read_dir(self.folder.join("contents"))? {
            Some(entry?.path()).filter(|path| !needed.contains(path)).into_iter().try_for_each(fs_err::remove_file)?;
        }
        Ok(())
    }
}
