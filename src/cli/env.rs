use std::collections::BTreeMap;

use anyhow::Result;

use crate::instance::Instance;
use crate::project::Project;
use crate::stack::REGION;
use crate::stack::catalog::{METASTORE, MINIO, TRINO};
use crate::stack::service::SecretName;

/// Print the addresses and S3 keys that other tools need
#[derive(clap::Args)]
#[command(after_help = "Example: eval \"$(lakehouse env)\"")]
pub struct Env {
    #[arg(long, default_value = "shell")]
    format: Format,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    /// `export` lines for a POSIX shell
    Shell,
    /// One flat object
    Json,
}

impl Env {
    pub fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        let addresses =
            [("AWS_ENDPOINT_URL", MINIO, "api"), ("METASTORE_URI", METASTORE, "thrift"), ("TRINO_URL", TRINO, "http")];
        let mut variables: BTreeMap<_, _> = addresses
            .into_iter()
            .filter(|(_, component, _)| project.stack.has(component))
            .map(|(name, component, listener)| (name, instance.address(component, listener)))
            .chain(instance.target.variables())
            .collect();
        if project.stack.has(MINIO) {
            variables.insert("AWS_REGION", REGION.to_owned());
            variables.insert("AWS_ACCESS_KEY_ID", instance.credentials.get(SecretName::S3AccessKey).to_owned());
            variables.insert("AWS_SECRET_ACCESS_KEY", instance.credentials.get(SecretName::S3SecretKey).to_owned());
        }
        match self.format {
            Format::Json => super::print_json(&variables),
            Format::Shell => variables
                .iter()
                .try_for_each(|(name, value)| super::print(format!("export {name}={}\n", shlex::try_quote(value)?))),
        }
    }
}
