//! What is done to a stack as a whole.

pub mod doctor;
