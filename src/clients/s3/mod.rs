//! The stack's object store, from this machine.

mod batch;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Region, RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::primitives::{ByteStream, Length};
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use aws_sdk_s3::{Client, Config};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::base::error::Problem;
use crate::base::interrupt;
use crate::stack::REGION;

const MIN_PART_SIZE: u64 = 16 << 20;
const MAX_PARTS: u64 = 10_000;
const PARALLEL_PARTS: usize = 4;
const PARALLEL_REQUESTS: usize = 16;
const READ_BUFFER: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    pub bucket: String,
    pub key: String,
}

impl Object {
    pub fn new(bucket: &str, key: String) -> Self {
        Self { bucket: bucket.to_owned(), key }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, self.key)
    }
}

pub struct Stored {
    pub etag: String,
    pub size: u64,
}

/// The server's own words, without the SDK's wrapping.
fn plainly<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>(error: E) -> anyhow::Error {
    match (error.code(), error.message()) {
        (Some("XMinioStorageFull"), _) => {
            Problem::failure("MinIO's disk is full").hint("free some space, and run the command again").into()
        }
        (Some(code), Some(message)) => anyhow::anyhow!("{message} ({code})"),
        _ => error.into(),
    }
}

pub struct S3(Client);

impl S3 {
    pub fn new(endpoint: &str, access_key: &str, secret_key: &str) -> Self {
        let config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            // The default client would follow proxy variables, even to loopback.
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(endpoint)
            .force_path_style(true)
            .region(Region::new(REGION))
            .credentials_provider(aws_sdk_s3::config::Credentials::new(access_key, secret_key, None, None, "stack"))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            // A busy laptop stalls for longer than the default allows.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(300)).build())
            .build();
        Self(Client::from_conf(config))
    }

    pub async fn buckets(&self) -> Result<BTreeSet<String>> {
        let listing = self.0.list_buckets().send().await.context("cannot list the buckets")?;
        Ok(listing.buckets.into_iter().flatten().filter_map(|bucket| bucket.name).collect())
    }

    pub async fn create_bucket(&self, name: &str) -> Result<()> {
        self.0.create_bucket().bucket(name).send().await.with_context(|| format!("cannot create bucket {name}"))?;
        Ok(())
    }

    /// Of objects whose key is known. Listing stays forbidden.
    pub async fn allow_anonymous_reads(&self, bucket: &str, folder: &str) -> Result<()> {
        if self.0.get_bucket_policy().bucket(bucket).send().await.is_ok() {
            return Ok(());
        }
        let resource = format!("arn:aws:s3:::{bucket}/{folder}/*");
        let policy = serde_json::json!({
            "Version": "2012-10-17",
            "Statement": [{ "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource }],
        });
        let request = self.0.put_bucket_policy().bucket(bucket).policy(policy.to_string());
        request.send().await.with_context(|| format!("cannot set the policy of bucket {bucket}"))?;
        Ok(())
    }

    pub async fn list(&self, bucket: &str, prefix: &str) -> Result<BTreeMap<Object, Stored>> {
        let mut pages = self.0.list_objects_v2().bucket(bucket).prefix(prefix).into_paginator().send();
        let mut all = BTreeMap::new();
        while let Some(page) =
            pages.try_next().await.map_err(plainly).with_context(|| format!("cannot list s3://{bucket}/{prefix}"))?
        {
            all.extend(page.contents.into_iter().flatten().filter_map(|entry| {
                Some((
                    Object::new(bucket, entry.key?),
                    Stored { etag: entry.e_tag?, size: entry.size?.try_into().ok()? },
                ))
            }));
        }
        Ok(all)
    }

    pub async fn etag(&self, object: &Object) -> Result<Option<String>> {
        match self.0.head_object().bucket(&object.bucket).key(&object.key).send().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_not_found()) => Ok(None),
            result => Ok(result.with_context(|| format!("cannot read {object}"))?.e_tag),
        }
    }

    /// Of those that exist.
    pub async fn etags(&self, objects: impl Iterator<Item = &Object>) -> Result<BTreeMap<Object, String>> {
        let ask = async |object: &Object| Ok(self.etag(object).await?.map(|etag| (object.clone(), etag)));
        let answers = stream::iter(objects).map(ask).buffer_unordered(PARALLEL_REQUESTS);
        answers.try_filter_map(async |found| Ok(found)).try_collect().await
    }

    /// The object's ETag and contents.
    pub async fn open(&self, object: &Object) -> Result<Option<(String, ByteStream)>> {
        match self.0.get_object().bucket(&object.bucket).key(&object.key).send().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => Ok(None),
            Err(error) => Err(plainly(error).context(format!("cannot read {object}"))),
            Ok(reply) => Ok(Some((reply.e_tag.unwrap_or_default(), reply.body))),
        }
    }

    pub async fn read(&self, object: &Object) -> Result<Option<Vec<u8>>> {
        let Some((_, body)) = self.open(object).await? else { return Ok(None) };
        Ok(Some(body.collect().await?.to_vec()))
    }

    /// Returns the object's ETag.
    pub async fn write(&self, object: &Object, body: impl Into<ByteStream>) -> Result<String> {
        let request = self.0.put_object().bucket(&object.bucket).key(&object.key).body(body.into());
        Ok(request
            .send()
            .await
            .map_err(plainly)
            .with_context(|| format!("cannot write {object}"))?
            .e_tag
            .unwrap_or_default())
    }

    pub async fn delete_all(&self, objects: impl Iterator<Item = &Object>) -> Result<()> {
        let delete = async |object: &Object| {
            let request = self.0.delete_object().bucket(&object.bucket).key(&object.key);
            request.send().await.map(drop).map_err(plainly).with_context(|| format!("cannot delete {object}"))
        };
        stream::iter(objects).map(delete).buffer_unordered(PARALLEL_REQUESTS).try_collect().await
    }

    /// Streams the file, so memory does not grow with it. The object appears whole or not at all.
    /// Returns its ETag.
    pub async fn upload(&self, file: &Path, object: &Object, sent: &dyn Fn(u64)) -> Result<String> {
        let size = fs_err::metadata(file)?.len();
        if size <= MIN_PART_SIZE {
            let etag = self.write(object, slice(file, 0, size).await?).await?;
            sent(size);
            return Ok(etag);
        }
        self.upload_in_parts(file, size, object, sent).await.with_context(|| format!("cannot write {object}"))
    }

    async fn upload_in_parts(&self, file: &Path, size: u64, object: &Object, sent: &dyn Fn(u64)) -> Result<String> {
        let Object { bucket, key } = object;
        let upload = self.0.create_multipart_upload().bucket(bucket).key(key).send().await.map_err(plainly)?;
        let id = upload.upload_id().context("the server gave no upload id")?;
        let part_size = MIN_PART_SIZE.max(size.div_ceil(MAX_PARTS));
        let send_part = async |index: u64| {
            let offset = index * part_size;
            let number = i32::try_from(index + 1)?;
            let length = part_size.min(size - offset);
            let request = self.0.upload_part().bucket(bucket).key(key).upload_id(id).part_number(number);
            let part = request.body(slice(file, offset, length).await?).send().await.map_err(plainly)?;
            sent(length);
            anyhow::Ok(CompletedPart::builder().part_number(number).set_e_tag(part.e_tag).build())
        };
        let send_all = async {
            let parts =
                stream::iter(0..size.div_ceil(part_size)).map(send_part).buffered(PARALLEL_PARTS).try_collect().await?;
            let parts = CompletedMultipartUpload::builder().set_parts(Some(parts)).build();
            let request = self.0.complete_multipart_upload().bucket(bucket).key(key).upload_id(id);
            Ok(request.multipart_upload(parts).send().await.map_err(plainly)?.e_tag.unwrap_or_default())
        };
        // This finds nothing after a success. If it fails, the server drops the parts itself within a day.
        let discard_parts = async {
            let _ = self.0.abort_multipart_upload().bucket(bucket).key(key).upload_id(id).send().await;
        };
        interrupt::with_cleanup(send_all, discard_parts).await
    }
}

async fn slice(file: &Path, offset: u64, length: u64) -> Result<ByteStream> {
    let buffer = length.clamp(1, READ_BUFFER) as usize;
    let stream = ByteStream::read_from().path(file).offset(offset).length(Length::Exact(length)).buffer_size(buffer);
    stream.build().await.with_context(|| format!("cannot read {}", file.display()))
}
