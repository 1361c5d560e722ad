//! A stack that has been started at least once, and the ways to reach it from this machine.

pub mod environment;
pub mod watchdog;

use std::fs::File;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use tokio::sync::OnceCell;

use crate::backend::{self, Health, Target};
use crate::base::error::Problem;
use crate::clients::s3::S3;
use crate::clients::sql::SqlClient;
use crate::stack::catalog::{Component, MINIO, TRINO, catalog};
use crate::state::Project;
use crate::state::{Credentials, State};

pub struct Instance<'a> {
    pub project: &'a Project,
    pub state: State,
    credentials: OnceCell<Credentials>,
    pub target: Box<dyn Target + 'a>,
}

/// While this lasts, no other command changes the stack, from this machine or another.
pub struct StackLock<'a> {
    _lock: File,
    target: &'a dyn Target,
}

impl Drop for StackLock<'_> {
    fn drop(&mut self) {
        self.target.release();
    }
}

impl<'a> Instance<'a> {
    /// Refuses a stack that is no longer where its file says, as a statement meant for one place would run in another.
    pub fn open(project: &'a Project) -> Result<Self> {
        let instance = Self::as_it_was(project)?;
        let state = &instance.state;
        if State::choose_target(Some(state), &project.stack, None) != state.target
            || backend::abandoned_place(state.target, project, state).is_some()
        {
            let problem = format!("`cluster:` has been edited, and the stack is still on {}", instance.place());
            bail!(Problem::input(problem).hint("run `lakehouse up` to move it, or undo the edit"));
        }
        Ok(instance)
    }

    /// Wherever the last `up` put it.
    pub fn as_it_was(project: &'a Project) -> Result<Self> {
        let Some(state) = project.state()? else {
            project.note_other_stacks()?;
            bail!(
                Problem::failure(format!("stack `{}` has not been started", project.stack.name))
                    .hint("run `lakehouse up`")
            );
        };
        Ok(Self::new(project, state))
    }

    pub fn new(project: &'a Project, state: State) -> Self {
        Self { project, target: backend::open(state.target, project, &state), credentials: OnceCell::new(), state }
    }

    pub fn place(&self) -> String {
        let target = self.state.target;
        self.target.shared_place().map_or(target.to_string(), |place| format!("{target}, in {place}"))
    }

    pub fn announce(&self) {
        self.project.reporter.note(&format!("Stack {} on {}", self.project.stack.name, self.place()));
    }

    pub async fn lock_stack(&self) -> Result<StackLock<'_>> {
        let turn = StackLock { _lock: self.project.lock().await?, target: &*self.target };
        self.target.claim().await?;
        Ok(turn)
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
        self.outage(&[(service, self.target.observe(service).await?.health)])
            .map_or(Ok(service), |problem| bail!(problem))
    }

    /// That of each service which the component is or needs, dependants first.
    pub async fn health(&self, component: &str) -> Result<Vec<(&'static Component, Health)>> {
        let needed = catalog().with_needs([&component.to_owned()]);
        let services = catalog().services().rev().filter(|service| needed.contains(service.name.as_str()));
        try_join_all(services.map(async |service| Ok((service, self.target.observe(service).await?.health)))).await
    }

    /// Names those that are not running, if there are any.
    pub fn outage(&self, health: &[(&Component, Health)]) -> Option<Problem> {
        let dead = health.iter().filter(|(_, health)| matches!(health, Health::Stopped | Health::Failed(_)));
        let names: Vec<_> = dead.map(|(service, _)| service.name.as_str()).collect();
        let (first, others) = names.split_first()?;
        let others = if others.is_empty() { String::new() } else { format!(", nor is {}", others.join(" or ")) };
        let problem = format!("{first} is not running in stack `{}`{others}", self.project.stack.name);
        Some(Problem::failure(problem).hint("run `lakehouse up`"))
    }

    pub async fn s3(&self) -> Result<S3> {
        Ok(S3::new(&self.connect(self.require_running(MINIO).await?, "api").await?, self.credentials().await?))
    }

    pub async fn sql_url(&self) -> Result<String> {
        self.connect(self.require_running(TRINO).await?, "http").await
    }

    pub async fn sql(&self) -> Result<SqlClient> {
        Ok(SqlClient::new(&self.sql_url().await?))
    }
}
