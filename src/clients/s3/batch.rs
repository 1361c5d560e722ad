//! Uploads many files. Small ones travel together in archives that MinIO unpacks, which halves the work.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};

use super::{Object, S3};
use crate::base::files;

const SMALL_FILE: u64 = 128 << 10;
const FILES_PER_ARCHIVE: usize = 100;
const PARALLEL_ARCHIVES: usize = 3;
const PARALLEL_FILES: usize = 16;

/// The archive, and the ETag that each file must come to have.
fn pack(files: Vec<(PathBuf, Object)>) -> Result<(Vec<u8>, BTreeMap<Object, String>)> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut etags = BTreeMap::new();
    for (path, object) in files {
        let bytes = fs_err::read(path)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(files::PUBLIC);
        header.set_mtime(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        archive.append_data(&mut header, &object.key, &bytes[..])?;
        etags.insert(object, format!("\"{}\"", hex::encode(Md5::digest(bytes))));
    }
    Ok((archive.into_inner()?, etags))
}

/// MinIO would tidy any other, and so write another object.
fn is_plain_path(key: &str) -> bool {
    key.split('/').all(|part| !["", ".", ".."].contains(&part))
}

impl S3 {
    /// Each object appears whole or not at all. Returns their ETags.
    pub async fn upload_all(
        &self,
        files: &[(&Path, &Object, u64)],
        sent: &dyn Fn(u64),
    ) -> Result<BTreeMap<Object, String>> {
        let mut small: Vec<_> = files
            .iter()
            .filter(|(_, object, size)| *size <= SMALL_FILE && is_plain_path(&object.key))
            .map(|(path, object, _)| (*path, *object))
            .collect();
        small.sort_by_key(|(_, object)| *object);
        let mut etags = BTreeMap::new();
        for same_bucket in small
            .chunk_by(|(_, one), (_, other)| one.bucket == other.bucket)
            .filter(|all| all.len() >= FILES_PER_ARCHIVE)
        {
            etags.append(&mut self.upload_packed(same_bucket, sent).await?);
        }
        let rest = files.iter().filter(|(_, object, _)| !etags.contains_key(*object));
        let uploads =
            rest.map(async |(path, object, _)| anyhow::Ok(((*object).clone(), self.upload(path, object, sent).await?)));
        let uploaded: Vec<_> = stream::iter(uploads).buffer_unordered(PARALLEL_FILES).try_collect().await?;
        Ok(etags.into_iter().chain(uploaded).collect())
    }

    /// Returns only those that a listing shows to have arrived, since MinIO does not report every failure within
    /// an archive. The rest then go one by one, and fail with their own reason if they must.
    async fn upload_packed(&self, sorted: &[(&Path, &Object)], sent: &dyn Fn(u64)) -> Result<BTreeMap<Object, String>> {
        let (_, first) = sorted[0];
        let (_, last) = sorted[sorted.len() - 1];
        let archives = sorted.chunks(FILES_PER_ARCHIVE).map(async |chunk| {
            let owned = chunk.iter().map(|(path, object)| (path.to_path_buf(), (*object).clone())).collect();
            let (archive, etags) = files::blocking(|| pack(owned)).await?;
            let size = archive.len() as u64;
            let request = self
                .0
                .put_object()
                .bucket(&first.bucket)
                .key("lakehouse-upload.tar")
                .metadata("snowball-auto-extract", "true");
            request.body(archive.into()).send().await.inspect(|_| sent(size)).ok();
            anyhow::Ok(etags)
        });
        let expected: BTreeMap<_, _> = stream::iter(archives).buffer_unordered(PARALLEL_ARCHIVES).try_concat().await?;
        let shared: String =
            first.key.chars().zip(last.key.chars()).map_while(|(one, other)| (one == other).then_some(one)).collect();
        let stored = self.list(&first.bucket, &shared).await?;
        Ok(expected
            .into_iter()
            .filter(|(object, etag)| stored.get(object).is_some_and(|stored| stored.etag == *etag))
            .collect())
    }
}
