//! A stack that has been started at least once, and the ways to reach it from this machine.

pub mod environment;
mod ports;
pub mod watchdog;

use std::fs::File;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use tokio::sync::OnceCell;

use crate::backend::{self, Backend, Health, SharedPlace};
use crate::base::error::Problem;
use crate::clients::catalog::{CatalogClient, CatalogDatabase};
use crate::clients::s3::S3;
use crate::clients::sql::SqlClient;
use crate::stack::{Binding, Capability, Component};
use crate::state::Project;
use crate::state::{Credentials, ServiceRecord, State};

pub struct Instance<'a> {
    pub project: &'a Project,
    pub state: State,
    credentials: OnceCell<Credentials>,
    pub backend: Backend<'a>,
}

/// While this lasts, no other command changes the stack, from this machine or another.
pub struct StackLock<'a> {
    _file: File,
    shared: Option<&'a dyn SharedPlace>,
}

impl Drop for StackLock<'_> {
    fn drop(&mut self) {
        self.shared.inspect(|place| place.unlock());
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
        Self { project, backend: backend::open(state.target, project, &state), credentials: OnceCell::new(), state }
    }

    pub fn place(&self) -> String {
        let target = self.state.target;
        self.backend.shared.as_ref().map_or(target.to_string(), |place| format!("{target}, in {}", place.name()))
    }

    pub fn announce(&self) {
        self.project.reporter.note(&format!("Stack {} on {}", self.project.stack.name, self.place()));
    }

    pub async fn lock_stack(&self) -> Result<StackLock<'_>> {
        let lock = StackLock { _file: self.project.lock().await?, shared: self.backend.shared.as_deref() };
        if let Some(place) = lock.shared {
            place.lock().await?;
        }
        Ok(lock)
    }

    /// As they were when first asked for. `up` may add to them.
    pub async fn credentials(&self) -> Result<&Credentials> {
        self.credentials.get_or_try_init(|| self.backend.infrastructure.credentials()).await
    }

    /// Refuses a service that has been added or changed so that it lacks what only `up` gives it: its ports, its
    /// secrets, and the record by which `down` finds it.
    pub fn require_allocated<'c>(&self, services: impl Iterator<Item = &'c Component>) -> Result<()> {
        for service in services {
            let recorded = self.state.services.iter().find(|recorded| recorded.name == service.name);
            let has_secrets = |recorded: &ServiceRecord| {
                service.secrets.values().all(|secret| recorded.secrets.contains(&secret.key))
            };
            if !(recorded.is_some_and(has_secrets) && self.state.ports.are_complete_for(service)) {
                bail!(
                    Problem::failure(format!("{} is new or has changed since the last `up`", service.name))
                        .hint("run `lakehouse up`")
                );
            }
        }
        Ok(())
    }

    /// Where this machine reaches a listener.
    pub fn address(&self, component: &Component, listener: &str) -> String {
        component.url(listener, &self.state.ports.on_loopback(component, listener))
    }

    /// Where a capability is offered. Asks the backend first, because while its provider is down its port may be
    /// another stack's.
    pub async fn url_of(&self, capability: Capability) -> Result<String> {
        let provider = self.project.stack.require(capability)?;
        if let Some(outage) = self.outage(&[(provider, self.backend.services.observe(provider).await?.health)]) {
            bail!(outage);
        }
        self.join_shared_stack().await?;
        self.require_own_port(provider, provider.bound_listener())?;
        Ok(self.address(provider, provider.bound_listener()))
    }

    /// The services that a capability depends on, dependants first.
    pub fn services_behind(&self, capability: Capability) -> impl Iterator<Item = &'a Component> + use<'a> {
        let stack = &self.project.stack;
        let needed = stack.with_needs(stack.provider(capability).map(|provider| &provider.name));
        needed.into_iter().rev().filter(|component| component.is_service())
    }

    pub async fn health(&self, capability: Capability) -> Result<Vec<(&'a Component, Health)>> {
        let observe = async |service| Ok((service, self.backend.services.observe(service).await?.health));
        try_join_all(self.services_behind(capability).map(observe)).await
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
        let url = self.url_of(Capability::S3).await?;
        let credentials = self.credentials().await?;
        let [access_key, secret_key] = self.project.stack.s3_keys();
        Ok(S3::new(&url, credentials.get(access_key)?, credentials.get(secret_key)?))
    }

    pub async fn sql(&self) -> Result<SqlClient> {
        Ok(SqlClient::new(&self.url_of(Capability::Sql).await?))
    }

    pub async fn catalog_database(&self) -> Result<CatalogDatabase> {
        let binding = |capability| self.project.stack.require(capability).map(|provider| &provider.binding);
        let (Some(Binding::Catalog { database, .. }), Some(Binding::Database { user, password, .. })) =
            (binding(Capability::Catalog)?, binding(Capability::Database)?)
        else {
            unreachable!("a provider has its capability's binding")
        };
        let server = self.url_of(Capability::Database).await?;
        Ok(CatalogDatabase::new(&server, database, user, self.credentials().await?.get(password)?))
    }

    pub async fn catalog(&self) -> Result<CatalogClient> {
        CatalogClient::connect(&self.catalog_database().await?).await
    }
}
