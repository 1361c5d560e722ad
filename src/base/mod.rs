//! What every layer uses, and that knows nothing of stacks.

pub mod embedded;
pub mod error;
pub mod events;
pub mod fence;
pub mod files;
pub mod finding;
pub mod format;
pub mod http;
pub mod interrupt;
pub mod kubeconfig;
pub mod log_excerpt;
pub mod process;
pub mod quantity;
pub mod tool;
pub mod yaml;
