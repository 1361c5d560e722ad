use anyhow::Result;

use crate::instance::Instance;
use crate::seed;
use crate::snapshot;
use crate::state::Project;

/// Load the stack file's seeds into S3, or into tables
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse seed taxi --sample")]
pub struct Seed {
    /// The seeds to load [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Load each seed's `sample` in place of its `from`, where it has one
    #[arg(long)]
    sample: bool,
}

impl Seed {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        instance.announce();
        seed::run(&instance, &self.names, self.sample, &snapshot::lock_stack(&instance).await?).await?;
        project.reporter.note("Next: `lakehouse run JOB` processes the data, and `lakehouse sql` queries it");
        Ok(())
    }
}
