//! The `lakehouse` bucket, reached as any other tool would: by the settings that `env` prints.

use std::collections::BTreeMap;

use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_s3::{Client, Config};
use tokio::runtime::Runtime;

use super::Project;

pub struct Bucket {
    client: Client,
    runtime: Runtime,
}

impl Bucket {
    pub fn of(project: &Project) -> Self {
        let env = project.env();
        Self::at(&env["AWS_ENDPOINT_URL"], &env["AWS_ACCESS_KEY_ID"], &env["AWS_SECRET_ACCESS_KEY"])
    }

    pub fn at(url: &str, access_key: &str, secret_key: &str) -> Self {
        let config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(url)
            .force_path_style(true)
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new(access_key, secret_key, None, None, "env"));
        Self { client: Client::from_conf(config.build()), runtime: Runtime::new().unwrap() }
    }

    pub fn create(&self) {
        self.runtime.block_on(self.client.create_bucket().bucket("lakehouse").send()).unwrap();
    }

    /// By key, less the prefix.
    pub fn contents(&self, prefix: &str) -> BTreeMap<String, Vec<u8>> {
        self.runtime.block_on(async {
            let listing = self.client.list_objects_v2().bucket("lakehouse").prefix(prefix).send().await.unwrap();
            let mut contents = BTreeMap::new();
            for key in listing.contents().iter().filter_map(|object| object.key()) {
                let object = self.client.get_object().bucket("lakehouse").key(key).send().await.unwrap();
                contents.insert(key[prefix.len()..].to_owned(), object.body.collect().await.unwrap().to_vec());
            }
            contents
        })
    }

    pub fn names(&self, prefix: &str) -> Vec<String> {
        self.contents(prefix).into_keys().collect()
    }

    pub fn put(&self, key: &str, contents: impl AsRef<[u8]>) {
        self.put_in("lakehouse", key, contents);
    }

    pub fn put_in(&self, bucket: &str, key: &str, contents: impl AsRef<[u8]>) {
        let request = self.client.put_object().bucket(bucket).key(key).body(contents.as_ref().to_vec().into());
        self.runtime.block_on(request.send()).unwrap();
    }

    pub fn delete(&self, key: &str) {
        self.runtime.block_on(self.client.delete_object().bucket("lakehouse").key(key).send()).unwrap();
    }
}
