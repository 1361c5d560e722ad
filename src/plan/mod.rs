//! What must change to get from what was found to what is wanted. No I/O.

mod change;
mod diff;
#[cfg(test)]
mod tests;

pub use self::change::{Action, Change, Description, Drift, Found, HAS_LEFT, Health, decide};
