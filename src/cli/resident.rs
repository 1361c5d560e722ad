//! The commands that lakehouse starts by itself, and that outlive it.

use std::path::PathBuf;

use anyhow::Result;

use super::Exited;
use crate::backend::seal;
use crate::gate;

/// Apart from the user's commands, so that neither help nor completions list them.
#[derive(clap::Parser)]
pub enum Resident {
    Gate { state_folder: PathBuf },
    Seal(seal::Seal),
}

impl Resident {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Gate { state_folder } => {
                // One thread, so that it is as small on a machine with many cores.
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(gate::serve(&state_folder))
            }
            Self::Seal(seal) => Err(Exited(seal::run(seal)?).into()),
        }
    }
}
