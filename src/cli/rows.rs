//! Prints query results as they arrive, holding at most one page of them.

use std::borrow::Cow;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};

use crate::clients::sql::{Cell, Column, Row};

/// Column widths are worked out for this many rows at a time.
const ROWS_PER_TABLE: usize = 1000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum RowFormat {
    /// For reading; one field to a line where the terminal is too narrow
    Table,
    /// A header row, then the rows; NULL is an empty field, and an empty text is ""
    Csv,
    /// An array of objects
    Json,
}

pub struct Printer {
    format: RowFormat,
    columns: Vec<Column>,
    held: Vec<Row>,
    printed: usize,
}

impl Printer {
    pub fn new(format: RowFormat) -> Self {
        Self { format, columns: Vec::new(), held: Vec::new(), printed: 0 }
    }

    pub fn page(&mut self, columns: &[Column], rows: Vec<Row>) -> Result<()> {
        self.columns = columns.to_vec();
        self.held.extend(rows);
        let batch = if matches!(self.format, RowFormat::Table) { ROWS_PER_TABLE } else { 1 };
        let whole_batches = self.held.len() / batch * batch;
        if whole_batches > 0 { self.print(whole_batches) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.held.is_empty() || self.printed == 0 {
            self.print(self.held.len())?;
        }
        if matches!(self.format, RowFormat::Json) { super::print("\n]\n") } else { Ok(()) }
    }

    fn print(&mut self, count: usize) -> Result<()> {
        let rows: Vec<Row> = self.held.drain(..count).collect();
        let text = match self.format {
            RowFormat::Json => self.json(&rows)?.into_bytes(),
            RowFormat::Csv => self.csv(&rows),
            RowFormat::Table if rows.is_empty() => self.table(&[]).into_bytes(),
            RowFormat::Table => {
                rows.chunks(ROWS_PER_TABLE).map(|rows| self.table(rows)).collect::<String>().into_bytes()
            }
        };
        self.printed += count;
        super::print(text)
    }

    /// No CSV writer can quote an empty text and leave NULL bare, which is what tells them apart.
    fn csv(&self, rows: &[Row]) -> Vec<u8> {
        let mut text = String::new();
        let mut write = |fields: &mut dyn Iterator<Item = Option<Cow<str>>>| {
            for (index, field) in fields.enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                match field {
                    Some(field) if field.is_empty() || field.bytes().any(|byte| b",\"\r\n".contains(&byte)) => {
                        text.extend(["\"", &field.replace('"', "\"\""), "\""])
                    }
                    field => text.push_str(&field.unwrap_or_default()),
                }
            }
            text.push('\n');
        };
        if self.printed == 0 {
            write(&mut self.columns.iter().map(|column| Some(Cow::from(&column.name))));
        }
        rows.iter().for_each(|row| write(&mut row.iter().map(Cell::text)));
        text.into_bytes()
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
            if column.is_numeric() {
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
