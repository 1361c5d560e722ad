//! Reads JSON Lines: each key of a line's object is a column.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::column_name;
use super::csv::ROW_LIMIT;
use super::survey::{Field, Sink};
use crate::base::error::Problem;

pub fn read(path: &Path, name: &str, sink: &mut impl Sink) -> Result<()> {
    let mut reader = BufReader::new(fs_err::File::open(path)?);
    let mut text = String::new();
    let mut seen = Vec::new();
    for line in 1.. {
        let fault = |message: String| Problem::input(format!("{name}:{line}: {message}"));
        text.clear();
        match reader
            .by_ref()
            .take(ROW_LIMIT + 1)
            .read_line(&mut text)
            .map_err(|error| fault(error.to_string()).hint("save it as UTF-8"))? as u64
        {
            0 => break,
            length if length > ROW_LIMIT => {
                bail!(fault(format!("the line is longer than the limit of {} MiB", ROW_LIMIT >> 20)))
            }
            _ => {}
        }
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            continue;
        }
        let object: IndexMap<String, &RawValue> = serde_json::from_str(text).map_err(|error| {
            fault(error.to_string().replace(" at line 1 ", " at "))
                .hint("JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of an array")
        })?;
        seen.clear();
        for (key, value) in object {
            let column = sink.column(&column_name(&key))?;
            if seen.contains(&column) || key.trim().is_empty() {
                bail!(fault(format!("the key `{key}` is empty, or gives the same column as another")));
            }
            seen.push(column);
            match value.get() {
                "null" => {}
                json if json.starts_with('"') => {
                    let text: String = serde_json::from_str(json).map_err(|error| fault(error.to_string()))?;
                    sink.field(column, Field { text: &text, is_string: true, line })?;
                }
                text => sink.field(column, Field { text, is_string: false, line })?,
            }
        }
        sink.end_row()?;
    }
    Ok(())
}
