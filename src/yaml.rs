//! Reads the YAML that users write, and points at the line of each mistake in it.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_saphyr::path_map::{PathKey, PathMap};
use serde_saphyr::{Error, Location, Options, UserMessageFormatter};

use crate::error::{Problem, suggest};

const SIZE_LIMIT: u64 = 4 << 20;

/// Collects what is wrong with a file that parsed, so that one run reports all of it.
pub struct Mistakes {
    file: PathBuf,
    lines: PathMap,
    found: Vec<(u64, String)>,
}

impl Mistakes {
    /// `keys` leads from the top of the file to the entry at fault.
    pub fn add(&mut self, keys: &[&str], message: impl Display) {
        let path = keys.iter().fold(PathKey::new(), |path, key| path.join_key(*key));
        let locations = self.lines.key_locations_exact(&path).or_else(|| self.lines.locations_exact_or_ancestor(&path));
        let line = locations.map_or(1, |locations| locations.reference_location.line());
        self.found.push((line, format!("{}:{line}: {message}", self.file.display())));
    }

    pub fn into_result(mut self) -> Result<()> {
        if self.found.is_empty() {
            return Ok(());
        }
        self.found.sort();
        let messages: Vec<String> = self.found.into_iter().map(|(_, message)| message).collect();
        bail!(Problem::input(messages.join("\n")))
    }
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Result<(T, Mistakes)> {
    parse(&read_text(file)?, file)
}

pub fn read_text(file: &Path) -> Result<String> {
    read_within_limit(file).with_context(|| Problem::input(format!("cannot read {}", file.display())))
}

fn read_within_limit(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > SIZE_LIMIT {
        bail!("it is larger than the limit of {} MiB", SIZE_LIMIT >> 20);
    }
    String::from_utf8(bytes).context("it is not UTF-8 text; save it as UTF-8")
}

pub fn parse<T: DeserializeOwned>(text: &str, file: &Path) -> Result<(T, Mistakes)> {
    let (value, lines) = serde_saphyr::with_deserializer_from_str_with_options(text, options(), |deserializer| {
        deserializer.deserialize_with_path_map::<T>()
    })
    .map_err(|error| {
        let line = error.location().as_ref().map_or(1, Location::line);
        Problem::input(format!("{}:{line}: {}", file.display(), explain(error.without_snippet())))
    })?;
    Ok((value, Mistakes { file: file.to_owned(), lines, found: Vec::new() }))
}

/// JSON is YAML too, once the few characters that only JSON allows in a string are escaped.
pub fn from_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut yaml, c| {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(c));
            }
            _ => yaml.push(c),
        }
        yaml
    })
}

fn options() -> Options {
    // As in YAML 1.2, `no` is a word; and `007` keeps its zeros.
    serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, coerce_quoted_scalars: true }
}

fn explain(error: &Error) -> String {
    use serde_saphyr::MessageFormatter;
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{field}`; {}", suggest(field, expected))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown value `{variant}`; {}", suggest(variant, expected))
        }
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}
