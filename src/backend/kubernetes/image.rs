//! Builds images: a component's locked runtime, and the user's own on top of Spark's.

use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{built_images, docker};
use crate::base::embedded::{self, IMAGE_RECIPE};
use crate::base::events::Step;
use crate::base::files;
use crate::packages::{Packages, Platform, Runtime, extract_conda_package};
use crate::stack::{Component, Stack};
use crate::state::Project;

/// The user that every image runs as.
pub const USER_ID: &str = "185";
/// Under `localhost`, so that no registry is ever asked for a stranger's image of the same name.
pub const LOCAL_PREFIX: &str = "localhost/lakehouse/";
const INSTALLER: &str = "micromamba";

pub struct Image {
    /// Changes with anything that goes into the image, so an existing one never needs rebuilding.
    pub tag: String,
    runtime: Runtime,
    platform: Platform,
    build_options: [String; 3],
}

pub fn base_image(stack: &Stack) -> String {
    docker::image_named_by("LAKEHOUSE_BASE_IMAGE", &stack.built_ins.base_images.service)
}

impl Image {
    pub async fn new(component: &Component, platform: Platform, project: &Project, step: &Step) -> Result<Self> {
        let runtime = project.packages.resolve(&component.recipe, platform, step).await?;
        let build_options = [
            format!("--platform={}", docker::platform_name(platform)),
            format!("--build-arg=STOP_SIGNAL={}", component.stop_signal),
            format!("--target={}", if component.is_service() { "service" } else { "engine" }),
        ];
        let version = files::fingerprint(&(
            &runtime,
            base_image(&project.stack),
            &build_options,
            embedded::digest(&IMAGE_RECIPE),
        ));
        Ok(Self {
            tag: format!("{LOCAL_PREFIX}{}:{version}", component.runtime_owner()),
            runtime,
            platform,
            build_options,
        })
    }

    /// Returns whether there was anything to do.
    pub async fn build(&self, project: &Project, step: &Step) -> Result<bool> {
        let packages = &project.packages;
        if docker::image_id(&self.tag).await.is_some() {
            return Ok(false);
        }
        let base =
            format!("--build-arg=BASE={}", docker::obtain_foundation(&base_image(&project.stack), step).await?.name);
        let installer = packages.resolve(packages.tool(INSTALLER), self.platform, step).await?;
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
        let arguments =
            [&["build", "--network=none", &base, "--tag", &self.tag][..], &options, &[&context_path]].concat();
        docker::run(&arguments).await.with_context(|| format!("cannot build the {} image", self.runtime.name))?;
        Ok(true)
    }

    /// Changes whenever anything does that `build_on_top` may read.
    pub fn inputs_on_top(&self, name: &str, stack: &Stack) -> String {
        let (dockerfile, context) = sources(name, stack);
        let entries =
            [dockerfile, context].into_iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name());
        let stamps = entries.flatten().filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
            let metadata = entry.path().symlink_metadata().ok()?;
            Some((entry.path().display().to_string(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
        });
        files::fingerprint(&(&self.tag, Vec::from_iter(stamps)))
    }

    /// Builds one of the stack's `images` on top of this one. Its tag changes only when it does.
    pub async fn build_on_top(&self, name: &str, stack: &Stack, step: &Step) -> Result<String> {
        step.doing("building");
        let (dockerfile, context) = sources(name, stack);
        let context = context.to_string_lossy();
        let label = format!("--label={}", built_images::label(&stack.name, &stack.folder));
        let repository = format!("{LOCAL_PREFIX}{}-{name}", stack.name);
        let base = format!("--build-arg=SPARK_IMAGE={}", self.tag);
        let file = format!("--file={}", dockerfile.display());
        docker::run(&["build", &self.build_options[0], &base, &file, &label, "--tag", &repository, &context])
            .await
            .with_context(|| format!("cannot build the image {name} from {}", dockerfile.display()))?;
        let tag =
            format!("{repository}:{:.16}", docker::image_id(&repository).await.context("Docker has lost the image")?);
        docker::run(&["tag", &repository, &tag]).await?;
        Ok(tag)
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

/// The Dockerfile and the context of one of the stack's `images`.
fn sources(name: &str, stack: &Stack) -> (PathBuf, PathBuf) {
    let dockerfile = stack.folder.join(&stack.images[name].dockerfile);
    let context = stack.images[name].context.as_ref().map(|context| stack.folder.join(context));
    let context = context.unwrap_or_else(|| dockerfile.parent().unwrap_or(&stack.folder).to_owned());
    (dockerfile, context)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
