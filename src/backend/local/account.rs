//! Running a service that refuses root when lakehouse itself is root, as in many CI containers.
//!
//! The service really runs as `nobody`. Root's folders are closed to that user and are left so: the
//! service's programs are installed in a public place, and it reaches its own folder through an
//! inherited descriptor, which needs no permission on the folders above.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use command_fds::{CommandFdExt, FdMapping};
use nix::unistd::{Uid, User};

use crate::base::files;
use crate::stack::Component;

const PUBLIC_CACHE: &str = "/var/cache/lakehouse";
pub const NOBODY: &str = "nobody";
const FOLDER_DESCRIPTOR: i32 = 9;

pub fn must_drop_root(component: &Component) -> bool {
    component.refuses_root && Uid::effective().is_root()
}

/// Nothing for a user who never needs it.
pub fn public_cache() -> Option<&'static Path> {
    Uid::effective().is_root().then_some(Path::new(PUBLIC_CACHE))
}

pub fn cache_for<'a>(component: &Component, cache: &'a Path) -> &'a Path {
    if must_drop_root(component) { Path::new(PUBLIC_CACHE) } else { cache }
}

/// Root's umask may have closed it, and the folders above it.
pub fn open_runtime(component: &Component, prefix: &Path) -> Result<()> {
    if must_drop_root(component) {
        for folder in prefix.ancestors().take_while(|folder| folder.starts_with(PUBLIC_CACHE)) {
            files::create_dir_with_mode(folder, 0o755)?;
        }
        files::open_to_all(prefix)?;
    }
    Ok(())
}

/// The service's folder, as the service itself must spell it.
pub fn inherited_folder() -> PathBuf {
    format!("/proc/self/fd/{FOLDER_DESCRIPTOR}").into()
}

fn nobody() -> Result<User> {
    User::from_name(NOBODY)?.context("this service cannot run as root, and there is no user `nobody` to run it as")
}

pub fn hand_over(path: &Path) -> Result<()> {
    let user = nobody()?;
    Ok(fs_err::os::unix::fs::lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?)
}

pub fn run_as_nobody(command: &mut Command) -> Result<()> {
    let user = nobody()?;
    command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    Ok(())
}

/// Makes `folder` the command's `inherited_folder`.
pub fn pass_folder(command: &mut Command, folder: &Path) -> Result<()> {
    let parent_fd = std::fs::File::from(fs_err::File::open(folder)?).into();
    command.current_dir("/").fd_mappings(vec![FdMapping { parent_fd, child_fd: FOLDER_DESCRIPTOR }])?;
    Ok(())
}
