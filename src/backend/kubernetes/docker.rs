//! The few things that lakehouse asks of the Docker command.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use duct::{Expression, cmd};
use oci_spec::distribution::Reference;

use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::tool;
use crate::packages::Platform;

pub async fn run(arguments: &[&str]) -> Result<String> {
    // An attestation holds the time, which would give an unchanged image a new id at every build.
    let command = for_native_platform(cmd("docker", arguments)).env("BUILDX_NO_DEFAULT_ATTESTATIONS", "1");
    tool::run(&format!("docker {}", arguments[0]), command).await
}

/// The platform follows from the nodes, never from the user's shell.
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

pub fn platform_name(platform: Platform) -> &'static str {
    if platform == Platform::LinuxAarch64 { "linux/arm64" } else { "linux/amd64" }
}

pub async fn image_id(name: &str) -> Option<String> {
    let id = run(&["image", "inspect", "--format", "{{.Id}}", "--", name]).await.ok()?;
    Some(id.trim_start_matches("sha256:").to_owned())
}

/// An image as Docker has it.
pub struct Present {
    pub name: String,
    pub id: String,
}

/// Pulls the image, or loads it from a mirror, if need be.
pub async fn obtain(name: &str, step: &Step) -> Result<Present> {
    let image: Reference = name.parse().with_context(|| Problem::input(format!("`{name}` cannot name an image")))?;
    let mirror = std::env::var("LAKEHOUSE_IMAGE_MIRROR").ok().filter(|mirror| !mirror.is_empty());
    let folder = mirror.as_deref().map(Path::new).filter(|path| path.is_dir());
    let source = match (&mirror, folder) {
        // An archive keeps no digest.
        (_, Some(_)) => name.split('@').next().unwrap_or(name).to_owned(),
        (Some(mirror), _) => format!("{}{}", mirror.trim_end_matches('/'), &image.whole()[image.registry().len()..]),
        _ => name.to_owned(),
    };
    for candidate in BTreeSet::from([name, &source]) {
        if let Some(id) = image_id(candidate).await {
            return Ok(Present { name: candidate.to_owned(), id });
        }
    }
    step.doing(&format!("pulling {}", image.repository()));
    match folder {
        Some(folder) => load_from(folder, &source).await,
        None => run(&["pull", "--quiet", &source]).await.map(drop),
    }
    .with_context(|| format!("cannot get the image {source}"))?;
    Ok(Present { id: image_id(&source).await.context("Docker has lost the image")?, name: source })
}

async fn load_from(folder: &Path, name: &str) -> Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path().display().to_string();
        if [".tar", ".tar.gz"].iter().any(|extension| path.ends_with(extension)) {
            run(&["load", "--quiet", "--input", &path]).await?;
            if image_id(name).await.is_some() {
                return Ok(());
            }
        }
    }
    bail!("no archive in {} holds it", folder.display())
}

/// One of the two images that every stack on Kubernetes starts from.
pub async fn obtain_foundation(name: &str, step: &Step) -> Result<Present> {
    obtain(name, step).await.with_context(|| {
        Problem::failure("an image that the stack needs cannot be reached")
            .hint("name a mirror in LAKEHOUSE_IMAGE_MIRROR, or add `--target local`, which needs no images")
    })
}

/// A variable can name a stand-in for each of the two images that are pulled.
pub fn image_named_by(variable: &str, default: &str) -> String {
    std::env::var(variable).ok().filter(|name| !name.is_empty()).unwrap_or_else(|| default.to_owned())
}
