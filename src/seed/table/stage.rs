//! Puts a seed's rows where Trino can read them: Parquet as it is, and text as JSON Lines of checked values.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::{IndexMap, IndexSet};
use tokio::sync::mpsc;

use super::survey::{Conclusion, Field, Sink, Survey};
use super::{column_name, csv, json};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::clients::s3::{Object, S3};
use crate::clients::sql::identifier;
use crate::seed::footer::{INSTANT, UNREADABLE};
use crate::seed::inspect::SourceFile;
use crate::seed::source::format_of;
use crate::stack::INTERNAL_BUCKET;
use crate::stack::seed::{FileFormat, Seed};

const CHUNK_SIZE: usize = 8 << 20;
const PARALLEL_UPLOADS: usize = 4;

pub struct Column {
    pub name: String,
    /// Reads it from the staging table.
    pub expression: String,
    pub sql_type: String,
}

pub struct Staged {
    /// As Hive names it.
    pub format: &'static str,
    /// The staging table's columns, with their types.
    pub fields: Vec<String>,
    pub columns: Vec<Column>,
    pub rows: u64,
}

/// The columns that folders such as `y=2009/` stand for. Their values travel in the names of the staged objects.
struct Folders {
    columns: IndexSet<String>,
    /// Of the staged objects.
    prefix: String,
}

/// As Spark and Hive write them. NULL is empty.
fn folder_values(name: &str) -> impl Iterator<Item = (String, Cow<'_, str>)> {
    name.split('/').rev().skip(1).filter_map(|folder| folder.split_once('=')).map(|(key, value)| {
        let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
        (column_name(key), percent_encoding::percent_decode_str(value).decode_utf8_lossy())
    })
}

impl Folders {
    fn object(&self, file: &str, number: usize) -> Object {
        let value =
            |key: &String| folder_values(file).find(|(own, _)| own == key).map(|(_, value)| value).unwrap_or_default();
        let values: String = self.columns.iter().map(|key| format!("_{}", hex::encode(&*value(key)))).collect();
        Object::new(INTERNAL_BUCKET, format!("{}{number}{values}", self.prefix))
    }

    fn columns(&self, files: &[&SourceFile]) -> impl Iterator<Item = Column> {
        self.columns.iter().zip(2..).map(|(name, position)| {
            let mut values = files.iter().flat_map(|file| folder_values(&file.name)).filter(|(key, _)| key == name);
            // As in Spark, `m=01` is a number.
            let sql_type = if values.all(|(_, value)| value.is_empty() || value.parse::<i32>().is_ok()) {
                "integer"
            } else {
                "varchar"
            };
            let hex = format!(r#"split_part(regexp_extract("$path", '[^/]*$'), '_', {position})"#);
            Column {
                name: name.clone(),
                expression: format!("nullif(from_utf8(from_hex({hex})), '')"),
                sql_type: sql_type.to_owned(),
            }
        })
    }
}

pub async fn all(s3: &S3, prefix: &str, seed: &Seed, files: &[SourceFile], step: &Step) -> Result<Staged> {
    // Spark and Hadoop leave these beside their output, and the second holds what a killed job never committed.
    let is_leftover = |part: &str| {
        ["_SUCCESS", "_temporary", "_metadata", "_common_metadata", "_committed_", "_started_"]
            .iter()
            .any(|name| part.starts_with(name))
    };
    let data: Vec<_> = files.iter().filter(|file| !file.name.split('/').any(is_leftover)).collect();
    let first = data.first().context(Problem::input("there are no data files there"))?;
    let format = format_of(seed, &first.name);
    if let Some(odd) = data.iter().find(|file| format.is_none() || format_of(seed, &file.name) != format) {
        let hint = "a table is made of Parquet, CSV or JSON Lines, all of one kind; narrow `from` with a glob, or set `format:`";
        bail!(Problem::input(format!("cannot tell how {} belongs in the table", odd.name)).hint(hint));
    }
    let named = data.iter().flat_map(|file| folder_values(&file.name).collect::<Vec<_>>().into_iter().rev());
    let folders = Folders { columns: named.map(|(key, _)| key).collect(), prefix: prefix.to_owned() };
    let mut staged = match format {
        Some(FileFormat::Parquet) => parquet(s3, &data, &folders, step).await?,
        _ => text(s3, seed, &data, format == Some(FileFormat::Csv), &folders, step).await?,
    };
    files.iter().try_for_each(SourceFile::require_unchanged)?;
    let added: Vec<_> =
        folders.columns(&data).filter(|column| staged.columns.iter().all(|own| own.name != column.name)).collect();
    staged.columns.extend(added);
    Ok(staged)
}

async fn parquet(s3: &S3, files: &[&SourceFile], folders: &Folders, step: &Step) -> Result<Staged> {
    let footers = || files.iter().filter_map(|file| file.facts.footer.as_ref());
    let types: IndexMap<_, _> =
        footers().flat_map(|footer| footer.columns.iter().map(|(name, sql_type)| (name, sql_type))).collect();
    let mut staged = Staged {
        format: "PARQUET",
        fields: Vec::new(),
        columns: Vec::new(),
        rows: footers().map(|footer| footer.rows).sum(),
    };
    for (name, sql_type) in types {
        if sql_type.contains(UNREADABLE) {
            bail!(
                Problem::input(format!(
                    "column {name} has a type that a seed cannot load: {}",
                    sql_type.replace(UNREADABLE, "")
                ))
                .hint("seed the files with `to:`, and load them with a job")
            );
        }
        // Hive has no zones. The values are in UTC, and so is the session that casts them back.
        staged.fields.push(format!("{} {}", identifier(name), sql_type.replace(INSTANT, "timestamp(6)")));
        staged.columns.push(Column {
            name: column_name(name),
            expression: identifier(name),
            sql_type: sql_type.clone(),
        });
    }
    step.transferring("uploading", Some(files.iter().map(|file| file.size()).sum()));
    let sent = |bytes| step.transferred(bytes);
    let uploads = files
        .iter()
        .enumerate()
        .map(async |(number, file)| s3.upload(&file.path, &folders.object(&file.name, number), &sent).await.map(drop));
    stream::iter(uploads).buffer_unordered(PARALLEL_UPLOADS).try_collect::<()>().await?;
    Ok(staged)
}

#[derive(Clone)]
struct TextFiles {
    /// Each with its name.
    paths: Vec<(PathBuf, String)>,
    seed: Seed,
    is_csv: bool,
}

impl TextFiles {
    fn read(&self, sink: &mut impl Sink) -> Result<()> {
        self.paths.iter().try_for_each(|(path, name)| {
            sink.begin_file(name)?;
            if self.is_csv { csv::read(path, name, &self.seed.csv, sink) } else { json::read(path, name, sink) }
        })
    }
}

/// Reads the files twice, since a column's type depends on its last value as much as on its first.
async fn text(
    s3: &S3,
    seed: &Seed,
    files: &[&SourceFile],
    is_csv: bool,
    folders: &Folders,
    step: &Step,
) -> Result<Staged> {
    step.doing("reading the columns");
    let texts = TextFiles {
        paths: files.iter().map(|file| (file.path.clone(), file.name.clone())).collect(),
        seed: seed.clone(),
        is_csv,
    };
    let surveyed = texts.clone();
    let (conclusions, rows, notes) = files::blocking(move || {
        let mut survey = Survey::new(&surveyed.seed, is_csv);
        surveyed.read(&mut survey)?;
        Ok((survey.conclude()?, survey.rows, survey.notes))
    })
    .await?;
    notes.iter().take(5).for_each(|note| step.reporter.note(note));
    let kept = conclusions.iter().enumerate().filter(|(_, (_, conclusion))| !conclusion.is_blank);
    let columns = kept.map(|(index, (name, conclusion))| {
        let expression = if conclusion.is_nested { format!("json_parse(c{index})") } else { format!("c{index}") };
        Column { name: name.clone(), expression, sql_type: conclusion.sql_type.clone() }
    });
    let staged = Staged {
        format: "JSON",
        fields: (0..conclusions.len()).map(|index| format!("c{index} varchar")).collect(),
        columns: columns.collect(),
        rows,
    };

    step.transferring("uploading", None);
    let (chunks, mut received) = mpsc::channel(1);
    let write = files::blocking(move || {
        let mut writer = Writer { conclusions, chunks, file: None, chunk: Vec::new(), is_in_row: false };
        texts.read(&mut writer)?;
        writer.flush()
    });
    let uploads = stream::poll_fn(move |context| received.poll_recv(context)).enumerate().map(
        async |(number, (file, chunk)): (_, (String, Vec<u8>))| {
            step.transferred(chunk.len() as u64);
            s3.write(&folders.object(&file, number), chunk).await.map(drop)
        },
    );
    tokio::try_join!(uploads.buffer_unordered(PARALLEL_UPLOADS).try_collect::<()>(), write)?;
    Ok(staged)
}

struct Writer {
    conclusions: IndexMap<String, Conclusion>,
    /// Each with the name of its file.
    chunks: mpsc::Sender<(String, Vec<u8>)>,
    file: Option<String>,
    chunk: Vec<u8>,
    is_in_row: bool,
}

impl Writer {
    fn flush(&mut self) -> Result<()> {
        let Some(file) = self.file.clone() else { return Ok(()) };
        self.chunks
            .blocking_send((file, std::mem::take(&mut self.chunk)))
            .map_err(|_| anyhow!("the upload has stopped"))
    }
}

impl Sink for Writer {
    fn begin_file(&mut self, name: &str) -> Result<()> {
        self.flush()?;
        self.file = Some(name.to_owned());
        Ok(())
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        self.conclusions.get_index_of(name).context("a file changed while it was being loaded")
    }

    fn field(&mut self, column: usize, field: Field) -> Result<()> {
        use std::io::Write;
        if let Some(value) = self.conclusions[column].canonical(&field) {
            write!(
                self.chunk,
                "{}\"c{column}\":",
                if std::mem::replace(&mut self.is_in_row, true) { ',' } else { '{' }
            )?;
            serde_json::to_writer(&mut self.chunk, &value)?;
        }
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.chunk.extend(if std::mem::take(&mut self.is_in_row) { "}\n" } else { "{}\n" }.bytes());
        if self.chunk.len() > CHUNK_SIZE { self.flush() } else { Ok(()) }
    }
}
