//! Reads the reports that Iceberg logs, to say which tables a job changed. No I/O.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indicatif::HumanCount;
use regex::Regex;

const REPORT: &str = "LoggingMetricsReporter: Received metrics report: ";

#[derive(Default)]
struct Change {
    added: u64,
    removed: u64,
}

#[derive(Default)]
pub struct Commits(BTreeMap<String, Change>);

impl Commits {
    /// Returns whether the line was a report, of a commit or of anything else.
    pub fn read(&mut self, line: &str) -> bool {
        static COUNTER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(\w+)=CounterResult\{unit=COUNT, value=(\d+)\}").expect("the pattern is fixed and valid")
        });
        let Some((_, report)) = line.split_once(REPORT) else { return false };
        if let Some((table, details)) =
            report.strip_prefix("CommitReport{tableName=").and_then(|rest| rest.split_once(", snapshotId="))
        {
            let change = self.0.entry(table.to_owned()).or_default();
            // A compaction writes the same rows again.
            for counter in COUNTER.captures_iter(details).filter(|_| !details.contains("operation=replace")) {
                let count: u64 = counter[2].parse().unwrap_or_default();
                match &counter[1] {
                    "addedRecords" => change.added += count,
                    "removedRecords" | "addedPositionalDeletes" => change.removed += count,
                    _ => {}
                }
            }
        }
        true
    }

    /// Each table, and what was done to it.
    pub fn summaries(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(table, Change { added, removed })| {
            let removed = if *removed > 0 { format!(", {} removed", HumanCount(*removed)) } else { String::new() };
            (
                table.as_str(),
                format!("{} {} added{removed}", HumanCount(*added), if *added == 1 { "row" } else { "rows" }),
            )
        })
    }
}
