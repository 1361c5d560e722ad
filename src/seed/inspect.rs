//! Hashes a source file and reads its footer, unless it is known not to have changed since that was last done.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::footer::Footer;
use crate::base::error::Problem;
use crate::base::files;
use crate::stack::seed::FileFormat;

const FILES_PER_TASK: usize = 64;
const PARALLEL_TASKS: usize = 8;
/// File times are coarse, so a file written this recently could change again without them changing.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Result<Self> {
        let file = fs_err::metadata(path)?;
        Ok(Self { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    stamp: Stamp,
    /// XXH3, which only has to notice a change, and is several times quicker than SHA-256.
    pub hash: String,
    pub footer: Option<Footer>,
}

pub struct SourceFile {
    pub path: PathBuf,
    /// Its key in the bucket, or for a table its path within the source.
    pub name: String,
    pub facts: Facts,
}

impl SourceFile {
    pub fn size(&self) -> u64 {
        self.facts.stamp.size
    }

    pub fn require_unchanged(&self) -> Result<()> {
        ensure!(
            Stamp::of(&self.path)? == self.facts.stamp,
            "{} changed while it was being loaded; seed it again",
            self.name
        );
        Ok(())
    }
}

/// A file has the wrong contents. It hides the hint and exit status of `error`, so report that in its place.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
pub struct Refused {
    pub path: PathBuf,
    pub error: anyhow::Error,
}

fn is_web_page(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    ["<!doctype html", "<html", "<?xml"]
        .iter()
        .any(|mark| start.get(..mark.len()).is_some_and(|own| own.eq_ignore_ascii_case(mark.as_bytes())))
}

fn inspect(path: &Path, name: &str, format: Option<FileFormat>, known: Option<&Facts>) -> Result<Facts> {
    let stamp = Stamp::of(path)?;
    let is_parquet = format == Some(FileFormat::Parquet);
    if let Some(known) = known.filter(|known| known.stamp == stamp && known.footer.is_some() == is_parquet) {
        return Ok(known.clone());
    }
    let file = fs_err::File::open(path)?;
    let refused = |error| Refused { path: path.to_owned(), error };
    let footer = is_parquet.then(|| Footer::read(file.file())).transpose().with_context(|| {
        Problem::input(format!("{name} is not a whole Parquet file"))
            .hint("it may have been cut short, or be an error page saved under that name")
    });
    let footer = footer.map_err(refused)?;
    let mut reader = BufReader::with_capacity(stamp.size.clamp(1, 1 << 18) as usize, fs_err::File::open(path)?);
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    if format.is_some() && is_web_page(reader.fill_buf()?) {
        let problem = Problem::input(format!("{name} is a web page, not data"));
        bail!(refused(problem.hint("it may be an error page saved under that name").into()));
    }
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(Facts { stamp, hash: format!("{:032x}", hasher.digest128()), footer })
}

/// `found` has each file's path, its name, and its format. `memo` is a cache, and may be lost at any time.
pub async fn all(found: Vec<(PathBuf, String, Option<FileFormat>)>, memo: &Path) -> Result<Vec<SourceFile>> {
    let known: Arc<HashMap<String, Facts>> = Arc::new(files::read_json(memo).ok().flatten().unwrap_or_default());
    let settled = (SystemTime::now() - SETTLING).duration_since(SystemTime::UNIX_EPOCH)?.as_secs().cast_signed();
    let tasks = found.chunks(found.len().div_ceil(PARALLEL_TASKS).clamp(1, FILES_PER_TASK)).map(|chunk| {
        let chunk = chunk.to_vec();
        let known = known.clone();
        files::blocking(move || {
            let each = chunk.into_iter().map(|(path, name, format)| {
                Ok(SourceFile { facts: inspect(&path, &name, format, known.get(&name))?, path, name })
            });
            each.collect::<Result<Vec<_>>>()
        })
    });
    let all: Vec<_> = stream::iter(tasks).buffered(PARALLEL_TASKS).try_concat().await?;
    let lasting = || all.iter().filter(|file| file.facts.stamp.changed.0 < settled);
    if lasting().any(|file| known.get(&file.name).is_none_or(|known| known.stamp != file.facts.stamp)) {
        let _ = files::write_json(memo, &lasting().map(|file| (&file.name, &file.facts)).collect::<HashMap<_, _>>());
    }
    Ok(all)
}
