//! What is done to a stack as a whole, and to all of a user's stacks.

pub mod doctor;
pub mod down;
pub mod inventory;
pub mod preview;
pub mod prune;
pub mod pull;
pub mod up;
mod usage;
