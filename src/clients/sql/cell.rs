//! Values exactly as Trino sent them, so that no number is rounded on the way.

use std::borrow::Cow;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

const NUMERIC_TYPES: [&str; 7] = ["tinyint", "smallint", "integer", "bigint", "real", "double", "decimal"];

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Cell(pub Box<RawValue>);

impl Cell {
    /// Nothing for NULL. Arrays, maps and rows stay JSON.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let json = self.0.get();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Some(plain.into()),
            Some(_) => Some(serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)),
            None => (json != "null").then_some(json.into()),
        }
    }
}

pub type Row = Vec<Cell>;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    sql_type: String,
    type_signature: Value,
}

impl Column {
    pub fn is_numeric(&self) -> bool {
        NUMERIC_TYPES.iter().any(|name| self.sql_type.starts_with(name))
    }
}

/// Trino sends a ROW as an array, which says nothing of its fields.
pub fn with_field_names(columns: &[Column], mut rows: Vec<Row>) -> Result<Vec<Row>> {
    for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.sql_type.contains("row(")) {
        for row in &mut rows {
            row[index].0 = name_fields(&row[index].0, &column.type_signature)?;
        }
    }
    Ok(rows)
}

fn name_fields(value: &RawValue, signature: &Value) -> Result<Box<RawValue>> {
    let argument = |index: usize| &signature["arguments"][index]["value"];
    let json = value.get();
    let items = || serde_json::from_str::<Vec<&RawValue>>(json);
    Ok(match signature["rawType"].as_str().filter(|_| json != "null") {
        Some("array") => {
            to_raw_value(&items()?.into_iter().map(|item| name_fields(item, argument(0))).collect::<Result<Vec<_>>>()?)?
        }
        Some("map") => {
            let entries = serde_json::from_str::<IndexMap<String, &RawValue>>(json)?.into_iter();
            to_raw_value(
                &entries
                    .map(|(key, item)| Ok((key, name_fields(item, argument(1))?)))
                    .collect::<Result<IndexMap<_, _>>>()?,
            )?
        }
        Some("row") => {
            let fields = items()?
                .into_iter()
                .enumerate()
                .map(|(index, item)| name_fields(item, &argument(index)["typeSignature"]));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            let named: IndexMap<_, _> =
                (0..).map_while(|index| argument(index)["fieldName"]["name"].as_str()).zip(&fields).collect();
            if named.len() == fields.len() { to_raw_value(&named)? } else { to_raw_value(&fields)? }
        }
        _ => value.to_owned(),
    })
}
