//! A job's web UI. The gate holds its port, and Spark listens on another, where it asks for the gate's key.

use anyhow::Result;

use super::Local;
use crate::application::submission::Submission;
use crate::base::process::Process;
use crate::gate::{Gate, Upstream};
use crate::stack::access::{GATE_KEY, GATE_KEY_VARIABLE, Login};
use crate::state::ports;

/// In `runtime/spark-ui/`. It compares the header with the variable.
const FILTER: &str = "lakehouse.spark.GateFilter";

const KEY_HEADER: &str = "X-Lakehouse-Key";

impl Local<'_> {
    /// Returns its address, unless the job has none.
    pub(super) async fn guard_ui(&self, job: &mut Submission) -> Result<Option<String>> {
        // Also for a job whose UI is off, as its own code may turn it on.
        let filters = [FILTER.to_owned()].into_iter().chain(job.conf.remove("spark.ui.filters"));
        job.conf.insert("spark.ui.filters".to_owned(), Vec::from_iter(filters).join(","));
        job.secret_env.insert(GATE_KEY_VARIABLE.to_owned(), GATE_KEY.to_owned());
        if job.conf.get("spark.ui.enabled").is_some_and(|enabled| enabled == "false") {
            return Ok(None);
        }
        let gate = Gate::of(self.project);
        for id in self.job_ids()? {
            if !Process::new(self.job_folder(&id)).is_alive()? {
                gate.remove_job(&id).await?;
            }
        }
        let inner = ports::bind(0)?.local_addr()?.port();
        let wanted = job.conf.insert("spark.ui.port".to_owned(), inner.to_string()).and_then(|port| port.parse().ok());
        let upstream = Upstream::Loopback { port: inner, login: Some(Login::Header(KEY_HEADER.to_owned())) };
        gate.add_job(&job.id, wanted, upstream).await
    }
}
