//! A Spark job as it is written, and as it is to be submitted. It knows nothing of where it will run.

pub mod file;
pub mod manifest;
pub mod names;
pub mod rules;
pub mod submission;
