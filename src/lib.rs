//! A real lakehouse from one stack file. `docs/architecture.md` explains how the modules fit together.

pub mod cli;

mod application;
mod clients;
mod converge;
mod doctor;
mod embedded;
mod error;
mod events;
mod fence;
mod files;
mod finding;
mod format;
mod http;
mod instance;
mod interrupt;
mod job;
mod log_excerpt;
mod metastore;
mod packages;
mod plan;
mod project;
mod quantity;
mod s3;
mod seed;
mod snapshot;
mod stack;
mod state;
mod target;
mod tool;
mod trino;
mod verify;
mod watchdog;
mod yaml;
