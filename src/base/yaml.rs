//! Reads the YAML that users write, and points at the line of each mistake in it.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_saphyr::path_map::{PathKey, PathMap};
use serde_saphyr::{Error, Location, Options, UserMessageFormatter};

use crate::base::error::{Problem, suggest};

const SIZE_LIMIT: u64 = 4 << 20;

/// Where each entry of a document stands in its file.
#[derive(Default)]
pub struct Lines {
    file: PathBuf,
    /// Nothing for what was never in a file.
    map: Option<PathMap>,
    /// How many lines come before the document.
    offset: u64,
}

impl Lines {
    /// `keys` leads from the top of the document to the entry. The nearest one above stands in for one that is absent.
    fn line(&self, keys: &[&str]) -> u64 {
        let paths = (1..=keys.len())
            .rev()
            .map(|depth| keys[..depth].iter().fold(PathKey::new(), |path, key| path.join_key(*key)));
        let mut found = paths.filter_map(|path| self.map.as_ref()?.key_locations_exact(&path));
        self.offset + found.next().map_or(1, |locations| locations.reference_location.line())
    }

    /// As `file:line`.
    pub fn place(&self, keys: &[&str]) -> String {
        format!("{}:{}", self.file.display(), self.line(keys))
    }
}

/// Collects what is wrong with a document that parsed, so that one run reports all of it.
pub struct Mistakes {
    lines: Lines,
    found: Vec<(u64, String)>,
}

impl Mistakes {
    pub fn add(&mut self, keys: &[&str], message: impl Display) {
        self.found.push((self.lines.line(keys), message.to_string()));
    }

    pub fn into_result(mut self) -> Result<Lines> {
        self.require_none().map(|()| self.lines)
    }

    pub fn require_none(&mut self) -> Result<()> {
        if self.found.is_empty() {
            return Ok(());
        }
        self.found.sort();
        let file = self.lines.file.display();
        let messages: Vec<_> = self.found.iter().map(|(line, message)| format!("{file}:{line}: {message}")).collect();
        bail!(Problem::input(messages.join("\n")))
    }
}

/// One of the documents in a file.
pub struct Document<'a> {
    pub text: &'a str,
    pub file: &'a Path,
    /// How many lines come before it.
    pub offset: u64,
}

/// `---` at the start of a line begins a document wherever it stands, even within a text.
pub fn documents<'a>(text: &'a str, file: &'a Path) -> Vec<Document<'a>> {
    let mut starts = vec![(0, 0)];
    let mut position = 0;
    for (offset, line) in (0..).zip(text.split_inclusive('\n')) {
        if line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            starts.push((position, offset));
        }
        position += line.len();
    }
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([text.len()]);
    let all = starts.iter().zip(ends).map(|(&(start, offset), end)| Document { text: &text[start..end], file, offset });
    let has_content = |line: &str| {
        let line = line.trim_start_matches('\u{feff}').trim_start_matches("---").trim();
        !(line.is_empty() || line == "..." || line.starts_with(['#', '%']))
    };
    all.filter(|document| document.text.lines().any(has_content)).collect()
}

impl Document<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<(T, Mistakes)> {
        let file = self.file;
        let offset = self.offset;
        let (value, map) =
            serde_saphyr::with_deserializer_from_str_with_options(self.text, options(), |deserializer| {
                deserializer.deserialize_with_path_map::<T>()
            })
            .map_err(|error| {
                // Text copied from a web page has these, and they look like spaces.
                let hard_space = (1..)
                    .zip(self.text.lines())
                    .find(|(_, line)| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'));
                let (line, fault) = match hard_space {
                    Some((line, _)) => (line, "this has a no-break space where YAML needs a plain one".to_owned()),
                    None if self.text.trim().is_empty() => (1, "the file is empty".to_owned()),
                    None => (error.location().as_ref().map_or(1, Location::line), explain(error.without_snippet())),
                };
                Problem::input(format!("{}:{}: {fault}", file.display(), offset + line))
            })?;
        Ok((value, Mistakes { lines: Lines { file: file.to_owned(), map: Some(map), offset }, found: Vec::new() }))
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
    Document { text, file, offset: 0 }.parse()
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
        other => match &*UserMessageFormatter.format_message(other) {
            "expected mapping start" => "expected `key: value` entries here".to_owned(),
            "expected sequence start" => "expected a list here, as in [a, b]".to_owned(),
            "null is not allowed here" => "this key has no value; give it one, or remove it".to_owned(),
            message => message.to_owned(),
        },
    }
}
