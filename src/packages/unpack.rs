//! Unpacking the `.tar.gz` and `.zip` distributions that Maven serves.

use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let reader = BufReader::with_capacity(1 << 20, fs_err::File::open(archive)?);
    if archive.extension().is_some_and(|extension| extension == "zip") {
        zip::ZipArchive::new(reader)?.extract(folder)?;
    } else {
        tar::Archive::new(flate2::bufread::GzDecoder::new(reader)).unpack(folder)?;
    }
    Ok(())
}
