//! One resident process for each stack. It holds the stack's loopback ports, and lets only the owner through.
//!
//! Commands use `Gate`. `serve` is the process itself.

mod admission;
mod config;
mod connection;
mod control;
mod http;
mod jwt;
mod peer;
mod sasl;
mod server;
pub mod signature;
mod tunnel;
mod upstream;

pub use self::config::{Config, PodPort, Route, Upstream};
pub use self::control::Gate;
pub use self::server::serve;
pub use self::upstream::connect_on_loopback;
