//! What a target does for jobs.

use std::fmt;

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;

use super::LineSink;
use crate::application::file::Supporting;
use crate::application::submission::Submission;
use crate::base::events::Step;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Starting,
    Running,
    Succeeded,
    Failed,
    Scheduled,
}

impl fmt::Display for JobState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Serialize)]
pub struct JobStatus {
    pub id: String,
    pub name: String,
    pub state: JobState,
    /// In RFC 3339.
    pub submitted: String,
    /// Of a running job, where it has an address that lasts.
    pub ui: Option<String>,
    pub schedule: Option<String>,
}

#[async_trait(?Send)]
pub trait Jobs {
    /// The parts of a job, and of what stands beside it in its file, that would have no effect. No I/O.
    fn unhonoured(&self, job: &Submission, objects: &[Supporting]) -> Vec<String>;

    /// What `admit` is likely to refuse, though it is no mistake in a manifest as such. No I/O.
    fn objections(&self, jobs: &[Submission], objects: &[Supporting]) -> Vec<String>;

    /// Refuses jobs that cannot run here, and otherwise puts their supporting objects in place.
    async fn admit(&self, jobs: &[Submission], objects: &[Supporting]) -> Result<()>;

    /// The job then runs without this process.
    async fn submit(&self, job: &Submission, step: &Step) -> Result<()>;

    /// Passes on the driver's log from its start until the job ends. A job that failed gives `Died`.
    async fn follow(&self, id: &str, step: &Step, sink: LineSink<'_>) -> Result<()>;

    async fn log_so_far(&self, id: &str, sink: LineSink<'_>) -> Result<()>;

    /// Those that have not been cleared.
    async fn list(&self) -> Result<Vec<JobStatus>>;

    /// Stops the job if it still runs, and removes what it left.
    async fn clear(&self, id: &str) -> Result<()>;
}
