//! Decides what to do with one node, from what is wanted and what was found.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::diff;

pub const HAS_LEFT: &str = "it has left the stack file; its data is kept";

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Stopped,
    /// With what it is doing.
    Starting(String),
    Ready,
    /// With the reason.
    Failed(String),
    /// This target does not run it, for this reason.
    Skipped(&'static str),
}

impl fmt::Display for Health {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stopped => write!(formatter, "stopped"),
            Self::Starting(activity) => write!(formatter, "{activity}"),
            Self::Skipped(reason) => write!(formatter, "skipped: {reason}"),
            Self::Ready => write!(formatter, "ready"),
            Self::Failed(reason) => write!(formatter, "failed: {reason}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    /// Changes with the settings, and with whatever else it is made from.
    pub revision: String,
    pub settings: Value,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub health: Health,
    /// What it was last made from, unless it has been removed since.
    pub applied: Option<Description>,
    /// How it has come to differ from that.
    pub drift: Vec<Drift>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drift {
    pub description: String,
    /// Only the way to it is affected, and not what runs.
    pub is_of_route: bool,
}

impl Found {
    pub fn drift_descriptions(&self) -> Vec<String> {
        self.drift.iter().map(|drift| drift.description.clone()).collect()
    }

    pub fn nothing(health: Health) -> Self {
        Self { health, applied: None, drift: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// Delete and create again, which `up` asks about.
    Replace,
    Delete,
    /// It is as wanted, but not yet ready.
    Await,
    /// Only changing the project would tell.
    Unknown,
    /// Of a seed, which `up` does not load.
    Stale,
    Unchanged,
    Skipped,
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub action: Action,
    pub reasons: Vec<String>,
    /// Lines that start with `-` or `+`, with secrets masked.
    pub diff: Vec<String>,
}

impl Change {
    pub fn new(name: impl Into<String>, action: Action) -> Self {
        Self { name: name.into(), action, reasons: Vec::new(), diff: Vec::new() }
    }

    pub fn unless_present(name: impl Into<String>, is_present: bool) -> Self {
        Self::new(name, if is_present { Action::Unchanged } else { Action::Create })
    }

    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reasons.push(reason.into());
        self
    }

    pub fn is_needed(&self) -> bool {
        !matches!(self.action, Action::Unchanged | Action::Skipped | Action::Stale)
    }

    /// What to say once it has been made.
    pub fn outcome(&self) -> String {
        let reasons = if self.reasons.is_empty() { String::new() } else { format!(": {}", self.reasons.join("; ")) };
        match self.action {
            Action::Create | Action::Await => "started".to_owned(),
            Action::Update if self.diff.is_empty() => format!("updated, as {}", self.reasons.join("; ")),
            Action::Update => "updated".to_owned(),
            Action::Replace => "replaced".to_owned(),
            Action::Delete => "removed; its data is kept".to_owned(),
            Action::Unchanged | Action::Skipped | Action::Unknown | Action::Stale => {
                format!("{}{reasons}", self.action)
            }
        }
    }
}

pub fn decide(name: &str, wanted: Option<&Description>, found: &Found) -> Change {
    let change = |action| Change::new(name, action);
    let (wanted, applied) = match (wanted, &found.applied, &found.health) {
        (_, _, Health::Skipped(reason)) => return change(Action::Skipped).because(*reason),
        (None, None, _) => return change(Action::Unchanged),
        (None, Some(_), _) => return change(Action::Delete).because(HAS_LEFT),
        (Some(_), None, _) => return change(Action::Create),
        (Some(wanted), Some(applied), _) => (wanted, applied),
    };
    let update = Change { reasons: found.drift_descriptions(), ..change(Action::Update) };
    if wanted.revision != applied.revision {
        let diff = diff::between(&applied.settings, &wanted.settings);
        return if diff.is_empty() {
            update.because("its packages or chart changed")
        } else {
            Change { diff, ..update }
        };
    }
    match &found.health {
        _ if !found.drift.is_empty() => update,
        Health::Failed(reason) => update.because(reason),
        Health::Stopped => update.because("it is not running"),
        Health::Starting(activity) => change(Action::Await).because(activity),
        Health::Ready | Health::Skipped(_) => change(Action::Unchanged),
    }
}
