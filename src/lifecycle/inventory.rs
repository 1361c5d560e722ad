//! Every stack of this user's, from its state alone.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{join_all, try_join_all};
use serde::Serialize;
use tokio::time::timeout;

use crate::backend;
use crate::base::error::{Problem, suggest};
use crate::base::events::Reporter;
use crate::base::files;
use crate::instance::Instance;
use crate::stack::model::TargetName;
use crate::state::{Folders, Project, State};

/// One cluster that does not answer must not hold up the list.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const MEASURING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    /// At least one of its services is there.
    Running,
    Down,
    /// Its Docker engine or cluster does not answer.
    Unreachable,
}

impl fmt::Display for Activity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    /// Of its stack file.
    pub folder: PathBuf,
    pub folder_exists: bool,
    pub target: TargetName,
    pub state: Activity,
    /// Its data, logs and snapshots on this machine.
    pub bytes: u64,
}

pub async fn activity(instance: &Instance<'_>) -> Activity {
    let services = instance.state.services.iter().map(|service| instance.backend.services.is_running(service));
    match timeout(ANSWER_LIMIT, try_join_all(services)).await {
        Ok(Ok(running)) if running.contains(&true) => Activity::Running,
        Ok(Ok(_)) => Activity::Down,
        _ => Activity::Unreachable,
    }
}

/// One whose state cannot be read is noted.
pub async fn list(folders: &Folders, reporter: &Reporter) -> Result<Vec<Entry>> {
    let mut readable = Vec::new();
    for name in folders.stack_names()? {
        match State::read(&folders.stack(&name)) {
            Ok(state) => readable.extend(state.map(|state| (name, state))),
            Err(error) => reporter.note(&format!("warning: {error:#}")),
        }
    }
    try_join_all(readable.into_iter().map(async |(name, state)| {
        let project = Project::of_name(&name, state.owner.clone(), folders, reporter)?;
        let instance = Instance::new(&project, state);
        let own_folders = [folders.stack(&name), folders.snapshots(&name)];
        let (activity, in_volumes, in_folders) = tokio::join!(
            activity(&instance),
            size_of_volumes(&instance),
            files::blocking(move || Ok(files::size_on_disk(&own_folders)))
        );
        let State { owner, target, .. } = instance.state.clone();
        Ok(Entry {
            name,
            folder_exists: owner.exists(),
            folder: owner,
            target,
            state: activity,
            bytes: in_volumes + in_folders?,
        })
    }))
    .await
}

/// On every target that it has used. One that cannot be measured is noted.
async fn size_of_volumes(Instance { project, state, .. }: &Instance<'_>) -> u64 {
    let sizes = state.used_targets.iter().map(async |target| {
        let teardown = backend::open(*target, project, state).teardown;
        timeout(MEASURING_LIMIT, teardown.size_of_volumes()).await.ok().and_then(Result::ok).unwrap_or_else(|| {
            project
                .reporter
                .note(&format!("warning: the size of {} leaves out its volumes on {target}", project.stack.name));
            0
        })
    });
    join_all(sizes).await.into_iter().sum()
}

/// Enough of the stack to take it down, wherever its project is or was.
pub fn open(name: &str, folders: &Folders, reporter: &Reporter) -> Result<Project> {
    let names = folders.stack_names()?;
    let stored = names.iter().find(|known| *known == name).map(|name| State::read(&folders.stack(name)));
    let Some(state) = stored.transpose()?.flatten() else {
        bail!(Problem::input(format!("no stack `{name}`; {}", suggest(name, State::all(folders)?.keys()))));
    };
    Project::of_name(name, state.owner, folders, reporter)
}
