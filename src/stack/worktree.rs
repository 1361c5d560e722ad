//! Gives each linked git worktree a stack of its own.

use std::path::Path;

use super::to_dns_name;
use super::validate::MAX_NAME_LENGTH;
use crate::base::files;

/// The id of the linked worktree that holds `folder`, which is unique in its repository and lasts through a move.
/// gitrepository-layout(5) describes these files.
fn linked_worktree(folder: &Path) -> Option<String> {
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    let git_folder = root.join(link.strip_prefix("gitdir:")?.trim());
    // A submodule has such a link too, but shares no repository.
    git_folder.join("commondir").exists().then_some(git_folder.file_name()?.to_string_lossy().into_owned())
}

/// Nothing outside a linked worktree.
pub fn stack_name(name: &str, folder: &Path) -> Option<String> {
    Some(joined(name, &linked_worktree(folder)?))
}

fn joined(name: &str, worktree: &str) -> String {
    let whole = format!("{name}-{worktree}");
    if to_dns_name(&whole) == whole {
        return whole;
    }
    // Whatever was cut or respelt may be all that tells two apart.
    let start = to_dns_name(&format!("{:.*}", MAX_NAME_LENGTH - 7, to_dns_name(&whole)));
    format!("{start}-{:.6}", files::sha256(whole))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_worktree_gets_a_valid_name_of_its_own(name in "[a-z]{1,30}", id in "[a-zA-Z0-9é_.-]{1,40}", more in "[a_.-]") {
            prop_assert!(crate::stack::is_dns_name(&joined(&name, &id), 1..=MAX_NAME_LENGTH, "-"));
            prop_assert_ne!(joined(&name, &id), joined(&name, &format!("{id}{more}")));
        }
    }
}
