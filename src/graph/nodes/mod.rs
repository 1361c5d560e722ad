//! One file for each kind of node. `observe` says what `apply` would do, and changes nothing of the stack.

pub mod buckets;
pub mod check;
pub mod first_query;
pub mod gate;
pub mod image;
pub mod infrastructure;
pub mod release;
pub mod routes;
pub mod runtime;
pub mod seed;
pub mod service;
pub mod strays;

use crate::plan::Health;

const NEEDS_KUBERNETES: Health = Health::Skipped("it needs Kubernetes");
