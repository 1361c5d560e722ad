use anyhow::Result;

use crate::instance::Instance;
use crate::project::Project;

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
    pub async fn run(self, project: &Project) -> Result<()> {
        let variables = Instance::open(project)?.variables(false).await?;
        if variables.values().any(|value| value.contains(".svc.cluster.local")) {
            project
                .reporter
                .note("These addresses work within the cluster. From here, use `lakehouse exec -- COMMAND`");
        }
        match self.format {
            Format::Json => super::print_json(&variables),
            Format::Shell => variables
                .iter()
                .try_for_each(|(name, value)| super::print(format!("export {name}={}\n", shlex::try_quote(value)?))),
        }
    }
}
