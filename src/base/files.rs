//! Writing, locking and hashing files so that a crash or a second command does no harm.

use std::collections::HashMap;
use std::fs::{File, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use walkdir::os::unix::MetadataExt as _;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

/// Readers see the old contents or the new, never a mixture.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let folder = path.parent().context("a file needs a folder")?;
    fs_err::create_dir_all(folder)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_ref())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, serde_json::to_vec_pretty(value)?, PRIVATE)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if_present(fs_err::read(path))?
        .map(|bytes| serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display())))
        .transpose()
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The paths in a folder. One that does not exist has none.
pub fn entries(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    Ok(if_present(fs_err::read_dir(folder))?.into_iter().flatten().flatten().map(|entry| entry.path()))
}

pub fn create_dir_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::create_dir_all(path)?;
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub fn remove_dir(path: &Path) -> io::Result<()> {
    if_present(fs_err::remove_dir_all(path)).map(drop)
}

/// Renames it first, so that an interruption leaves no half of it under its name.
pub fn remove_dir_atomically(path: &Path) -> io::Result<()> {
    let doomed = path.with_added_extension("deleted");
    remove_dir(&doomed)?;
    if_present(fs_err::rename(path, &doomed))?;
    remove_dir(&doomed)
}

/// Counts a file with several links once, and only if all of them are within `folders`.
pub fn size_on_disk(folders: &[PathBuf]) -> u64 {
    let entries = folders.iter().flat_map(walkdir::WalkDir::new).flatten().filter(|entry| !entry.file_type().is_dir());
    let mut links_seen = HashMap::<_, u64>::new();
    let last_links = entries.filter_map(|entry| std::fs::symlink_metadata(entry.path()).ok()).filter(|file| {
        let seen = links_seen.entry((file.dev(), file.ino())).or_default();
        *seen += 1;
        *seen == file.nlink()
    });
    last_links.map(|file| file.blocks() * 512).sum()
}

/// Replaces files rather than writing through them, since they may be hard links into a cache.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(copy)?;
        } else {
            if_present(fs_err::remove_file(&copy))?;
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Reads a checksum that names a file or folder, and so must be nothing else.
pub fn checksum<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let mut bytes = [0; 32];
    hex::decode_to_slice(<String as serde::Deserialize>::deserialize(deserializer)?, &mut bytes)
        .map_err(|_| serde::de::Error::custom("a SHA-256 checksum is 64 hexadecimal digits"))?;
    Ok(hex::encode(bytes))
}

/// A short name for a value, which changes whenever the value does.
pub fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("our own types have only string keys");
    sha256(json)[..16].to_owned()
}

pub async fn sha256_of_file(path: &Path) -> Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, fs_err::File::open(path)?);
    blocking(move || {
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(hex::encode(hasher.finalize()))
    })
    .await
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// An exclusive lock, held until every copy of the returned file is closed.
pub async fn lock(path: &Path, on_wait: impl FnOnce()) -> Result<File> {
    let mut on_wait = Some(on_wait);
    loop {
        fs_err::create_dir_all(path.parent().context("a lock needs a folder")?)?;
        let file: File = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into();
        match file.try_lock() {
            // The last holder may have deleted the file, and a lock on a deleted file excludes nobody.
            Ok(()) if file.metadata()?.nlink() > 0 => return Ok(file),
            Ok(()) => continue,
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
        if let Some(on_wait) = on_wait.take() {
            on_wait();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub fn is_locked(path: &Path) -> Result<bool> {
    let Some(file) = if_present(fs_err::File::open(path))? else { return Ok(false) };
    match file.file().try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// For files that another user will run, whatever the umask they were written under.
pub fn open_to_all(folder: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        let mode = entry.metadata()?.mode();
        let opened = mode | if mode & 0o100 == 0 { 0o044 } else { 0o055 };
        if opened != mode && !entry.path_is_symlink() {
            fs_err::set_permissions(entry.path(), Permissions::from_mode(opened))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reader_keeps_the_old_contents_while_new_ones_are_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        write_atomically(&path, "old and long", PRIVATE).unwrap();
        let mut reader = File::open(&path).unwrap();
        let mut seen = String::new();
        write_atomically(&path, "new", PRIVATE).unwrap();
        reader.read_to_string(&mut seen).unwrap();
        assert_eq!([seen, fs_err::read_to_string(path).unwrap()], ["old and long", "new"]);
    }
}
