//! Shows how two sets of settings differ, one setting to a line.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use similar::{Algorithm, ChangeTag};

pub fn between(old: &Value, new: &Value) -> Vec<String> {
    let [old, new] = [old, new].map(|settings| {
        let mut lines = Vec::new();
        flatten("", settings, &mut lines);
        lines
    });
    let operations = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
    let changes = operations.iter().flat_map(|operation| operation.iter_changes(&old, &new));
    changes
        .filter(|change| change.tag() != ChangeTag::Equal)
        .map(|change| format!("{} {}", change.tag(), mask(&change.value())))
        .collect()
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Null => {}
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            entries.into_iter().for_each(|(key, value)| flatten(&below(key), value, lines));
        }
        // By its name, or the flag before it, which is also what shows that a value is a secret.
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let is_value = !item.as_str().is_some_and(|text| text.starts_with('-'));
                let flag = items[..index]
                    .last()
                    .and_then(Value::as_str)
                    .filter(|flag| is_value && flag.starts_with("--") && !flag.contains('='));
                flatten(&item["name"].as_str().or(flag).map_or(path.to_owned(), below), item, lines);
            }
        }
        Value::String(text) => lines.extend(text.trim_end().split('\n').map(|line| format!("{path}: {}", line.trim()))),
        other => lines.push(format!("{path}: {other}")),
    }
}

/// The stack's own credentials are never in settings, but the user's may be.
fn mask(line: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let named = r#"(?:pass|pwd|authoriz|secret|token|credential|key)[^\s=:<]*(?:</name><value>|\s*[=:]\s*)"#;
        Regex::new(&format!(r"(?i)({named}).*|(://[^/\s:]*:)\S*@")).expect("the pattern is fixed and valid")
    });
    SECRET.replace_all(line, "$1$2(hidden)").into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_lines_that_differ_are_shown() {
        let old = json!({ "a": 1, "files": { "f": "x=1\ny=2\n" } });
        let new = json!({ "files": { "f": "x=1\ny=3\n" }, "a": 1 });
        assert_eq!(between(&old, &new), ["- files.f: y=2", "+ files.f: y=3"]);
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_written() {
        let settings = json!({
            "env": [{ "name": "DB_PASSWORD", "value": "hunter2" }],
            "args": ["--db-pass", "hunter2"],
            "headers": { "Authorization": "Bearer hunter2" },
            "apiKey": "hunter2\nhunter2",
            "file": "connection-password=hunter2\n<name>fs.s3a.secret.key</name><value>hunter2</value>\n\"token\": \"hunter2\"",
            "url": "postgresql://me:hunter2@host/db",
        });
        let lines = between(&Value::Null, &settings);
        assert!(lines.len() == 11 && lines.iter().all(|line| !line.contains("hunter2")), "{lines:?}");
    }
}
