//! Tables that are put where there are files already.

use serde_json::Value;

use crate::harness::bucket::Bucket;
use crate::harness::{SAMPLE_ROWS, shared_stack, write_job};

crate::trials![no_table_hides_or_deletes_the_files_that_were_there];

fn no_table_hides_or_deletes_the_files_that_were_there() {
    let project = shared_stack();
    let (bucket, file) = (Bucket::of(&project), project.read("data/yellow_sample.parquet"));
    let keys =
        ["added/a.parquet", "hive/a.parquet", "nested/data/a.parquet", "plain/a.parquet", "schema/plain/a.parquet"];
    keys.iter().for_each(|key| bucket.put(&format!("landed/{key}"), &file));

    let job = write_job(&project, "locations", include_str!("jobs/locations.py"), "");
    let output = project.run(&["run", &job]).succeeds().stdout;
    let report: Value = serde_json::from_str(output.lines().find(|line| line.starts_with("{\"")).unwrap()).unwrap();
    for (route, outcome) in report["over files"].as_object().unwrap() {
        assert!(
            outcome.as_str().unwrap().contains("AS SELECT * FROM parquet.`s3a://lakehouse/landed/"),
            "{route}: {outcome}"
        );
    }
    let causes = [
        ("over a table", "is the folder of the table placed.original"),
        ("registered twice", "is the folder of the table placed.original"),
        ("no schema", "the table was not registered"),
        ("purged", "drop it without PURGE"),
    ];
    for (route, cause) in causes {
        assert!(report[route].as_str().unwrap().contains(cause), "{route}: {}", report[route]);
    }
    for (route, rows) in report["rows"].as_object().unwrap() {
        assert_eq!(rows.to_string(), SAMPLE_ROWS, "{route}");
    }

    assert_eq!(
        bucket.names("landed/plain/").into_iter().filter(|key| !key.ends_with('/')).collect::<Vec<_>>(),
        ["a.parquet"]
    );

    let over_files = "CREATE OR REPLACE TABLE placed.by_trino (n int) WITH (location = 's3a://lakehouse/landed/hive')";
    project.run(&["sql", over_files]).exits(1).says("does not read the files");
    project.query(
        "CREATE TABLE hive.placed.in_place (vendor_name varchar)
        WITH (format = 'PARQUET', external_location = 's3a://lakehouse/landed/plain')",
    );
    assert_eq!(project.query("SELECT count(vendor_name) FROM hive.placed.in_place"), SAMPLE_ROWS);
    project.query("CREATE TABLE placed.taken (vendor_name varchar)");
    project.query("ALTER TABLE placed.taken EXECUTE add_files_from_table('placed', 'in_place')");
    for table in ["added", "taken"] {
        project
            .run(&["sql", &format!("DROP TABLE placed.{table}")])
            .exits(1)
            .says("took in files that were there before it");
    }

    // Their folder is shared, as it is for a table that an earlier release let be made on top of files.
    bucket.put("shared-folder/theirs.txt", "");
    project.query("DROP TABLE hive.placed.in_place; DROP TABLE placed.kept; DROP TABLE placed.copied");
    project.query("ALTER TABLE placed.second RENAME TO placed.renamed; DROP TABLE placed.renamed");
    assert_eq!(project.query("SELECT count(vendor_name) FROM placed.first"), SAMPLE_ROWS);
    assert_eq!(bucket.names("shared-folder/theirs"), [".txt"]);
    assert_eq!(bucket.names("warehouse/placed.db/copied"), [""; 0]);
    let left = bucket.contents("landed/");
    assert_eq!(left.keys().filter(|key| key.ends_with(".parquet")).collect::<Vec<_>>(), keys);
    assert!(keys.iter().all(|key| left[*key] == file));
}
