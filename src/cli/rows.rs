//! Prints query results as they arrive, holding at most one page of them.

use std::borrow::Cow;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};

use crate::trino::{Cell, Column, Row};

/// Column widths are worked out for this many rows at a time.
const ROWS_PER_TABLE: usize = 1000;
const NUMERIC_TYPES: [&str; 7] = ["tinyint", "smallint", "integer", "bigint", "real", "double", "decimal"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// For reading; one field to a line where the terminal is too narrow
    Table,
    /// A header row, then the rows; NULL is an empty field
    Csv,
    /// An array of objects
    Json,
}

pub struct Printer {
    format: Format,
    columns: Vec<Column>,
    held: Vec<Row>,
    printed: usize,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, columns: Vec::new(), held: Vec::new(), printed: 0 }
    }

    pub fn page(&mut self, columns: &[Column], rows: Vec<Row>) -> Result<()> {
        self.columns = columns.to_vec();
        self.held.extend(rows);
        let batch = if matches!(self.format, Format::Table) { ROWS_PER_TABLE } else { 1 };
        let whole_batches = self.held.len() / batch * batch;
        if whole_batches > 0 { self.print(whole_batches) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.held.is_empty() || self.printed == 0 {
            self.print(self.held.len())?;
        }
        if matches!(self.format, Format::Json) { super::print("\n]\n") } else { Ok(()) }
    }

    fn print(&mut self, count: usize) -> Result<()> {
        let rows: Vec<Row> = self.held.drain(..count).collect();
        let text = match self.format {
            Format::Json => self.json(&rows)?.into_bytes(),
            // A statement such as DROP TABLE has no result.
            _ if self.columns.is_empty() => Vec::new(),
            Format::Csv => self.csv(&rows)?,
            Format::Table if rows.is_empty() => self.table(&[]).into_bytes(),
            Format::Table => rows.chunks(ROWS_PER_TABLE).map(|rows| self.table(rows)).collect::<String>().into_bytes(),
        };
        self.printed += count;
        super::print(text)
    }

    fn csv(&self, rows: &[Row]) -> Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        if self.printed == 0 {
            writer.write_record(self.columns.iter().map(|column| &column.name))?;
        }
        for row in rows {
            row.iter().try_for_each(|cell| writer.write_field(cell.text().unwrap_or_default().as_bytes()))?;
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(writer.into_inner()?)
    }

    fn json(&self, rows: &[Row]) -> Result<String> {
        let keys: Vec<_> =
            self.columns.iter().map(|column| serde_json::to_string(&column.name)).collect::<Result<_, _>>()?;
        let mut text = if self.printed == 0 { "[" } else { "" }.to_owned();
        for (number, row) in (self.printed..).zip(rows) {
            text += if number == 0 { "\n{" } else { ",\n{" };
            for (index, (key, cell)) in keys.iter().zip(row).enumerate() {
                text.extend([if index == 0 { "" } else { "," }, key, ":", cell.0.get()]);
            }
            text += "}";
        }
        Ok(text)
    }

    fn table(&self, rows: &[Row]) -> String {
        let names = || self.columns.iter().map(|column| printable(&column.name));
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header(names());
        table.add_rows(rows.iter().map(|row| row.iter().map(shown)));
        for (layout, column) in table.column_iter_mut().zip(&self.columns) {
            if NUMERIC_TYPES.iter().any(|name| column.sql_type.starts_with(name)) {
                layout.set_cell_alignment(CellAlignment::Right);
            }
        }
        let width: usize = table.column_max_content_widths().iter().map(|width| usize::from(*width) + 3).sum();
        if rows.is_empty() || table.width().is_none_or(|terminal| width < terminal.into()) {
            return format!("{table}\n");
        }
        let name_width = names().map(|name| name.chars().count()).max().unwrap_or_default();
        let record = |row: &Row| {
            names().zip(row).map(|(name, cell)| format!("{name:name_width$}  {}\n", shown(cell))).collect::<String>()
                + "\n"
        };
        rows.iter().map(record).collect()
    }
}

fn shown(cell: &Cell) -> String {
    printable(&cell.text().unwrap_or(Cow::Borrowed("NULL")))
}

/// Data must not be able to move the cursor or retitle the terminal.
fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut printable, c| {
        if c.is_control() {
            printable.extend(c.escape_default())
        } else {
            printable.push(c)
        }
        printable
    })
}
