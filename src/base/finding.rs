//! One result of a check of the machine or the stack.

use anyhow::Result;
use serde::Serialize;

use crate::base::error::Problem;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Fine,
    Warning,
    /// `up` cannot succeed.
    Fault,
}

#[derive(Serialize)]
pub struct Finding {
    pub subject: &'static str,
    pub level: Level,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn fine(subject: &'static str, detail: impl Into<String>) -> Self {
        Self { subject, level: Level::Fine, detail: detail.into(), fix: None }
    }

    pub fn warning(subject: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { subject, level: Level::Warning, detail: detail.into(), fix: Some(fix.into()) }
    }

    pub fn fault(subject: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Fault, ..Self::warning(subject, detail, fix) }
    }

    pub fn of_error(subject: &'static str, error: &anyhow::Error) -> Self {
        let hint = error.downcast_ref::<Problem>().and_then(|problem| problem.hint.clone());
        Self { subject, level: Level::Fault, detail: format!("{error:#}"), fix: hint }
    }

    pub fn of_ports(attempts: Vec<Result<()>>) -> Self {
        let taken = attempts.into_iter().find_map(Result::err);
        taken.map_or(Self::fine("ports", "free, or held by the stack"), |error| Self::of_error("ports", &error))
    }
}
