//! What a Parquet file's footer says, with its columns in Trino's terms.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::Result;
use parquet::basic::{ConvertedType as Converted, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};

use super::inspect::SourceFile;
use crate::clients::sql::identifier;

pub const INSTANT: &str = "timestamp(6) with time zone";
/// Stands before the name of a type that Trino's Hive connector would refuse or misread.
pub const UNREADABLE: &str = "unreadable ";

#[derive(Clone, Serialize, Deserialize)]
pub struct Footer {
    pub rows: u64,
    /// Each name, with its type.
    pub columns: Vec<(String, String)>,
}

impl Footer {
    pub fn read(file: &File) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(file)?;
        let fields = footer.file_metadata().schema().get_fields().iter();
        let columns = fields.map(|field| (field.name().to_lowercase(), of_field(field))).collect();
        Ok(Self { rows: footer.file_metadata().num_rows().try_into()?, columns })
    }
}

fn of_field(field: &Type) -> String {
    match field.get_basic_info().repetition() {
        Repetition::REPEATED => format!("array({})", of_value(field)),
        _ => of_value(field),
    }
}

fn of_value(field: &Type) -> String {
    let info = field.get_basic_info();
    if field.is_group() {
        let inner =
            field.get_fields().first().filter(|inner| inner.is_group()).map_or(&[][..], |inner| inner.get_fields());
        return match (info.converted_type(), inner, field.get_fields()) {
            (Converted::LIST, [element], _) => format!("array({})", of_field(element)),
            (Converted::LIST, _, [repeated]) => of_field(repeated),
            (Converted::MAP | Converted::MAP_KEY_VALUE, [key, value], _) => {
                format!("map({}, {})", of_field(key), of_field(value))
            }
            (.., fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{} {}", identifier(field.name()), of_field(field))).collect();
                format!("row({})", fields.join(", "))
            }
        };
    }
    let name = match (info.logical_type_ref(), info.converted_type(), field.get_physical_type()) {
        (Some(LogicalType::Timestamp(time)), ..) if time.is_adjusted_to_u_t_c => INSTANT,
        (Some(LogicalType::Timestamp(_)), ..)
        | (_, Converted::TIMESTAMP_MILLIS | Converted::TIMESTAMP_MICROS, _)
        | (.., Physical::INT96) => "timestamp(6)",
        (_, Converted::DECIMAL, _) => return format!("decimal({}, {})", field.get_precision(), field.get_scale()),
        (Some(LogicalType::Time(_)), ..) | (_, Converted::TIME_MILLIS | Converted::TIME_MICROS, _) => {
            return format!("{UNREADABLE}time");
        }
        (Some(LogicalType::Float16), ..) | (_, Converted::UINT_32 | Converted::UINT_64 | Converted::INTERVAL, _) => {
            return format!(
                "{UNREADABLE}{}",
                info.logical_type_ref().map_or(info.converted_type().to_string(), |logical| format!("{logical:?}"))
            );
        }
        (_, Converted::UTF8 | Converted::ENUM | Converted::JSON, _) => "varchar",
        (_, Converted::DATE, _) => "date",
        (.., Physical::BOOLEAN) => "boolean",
        (.., Physical::INT32) => "integer",
        (.., Physical::INT64) => "bigint",
        (.., Physical::FLOAT) => "real",
        (.., Physical::DOUBLE) => "double",
        (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => "varbinary",
    };
    name.to_owned()
}

/// One sentence for each column whose type is not the same in all the files.
pub fn disagreements(files: &[SourceFile]) -> Vec<String> {
    let mut first = BTreeMap::new();
    let mut found = BTreeMap::new();
    for file in files {
        for (column, sql_type) in file.facts.footer.iter().flat_map(|footer| &footer.columns) {
            let (usual, other) = *first.entry(column).or_insert((sql_type, &file.name));
            if usual != sql_type {
                found.entry(column).or_insert_with(|| {
                    format!("column {column} is {usual} in {other} and {sql_type} in {}", file.name)
                });
            }
        }
    }
    found.into_values().collect()
}
