use std::path::PathBuf;

use anyhow::Result;

use crate::instance::Instance;
use crate::job::manifest::Manifest;
use crate::project::Project;
use crate::{job, verify};

/// Run a SparkApplication, follow its log, then run the checks that name it
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse run jobs/main_iceberg.yaml")]
pub struct Run {
    /// The manifest
    job: PathBuf,
    /// Show Spark's own INFO messages and stack frames too
    #[arg(short, long)]
    verbose: bool,
}

impl Run {
    pub async fn run(self, project: &Project) -> Result<()> {
        let manifest = Manifest::load(&self.job)?;
        let instance = Instance::open(project)?;
        project.announce(&instance.state);
        run_and_check(&instance, &manifest, self.verbose).await
    }
}

pub async fn run_and_check(instance: &Instance<'_>, manifest: &Manifest, verbose: bool) -> Result<()> {
    job::run(instance, manifest, verbose).await?;
    let verdicts = verify::run(instance, Some(manifest.name())).await?;
    for verdict in verdicts.iter().filter(|verdict| verdict.passed) {
        instance.project.reporter.step(format!("check {}", verdict.name)).done(&format!("passed: {}", verdict.detail));
    }
    super::verify::require_all_passed(&verdicts)
}
