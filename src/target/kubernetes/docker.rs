//! The few things that lakehouse asks of the Docker command.

use anyhow::{Context, Result, bail};
use duct::{Expression, cmd};

use crate::error::Problem;
use crate::events::Step;
use crate::packages::Platform;
use crate::tool;

pub async fn run(arguments: &[&str]) -> Result<String> {
    tool::run(&format!("docker {}", arguments[0]), for_native_platform(cmd("docker", arguments))).await
}

/// Packages are chosen for the engine's own architecture, so images must be too.
pub fn for_native_platform(command: Expression) -> Expression {
    command.env_remove("DOCKER_DEFAULT_PLATFORM")
}

/// That of the engine, which on a Mac is not the host's.
pub async fn platform() -> Result<Platform> {
    let engine = run(&["version", "--format", "{{.Server.Os}}/{{.Server.Arch}}"]).await.with_context(|| {
        Problem::failure("the kind target needs Docker, which is not available")
            .hint("start Docker, or add `--target local` to run the same stack without it")
    })?;
    match engine.as_str() {
        "linux/amd64" => Ok(Platform::Linux64),
        "linux/arm64" => Ok(Platform::LinuxAarch64),
        other => bail!("Docker runs {other} containers; the kind target needs linux/amd64 or linux/arm64"),
    }
}

pub async fn has_image(name: &str) -> Result<bool> {
    Ok(run(&["image", "inspect", "--format", "{{.Id}}", name]).await.is_ok())
}

pub async fn pull_if_missing(name: &str, step: &Step) -> Result<()> {
    if !has_image(name).await? {
        step.doing(&format!("pulling {}", name.split('@').next().unwrap_or(name)));
        run(&["pull", "--quiet", name]).await.with_context(|| {
            Problem::failure(format!("cannot pull the image {name}")).hint(
                "name a mirror's copy in LAKEHOUSE_NODE_IMAGE or LAKEHOUSE_BASE_IMAGE, \
                 or add `--target local`, which needs no images",
            )
        })?;
    }
    Ok(())
}

/// A variable can name a stand-in for each of the two images that are pulled.
pub fn image_named_by(variable: &str, default: &str) -> String {
    std::env::var(variable).ok().filter(|name| !name.is_empty()).unwrap_or_else(|| default.to_owned())
}
