use anyhow::Result;

use crate::clients::profiles;
use crate::instance::Instance;
use crate::instance::environment;
use crate::stack::Capability;
use crate::state::Project;

/// Print the addresses and secrets that other tools need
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
    /// Statements that give DuckDB the stack's S3 and tables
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
        let variables = environment::variables(&instance).await?;
        let lines = |prefix| {
            variables
                .iter()
                .map(|(name, value)| Ok(format!("{prefix}{name}={}\n", shlex::try_quote(value)?)))
                .collect::<Result<String>>()
        };
        let with = |capability| project.stack.require(capability).map(|_| &variables);
        super::print(match self.format {
            EnvFormat::Shell => format!("{}unset {}\n", lines("export ")?, environment::CONFLICTING.join(" ")),
            EnvFormat::Dotenv => lines("")?,
            EnvFormat::Json => return super::print_json(&variables),
            EnvFormat::Duckdb => profiles::duckdb(with(Capability::S3)?)?,
            EnvFormat::Pyiceberg => profiles::pyiceberg(with(Capability::Catalog)?)?,
            EnvFormat::Dbt => profiles::dbt(with(Capability::Sql)?)?,
            EnvFormat::Jdbc => profiles::jdbc(with(Capability::Sql)?)?,
            EnvFormat::Pyspark => profiles::pyspark(&project.stack, with(Capability::Catalog)?)?,
        })
    }
}
