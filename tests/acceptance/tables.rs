//! Seeds that become Iceberg tables.

use crate::harness::bucket::Bucket;
use crate::harness::{Outcome, Project, shared_stack};

crate::trials![
    csv_as_people_save_it_gives_the_clean_table,
    an_ambiguous_or_broken_csv_names_the_cause,
    what_the_user_states_wins,
    no_row_is_lost_to_a_guess,
    the_folder_of_a_table_is_not_read_as_loose_files,
    json_lines_keep_their_types,
    parquet_keeps_its_types_and_its_folders,
    the_year_job_copes_with_changing_columns,
    a_table_is_replaced_whole_and_only_when_it_is_the_seeds,
    a_table_whose_columns_changed_is_not_unchanged,
];

fn load(project: &Project, table: &str, from: &str, fields: &str, options: &[&str]) -> Outcome {
    let seeds = format!("seeds:\n  {table}: {{ from: '../{from}', table: seeded.{table}, {fields} }}");
    project
        .run(&[&["seed", "-f", project.variant(&format!("components: {{ trino: {{}} }}\n{seeds}"))], options].concat())
}

fn load_csv(project: &Project, text: impl AsRef<[u8]>, fields: &str) -> Outcome {
    project.write("people.csv", text);
    load(project, "people", "people.csv", fields, &[])
}

fn types(project: &Project, table: &str) -> String {
    let columns = format!("FROM information_schema.columns WHERE table_schema = 'seeded' AND table_name = '{table}'");
    project.query(&format!(
        "SELECT listagg(column_name || ' ' || data_type, '; ') WITHIN GROUP (ORDER BY ordinal_position) {columns}"
    ))
}

fn csv_as_people_save_it_gives_the_clean_table() {
    let project = shared_stack();
    let clean = "code,full_name,paid,born,member\n007,\"Zoë \"\"Z\"\"\nO'Neil\",1234.50,2001-02-13,true\n010,N/A,-0.25,,false\n";
    let expected = (
        clean.split_once('\n').unwrap().1.trim_end(),
        "\"code varchar; full_name varchar; paid decimal(18,2); born date; member boolean\"",
    );
    let saved = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace("r\n0", "r\r\n\r\n0").replace("e\n", "e\r\n")),
        "Members;;;;\n;;;;\nCode;Full Name;Paid;Born;Member;\n007;\"Zoë \"\"Z\"\"\nO'Neil\";1.234,50;13.02.2001;TRUE;\n;;;;;\n010;N/A;-0,25;;FALSE;".to_owned(),
        "sep=\t\ncode\tfull name\tpaid\tborn\tmember\n007\t\"Zoë \"\"Z\"\"\nO'Neil\"\t1,234.50\t2/13/2001\tTrue\n010\tN/A\t -.25\tNA\tFalse\n\n".to_owned(),
    ];
    for text in saved {
        load_csv(&project, &text, "").succeeds().says("2 rows in lakehouse.seeded.people");
        assert_eq!(
            (&*project.query("SELECT * FROM seeded.people ORDER BY 1"), &*types(&project, "people")),
            expected,
            "from {text:?}"
        );
    }
    let respelt = [
        ("city;pop\nA;3.645.000\nB;126.000\n", "columns: { pop: bigint }", "A,3645000\nB,126000"),
        ("lat;price\n52.52;12,50\n", "", "52.52,12.50"),
        ("\u{feff}\"id\",n\n1,2\n\u{feff}\"id\",n\n3,4\n", "", "1,2\n3,4"),
        ("a,b\r\n\"x\"\"\",\"\"\r\n\r\ny\"z,\"1\"", "", "\"x\"\"\",\n\"y\"\"z\",1"),
    ];
    for (text, fields, rows) in respelt {
        load_csv(&project, text, fields).succeeds();
        assert_eq!(project.query("SELECT * FROM seeded.people ORDER BY 1"), rows);
    }
    load_csv(&project, "n\n3.0\nNaN\n", "").succeeds();
    assert_eq!((&*types(&project, "people"), &*project.query("SELECT sum(n) FROM seeded.people")), ("n bigint", "3"));
    load_csv(
        &project,
        "01/02/2024;007;\"1,234\"\n",
        "csv: { header: 0, dates: dmy, decimal: comma }, columns: { column_2: integer }",
    )
    .succeeds();
    assert_eq!(project.query("SELECT * FROM seeded.people"), "2024-02-01,7,1.234");
}

fn an_ambiguous_or_broken_csv_names_the_cause() {
    let project = shared_stack();
    load_csv(&project, "kept\n1\n", "").succeeds();
    let stray = format!("a,b\n{}x,1O\n", "x,10\n".repeat(30));
    let cases: [(&[u8], &str); 16] = [
        (b"a,b\n1,\"open\n2,y\n3,\"z\"\n", "people.csv:2: a field starts with a quote, and does not end with one"),
        (b"a\tb\n\"Weird\" Al\t1\n", "people.csv:2: a field starts with a quote"),
        (b"ver;price;weight\n1.5;12,50;1,234\n", "in `1,234` of column weight, it is not clear"),
        (b"404: Not Found", "have no rows. Replace lakehouse.seeded.people with an empty table?"),
        (
            b"a,b\r\n\r\nx,01/02/2024\r\n",
            "people.csv:3: in `01/02/2024` of column b, the day or the month may come first",
        ),
        (b"a;b\nx;1.234\n", "people.csv:2: in `1.234` of column b, it is not clear what marks the decimals"),
        (b"a,b\n\"x\ny\",1\nx,2,3\nx,4\n", "people.csv:4: this row has 3 fields, and the header has 2"),
        (b"a,b\nx,\"open\ny,z\n", "people.csv:2: a quote is never closed"),
        (b"a,b\nZo\xeb,1\n", "people.csv:2: this is not UTF-8 text"),
        (b"a b,A  B\n1,2\n", "two columns are named a_b"),
        (b"x,1\ny,2\n", "people.csv:1: this looks like a row of data"),
        (b"a,b\nx,1\nTotal,1\n", "people.csv:3: this looks like a total"),
        (stray.as_bytes(), "people.csv:32: `1O` is not a number"),
        (b"a,b\nx,1/2/24\n", "a year of two digits"),
        (b"<!DOCTYPE html><p>Not found", "people.csv is a web page"),
        (b"", "people.csv has no header"),
    ];
    for (text, message) in cases {
        load_csv(&project, text, "").exits(2).says(message);
    }
    let names: Vec<_> = (0..2001).map(|number| format!("c{number}")).collect();
    load_csv(&project, names.join(","), "").exits(2).says("the limit of 2000 columns");
    load_csv(&project, format!("a\n{}\n", "x".repeat(17 << 20)), "").exits(2).says("the limit of 16 MiB");
    load_csv(&project, "a\nx\n", "columns: { a: bigint }").exits(2).says("people.csv:2: `x` is not a number");
    load_csv(&project, "name\nx\n", "partition_by: [nmae]").exits(2).says("did you mean `name`?");
    load_csv(&project, "a\nx\n", "columns: { a: 'varchar) FROM x --' }").exits(2).says("is not a type");
    assert_eq!(project.query("SELECT kept FROM seeded.people"), "1");
}

/// Each is a file, the seed's settings, and either its rows or the start of an error.
fn assert_readings(project: &Project, cases: &[(&str, &str, Result<&str, &str>)]) {
    for (text, fields, expected) in cases {
        let outcome = load_csv(project, text, fields);
        match expected {
            Ok(rows) => {
                outcome.succeeds();
                assert_eq!(project.query("SELECT * FROM seeded.people ORDER BY 1"), *rows, "from {text:?}");
            }
            Err(message) => drop(outcome.exits(2).says(&format!("people.csv:{message}"))),
        }
    }
}

fn what_the_user_states_wins() {
    let (dmy, mdy) = ("csv: { dates: dmy }", "csv: { dates: mdy }");
    let (point, comma) = ("csv: { decimal: point }", "csv: { decimal: comma }");
    let cases = [
        ("d\n03/04/2021\n03/14/2021\n", dmy, Err("3: `03/14/2021` in column d is not a date as `dates: dmy`")),
        ("d\n14/03/2021\n03/14/2021\n", mdy, Err("2: `14/03/2021`")),
        ("d\n14/03/2021\n31/02/2021\n", dmy, Err("3: `31/02/2021`")),
        ("d\n12/31/20\n", dmy, Err("2: `12/31/20`")),
        ("d,iso\n03.04.2021,2021-05-06\n", mdy, Ok("2021-03-04,2021-05-06")),
        ("a;b\nx;1.250\ny;2.5\n", comma, Err("3: `2.5` in column b is not a number as `decimal: comma`")),
        ("a;b\nx;1,250\ny;2,5\n", point, Err("3: `2,5`")),
        (
            "a;b;c;d\n1,250;10.100.100.200;1,5;7\n2;10.100.100.201;text;8\n",
            point,
            Ok("2,10.100.100.201,text,8\n1250,10.100.100.200,\"1,5\",7"),
        ),
        ("n\n1\n2.5\n", "columns: { n: bigint }", Err("3: `2.5` does not fit column n")),
        ("n\n1\n123.5\n", "columns: { n: 'decimal(3, 1)' }", Err("3: `123.5` does not fit column n")),
    ];
    assert_readings(&shared_stack(), &cases);
}

fn no_row_is_lost_to_a_guess() {
    let (labels, quoted) = ("labels\nred;blue\ngreen;pink\n", "n\ttext\n1\t\"Well\n2\tso\n3\t9\"\n");
    let cases = [
        (labels, "", Err("1: this may be the header, or a title above one")),
        (labels, "csv: { header: 1 }", Ok("green;pink\nred;blue")),
        (labels, "csv: { header: 2 }", Ok("green,pink")),
        ("a,b\nv,w,x,y,z\nk,l,m,n,o\n", "", Err("1: this may be the header")),
        ("Colours\n\nname;shade\nred;dark\n", "", Ok("red,dark")),
        ("Colours\nname;count\nred;3\n", "", Ok("red,3")),
        (quoted, "", Err("2: a quote here is closed only on line 4")),
        (quoted, "csv: { quote: none }", Ok("1,\"\"\"Well\"\n2,so\n3,\"9\"\"\"")),
        (quoted, "csv: { quote: double }", Ok("1,\"Well\n2\tso\n3\t9\"")),
        ("n,text\r\n1,\"Well\r\n2,9\"\r\n3,so\r\n", "", Err("2: a quote here is closed only on line 3")),
        ("n,text\n1,\"Well\n2,pipe 9\"\n3,so\n", "", Err("2: a quote here is closed only on line 3")),
        ("name,home\nJo,\"Flat 2\nElm St, Leeds\nYorks, UK\"\n", "", Ok("Jo,\"Flat 2\nElm St, Leeds\nYorks, UK\"")),
    ];
    assert_readings(&shared_stack(), &cases);
}

fn the_folder_of_a_table_is_not_read_as_loose_files() {
    let project = shared_stack();
    for (folder, log, kind) in
        [("delta", "_delta_log/0.json", "a Delta"), ("berg", "metadata/0.metadata.json", "an Iceberg")]
    {
        project.write(&format!("{folder}/{log}"), "{}");
        project.write(&format!("{folder}/data/a.parquet"), project.read("data/yellow_sample.parquet"));
        for from in ["", "/data", "/*/*.parquet"] {
            load(&project, "logged", &format!("{folder}{from}"), "", &[])
                .exits(2)
                .says(&format!("{folder} is {kind} table"));
        }
    }
}

fn json_lines_keep_their_types() {
    let project = shared_stack();
    let lines = r#"{"id": 9007199254740993, "zip": "12345", "at": "2024-01-02T03:04:05+01:00", "tags": ["a"], "odd \"key\"": ""}

{"id": 2, "at": null, "extra": {"k": 1.50}}"#;
    project.write("events.jsonl", lines);
    load(
        &project,
        "events",
        "events.jsonl",
        "columns: { tags: 'array(varchar)' }, partition_by: ['day(at)', 'bucket(id, 2)']",
        &[],
    )
    .succeeds();
    assert_eq!(
        types(&project, "events"),
        r#""id bigint; zip varchar; at timestamp(6) with time zone; tags array(varchar); odd_""key"" varchar; extra varchar""#
    );
    let rows = r#"2,,,,,"{""k"": 1.50}"
9007199254740993,12345,2024-01-02 02:04:05.000000 UTC,"[""a""]","","#;
    assert_eq!(project.query("SELECT * FROM seeded.events ORDER BY 1"), rows);
    project.write("events.jsonl", "{\"id\": 1}\n{\"id\": ");
    load(&project, "events", "events.jsonl", "", &[]).exits(2).says("events.jsonl:2: ");
}

/// Written by Trino, as `select` gives it.
fn parquet(project: &Project, select: &str) -> Vec<u8> {
    project.query("CREATE SCHEMA IF NOT EXISTS made; DROP TABLE IF EXISTS made.file");
    project.query(&format!("CREATE TABLE made.file AS {select}"));
    let path = project.query(r#"SELECT DISTINCT "$path" FROM made.file"#);
    Bucket::of(project).contents(path.splitn(4, '/').last().unwrap()).remove("").unwrap()
}

fn parquet_keeps_its_types_and_its_folders() {
    let project = shared_stack();
    let select = "SELECT 1 AS i, DECIMAL '1.10' AS d, TIMESTAMP '2009-01-02 03:04:05.678901' AS t, TIMESTAMP '2009-01-02 03:04:05.678901 UTC' AS z,
        DATE '2009-01-02' AS day, ARRAY[MAP(ARRAY['k'], ARRAY[1e0])] AS list, CAST(ROW('x', true) AS ROW(a varchar, b boolean)) AS r";
    let file = parquet(&project, select);
    ["y=2009/m=01/a.parquet", "y=__HIVE_DEFAULT_PARTITION__/m=%302/a.parquet"]
        .iter()
        .for_each(|name| project.write(&format!("typed/{name}"), &file));
    project.write("typed/_SUCCESS", "");
    project.write("typed/_temporary/0/a.parquet", &file);
    load(&project, "typed", "typed", "partition_by: [m]", &[]).succeeds().says("2 rows");
    assert_eq!(project.query("SELECT * FROM seeded.typed WHERE m = 2"), project.query(select) + ",,2");
    assert_eq!(project.query(r#"SELECT count(*) FROM seeded."typed$partitions""#), "2");

    project.write("typed/y=2009/m=03/a.parquet", parquet(&project, "SELECT 1e0 AS \"I\""));
    std::fs::remove_dir_all(project.folder.join("typed/_temporary")).unwrap();
    let disagreement = "column i is integer in y=2009/m=01/a.parquet and double in y=2009/m=03/a.parquet";
    load(&project, "typed", "typed", "", &[]).exits(2).says(disagreement);
    crate::seeds::seed(&project, "drifting", "from: ../typed", &[])
        .succeeds()
        .says("warning: column i is integer in drifting/y=2009/m=01");
}

fn a_table_is_replaced_whole_and_only_when_it_is_the_seeds() {
    let project = shared_stack();
    project.write("real.csv", "n\n1\n2\n");
    project.write("few.csv", "n\n1\n");
    let run = |fields: &str, options: &[&str]| {
        load(&project, "guarded", "real.csv", &format!("sample: ../few.csv, {fields}"), options)
    };
    run("", &[]).succeeds();
    run("", &[]).succeeds().says("unchanged");
    run("", &["--sample"]).exits(2).says("Replace the real data");
    run("columns: { n: uuid }", &[]).exits(1).says("which is left as it was");
    project.query("CREATE OR REPLACE TABLE seeded.guarded AS SELECT n * 2 AS n FROM seeded.guarded");
    run("", &[]).exits(2).says("has rows that seed guarded did not write");
    assert_eq!(project.query("SELECT sum(n) FROM seeded.guarded"), "6");
    run("", &["--yes"]).succeeds();
    assert_eq!(project.query("SELECT sum(n) FROM seeded.guarded"), "3");
    assert_eq!(project.query("SHOW TABLES FROM hive.default LIKE '%staging%'"), "");
}

fn a_table_whose_columns_changed_is_not_unchanged() {
    let project = shared_stack();
    project.write("pair.csv", "a,b\n1,2\n");
    let run = |options: &[&str]| load(&project, "pair", "pair.csv", "", options);
    run(&[]).succeeds();
    project.query("COMMENT ON COLUMN seeded.pair.a IS 'first'; ANALYZE seeded.pair");
    run(&[]).succeeds().says("unchanged");
    for change in ["DROP COLUMN b", "DROP COLUMN b; ALTER TABLE seeded.pair ADD COLUMN b bigint"] {
        project.query(&format!("ALTER TABLE seeded.pair {change}"));
        run(&[]).exits(2).says("The columns of lakehouse.seeded.pair have changed");
        run(&["--yes"]).succeeds().never_says("unchanged");
        assert_eq!(project.query("SELECT * FROM seeded.pair"), "1,2");
    }
    run(&[]).succeeds().says("unchanged");
}

fn the_year_job_copes_with_changing_columns() {
    let project = shared_stack();
    let months = [
        "SELECT BIGINT '1' AS VendorID, 2e0 AS passenger_count, 1.25e0 AS airport_fee, TIMESTAMP '2023-01-05 06:07:08' AS tpep_pickup_datetime",
        "SELECT INTEGER '2' AS VendorID, BIGINT '3' AS passenger_count, 0 AS Airport_fee, TIMESTAMP '2023-02-05 06:07:08' AS tpep_pickup_datetime",
    ];
    (1..).zip(months).for_each(|(month, select)| {
        project.write(&format!("year/y=2023/m=0{month}/a.parquet"), parquet(&project, select))
    });
    project.write("year/y=2009/m=01/a.parquet", project.read("data/yellow_sample.parquet"));
    project.write("jobs/taxi_year.py", include_str!("../../jobs/taxi_year.py"));
    project.write("jobs/taxi_year.yaml", include_str!("../../jobs/taxi_year.yaml"));
    let file = project.variant(
        "components: { trino: {}, spark: {} }\nseeds: { taxis: { from: ../year, to: 's3://lakehouse/raw/taxi_year' } }",
    );
    project.run(&["seed", "-f", file]).succeeds().says("warning: column passenger_count");
    project.run(&["run", "jobs/taxi_year.yaml"]).succeeds().says("1,002 rows added");
    let rows =
        project.query("SELECT vendor, passengers, airport_fee, pickup_at FROM raw.taxi_year WHERE y = 2023 ORDER BY m");
    assert_eq!(rows, "1,2,1.25,2023-01-05 06:07:08.000000\n2,3,0.00,2023-02-05 06:07:08.000000");
    assert_eq!(project.query("SELECT count(pickup_at), count(fare) FROM raw.taxi_year WHERE y = 2009"), "1000,1000");
}
