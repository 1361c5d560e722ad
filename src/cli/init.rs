use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::embedded::{DEFAULT_STACK, STARTER_FILES};
use crate::error::Problem;
use crate::events::Reporter;
use crate::files;
use crate::stack::MAX_NAME_LENGTH;

pub const STACK_FILE: &str = "stacks/lakehouse.yaml";

/// Write a starter project: a stack file, its lock, two jobs and sample data
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse init my-project")]
pub struct Init {
    /// The project's folder, which also names the stack
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Init {
    pub fn run(self, reporter: &Reporter) -> Result<()> {
        write_project(&self.dir, reporter)?;
        reporter.note("Next, in that folder: lakehouse up");
        Ok(())
    }
}

pub fn write_project(folder: &Path, reporter: &Reporter) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    let folder = fs_err::canonicalize(folder)?;
    let name = stack_name(&folder.file_name().unwrap_or_default().to_string_lossy());
    let stack = DEFAULT_STACK.replacen("name: dev\n", &format!("name: {}", serde_saphyr::to_string(&name)?), 1);
    // The stack file goes last, as its presence is what makes a folder a project.
    let contents = || {
        STARTER_FILES
            .into_iter()
            .chain([(STACK_FILE, stack.as_bytes())])
            .map(|(file, bytes)| (folder.join(file), bytes))
    };

    let differs =
        |(path, bytes): &(PathBuf, &[u8])| path.exists() && std::fs::read(path).ok().as_deref() != Some(bytes);
    let in_the_way = contents().find(differs).map(|(path, _)| path);
    if let Some(path) = in_the_way.or(Some(folder.join("lakehouse.yaml")).filter(|path| path.exists())) {
        bail!(
            Problem::input(format!("{} already exists", path.display()))
                .hint("name a new folder: `lakehouse init DIR`")
        );
    }
    contents().try_for_each(|(path, bytes)| files::write_atomically(&path, bytes, files::PUBLIC))?;
    reporter.note(&format!("Wrote stack {name} to {}", folder.display()));
    Ok(())
}

fn stack_name(folder: &str) -> String {
    let folder = folder.to_ascii_lowercase();
    let words: Vec<_> = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match format!("{:.MAX_NAME_LENGTH$}", words.join("-")).trim_end_matches('-') {
        "" => "lakehouse".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_folder_gives_a_valid_name(folder in "[a-zA-Z0-9é _.-]{0,60}") {
            prop_assert!(crate::stack::is_dns_name(&stack_name(&folder), 1..=MAX_NAME_LENGTH, "-"));
        }
    }
}
