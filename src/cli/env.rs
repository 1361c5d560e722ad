use anyhow::Result;

use crate::clients;
use crate::instance::Instance;
use crate::project::Project;
use crate::stack::catalog::{METASTORE, MINIO, TRINO};

/// Print the addresses and S3 keys that other tools need
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eval \"$(lakehouse env)\"\n  lakehouse env --format dbt >> ~/.dbt/profiles.yml")]
pub struct Env {
    /// Which tool they are for
    #[arg(long, default_value = "shell")]
    format: Format,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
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
        let variables = clients::variables(&instance, false).await?;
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
            Format::Shell => format!("{}unset {}\n", lines("export ")?, clients::CONFLICTING.join(" ")),
            Format::Dotenv => lines("")?,
            Format::Json => return super::print_json(&variables),
            Format::Duckdb => clients::duckdb(with(MINIO)?)?,
            Format::Pyiceberg => clients::pyiceberg(with(METASTORE)?)?,
            Format::Dbt => clients::dbt(with(TRINO)?)?,
            Format::Jdbc => clients::jdbc(with(TRINO)?)?,
            Format::Pyspark => clients::pyspark(&instance, with(METASTORE)?)?,
        })
    }
}
