use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::base::embedded::{STACKS, STARTER_FILES};
use crate::base::error::Problem;
use crate::base::events::Reporter;
use crate::base::files;
use crate::stack::{schema, to_dns_name};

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
    let name_line = format!("name: {}", serde_saphyr::to_string(&name)?);
    let stacks = STACKS.map(|(file, text)| (file, text.replacen("name: dev\n", &name_line, 1)));
    let schema_file = format!("stacks/{}", schema::FILE_NAME);
    let schema = schema::text();
    let contents = || {
        let stacks = stacks.iter().map(|(file, text)| (*file, text.as_bytes()));
        STARTER_FILES
            .into_iter()
            .chain([(&*schema_file, schema.as_bytes())])
            .chain(stacks)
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
    Some(to_dns_name(folder)).filter(|name| !name.is_empty()).unwrap_or_else(|| "lakehouse".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_folder_gives_a_valid_name(folder in "[a-zA-Z0-9é _.-]{0,60}") {
            prop_assert!(crate::stack::is_dns_name(&stack_name(&folder), 1..=30, "-"));
        }
    }
}
