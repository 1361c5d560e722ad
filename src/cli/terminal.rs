//! Shows progress on standard error: live lines on a terminal, and plain ones anywhere else.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use terminal_size::{Width, terminal_size_of};

use crate::base::error::Problem;
use crate::base::events::{Event, EventKind, Interface};

const SPINNER: &str = "{spinner:.cyan} {prefix:24} {wide_msg} {elapsed:.dim}";
const KNOWN_SIZE: &str =
    "{spinner:.cyan} {prefix:24} {msg} {bytes}/{total_bytes} {binary_bytes_per_sec} {wide_bar:.cyan}";
const UNKNOWN_SIZE: &str = "{spinner:.cyan} {prefix:24} {msg} {bytes} {binary_bytes_per_sec}";
const WORTH_SHOWING: Duration = Duration::from_millis(100);

/// Breaks only at spaces, so that an address can still be copied whole.
fn wrapped(label: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(textwrap::core::display_width(label));
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options.initial_indent(label).subsequent_indent(&indent))
}

struct Line {
    bar: ProgressBar,
    began: Instant,
}

pub struct Terminal {
    live: MultiProgress,
    lines: Mutex<HashMap<String, Line>>,
    assume_yes: bool,
}

impl Terminal {
    pub fn new(assume_yes: bool) -> Self {
        Self { live: MultiProgress::new(), lines: Mutex::default(), assume_yes }
    }

    /// Progress is not worth failing for, so a closed stream is ignored.
    fn say(&self, text: &str) {
        let _ = self.live.suspend(|| writeln!(std::io::stderr(), "{text}"));
    }

    fn show(&self, lines: &mut HashMap<String, Line>, node: &str, activity: &str, template: &str, total: Option<u64>) {
        let line = lines.entry(node.to_owned()).or_insert_with(|| {
            let bar = self.live.add(ProgressBar::no_length().with_prefix(node.to_owned()));
            Line { bar, began: Instant::now() }
        });
        if self.live.is_hidden() && line.bar.message() != activity {
            let size = total.map(|bytes| format!(" {}", HumanBytes(bytes))).unwrap_or_default();
            self.say(&format!("  {node:24} {activity}{size}"));
        }
        line.bar.set_style(ProgressStyle::with_template(template).expect("the templates are fixed and valid"));
        line.bar.set_message(activity.to_owned());
        if template != SPINNER {
            line.bar.reset();
            line.bar.set_length(total.unwrap_or_default());
        }
        line.bar.enable_steady_tick(Duration::from_millis(120));
    }

    fn close(&self, lines: &mut HashMap<String, Line>, node: &str) -> Option<Duration> {
        let line = lines.remove(node)?;
        line.bar.finish_and_clear();
        self.live.remove(&line.bar);
        Some(line.began.elapsed())
    }
}

impl Interface for Terminal {
    fn emit(&self, event: Event) {
        let lines = &mut *self.lines.lock().expect("no holder of the lock panics");
        match &event.kind {
            EventKind::Doing { node, activity } => self.show(lines, node, activity, SPINNER, None),
            EventKind::Transferring { node, activity, total } => {
                self.show(lines, node, activity, if total.is_some() { KNOWN_SIZE } else { UNKNOWN_SIZE }, *total);
            }
            EventKind::Transferred { node, bytes } => lines.get(node).into_iter().for_each(|line| line.bar.inc(*bytes)),
            EventKind::Done { node, outcome } => {
                let time = self
                    .close(lines, node)
                    .filter(|time| *time >= WORTH_SHOWING)
                    .map(|time| format!(" ({:.1}s)", time.as_secs_f64()));
                let label = format!("✓ {node:24} ");
                let outcome = format!("{outcome}{}", time.unwrap_or_default());
                self.say(&match terminal_size_of(std::io::stderr()) {
                    Some((Width(width), _)) => wrapped(&label, &outcome, width.into()),
                    None => label + &outcome,
                });
            }
            // The command reports its error last, with the causes and a hint.
            EventKind::Failed { node, .. } | EventKind::Closed { node } => drop(self.close(lines, node)),
            EventKind::Note { text } => self.say(text),
            // A job must run to its end even if nobody reads its log.
            EventKind::Output { line } => drop(self.live.suspend(|| super::print(format!("{line}\n")))),
        }
    }

    fn shows_output(&self) -> bool {
        std::io::stdout().is_terminal() && std::io::stderr().is_terminal()
    }

    fn confirm(&self, question: &str) -> Result<()> {
        if self.assume_yes {
            return Ok(());
        }
        if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
            bail!(Problem::input(format!("there is no terminal to ask: {question}")).hint("add --yes to agree"));
        }
        let mut answer = String::new();
        self.live.suspend(|| {
            write!(std::io::stderr(), "{question} [y/N] ")?;
            std::io::stdin().read_line(&mut answer)
        })?;
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("cancelled");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_outcome_wraps_under_itself_and_keeps_addresses_whole() {
        assert_eq!(
            super::wrapped("✓ a ", "2 files in s3://lake-house/raw", 20),
            "✓ a 2 files in\n    s3://lake-house/raw"
        );
    }
}
