//! The fix for each failure that a job's log is known to show. No I/O.

/// The first whose signs are all there is given.
const KNOWN: [(&[&str], &str); 15] = [
    (&["waiting for lock"], "another writer has held the table's lock for minutes; run the job again when it is done"),
    (&["EOFError: EOF when reading"], "a job has no standard input; pass what it needs with --env or `-- ARGS`"),
    (&["BdbQuit"], "a job has no terminal to debug it at; take `breakpoint()` out"),
    (
        &["Unsupported format in USING"],
        "a table here is an Iceberg table; copy the files into one, as in CREATE TABLE t AS SELECT * FROM csv.`s3a://…`",
    ),
    (
        &["NumberFormatException", "\"60s\""],
        "the job's hadoop-aws must be of the version of Spark's own Hadoop: 3.3.4 for Spark 3.5, 3.4.2 for 4.1",
    ),
    (
        &["NoClassDefFoundError", "amazon"],
        "the job's hadoop-aws and AWS SDK do not match: Spark 3.5 needs hadoop-aws 3.3.4 with SDK 1, \
         and 4.1 needs 3.4.2 with SDK 2",
    ),
    (
        &["failed to run spark-submit", "S3AFileSystem not found"],
        "the operator's image, not the job's, lacks S3A; name a file beside the manifest in place of s3a://",
    ),
    (
        &["S3AFileSystem not found"],
        "the job's image lacks hadoop-aws; leave `image` out, or build yours on the stack's under `images:`",
    ),
    (
        &["ClassNotFoundException", "org.apache.iceberg"],
        "the job's image lacks Iceberg; leave `image` out, or build yours on the stack's under `images:`",
    ),
    (
        &["unresolved dependency"],
        "`deps.packages` are downloaded at each submission; as `maven:` entries in `spark.packages` they work offline",
    ),
    (
        &["ModuleNotFoundError"],
        "ship your own modules with --py-files, and add libraries to `spark.packages` in the stack file",
    ),
    (&["Failed to load class"], "check `mainClass`, or --class, against the jar"),
    (&["OutOfMemoryError"], "Java ran out of heap; raise --driver-memory or --executor-memory"),
    (
        &["Python worker exited unexpectedly"],
        "Python may have run out of memory; raise `executor.memoryOverhead`, which is where it lives",
    ),
    (
        &["Forbidden", "system:serviceaccount:"],
        "the job's service account may not manage pods; leave `serviceAccount` out to use the stack's",
    ),
];

pub fn fix(log: &str) -> Option<&'static str> {
    KNOWN.iter().find(|(signs, _)| signs.iter().all(|sign| log.contains(sign))).map(|(_, fix)| *fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_class_is_blamed_on_the_right_image() {
        let missing = "ClassNotFoundException: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found";
        assert!(fix(missing).unwrap().starts_with("the job's image"));
        assert!(fix(&format!("failed to run spark-submit: {missing}")).unwrap().starts_with("the operator's image"));
        assert_eq!(fix("ValueError: no such fare"), None);
    }
}
