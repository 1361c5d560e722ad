//! A seed as it is written, and the sources that it stands for.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::{Properties, Scalar};

const SOURCE_LIMIT: usize = 10_000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    /// A URL, file, folder or glob, or a list of them.
    pub from: Texts,
    /// The values of each `{name}` in `from` and `to`: one, a list, or a range such as 01..12.
    #[serde(default)]
    pub each: BTreeMap<String, Texts>,
    /// The checksum of each source, in order.
    #[serde(default)]
    pub sha256: Texts,
    /// Loaded in place of `from` by `seed --sample`.
    pub sample: Option<String>,
    /// Where the files go, as s3://BUCKET/FOLDER/.
    #[schemars(with = "Option<String>")]
    pub to: Option<Destination>,
    /// The Iceberg table to make of them instead, as SCHEMA.TABLE.
    pub table: Option<String>,
    /// Columns, or transforms such as month(pickup) and bucket(id, 8).
    #[serde(default)]
    pub partition_by: Vec<String>,
    /// The Trino type of any column whose own would be wrong.
    #[serde(default)]
    pub columns: Properties,
    /// For files whose extension does not tell.
    pub format: Option<FileFormat>,
    #[serde(default)]
    pub csv: CsvOptions,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Parquet,
    Csv,
    Jsonl,
}

/// Each is worked out from the file unless it is given.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CsvOptions {
    pub delimiter: Option<char>,
    /// The line with the columns' names, or 0 if there is none.
    pub header: Option<u64>,
    /// How many rows at the end are not data.
    pub footer: Option<usize>,
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
    // Left out unless given, as the fingerprints of stored seed records are of these settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<Quote>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quote {
    /// A quote is text like any other, and every line is a row.
    None,
    /// A field within double quotes may hold delimiters and line breaks.
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Ymd,
    Dmy,
    Mdy,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this takes one value, or a list of them")]
enum OneOrMany {
    One(Scalar),
    Many(Vec<Scalar>),
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(from = "OneOrMany")]
pub struct Texts(pub Vec<String>);

impl From<OneOrMany> for Texts {
    fn from(written: OneOrMany) -> Self {
        Self(match written {
            OneOrMany::One(value) => vec![value.to_string()],
            OneOrMany::Many(values) => values.iter().map(Scalar::to_string).collect(),
        })
    }
}

/// `s3://bucket/folder/`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Destination {
    pub bucket: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = text.strip_prefix("s3://").or(text.strip_prefix("s3a://"));
        let mut parts = path.unwrap_or_default().split('/').filter(|part| !part.is_empty());
        let bucket = parts.next().ok_or_else(|| format!("`{text}` is not a place in S3; write s3://BUCKET/FOLDER/"))?;
        Ok(Self { bucket: bucket.to_owned(), prefix: parts.map(|part| format!("{part}/")).collect() })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, self.prefix)
    }
}

/// One URL, file, folder or glob.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub from: String,
    /// Of the keys that its files get.
    pub prefix: String,
    pub sha256: Option<String>,
}

/// `01..12` keeps its zeros.
fn expand(value: &str) -> Vec<String> {
    let range = value
        .split_once("..")
        .and_then(|(first, last)| Some((first.parse::<u32>().ok()?..=last.parse().ok()?, first.len())));
    range.map_or(vec![value.to_owned()], |(range, width)| {
        range.take(SOURCE_LIMIT + 1).map(|number| format!("{number:0width$}")).collect()
    })
}

impl Seed {
    /// The error is a fault of the stack file. The sample takes the place of the first source.
    pub fn origins(&self, is_sample: bool) -> Result<Vec<Origin>, String> {
        let prefix = self.to.as_ref().map_or("", |to| &to.prefix);
        let mut all: Vec<_> = self.from.0.iter().map(|from| (from.clone(), prefix.to_owned())).collect();
        for (name, values) in &self.each {
            let mark = format!("{{{name}}}");
            let values = values.0.iter().flat_map(|value| expand(value)).take(SOURCE_LIMIT + 1).collect::<Vec<_>>();
            if let Some(without) = self.from.0.iter().find(|from| values.len() > 1 && !from.contains(&mark)) {
                return Err(format!("`{without}` has no {mark}, so it would be loaded once for each value"));
            }
            if all.len() * values.len() > SOURCE_LIMIT {
                return Err(format!("these are more than the limit of {SOURCE_LIMIT} sources"));
            }
            let filled = all.iter().flat_map(|(from, prefix)| {
                values.iter().map(|value| (from.replace(&mark, value), prefix.replace(&mark, value)))
            });
            all = filled.collect();
        }
        if all.first().ok_or("there is nothing to load: a list or range is empty")?.1.contains('{') {
            return Err("`to` has a `{name}` that `each` gives no values".to_owned());
        }
        if ![0, all.len()].contains(&self.sha256.0.len()) {
            return Err(format!("`sha256` needs a checksum for each of the {} sources", all.len()));
        }
        if self.table.is_some() {
            // Such folders are columns, wherever in the path they stand.
            for (from, prefix) in &mut all {
                let folders = from.split(['?', '*', '[']).next().unwrap_or_default().split('/');
                let last = folders.clone().next_back();
                let is_file = |part: &&str| last == Some(*part) && part.contains('.');
                *prefix = folders
                    .filter(|part| part.find('=').is_some_and(|at| at + 1 < part.len()) && !is_file(part))
                    .map(|part| format!("{part}/"))
                    .collect();
            }
        }
        let first_prefix = all[0].1.clone();
        if let Some(sample) = self.sample.clone().filter(|_| is_sample) {
            return Ok(vec![Origin { from: sample, prefix: first_prefix, sha256: None }]);
        }
        let mut sums = self.sha256.0.iter().cloned();
        Ok(all.into_iter().map(|(from, prefix)| Origin { from, prefix, sha256: sums.next() }).collect())
    }

    /// The schema and the table, in the catalog `lakehouse`.
    pub fn table_name(&self) -> Option<(&str, &str)> {
        match self.table.as_ref()?.split('.').collect::<Vec<_>>()[..] {
            [schema, table] | ["lakehouse", schema, table] => Some((schema, table)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(each: &str) -> Result<Vec<Origin>, String> {
        let text = format!("from: '{{y}}-{{m}}'\nto: s3://b/y={{y}}/m={{m}}\neach: {each}");
        crate::base::yaml::parse::<Seed>(&text, "".as_ref()).unwrap().0.origins(false)
    }

    #[test]
    fn a_tables_folders_are_kept_as_columns() {
        let seed = crate::base::yaml::parse::<Seed>(
            "{ from: ['d/y=1/m=*/*.csv', 'http://a/y=2/f=3.csv?k=v'], table: a.b }",
            "".as_ref(),
        )
        .unwrap()
        .0;
        assert_eq!(
            seed.origins(false).unwrap().into_iter().map(|origin| origin.prefix).collect::<Vec<_>>(),
            ["y=1/", "y=2/"]
        );
    }

    #[test]
    fn each_combination_has_its_own_prefix() {
        let all = origins("{ y: [2022, 2023], m: 01..12 }").unwrap();
        assert_eq!((all.len(), &*all[1].from, &*all[1].prefix), (24, "2023-01", "y=2023/m=01/"));
        assert!(origins("{ y: 0..4000000000, m: 1 }").unwrap_err().contains("limit of 10000"));
        assert!(origins("{ y: 2023 }").unwrap_err().contains("gives no values"));
    }
}
