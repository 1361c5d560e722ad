//! One client for each capability that commands use. Only here does code know which program provides it.

pub mod catalog;
pub mod profiles;
pub mod s3;
pub mod sql;
