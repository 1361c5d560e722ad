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
            let change = self.0.entry(table.to_lowercase()).or_default();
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

    /// The commit that creates a table is reported without the table's catalog, and the later ones with it.
    fn full_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut longer = self.0.keys().filter(|other| other.split_once('.').is_some_and(|(_, rest)| rest == name));
        longer.next().filter(|_| longer.next().is_none()).map_or(name, String::as_str)
    }

    /// Each table, and what was done to it.
    pub fn summaries(&self) -> impl Iterator<Item = (&str, String)> {
        let mut tables = BTreeMap::<_, Change>::new();
        for (name, change) in &self.0 {
            let name = self.full_name(name);
            let name = name.strip_prefix("lakehouse.").filter(|rest| rest.contains('.')).unwrap_or(name);
            let total = tables.entry(name).or_default();
            (total.added, total.removed) = (total.added + change.added, total.removed + change.removed);
        }
        tables.into_iter().map(|(table, Change { added, removed })| {
            let removed = if removed > 0 { format!(", {} removed", HumanCount(removed)) } else { String::new() };
            (table, format!("{} {} added{removed}", HumanCount(added), if added == 1 { "row" } else { "rows" }))
        })
    }
}
