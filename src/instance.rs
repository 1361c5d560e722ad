//! A stack that has been started at least once, and the ways to reach it from this machine.

use anyhow::{Result, bail};

use crate::error::Problem;
use crate::project::Project;
use crate::s3::S3;
use crate::stack::catalog::{MINIO, TRINO, catalog};
use crate::state::{Credentials, State};
use crate::target::{self, Health, Target};
use crate::trino::Trino;

pub struct Instance<'a> {
    pub project: &'a Project,
    pub state: State,
    pub credentials: Credentials,
    pub target: Box<dyn Target + 'a>,
}

impl<'a> Instance<'a> {
    pub fn open(project: &'a Project) -> Result<Self> {
        let Some(state) = project.state()? else {
            bail!(
                Problem::failure(format!("stack `{}` has not been started", project.stack.name))
                    .hint("run `lakehouse up`")
            );
        };
        let credentials = Credentials::read(&project.state_folder())?;
        Ok(Self { project, target: target::open(state.target, project, &state), credentials, state })
    }

    pub fn address(&self, component: &str, listener: &str) -> String {
        let scheme = &catalog().get(component).addresses[listener];
        format!("{scheme}://127.0.0.1:{}", self.state.ports.get(component, listener))
    }

    /// Asks the target, because while the service is down its port may be another stack's.
    pub async fn reach(&self, component: &str, listener: &str) -> Result<String> {
        let (service, _) = self.project.stack.require(component)?;
        if matches!(self.target.observe(service).await?.health, Health::Stopped | Health::Failed(_)) {
            let problem = format!("{component} is not running in stack `{}`", self.project.stack.name);
            bail!(Problem::failure(problem).hint("run `lakehouse up`"));
        }
        Ok(self.address(component, listener))
    }

    pub async fn s3(&self) -> Result<S3> {
        Ok(S3::new(&self.reach(MINIO, "api").await?, &self.credentials))
    }

    pub async fn trino(&self) -> Result<Trino> {
        Ok(Trino::new(&self.reach(TRINO, "http").await?))
    }
}
