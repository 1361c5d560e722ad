//! A stack as a graph of nodes, and the walks over it that commands share.

mod converge;
mod dag;
mod node;
mod nodes;
mod schedule;
pub mod shape;
mod walk;

pub use self::converge::{converge, converge_only, converged_at, forget_converged, is_converged};
pub use self::node::Node;
pub use self::schedule::{Timing, critical_path};
pub use self::walk::{Mode, Plan, Walk};
