//! What `docs/data.md` promises of CSV, from a file's bytes to the types and values that Trino is given.

use indexmap::IndexMap;
use proptest::prelude::*;

use super::*;
use crate::seed::table::survey::{Conclusion, Survey};
use crate::stack::seed::Seed;

const NULL: &str = "∅";

struct Table {
    columns: IndexMap<String, Conclusion>,
    rows: Vec<Vec<String>>,
    row: Vec<String>,
    notes: Vec<String>,
}

impl Sink for Table {
    fn begin_file(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        Ok(self.columns.get_index_of(name).unwrap())
    }

    fn field(&mut self, column: usize, field: Field) -> Result<()> {
        let column = &self.columns[column];
        if !column.is_blank {
            self.row.push(column.canonical(&field).as_deref().unwrap_or(NULL).to_owned());
        }
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        self.rows.push(std::mem::take(&mut self.row));
        Ok(())
    }
}

/// Reads it twice, as `seed` does. `settings` are the seed's, in YAML.
fn load(text: impl AsRef<[u8]>, settings: &str) -> Result<Table> {
    let seed: Seed = serde_saphyr::from_str(&format!("from: a.csv\n{settings}")).unwrap();
    let file = tempfile::NamedTempFile::new()?;
    fs_err::write(file.path(), text)?;
    let mut survey = Survey::new(&seed, true);
    survey.begin_file("a.csv")?;
    read(file.path(), "a.csv", &seed.csv, &mut survey)?;
    let mut table = Table { columns: survey.conclude()?, rows: Vec::new(), row: Vec::new(), notes: survey.notes };
    read(file.path(), "a.csv", &seed.csv, &mut table)?;
    Ok(table)
}

/// As in `id bigint, name varchar: 1|a / 2|b`.
fn show(text: &str, settings: &str) -> String {
    let table = load(text, settings).unwrap_or_else(|error| panic!("{text:?} is refused: {error}"));
    let kept = table.columns.iter().filter(|(_, column)| !column.is_blank);
    let columns: Vec<_> = kept.map(|(name, column)| format!("{name} {}", column.sql_type)).collect();
    let rows: Vec<_> = table.rows.iter().map(|row| row.join("|")).collect();
    format!("{}: {}", columns.join(", "), rows.join(" / "))
}

/// The message and the hint.
fn refusal(text: impl AsRef<[u8]>, settings: &str) -> (String, String) {
    let Err(error) = load(&text, settings) else { panic!("{} is accepted", text.as_ref().escape_ascii()) };
    let problem = error.downcast_ref::<Problem>().filter(|problem| problem.is_bad_input).expect("it is bad input");
    (error.to_string(), problem.hint.clone().unwrap_or_default())
}

/// Each is a file, the start of the message after the file's name, and a part of the hint.
fn assert_refused(settings: &str, cases: &[(&str, &str, &str)]) {
    for (text, start, fix) in cases {
        let (message, hint) = refusal(text, settings);
        assert!(message.starts_with(&format!("a.csv:{start}")) && hint.contains(fix), "{text:?}: {message}; {hint}");
    }
}

#[test]
fn the_layout_makes_no_difference() {
    let layouts = [
        "id,full_name\n1,a\n2,b\n",
        "id,full_name\r\n1,a\r\n2,b",
        "id,full_name\r1,a\r2,b\r",
        "id,full_name\r\n1,a\n2,b\r\n",
        "\u{feff}\"id\",\"full_name\"\n\"1\",\"a\"\n2,b\n",
        "ID\tFull  Name\n1\ta\n2\tb\n",
        "id|full_name\n1|a\n2|b\n",
        "id;full_name;\n1;a;\n;;\n2;b\n",
        "id, full_name\n1, a\n2, b\n",
        "\n\nid,full_name\n\n1,a\n \n2,b\n\n",
        "sep=;\nid;full_name\n1;a\n2;b\n",
        "People,\nid,full_name\n1,a\n2,b\n",
        "id,full_name\n1,a\nid,full_name\n2,b\n",
        "\u{feff}\"id\",full_name\n1,a\n\u{feff}\"id\",full_name\n2,b\n",
    ];
    for text in layouts {
        assert_eq!(show(text, ""), "id bigint, full_name varchar: 1|a / 2|b", "{text:?}");
    }
    assert_eq!(load("People\n\nid;n\n1;2\n", "").unwrap().notes, ["a.csv:1: left out as a title: People"]);
}

#[test]
fn a_delimiter_or_quote_within_a_value_is_kept() {
    let cases = [
        ("a,b\n\"x, \"\"y\"\"\r\nz\",9\" pipe\n", "a varchar, b varchar: x, \"y\"\r\nz|9\" pipe"),
        ("a;b\nx,y;1,5\nz;2,5\n", "a varchar, b decimal(18, 1): x,y|1.5 / z|2.5"),
        ("a,b\nx;y,1\nz,2\n", "a varchar, b bigint: x;y|1 / z|2"),
    ];
    for (text, table) in cases {
        assert_eq!(show(text, ""), table);
    }
}

#[test]
fn every_value_has_a_say_in_the_type() {
    let cases: [(&[_], _); 15] = [
        (&["TRUE", "false"], "boolean: true / false"),
        (&["-1", "3.0"], "bigint: -1 / 3"),
        (&["1", "2.5", "0.125"], "decimal(18, 3): 1 / 2.5 / 0.125"),
        (&["1,234.50"], "decimal(18, 2): 1234.50"),
        (&["9223372036854775808"], "decimal(38, 0): 9223372036854775808"),
        (&["1.5", "2e3"], "double: 1.5 / 2e3"),
        (&["1", "007"], "varchar: 1 / 007"),
        (&["1", "true"], "varchar: 1 / true"),
        (&["2020-04-13", "14 Apr 2020"], "date: 2020-04-13 / 2020-04-14"),
        (&["2020-04-13", "2020-04-14T06:05"], "timestamp(6): 2020-04-13 / 2020-04-14 06:05:00"),
        (&["2020-04-13T06:05:04Z"], "timestamp(6) with time zone: 2020-04-13 06:05:04 UTC"),
        (&["13.04.20", "13-Apr-20"], "varchar: 13.04.20 / 13-Apr-20"),
        (&["1", "", "NA", "N/A", "#N/A"], "bigint: 1 / ∅ / ∅ / ∅ / ∅"),
        (&["1", "NaN", "NULL", "None", "\\N", "-"], "bigint: 1 / ∅ / ∅ / ∅ / ∅ / ∅"),
        (&["x", "", "NA", "-"], "varchar: x / ∅ / NA / -"),
    ];
    for (values, expected) in cases {
        // The second column keeps a row with an empty value from being blank.
        let rows: String = values.iter().map(|value| format!("\"{value}\",k\n")).collect();
        let table = show(&format!("v,key\n{rows}"), "").replace(", key varchar", "").replace("|k", "");
        assert_eq!(table, format!("v {expected}"));
    }
}

#[test]
fn other_values_or_an_option_settle_a_doubt() {
    let cases = [
        ("d\n01/02/2024\n13/02/2024\n", "", "d date: 2024-02-01 / 2024-02-13"),
        ("d,e\n01/02/2024,02/13/2024\n", "", "d date, e date: 2024-01-02|2024-02-13"),
        ("d\n01.02.2024\n", "", "d date: 2024-02-01"),
        ("d\n01.02.2024\n", "csv: { dates: mdy }", "d date: 2024-01-02"),
        ("d\n01/02/2024\n", "csv: { dates: dmy }", "d date: 2024-02-01"),
        ("a,b\nx,1.234\n", "", "a varchar, b decimal(18, 3): x|1.234"),
        ("a;b\n0,5;1.234\n", "", "a decimal(18, 1), b bigint: 0.5|1234"),
        ("a;b\nx;1.234\n", "csv: { decimal: comma }", "a varchar, b bigint: x|1234"),
        ("a;b\nx;1.234\n", "csv: { decimal: point }", "a varchar, b decimal(18, 3): x|1.234"),
        ("a;b\nx;1.234\n", "columns: { b: varchar }", "a varchar, b varchar: x|1.234"),
        ("a:b\nx,y:1\n", "csv: { delimiter: ':' }", "a varchar, b bigint: x,y|1"),
        ("x,1\n", "csv: { header: 0 }", "column_1 varchar, column_2 bigint: x|1"),
        ("a,b\nx,y\nz,1\n", "csv: { header: 2 }", "x varchar, y bigint: z|1"),
        ("a,b\nx,1\nTotal,1\nend\n", "csv: { footer: 2 }", "a varchar, b bigint: x|1"),
        ("a,b\nx,1\nTotal,1\n", "csv: { footer: 0 }", "a varchar, b bigint: x|1 / Total|1"),
        ("a,b\n\"x,1\ny\",2\n", "csv: { quote: none }", "a varchar, b bigint: \"x|1 / y\"|2"),
        ("a,b\n1,\"x\n2,y\"\n", "csv: { quote: double }", "a bigint, b varchar: 1|x\n2,y"),
    ];
    for (text, settings, table) in cases {
        assert_eq!(show(text, settings), table, "{text:?} with {settings}");
    }
}

#[test]
fn a_doubt_is_refused_with_the_option_that_settles_it() {
    let cases = [
        ("a,b\nx,01/02/2024\n", "2: in `01/02/2024` of column b, the day or the month may come first", "dates: dmy"),
        ("a,b,c\n13/02/2024,02/13/2024,01/02/2024\n", "2: in `01/02/2024` of column c", "dates: dmy"),
        ("a;b\nx;1.234\n", "2: in `1.234` of column b, it is not clear what marks the decimals", "decimal: point"),
        ("a;b;c\n1.5;12,50;1,234\n", "2: in `1,234` of column c", "decimal: point"),
        ("a,b\nx,4/1/20\n", "2: `4/1/20` in column b has a year of two digits", "b: varchar"),
        ("x,1\ny,2\n", "1: this looks like a row of data", "header: 0"),
        ("labels\nred;blue\ngreen;pink\n", "1: this may be the header, or a title", "header: 2"),
        ("a,b\nx,1\nTotal,1\n", "3: this looks like a total", "footer: 0"),
        ("a,b\n1,\"x\n2,y\"\n", "2: a quote here is closed only on line 3", "quote: double"),
    ];
    assert_refused("", &cases);
    let (message, _) = refusal("t\n2020-04-13 06:05Z\n2020-04-13 06:05\n", "");
    assert_eq!(message, "only some of the times in column t have a zone");
}

#[test]
fn a_value_that_contradicts_the_seed_is_refused() {
    let cases = [
        (
            "csv: { dates: dmy }",
            "v\n03/04/2021\n03/14/2021\n",
            "3: `03/14/2021` in column v is not a date as `dates: dmy`",
        ),
        ("csv: { decimal: comma }", "v\n1.250\n2.5\n", "3: `2.5` in column v is not a number as `decimal: comma`"),
        ("columns: { v: bigint }", "v\n1\nx\n", "3: `x` is not a number"),
        ("columns: { v: tinyint }", "v\n127\n128\n", "3: `128` does not fit column v, which is tinyint"),
    ];
    for (settings, text, start) in cases {
        assert_refused(settings, &[(text, start, "correct it")]);
    }
}

#[test]
fn a_broken_row_is_refused_with_its_line() {
    let cases = [
        ("a,b\nx,1\ny\nz,3\n", "3: this row has 1 field", "footer: 1"),
        ("a;b\n\n\"x\ny\";1\nx;2;3\nx;4\n", "5: this row has 3 fields, and the header has 2", "`;` in it needs quotes"),
        ("a,b\nx,1\ny,\"open\nz,3\n", "3: a quote is never closed", "quote: none"),
        ("a,b\n\"Weird\" Al,1\n", "2: a field starts with a quote, and does not end with one", "double each quote"),
        ("a b,A  B\n1,2\n", "1: two columns are named a_b", "rename"),
        ("a,b\nx\0,1\n", "2: this is not UTF-8 text", "CSV UTF-8"),
    ];
    for (text, start, fix) in cases {
        assert_refused("", &[(text, start, fix), (&text.replace('\n', "\r\n"), start, fix)]);
    }
    assert_eq!(refusal(b"a,b\nZo\xeb,1\n", "").0, "a.csv:2: this is not UTF-8 text");
    assert_eq!(refusal("", "").0, "a.csv has no header");
}

#[test]
fn one_or_two_odd_values_among_twenty_are_a_mistake() {
    let column = |regular, odd| format!("n\n{}{}", "10\n".repeat(regular), "1O\n".repeat(odd));
    let fault = "`1O` is not a number, unlike the rest of column n";
    assert_eq!(refusal(column(19, 1), "").0, format!("a.csv:21: {fault}"));
    assert_eq!(refusal(column(18, 2), "").0, format!("a.csv:20: {fault}"));
    for text in [column(18, 1), column(30, 3)] {
        assert!(show(&text, "").starts_with("n varchar:"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_a_csv_writer_saves_is_read_back(
        rows in prop::collection::vec((any::<i32>(), "x[aé ,;|\t\"\r\n]{0,6}"), 1..6),
        delimiter in prop::sample::select(&DELIMITERS),
        ending in prop::sample::select(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')]),
        quoting in prop::sample::select(&[csv::QuoteStyle::Necessary, csv::QuoteStyle::Always]),
        mark in "\u{feff}?",
    ) {
        let rows: Vec<_> = rows.into_iter().map(|(id, text)| vec![id.to_string(), text]).collect();
        let mut writer = csv::WriterBuilder::new();
        let mut writer = writer.delimiter(delimiter).terminator(ending).quote_style(quoting).from_writer(Vec::from(mark));
        writer.write_record(["id", "text"])?;
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        // Without this option, a field whose lines look like rows is refused.
        prop_assert_eq!(load(writer.into_inner()?, "csv: { quote: double }").unwrap().rows, rows);
    }

    #[test]
    fn any_text_is_read_or_refused_as_bad_input(text in "[a1é ,;\t\"\r\n\u{1}\u{feff}]{0,24}") {
        if let Err(error) = load(text, "") {
            prop_assert!(error.downcast_ref::<Problem>().is_some_and(|problem| problem.is_bad_input), "{error}");
        }
    }
}

#[test]
fn a_row_that_looks_like_the_end_marker_is_a_row() {
    for text in ["a\nx\n\u{1}\ny\n\u{1}", "\u{feff}a\r\nx\r\n\u{1}\r\ny\r\n\u{1}\r\n", "a\r\nx\r\n\u{1}\r\ny\r\n\u{1}"]
    {
        assert_eq!(show(text, ""), "a varchar: x / \u{1} / y / \u{1}", "{text:?}");
    }
}
