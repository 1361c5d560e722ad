//! How the core reports progress and asks questions without printing anything itself.

use std::sync::Arc;

use anyhow::Result;

pub enum Event<'a> {
    /// A step has moved on to a new activity.
    Doing {
        step: &'a str,
        activity: &'a str,
    },
    /// A transfer has begun. `total` is unknown when a server does not say.
    Transferring {
        step: &'a str,
        activity: &'a str,
        total: Option<u64>,
    },
    Transferred {
        step: &'a str,
        bytes: u64,
    },
    Done {
        step: &'a str,
        outcome: &'a str,
    },
    /// The step is over, whether or not it was done.
    Closed {
        step: &'a str,
    },
    Note(&'a str),
    /// A line that a job or service printed.
    Output(&'a str),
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
    pub fn step(&self, name: impl Into<String>) -> Step {
        Step { name: name.into(), reporter: self.clone() }
    }

    pub fn note(&self, text: &str) {
        self.0.emit(Event::Note(text));
    }

    pub fn output(&self, line: &str) {
        self.0.emit(Event::Output(line));
    }

    pub fn confirm(&self, question: &str) -> Result<()> {
        self.0.confirm(question)
    }
}

/// One line of progress. It shows nothing until it has something to say.
pub struct Step {
    name: String,
    pub reporter: Reporter,
}

impl Step {
    pub fn doing(&self, activity: &str) {
        self.reporter.0.emit(Event::Doing { step: &self.name, activity });
    }

    pub fn transferring(&self, activity: &str, total: Option<u64>) {
        self.reporter.0.emit(Event::Transferring { step: &self.name, activity, total });
    }

    pub fn transferred(&self, bytes: u64) {
        self.reporter.0.emit(Event::Transferred { step: &self.name, bytes });
    }

    pub fn done(&self, outcome: &str) {
        self.reporter.0.emit(Event::Done { step: &self.name, outcome });
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.reporter.0.emit(Event::Closed { step: &self.name });
    }
}
