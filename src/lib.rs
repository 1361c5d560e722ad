//! A real lakehouse from one stack file. `docs/architecture.md` explains how the modules fit together.

pub mod cli;

mod application;
mod backend;
mod base;
mod check;
mod clients;
mod gate;
mod graph;
mod instance;
mod job;
mod lifecycle;
mod packages;
mod plan;
mod seed;
mod snapshot;
mod stack;
mod state;
