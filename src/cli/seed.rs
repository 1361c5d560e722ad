use anyhow::{Result, bail};

use crate::base::error::{Problem, suggest};
use crate::graph::{Mode, Walk, shape};
use crate::instance::{Instance, StackLock};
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
        load(&instance, &self.names, self.sample, &snapshot::lock_stack(&instance).await?).await?;
        project.reporter.note("Next: `lakehouse run JOB` processes the data, and `lakehouse sql` queries it");
        Ok(())
    }
}

/// The seeds named, or all of them.
pub async fn load(instance: &Instance<'_>, names: &[String], sample: bool, _lock: &StackLock<'_>) -> Result<()> {
    let seeds = &instance.project.stack.seeds;
    if let Some(unknown) = names.iter().find(|name| !seeds.contains_key(*name)) {
        bail!(Problem::input(format!("no seed `{unknown}`; {}", suggest(unknown, seeds.keys()))));
    }
    if seeds.is_empty() {
        instance.project.reporter.note("The stack file has no seeds");
    }
    let mut walk = Walk::new(instance, Mode::Converge);
    walk.sample = sample;
    walk.apply(shape::seeds(seeds.keys().filter(|name| names.is_empty() || names.contains(name)))).await.map(drop)
}
