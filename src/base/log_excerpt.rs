//! Picks the lines of a log that say why a program failed.

const LINES_SEARCHED: usize = 200;
const FIRST_LINES: usize = 10;
const LAST_LINES: usize = 8;
const LINE_WIDTH: usize = 400;
const ALARMS: [&str; 7] = ["ERROR", "FATAL", "PANIC", "Traceback (most", "Exception in thread", "Error:", "error:"];

/// From the first alarm near the end of the log, without Java's stack frames, indented for a message.
pub fn error_excerpt(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty() && !is_stack_frame(line)).collect();
    let recent = &lines[lines.len().saturating_sub(LINES_SEARCHED)..];
    let alarm = recent.iter().position(|line| ALARMS.iter().any(|alarm| line.contains(alarm)));
    let mut shown = recent[alarm.unwrap_or(recent.len().saturating_sub(LAST_LINES))..].to_vec();
    if shown.len() > FIRST_LINES + LAST_LINES + 1 {
        shown.splice(FIRST_LINES..shown.len() - LAST_LINES, ["[…]"]);
    }
    shown.iter().map(|line| format!("\n  | {}", &line[..line.floor_char_boundary(LINE_WIDTH)])).collect()
}

pub fn is_stack_frame(line: &str) -> bool {
    let text = line.trim_start();
    line.starts_with('\t') && (text.starts_with("at ") || text.starts_with("... "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_at_the_alarm_and_drops_stack_frames() {
        let log = "INFO starting\nERROR bad setting\n\n\tat a.B.c(B.java:1)\n\t... 3 more\nCaused by: typo\n";
        assert_eq!(error_excerpt(log), "\n  | ERROR bad setting\n  | Caused by: typo");
    }

    #[test]
    fn a_long_failure_keeps_its_beginning_and_its_end() {
        let excerpt = error_excerpt(&format!("FATAL first\n{}ValueError: last\n", "middle\n".repeat(100)));
        assert!(excerpt.starts_with("\n  | FATAL first") && excerpt.ends_with("| ValueError: last"));
        assert_eq!(excerpt.matches('\n').count(), FIRST_LINES + LAST_LINES + 1);
    }

    #[test]
    fn without_an_alarm_the_end_is_shown() {
        let log: String = (1..=20).map(|number| format!("{number}\n")).collect();
        assert!(error_excerpt(&log).starts_with("\n  | 13\n"));
    }
}
