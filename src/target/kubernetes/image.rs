//! Builds a component's locked runtime into an image.

use std::path::Path;

use anyhow::{Context, Result};

use super::docker;
use crate::embedded::{self, IMAGE_RECIPE};
use crate::events::Step;
use crate::files;
use crate::packages::{Packages, Platform, Runtime, extract_conda_package};
use crate::stack::catalog::{Component, catalog};

/// The user that every image runs as.
pub const USER_ID: &str = "185";
const INSTALLER: &str = "micromamba";

pub struct Image {
    /// Changes with anything that goes into the image, so an existing one never needs rebuilding.
    pub tag: String,
    runtime: Runtime,
    platform: Platform,
    base: String,
    build_options: [String; 3],
}

impl Image {
    pub async fn new(component: &Component, platform: Platform, packages: &Packages, step: &Step) -> Result<Self> {
        let runtime = packages.resolve(&component.name, platform, step).await?;
        let base = docker::image_named_by("LAKEHOUSE_BASE_IMAGE", &catalog().base_image);
        let build_options = [
            format!("--build-arg=BASE={base}"),
            format!("--build-arg=STOP_SIGNAL={}", component.stop_signal()),
            format!("--target={}", if component.is_service() { "service" } else { "engine" }),
        ];
        let version = files::fingerprint(&(&runtime, &build_options, embedded::digest(&IMAGE_RECIPE)));
        // Under `localhost`, so that no registry is ever asked for a stranger's image of the same name.
        let tag = format!("localhost/lakehouse/{}:{version}", component.name);
        Ok(Self { tag, runtime, platform, base, build_options })
    }

    pub async fn build(&self, packages: &Packages, step: &Step) -> Result<()> {
        docker::pull_if_missing(&self.base, step).await?;
        let installer = packages.resolve(INSTALLER, self.platform, step).await?;
        packages.download(&installer, step).await?;
        packages.download(&self.runtime, step).await?;

        step.doing("building the image");
        let context = tempfile::Builder::new().prefix("build-").tempdir_in(&packages.cache)?;
        let folder = context.path();
        IMAGE_RECIPE.extract(folder)?;
        let mut installer_archives = packages.conda_archives(&installer).into_iter();
        let archive = installer_archives.find(|path| file_name(path).starts_with(INSTALLER));
        extract_conda_package(archive.context("the lock has no micromamba")?, folder.join(INSTALLER)).await?;
        self.gather_conda_packages(packages, &folder.join("conda"))?;
        fs_err::create_dir(folder.join("maven"))?;
        packages.place_artifacts(&self.runtime, &folder.join("maven")).await?;
        files::open_to_all(&folder.join("maven"))?;

        let options = self.build_options.each_ref().map(String::as_str);
        let context_path = folder.to_string_lossy();
        let arguments = [&["build", "--network=none", "--tag", &self.tag][..], &options, &[&context_path]].concat();
        docker::run(&arguments).await.with_context(|| format!("cannot build the {} image", self.runtime.name))?;
        Ok(())
    }

    fn gather_conda_packages(&self, packages: &Packages, folder: &Path) -> Result<()> {
        fs_err::create_dir(folder)?;
        let mut list = "@EXPLICIT\n".to_owned();
        for archive in packages.conda_archives(&self.runtime) {
            fs_err::hard_link(&archive, folder.join(file_name(&archive)))?;
            list += &format!("file:///conda/{}\n", file_name(&archive));
        }
        Ok(fs_err::write(folder.join("explicit.txt"), list)?)
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
