//! How the core reports progress and asks questions without printing anything itself.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    #[serde(serialize_with = "as_rfc3339")]
    pub time: SystemTime,
    #[serde(flatten)]
    pub kind: EventKind,
}

fn as_rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum EventKind {
    /// A node has moved on to a new activity.
    Doing {
        node: String,
        activity: String,
    },
    /// A transfer has begun. `total` is unknown when a server does not say.
    Transferring {
        node: String,
        activity: String,
        total: Option<u64>,
    },
    Transferred {
        node: String,
        bytes: u64,
    },
    Done {
        node: String,
        outcome: String,
    },
    Failed {
        node: String,
        error: String,
    },
    /// Nothing more is heard of the node. Without `Done` or `Failed`, it had nothing to do or was cancelled.
    Closed {
        node: String,
    },
    Note {
        text: String,
    },
    /// A line that a job or service printed.
    Output {
        line: String,
    },
}

pub trait Interface: Send + Sync {
    fn emit(&self, event: Event);

    /// Whether the user sees what jobs print in the same place as errors.
    fn shows_output(&self) -> bool;

    /// Fails unless the user agrees to a step that loses something.
    fn confirm(&self, question: &str) -> Result<()>;
}

#[derive(Clone)]
pub struct Reporter(pub Arc<dyn Interface>);

impl Reporter {
    fn emit(&self, kind: EventKind) {
        self.0.emit(Event { time: SystemTime::now(), kind });
    }

    pub fn step(&self, node: impl Into<String>) -> Step {
        Step { node: node.into(), reporter: self.clone() }
    }

    pub fn note(&self, text: &str) {
        self.emit(EventKind::Note { text: text.to_owned() });
    }

    pub fn output(&self, line: &str) {
        self.emit(EventKind::Output { line: line.to_owned() });
    }

    pub fn confirm(&self, question: &str) -> Result<()> {
        self.0.confirm(question)
    }
}

/// The progress of one node. It shows nothing until it has something to say.
pub struct Step {
    node: String,
    pub reporter: Reporter,
}

impl Step {
    pub fn doing(&self, activity: &str) {
        self.reporter.emit(EventKind::Doing { node: self.node.clone(), activity: activity.to_owned() });
    }

    pub fn transferring(&self, activity: &str, total: Option<u64>) {
        self.reporter.emit(EventKind::Transferring { node: self.node.clone(), activity: activity.to_owned(), total });
    }

    pub fn transferred(&self, bytes: u64) {
        self.reporter.emit(EventKind::Transferred { node: self.node.clone(), bytes });
    }

    pub fn done(&self, outcome: &str) {
        self.reporter.emit(EventKind::Done { node: self.node.clone(), outcome: outcome.to_owned() });
    }

    pub fn failed(&self, error: &anyhow::Error) {
        self.reporter.emit(EventKind::Failed { node: self.node.clone(), error: format!("{error:#}") });
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.reporter.emit(EventKind::Closed { node: self.node.clone() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_has_its_node_time_and_outcome() {
        let kind = EventKind::Failed { node: "cache".into(), error: "it exited".into() };
        assert_eq!(
            serde_json::to_string(&Event { time: SystemTime::UNIX_EPOCH, kind }).unwrap(),
            r#"{"time":"1970-01-01T00:00:00.000Z","event":"failed","node":"cache","error":"it exited"}"#
        );
    }
}
