//! Unpacking the `.tar.gz` and `.zip` distributions that Maven serves.

use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

const SIZE_LIMIT: u64 = 8 << 30;

/// Puts the contents of the archive's single top folder into `folder`; all of them if `only` is empty.
pub fn top_folder(archive: &Path, only: &[PathBuf], folder: &Path) -> Result<()> {
    // All of it is unpacked first, because what is kept may be a hard link to what is not.
    let staging = tempfile::tempdir_in(folder)?;
    unpack(archive, staging.path()).with_context(|| format!("cannot unpack {}", archive.display()))?;
    let top = fs_err::read_dir(staging.path())?.next().context("the archive is empty")??.path();
    let kept = match only {
        [] => fs_err::read_dir(&top)?.map(|entry| Ok(entry?.file_name().into())).collect::<Result<_>>()?,
        _ => only.to_vec(),
    };
    for path in kept {
        let destination = folder.join(&path);
        fs_err::create_dir_all(destination.parent().unwrap_or(folder))?;
        fs_err::rename(top.join(path), destination)?;
    }
    Ok(())
}

/// Both readers keep every entry within `folder`.
fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let reader = BufReader::with_capacity(1 << 20, fs_err::File::open(archive)?);
    let too_large = || anyhow!("it holds more than the limit of {} GiB", SIZE_LIMIT >> 30);
    if archive.extension().is_some_and(|extension| extension == "zip") {
        let mut archive = zip::ZipArchive::new(reader)?;
        ensure!(archive.decompressed_size().is_none_or(|size| size <= SIZE_LIMIT.into()), too_large());
        return Ok(archive.extract(folder)?);
    }
    let mut archive = tar::Archive::new(flate2::bufread::GzDecoder::new(reader));
    let mut size = 0u64;
    for entry in archive.entries()? {
        let mut entry = entry?;
        size = size.saturating_add(entry.size());
        ensure!(size <= SIZE_LIMIT, too_large());
        ensure!(entry.unpack_in(folder)?, "{} leads out of it", entry.path()?.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn refusal(name: &str, size: u64) -> String {
        let folder = tempfile::tempdir().unwrap();
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        let archive = folder.path().join("a.tar.gz");
        flate2::write::GzEncoder::new(std::fs::File::create(&archive).unwrap(), Default::default())
            .write_all(header.as_bytes())
            .unwrap();
        format!("{:#}", top_folder(&archive, &[], folder.path()).unwrap_err())
    }

    #[test]
    fn an_archive_can_neither_leave_its_folder_nor_fill_the_disk() {
        assert!(refusal("top/../../escaped", 0).contains("leads out of it"));
        assert!(refusal("top/huge", SIZE_LIMIT + 1).contains("more than the limit of 8 GiB"));
    }
}
