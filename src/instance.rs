//! A stack that has been started at least once, and the ways to reach it from this machine.

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use crate::error::Problem;
use crate::project::Project;
use crate::s3::S3;
use crate::stack::catalog::{Component, MINIO, TRINO};
use crate::state::{Credentials, State};
use crate::target::{self, Health, Target};
use crate::trino::Trino;

pub struct Instance<'a> {
    pub project: &'a Project,
    pub state: State,
    credentials: OnceCell<Credentials>,
    pub target: Box<dyn Target + 'a>,
}

impl<'a> Instance<'a> {
    /// Refuses a stack that is no longer where its file says, as a statement meant for one place would run in another.
    pub fn open(project: &'a Project) -> Result<Self> {
        let instance = Self::as_it_was(project)?;
        let state = &instance.state;
        if State::choose_target(Some(state), &project.stack, None) != state.target
            || target::abandoned_place(state.target, project, state).is_some()
        {
            let problem = format!("`cluster:` has been edited, and the stack is still on {}", instance.place());
            bail!(Problem::input(problem).hint("run `lakehouse up` to move it, or undo the edit"));
        }
        Ok(instance)
    }

    /// Wherever the last `up` put it.
    pub fn as_it_was(project: &'a Project) -> Result<Self> {
        let Some(state) = project.state()? else {
            bail!(
                Problem::failure(format!("stack `{}` has not been started", project.stack.name))
                    .hint("run `lakehouse up`")
            );
        };
        Ok(Self::new(project, state))
    }

    pub fn new(project: &'a Project, state: State) -> Self {
        Self { project, target: target::open(state.target, project, &state), credentials: OnceCell::new(), state }
    }

    pub fn place(&self) -> String {
        let target = self.state.target;
        self.target.shared_place().map_or(target.to_string(), |place| format!("{target}, in {place}"))
    }

    pub fn announce(&self) {
        self.project.reporter.note(&format!("Stack {} on {}", self.project.stack.name, self.place()));
    }

    pub async fn credentials(&self) -> Result<&Credentials> {
        self.credentials.get_or_try_init(|| self.target.credentials()).await
    }

    /// The address to show for a listener.
    pub fn address(&self, component: &Component, listener: &str) -> String {
        component.url(listener, &self.target.endpoint(component, listener))
    }

    /// An address that leads to the listener from this machine, for as long as the instance lasts.
    pub async fn connect(&self, component: &Component, listener: &str) -> Result<String> {
        Ok(component.url(listener, &self.target.connect(component, listener).await?))
    }

    /// Asks the target, because while the service is down its port may be another stack's.
    pub async fn require_running(&self, component: &str) -> Result<&'static Component> {
        let (service, _) = self.project.stack.require(component)?;
        if matches!(self.target.observe(service).await?.health, Health::Stopped | Health::Failed(_)) {
            let problem = format!("{component} is not running in stack `{}`", self.project.stack.name);
            bail!(Problem::failure(problem).hint("run `lakehouse up`"));
        }
        Ok(service)
    }

    pub async fn s3(&self) -> Result<S3> {
        Ok(S3::new(&self.connect(self.require_running(MINIO).await?, "api").await?, self.credentials().await?))
    }

    pub async fn trino_url(&self) -> Result<String> {
        self.connect(self.require_running(TRINO).await?, "http").await
    }

    pub async fn trino(&self) -> Result<Trino> {
        Ok(Trino::new(&self.trino_url().await?))
    }
}
