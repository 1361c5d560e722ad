//! Finds the delimiter, the header and the rows of a CSV file as people save it.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use csv::{ByteRecord, ReaderBuilder, StringRecord};
use regex::Regex;

use super::column_name;
use super::survey::{Field, Header, Sink};
use crate::base::error::Problem;
use crate::stack::seed::{CsvOptions, Quote};

pub const ROW_LIMIT: u64 = 16 << 20;
const SAMPLE_SIZE: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 200;
/// Commas last, since they also stand within numbers.
const DELIMITERS: [u8; 4] = *b"\t;|,";
/// Read after the file. Only a quote that was never closed keeps it from being a row of its own.
const END: &str = "\r\n\u{1}";
const QUOTES_AS_TEXT: &str = "`csv: { quote: none }` reads quotes as text, and every line as a row";

fn reader<R: Read>(input: R, delimiter: u8, options: &CsvOptions) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .quoting(options.quote != Some(Quote::None))
        .has_headers(false)
        .flexible(true)
        .from_reader(input)
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// Only what is in the header can be the delimiter, if the user has said which line that is.
fn candidates(sample: &[u8], options: &CsvOptions) -> Vec<u8> {
    let header = options.header.and_then(|line| sample.split(|byte| *byte == b'\n').nth(line.checked_sub(1)? as usize));
    match (options.delimiter, header.filter(|line| !line.trim_ascii().is_empty())) {
        (Some(given), _) => vec![given as u8],
        (None, Some(header)) => DELIMITERS.into_iter().filter(|delimiter| header.contains(delimiter)).collect(),
        (None, None) => DELIMITERS.to_vec(),
    }
}

/// The delimiter that gives the most rows one width, and that width.
fn shape(sample: &[u8], options: &CsvOptions) -> (u8, usize) {
    let candidates = candidates(sample, options);
    let given = options.delimiter;
    let fallback = candidates.last().copied().unwrap_or(b',');
    let lines = sample.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    let shapes = candidates.into_iter().filter_map(|delimiter| {
        let mut counts = BTreeMap::<usize, usize>::new();
        let rows =
            reader(sample, delimiter, options).into_byte_records().map_while(Result::ok).filter(|row| filled(row) > 0);
        rows.take(SAMPLE_ROWS).for_each(|row| *counts.entry(row.len()).or_default() += 1);
        let (width, rows) = counts.into_iter().max_by_key(|(width, rows)| (*rows, *width))?;
        (width > 1).then_some((rows, delimiter, width))
    });
    // One column of `1,5` or `Smith, Jo` under a header with no delimiter is one column.
    let is_alone =
        |delimiter: u8| lines.clone().next().is_some_and(|line| !line.contains(&delimiter)) && delimiter == b',';
    let best = shapes.rev().max_by_key(|(rows, ..)| *rows);
    best.map_or((fallback, 1), |(_, delimiter, width)| {
        (delimiter, if width == 2 && is_alone(delimiter) && given.is_none() { 1 } else { width })
    })
}

/// A title or a note has few cells, however many delimiters a spreadsheet padded it with.
fn is_header(row: &ByteRecord, width: usize) -> bool {
    // A table's index has no name.
    let names = filled(row) + usize::from(row.len() > 1 && row[0].is_empty());
    names * 2 > width && !(row[0].starts_with(b"#") && row.len() != width)
}

/// Whether a row with a line break in a field may as well be several rows, joined by two stray quotes.
fn has_swallowed_rows(row: &ByteRecord, delimiter: u8) -> bool {
    if row.len() < 2 || !row.as_slice().contains(&b'\n') {
        return false;
    }
    // Prose has commas too, as in `1,"Main St\nLondon, UK"`, but a space follows them, and `London` is no number.
    let outline = |(column, cell): (usize, &[u8])| {
        let is_number = cell.iter().any(u8::is_ascii_digit) && !cell.iter().any(u8::is_ascii_alphabetic);
        let is_quoted = row.get(column).is_some_and(|field| field.contains(&b'\n'));
        (delimiter != b'\t').then(|| (is_number && !is_quoted, cell.starts_with(b" ")))
    };
    let unquoted = row.iter().collect::<Vec<_>>().join(&delimiter);
    let lines = unquoted.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let lines: Vec<Vec<_>> =
        lines.map(|line| line.split(|byte| *byte == delimiter).enumerate().map(outline).collect()).collect();
    let is_whole = |line: &Vec<_>| line.len() == row.len();
    lines.len() > 1 && lines.iter().all(is_whole) && lines.first() == lines.last()
}

struct Rows<'a> {
    reader: csv::Reader<std::io::Take<std::io::Chain<fs_err::File, &'static [u8]>>>,
    /// To look again at a row as it is written.
    file: fs_err::File,
    delimiter: u8,
    quote: Option<Quote>,
    name: &'a str,
    /// The reader stops within such a line ending, and after any other.
    has_crlf: bool,
    /// Of the file.
    length: u64,
    /// Of the last row read.
    line: u64,
}

impl Rows<'_> {
    fn fault(&self, line: u64, message: impl std::fmt::Display) -> Problem {
        Problem::input(format!("{}:{line}: {message}", self.name))
    }

    /// The reader lets text follow a closing quote, so two stray quotes would silently join all the rows between them.
    fn is_quoted_properly(&self, row: &ByteRecord) -> Result<bool> {
        let start = row.position().map_or(0, csv::Position::byte);
        let end = self.reader.position().byte();
        // Most rows are no longer than their cells, delimiters and line ending, and so have no quotes.
        if end - start <= (row.as_slice().len() + row.len() + usize::from(self.has_crlf)) as u64 {
            return Ok(true);
        }
        let mut written = vec![0; (end - start) as usize];
        let length = self.file.file().read_at(&mut written, start)?;
        let written =
            written[..length].strip_prefix("\u{feff}".as_bytes()).filter(|_| start == 0).unwrap_or(&written[..length]);
        let mut rest = &written[written.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
        for cell in row {
            let is_quoted = rest.starts_with(b"\"");
            let length = cell.len() + if is_quoted { 2 + cell.iter().filter(|byte| **byte == b'"').count() } else { 0 };
            if is_quoted
                && (rest.get(length - 1) != Some(&b'"')
                    || rest.get(length).is_some_and(|next| ![self.delimiter, b'\r', b'\n'].contains(next)))
            {
                return Ok(false);
            }
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        Ok(true)
    }

    /// The next that is not blank, with its line.
    fn next(&mut self) -> Result<Option<(StringRecord, u64)>> {
        let mut row = ByteRecord::with_capacity(256, 32);
        loop {
            self.reader.get_mut().set_limit(ROW_LIMIT);
            let has_row = self.reader.read_byte_record(&mut row)?;
            // Counted back from its end, since its start would be that of any blank lines before it.
            let within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
            // The file itself may hold the marker's bytes. Its own last row takes one byte of it at most, as its ending.
            let is_past_end = self.reader.position().byte() > self.length + 1;
            let is_open = is_past_end && row.as_slice().ends_with(&END.as_bytes()[1..]);
            if has_row {
                self.line =
                    (self.reader.position().line() - within - u64::from(!self.has_crlf && !is_open)).max(self.line + 1);
            }
            if !has_row || self.reader.get_ref().limit() == 0 {
                let limit = ROW_LIMIT >> 20;
                bail!(self.fault(
                    self.line,
                    format!("a quote is never closed, or the row is longer than the limit of {limit} MiB")
                ));
            }
            if is_past_end && row.as_slice() == &END.as_bytes()[2..] {
                return Ok(None);
            }
            if is_open {
                bail!(self.fault(self.line, "a quote is never closed").hint(QUOTES_AS_TEXT));
            }
            if self.quote != Some(Quote::None) && !self.is_quoted_properly(&row)? {
                bail!(
                    self.fault(self.line, "a field starts with a quote, and does not end with one")
                        .hint(format!("quote all of it, and double each quote within; or {QUOTES_AS_TEXT}"))
                );
            }
            if self.quote.is_none() && has_swallowed_rows(&row, self.delimiter) {
                let fault = format!(
                    "a quote here is closed only on line {}, and each line between looks like a row",
                    self.line + within
                );
                let hint = format!("{QUOTES_AS_TEXT}, and `quote: double` takes these lines as one field");
                bail!(self.fault(self.line, fault).hint(hint));
            }
            if filled(&row) > 0 {
                let text = StringRecord::from_byte_record(row).ok().filter(|row| !row.as_slice().contains('\0'));
                return Ok(Some((
                    text.with_context(|| {
                        self.fault(self.line, "this is not UTF-8 text").hint("save it as \"CSV UTF-8\"")
                    })?,
                    self.line,
                )));
            }
        }
    }
}

/// Files that were joined repeat their header, after a byte-order mark that keeps its first quotes from being read.
fn repeats(header: &StringRecord, row: &StringRecord) -> bool {
    let marked = row[0].strip_prefix('\u{feff}').map(|cell| cell.trim_matches('"'));
    (header.len() > 1 || marked.is_some())
        && marked.unwrap_or(&row[0]) == &header[0]
        && row.iter().skip(1).eq(header.iter().skip(1))
}

fn is_total(row: &StringRecord) -> bool {
    static TOTAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^\s*((grand|sub) ?)?(totals?|sum)\s*:?\s*$").expect("the pattern is fixed and valid")
    });
    row.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| TOTAL.is_match(cell))
}

pub fn read(path: &Path, name: &str, options: &CsvOptions, sink: &mut impl Sink) -> Result<()> {
    let mut sample = Vec::new();
    fs_err::File::open(path)?.take(SAMPLE_SIZE).read_to_end(&mut sample)?;
    let (delimiter, width) = shape(&sample, options);
    let has_crlf = sample.iter().position(|byte| *byte == b'\n').is_some_and(|end| sample[..end].ends_with(b"\r"));
    let input = fs_err::File::open(path)?.chain(&END.as_bytes()[usize::from(!has_crlf)..]).take(0);
    let mut rows = Rows {
        reader: reader(input, delimiter, options),
        file: fs_err::File::open(path)?,
        length: fs_err::metadata(path)?.len(),
        delimiter,
        quote: options.quote,
        name,
        has_crlf,
        line: 0,
    };
    let mut doubtful_title = None;
    let (first, line) = loop {
        let (row, line) = rows.next()?.with_context(|| {
            Problem::input(format!("{name} has no header")).hint("give its line, as in `csv: { header: 1 }`")
        })?;
        if options.header.map_or(is_header(row.as_byte_record(), width), |given| line >= given) {
            break (row, line);
        }
        // Padding to the table's width, or one of these marks, shows that it is not the real header.
        let is_marked = row.len() == width || row[0].starts_with('#') || row[0].starts_with("sep=");
        let first_line = doubtful_title.map_or(line, |(first_line, _)| first_line);
        doubtful_title = (options.header.is_none() && !is_marked).then_some((first_line, line));
        sink.note(format!(
            "{name}:{line}: left out as a title: {:.60}",
            row.iter().collect::<Vec<_>>().join(" ").trim_end()
        ));
    };
    let has_header = options.header != Some(0);
    let names: Vec<_> =
        first.iter().map(|cell| if has_header { cell.trim().to_owned() } else { String::new() }).collect();
    let mut columns = Vec::new();
    for (number, written) in (1..).zip(&names) {
        let column =
            sink.column(&if written.is_empty() { format!("column_{number}") } else { column_name(written) })?;
        if columns.contains(&column) {
            bail!(
                rows.fault(line, format!("two columns are named {}", column_name(written))).hint("rename one of them")
            );
        }
        columns.push(column);
    }
    // Spaces around every name are the file's layout, and so are those around its values.
    let is_padded = first.len() > 1 && first.iter().skip(1).all(|cell| cell.starts_with(' '));
    let needed = names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1);
    // So does a blank line after it.
    let rival = doubtful_title.filter(|(_, last_line)| last_line + 1 == line).map(|(first_line, _)| first_line);
    sink.header(Header { names, line, delimiter, rival }, &columns)?;

    let mut held = VecDeque::from_iter((!has_header).then(|| (first.clone(), line)));
    loop {
        let next = rows.next()?;
        let is_last = next.is_none();
        held.extend(next.filter(|(row, _)| !(has_header && repeats(&first, row))));
        while held.len() > options.footer.unwrap_or(0) + usize::from(!is_last) {
            let Some((row, line)) = held.pop_front() else { break };
            let footer = "`csv: { footer: 1 }` leaves out a last row that is not data";
            if row.len() < needed || row.iter().skip(columns.len()).any(|cell| !cell.trim().is_empty()) {
                let hint =
                    format!("a value with a `{}` in it needs quotes; {footer}", char::from(delimiter).escape_default());
                bail!(
                    rows.fault(line, format!("this row has {} fields, and the header has {needed}", row.len()))
                        .hint(hint)
                );
            }
            if is_last && options.footer.is_none() && is_total(&row) {
                bail!(
                    rows.fault(line, "this looks like a total, not a row of data")
                        .hint(format!("{footer}, and `footer: 0` keeps it"))
                );
            }
            for (column, cell) in columns.iter().zip(&row) {
                sink.field(
                    *column,
                    Field { text: if is_padded { cell.trim() } else { cell }, is_string: false, line },
                )?;
            }
            sink.end_row()?;
        }
        if is_last {
            return Ok(());
        }
    }
}

#[cfg(test)]
#[path = "csv_tests.rs"]
mod tests;
