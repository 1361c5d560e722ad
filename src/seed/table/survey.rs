//! Works out each column's type from all of its values, and refuses to guess where two answers would differ.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::column_name;
use super::values::{READINGS, Reading, Shape, is_in_range, is_null_mark};
use crate::base::error::Problem;
use crate::stack::seed::{CsvOptions, DateOrder, DecimalMark, Seed};

const COLUMN_LIMIT: usize = 2000;
/// This few odd values among this many regular ones are more likely a mistake than a sign of text.
const STRAYS: u64 = 2;
const REGULARS: u64 = 20;

pub struct Field<'a> {
    pub text: &'a str,
    /// The file itself says that it is text, as JSON does.
    pub is_string: bool,
    pub line: u64,
}

/// The header of a CSV file.
pub struct Header {
    /// As written, one for each column.
    pub names: Vec<String>,
    pub line: u64,
    pub delimiter: u8,
    /// An earlier line that was left out as a title, and could be the header itself.
    pub rival: Option<u64>,
}

pub trait Sink {
    fn begin_file(&mut self, name: &str) -> Result<()>;
    fn header(&mut self, _header: Header, _columns: &[usize]) -> Result<()> {
        Ok(())
    }
    fn note(&mut self, _text: String) {}
    fn column(&mut self, name: &str) -> Result<usize>;
    fn field(&mut self, column: usize, field: Field) -> Result<()>;
    fn end_row(&mut self) -> Result<()>;
}

#[derive(Default)]
struct Fit {
    misses: u64,
    /// As `file:line`, with the value.
    first_miss: Option<(String, String)>,
    shape: Shape,
    /// The first that is more than the column's given type can hold.
    first_overflow: Option<(String, String)>,
    /// For a reading that the user stated: whether any value is of another kind altogether.
    has_other_kind: bool,
}

#[derive(Default)]
struct Tally {
    given_type: Option<String>,
    header: Option<String>,
    has_text: bool,
    values: u64,
    fits: [Fit; READINGS.len()],
    /// The first value that two readings take differently, and where.
    first_doubt: Option<(String, String)>,
}

pub struct Conclusion {
    reading: Option<Reading>,
    pub sql_type: String,
    /// It has neither a name nor any value, as after a trailing delimiter.
    pub is_blank: bool,
    pub is_nested: bool,
    is_whole: bool,
}

impl Conclusion {
    /// Nothing for NULL.
    pub fn canonical<'a>(&self, field: &Field<'a>) -> Option<Cow<'a, str>> {
        let Some(reading) = self.reading else {
            return (field.is_string || !field.text.is_empty()).then_some(field.text.into());
        };
        let (text, _) = reading.read(field.text.trim())?;
        Some(
            match text
                .split_once('.')
                .filter(|(_, fraction)| self.is_whole && fraction.bytes().all(|digit| digit == b'0'))
            {
                Some(("" | "-", _)) => "0".into(),
                Some((whole, _)) => whole.to_owned().into(),
                None => text,
            },
        )
    }
}

pub struct Survey {
    options: CsvOptions,
    /// How the user says that numbers and dates are written.
    stated: Vec<Reading>,
    is_csv: bool,
    given_types: BTreeMap<String, String>,
    file: String,
    first_header: Option<(String, Header)>,
    /// A file, with the lines of its header's rival and of its header.
    doubtful_header: Option<(String, u64, u64)>,
    columns: IndexMap<String, Tally>,
    pub rows: u64,
    pub notes: Vec<String>,
}

/// Whether values of a type that the user gave are read in this way.
fn suits(reading: Reading, sql_type: &str) -> bool {
    let prefixes: &[_] = match reading {
        Reading::Boolean => &["boolean"],
        Reading::Number(_) => &["tinyint", "smallint", "int", "bigint", "decimal", "real", "double"],
        Reading::Date(_) => &["date", "timestamp"],
    };
    prefixes.iter().any(|prefix| sql_type.starts_with(prefix))
}

/// A year in front can be read in only one way, and so contradicts nothing.
fn is_ruled_out(reading: Reading, stated: &[Reading]) -> bool {
    reading != Reading::Date(DateOrder::Ymd) && stated.iter().any(|own| own.noun() == reading.noun() && *own != reading)
}

impl Sink for Survey {
    fn begin_file(&mut self, name: &str) -> Result<()> {
        name.clone_into(&mut self.file);
        Ok(())
    }

    fn header(&mut self, header: Header, columns: &[usize]) -> Result<()> {
        for (index, (name, tally)) in self.columns.iter_mut().enumerate() {
            let written =
                columns.iter().position(|column| *column == index).map(|position| header.names[position].clone());
            let is_named = written.as_ref().or(tally.header.as_ref()).is_some_and(|written| !written.is_empty());
            if let Some((first, _)) =
                self.first_header.as_ref().filter(|_| is_named && written.is_some() != tally.header.is_some())
            {
                bail!(Problem::input(format!("only one of {first} and {} has the column {name}", self.file)));
            }
            tally.header = tally.header.take().or(written);
        }
        if let Some(rival) = header.rival {
            self.doubtful_header.get_or_insert((self.file.clone(), rival, header.line));
        }
        self.first_header.get_or_insert((self.file.clone(), header));
        Ok(())
    }

    fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.columns.get_index_of(name) {
            return Ok(index);
        }
        if self.columns.len() == COLUMN_LIMIT {
            bail!(Problem::input(format!("{} has more than the limit of {COLUMN_LIMIT} columns", self.file)));
        }
        let fits = READINGS.map(|reading| Fit {
            misses: if is_ruled_out(reading, &self.stated) { u64::MAX } else { 0 },
            ..Fit::default()
        });
        let tally = Tally { given_type: self.given_types.get(name).cloned(), fits, ..Tally::default() };
        Ok(self.columns.insert_full(name.to_owned(), tally).0)
    }

    fn field(&mut self, column: usize, field: Field) -> Result<()> {
        let tally = &mut self.columns[column];
        let text = field.text.trim();
        tally.has_text |= !text.is_empty();
        if text.is_empty() || (!field.is_string && is_null_mark(text)) {
            return Ok(());
        }
        tally.values += 1;
        let here = || (format!("{}:{}", self.file, field.line), format!("{text:.60}"));
        let mut earlier = None;
        for (reading, fit) in READINGS.iter().zip(&mut tally.fits) {
            // JSON has no dates of its own, and its other strings are meant as strings.
            let may_be = !field.is_string || tally.given_type.is_some() || *reading == Reading::Date(DateOrder::Ymd);
            let is_stated = self.stated.contains(reading);
            fit.has_other_kind = fit.has_other_kind || (is_stated && !(may_be && reading.resembles(text)));
            if fit.misses > STRAYS {
                continue;
            }
            let is_usual =
                |(_, shape): &(_, Shape)| is_stated || !(shape.has_dots && *reading == Reading::Date(DateOrder::Mdy));
            let Some((spelt, shape)) = may_be.then(|| reading.read(text)).flatten().filter(is_usual) else {
                fit.misses += 1;
                fit.first_miss.get_or_insert_with(here);
                continue;
            };
            fit.shape.widen(shape);
            if tally.given_type.as_ref().is_some_and(|given| !is_in_range(&spelt, given)) {
                fit.first_overflow.get_or_insert_with(here);
            }
            if earlier.as_ref().is_some_and(|earlier| *earlier != spelt) || shape.has_short_year {
                tally.first_doubt.get_or_insert_with(here);
            }
            earlier = Some(spelt);
        }
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        Ok(())
    }
}

impl Tally {
    fn fit(&self, reading: Reading) -> &Fit {
        &self.fits[READINGS.iter().position(|own| *own == reading).expect("every reading is listed")]
    }

    /// Those that take every value.
    fn readings(&self) -> impl Iterator<Item = (Reading, &Shape)> {
        let all = READINGS.into_iter().zip(&self.fits).filter(|(_, fit)| fit.misses == 0 && self.values > 0);
        all.filter(|(reading, _)| self.given_type.as_ref().is_none_or(|given| suits(*reading, given)))
            .map(|(reading, fit)| (reading, &fit.shape))
    }
}

impl Survey {
    pub fn new(seed: &Seed, is_csv: bool) -> Self {
        let given_types =
            seed.columns.iter().map(|(name, sql_type)| (column_name(name), sql_type.to_lowercase())).collect();
        Self {
            options: seed.csv,
            // JSON's own numbers have a point, whatever its strings have.
            stated: [seed.csv.decimal.filter(|_| is_csv).map(Reading::Number), seed.csv.dates.map(Reading::Date)]
                .into_iter()
                .flatten()
                .collect(),
            is_csv,
            given_types,
            file: String::new(),
            first_header: None,
            doubtful_header: None,
            columns: IndexMap::new(),
            rows: 0,
            notes: Vec::new(),
        }
    }

    /// How the file is known to write numbers and dates: by the user's word, or by a column that leaves no doubt.
    fn conventions(&self) -> Vec<Reading> {
        let mut known: Vec<_> = self
            .options
            .decimal
            .map(Reading::Number)
            .into_iter()
            .chain(self.options.dates.map(Reading::Date))
            .collect();
        let uses_semicolons = self.first_header.as_ref().is_some_and(|(_, header)| header.delimiter != b',');
        let is_shown = |reading: &Reading| {
            self.columns.values().any(|tally| match tally.readings().collect::<Vec<_>>()[..] {
                [(only, shape)] => only == *reading && (shape.scale > 0 || matches!(only, Reading::Date(_))),
                _ => false,
            })
        };
        // Between commas, `"1,2"` may as well be a list.
        let is_believable = |reading: &Reading| *reading != Reading::Number(DecimalMark::Comma) || uses_semicolons;
        let shown = READINGS.into_iter().filter(|reading| *reading != Reading::Date(DateOrder::Ymd));
        let shown: Vec<_> = shown.filter(is_shown).filter(is_believable).collect();
        // A file that shows both ways says nothing of its other columns.
        known.extend(
            shown.iter().filter(|reading| shown.iter().filter(|other| other.noun() == reading.noun()).count() == 1),
        );
        known
    }

    fn choose(&self, name: &str, tally: &Tally, conventions: &[Reading]) -> Result<Option<(Reading, Shape)>> {
        let as_text = format!("`columns: {{ {name}: varchar }}` keeps it as text");
        let mut readings: Vec<_> = tally.readings().collect();
        let Some(&(first, shape)) = readings.first() else {
            for &stated in &self.stated {
                if let Fit { first_miss: Some((place, value)), has_other_kind: false, .. } = tally.fit(stated)
                    && tally.given_type.as_ref().is_none_or(|given| suits(stated, given))
                {
                    let noun = stated.noun();
                    let option = stated.option();
                    let fault = format!("{place}: `{value}` in column {name} is not {noun} as `{option}` has them");
                    bail!(Problem::input(fault).hint(format!("correct it or the option, or {as_text}")));
                }
            }
            let is_expected = |reading: Reading, fit: &Fit| match &tally.given_type {
                Some(given) => suits(reading, given),
                None => fit.misses <= STRAYS && tally.values >= REGULARS && !fit.shape.is_code,
            };
            let nearest = READINGS
                .into_iter()
                .zip(&tally.fits)
                .filter(|(reading, fit)| is_expected(*reading, fit))
                .min_by_key(|(_, fit)| fit.misses);
            let Some((reading, Fit { first_miss: Some((place, value)), .. })) = nearest else { return Ok(None) };
            bail!(
                Problem::input(format!(
                    "{place}: `{value}` is not {}, unlike the rest of column {name}",
                    reading.noun()
                ))
                .hint(format!("correct it, or {as_text}"))
            );
        };
        if shape.is_code && tally.given_type.is_none() {
            return Ok(None);
        }
        let (place, value) =
            tally.first_doubt.clone().unwrap_or_else(|| tally.fits[1].first_miss.clone().unwrap_or_default());
        if shape.has_short_year {
            bail!(
                Problem::input(format!("{place}: `{value}` in column {name} has a year of two digits"))
                    .hint(format!("save it with four, or {as_text}"))
            );
        }
        if shape.has_zone && shape.lacks_zone {
            bail!(
                Problem::input(format!("only some of the times in column {name} have a zone"))
                    .hint(format!("give all of them one, or {as_text}"))
            );
        }
        if self.stated.contains(&first) {
            return Ok(Some((first, *shape)));
        }
        let is_comma = first == Reading::Number(DecimalMark::Comma);
        if !is_comma && (tally.first_doubt.is_none() || readings.len() == 1) {
            return Ok(Some((first, *shape)));
        }
        let same_kind = |reading: &&Reading| reading.noun() == first.noun();
        let is_delimited_by_commas = self.first_header.as_ref().is_none_or(|(_, header)| header.delimiter == b',');
        if readings.len() == 1 && (tally.given_type.is_some() || (shape.scale > 0 && !is_delimited_by_commas)) {
            return Ok(Some((first, *shape)));
        }
        let usual = Reading::Number(DecimalMark::Point);
        // Where commas part the fields, `1.234` is what it seems, and so is `192.168.100.200`.
        let seems_usual = readings.iter().any(|(reading, shape)| {
            if *reading == usual { is_delimited_by_commas && !shape.has_groups } else { is_comma && shape.scale == 0 }
        });
        if let Some(convention) = conventions.iter().find(same_kind).or(seems_usual.then_some(&usual)) {
            readings.retain(|(reading, _)| reading == convention);
            if !readings.is_empty() || tally.given_type.is_none() {
                return Ok(readings.first().map(|(reading, shape)| (*reading, **shape)));
            }
        }
        let (doubt, options) = match first {
            Reading::Date(_) => ("the day or the month may come first", "`csv: { dates: dmy }` or `mdy`"),
            _ => ("it is not clear what marks the decimals", "`csv: { decimal: point }` or `comma`"),
        };
        bail!(
            Problem::input(format!("{place}: in `{value}` of column {name}, {doubt}"))
                .hint(format!("say which with {options}; {as_text}"))
        )
    }

    pub fn conclude(&self) -> Result<IndexMap<String, Conclusion>> {
        let conventions = self.conventions();
        let mut all = IndexMap::new();
        for (name, tally) in &self.columns {
            let chosen = self.choose(name, tally, &conventions)?;
            if let Some((place, value)) = chosen.and_then(|(reading, _)| tally.fit(reading).first_overflow.as_ref()) {
                let given = tally.given_type.as_deref().unwrap_or_default();
                let fault = format!("{place}: `{value}` does not fit column {name}, which is {given}");
                bail!(Problem::input(fault).hint("correct it, or give the column another type under `columns:`"));
            }
            let sql_type = chosen.map_or("varchar".to_owned(), |(reading, shape)| reading.sql_type(&shape));
            let given = tally.given_type.as_deref().unwrap_or_default();
            let conclusion = Conclusion {
                // A typed column with no values still has marks for NULL.
                reading: match chosen {
                    Some((reading, _)) => (sql_type != "varchar" || !given.is_empty()).then_some(reading),
                    None => READINGS.into_iter().find(|reading| tally.values == 0 && suits(*reading, given)),
                },
                is_whole: given.contains("int") || sql_type == "bigint",
                sql_type,
                is_blank: self.is_csv && !tally.has_text && tally.header.as_ref().is_none_or(String::is_empty),
                is_nested: ["array", "map", "row"].iter().any(|kind| given.starts_with(kind)),
            };
            all.insert(name.clone(), conclusion);
        }
        if all.values().all(|conclusion: &Conclusion| conclusion.is_blank) {
            bail!(Problem::input(format!("{} has no columns", self.file)));
        }
        let typed = self
            .columns
            .values()
            .zip(all.values())
            .filter_map(|(tally, conclusion)| Some((tally.header.as_ref()?, conclusion.reading?)));
        let fitting: Vec<_> = typed
            .filter(|(header, _)| !header.is_empty())
            .map(|(header, reading)| reading.read(header).is_some())
            .collect();
        if let Some((file, Header { line, .. })) = &self.first_header
            && self.options.header.is_none()
            && !fitting.is_empty()
            && !fitting.contains(&false)
        {
            let hint =
                format!("write `csv: {{ header: {line} }}` if it is the header, or `header: 0` if the file has none");
            bail!(
                Problem::input(format!("{file}:{line}: this looks like a row of data, not the columns' names"))
                    .hint(hint)
            );
        }
        // Names above numbers or dates are plainly a header. Above more text, they may be the first row.
        if let Some((file, rival, line)) = self.doubtful_header.as_ref().filter(|_| fitting.is_empty()) {
            let hint =
                format!("write `csv: {{ header: {rival} }}` if it is the header, or `header: {line}` if it is a title");
            bail!(Problem::input(format!("{file}:{rival}: this may be the header, or a title above one")).hint(hint));
        }
        Ok(all)
    }
}
