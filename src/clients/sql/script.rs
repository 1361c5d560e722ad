//! Splits SQL text into statements, since the server takes one at a time. No I/O.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, PartialEq)]
pub struct Statement<'a> {
    /// Without its semicolon, or the comments around it.
    pub text: &'a str,
    /// Of its first byte, within the script.
    pub offset: usize,
    pub is_terminated: bool,
}

fn is_whole_comment(token: &str) -> bool {
    token.starts_with("--") || token.strip_prefix("/*").is_some_and(|rest| rest.ends_with("*/"))
}

pub fn statements(script: &str) -> Vec<Statement<'_>> {
    // Whatever is left open runs to the end, so that the prompt waits for the rest of it.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)--[^\r\n]*|/\*.*?(?:\*/|\z)|'[^']*'?|"[^"]*"?|\$\$.*?(?:\$\$|\z)|[0-9A-Za-z_]+|\S"#)
            .expect("the pattern is fixed and valid")
    });
    let mut all = Vec::new();
    let mut span = None::<(usize, usize)>;
    let mut previous = String::new();
    // A routine's body has semicolons of its own, within blocks that each close with END.
    let mut is_routine = false;
    let mut depth = 0u32;
    for token in TOKEN.find_iter(script).filter(|token| !is_whole_comment(token.as_str())) {
        let word = token.as_str().get(..token.len().min(9)).unwrap_or_default().to_ascii_uppercase();
        match (previous.as_str(), word.as_str()) {
            (_, ";") if depth == 0 => {
                all.extend(span.take().map(|(start, end)| Statement {
                    text: &script[start..end],
                    offset: start,
                    is_terminated: true,
                }));
                (is_routine, previous) = (false, word);
                continue;
            }
            ("CREATE" | "REPLACE" | "WITH", "FUNCTION") => is_routine = true,
            ("END", "IF" | "WHILE" | "LOOP" | "REPEAT") if is_routine => depth += 1,
            ("END", "CASE") => {}
            (_, "BEGIN" | "CASE") if is_routine => depth += 1,
            (_, "END") => depth = depth.saturating_sub(1),
            _ => {}
        }
        (span, previous) = (Some((span.map_or(token.start(), |(start, _)| start), token.end())), word);
    }
    all.extend(span.map(|(start, end)| Statement { text: &script[start..end], offset: start, is_terminated: false }));
    all
}

/// Anything but one statement is left for the server to refuse.
pub fn without_terminator(sql: &str) -> &str {
    if !sql.contains(';') {
        return sql;
    }
    match &statements(sql)[..] {
        [only] => &sql[..only.offset + only.text.len()],
        _ => sql,
    }
}

/// The statement, if it is of a kind that only reads and yet cannot be a subquery. Its first word settles that.
pub fn as_top_level_query(sql: &str) -> Option<&str> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(SHOW|DESCRIBE|DESC|WITH\s+(FUNCTION|SESSION))\s").expect("the pattern is fixed and valid")
    });
    match statements(sql)[..] {
        [Statement { text, .. }] => START.is_match(text).then_some(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const AWKWARD: [&str; 5] = [
        "SELECT 'a;''b', \"c;\"\"d\"",
        "SELECT /* ; ' */ 1 -- ; \"\n + 2",
        "SELECT CASE WHEN a THEN 1 END AS begin",
        "WITH FUNCTION f() RETURNS int BEGIN IF a THEN RETURN 1; END IF; CASE b WHEN 1 THEN RETURN 2; END CASE; RETURN 3; END SELECT f()",
        "CREATE FUNCTION é() RETURNS int LANGUAGE PYTHON AS $$ a; 'b $$",
    ];

    #[test]
    fn a_comment_that_is_still_open_is_waited_for() {
        for script in ["/*\n", "/*/", "/*\nDROP TABLE a;\n", "SELECT 1; /* DROP TABLE a;"] {
            assert!(statements(script).last().is_some_and(|last| !last.is_terminated), "{script}");
        }
        assert_eq!(statements("/*\nDROP TABLE a;\n*/\n"), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn statements_come_apart_where_they_were_joined(
            parts in prop::collection::vec(prop::sample::select(&AWKWARD[..]), 0..6), joint in r"(\s|-- ;\n)?;(;|\r\n|/\*;\*/)?"
        ) {
            let script: String = parts.iter().flat_map(|part| [*part, &joint]).collect();
            prop_assert_eq!(statements(&script).iter().map(|statement| statement.text).collect::<Vec<_>>(), parts);
        }
    }
}
