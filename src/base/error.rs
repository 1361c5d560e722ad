//! Errors that tell the user what to do next, and which exit status they earn.

use std::fmt::Display;

/// Works as an error or as `anyhow` context around one; the outermost decides the exit status.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    message: String,
    pub hint: Option<String>,
    pub is_bad_input: bool,
}

impl Problem {
    /// The work was tried and failed.
    pub fn failure(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None, is_bad_input: false }
    }

    /// The command or a file it was given is wrong.
    pub fn input(message: impl Display) -> Self {
        Self { is_bad_input: true, ..Self::failure(message) }
    }

    /// Reports the bad input of several results together.
    pub fn gather(results: Vec<anyhow::Result<()>>) -> anyhow::Result<()> {
        let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        if errors.len() > 1 {
            let messages: Vec<_> = errors.iter().map(|error| format!("{error:#}")).collect();
            errors = vec![Self::input(messages.join("\n")).into()];
        }
        errors.pop().map_or(Ok(()), Err)
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// The likely fix for a misspelt name: the nearest known one, or else all of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let distance = |other: &&String| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(distance) {
        None => "none is defined".to_owned(),
        Some(nearest) if distance(&nearest) <= name.len().div_ceil(4) => format!("did you mean `{nearest}`?"),
        Some(_) => format!("expected one of: {}", known.join(", ")),
    }
}
