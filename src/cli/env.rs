use anyhow::Result;

use crate::instance::Instance;
use crate::instance::environment;
use crate::stack::catalog::{METASTORE, MINIO, TRINO};
use crate::state::Project;

/// Print the addresses and S3 keys that other tools need
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eval \"$(lakehouse env)\"\n  lakehouse env --format dbt >> ~/.dbt/profiles.yml")]
pub struct Env {
    /// Which tool they are for
    #[arg(long, default_value = "shell")]
    format: EnvFormat,
}

#[derive(Clone, clap::ValueEnum)]
enum EnvFormat {
    /// `export` lines for a POSIX shell
    Shell,
    /// A .env file
    Dotenv,
    /// One flat object
    Json,
    /// A statement that gives DuckDB the stack's S3
    Duckdb,
    /// A .pyiceberg.yaml file
    Pyiceberg,
    /// A dbt-trino profile
    Dbt,
    /// Trino's JDBC address
    Jdbc,
    /// A spark-defaults.conf file, for a Spark of your own
    Pyspark,
}

impl Env {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        let variables = environment::variables(&instance, false).await?;
        if instance.target.shared_place().is_some() {
            project.reporter.note("These addresses lead to the cluster only while `lakehouse exec -- COMMAND` runs");
        }
        let lines = |prefix| {
            variables
                .iter()
                .map(|(name, value)| Ok(format!("{prefix}{name}={}\n", shlex::try_quote(value)?)))
                .collect::<Result<String>>()
        };
        let with = |component| project.stack.require(component).map(|_| &variables);
        super::print(match self.format {
            EnvFormat::Shell => format!("{}unset {}\n", lines("export ")?, environment::CONFLICTING.join(" ")),
            EnvFormat::Dotenv => lines("")?,
            EnvFormat::Json => return super::print_json(&variables),
            EnvFormat::Duckdb => environment::duckdb(with(MINIO)?)?,
            EnvFormat::Pyiceberg => environment::pyiceberg(with(METASTORE)?)?,
            EnvFormat::Dbt => environment::dbt(with(TRINO)?)?,
            EnvFormat::Jdbc => environment::jdbc(with(TRINO)?)?,
            EnvFormat::Pyspark => environment::pyspark(&instance, with(METASTORE)?)?,
        })
    }
}
