//! Packages from PyPI, through uv, which can solve and install for a platform other than its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::cmd;

use super::lock::{Pins, Solution};
use super::{Platform, conda};
use crate::base::files;
use crate::base::tool;

/// The checksums of each `name==version`, whose files differ by platform.
pub type Wheels = BTreeMap<String, Vec<String>>;

pub struct Uv {
    pub runtime: PathBuf,
    pub cache: PathBuf,
}

fn triple(platform: Platform) -> &'static str {
    match platform {
        Platform::LinuxAarch64 => "aarch64-manylinux_2_28",
        Platform::OsxArm64 => "aarch64-apple-darwin",
        Platform::Osx64 => "x86_64-apple-darwin",
        _ => "x86_64-manylinux_2_28",
    }
}

/// As in `3.11`: that of the Python among conda's packages.
fn python_version(pins: &Pins) -> &str {
    let versions = pins.keys().filter_map(|file| conda::file_name(file).strip_prefix("python-"));
    let mut versions = versions.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    versions.find_map(|rest| Some(rest.split('-').next()?.rsplit_once('.')?.0)).unwrap_or_default()
}

/// Lays out what `Uv::install` made, as an install into the runtime's own Python would have.
pub fn place(installed: &Path, conda: &Pins, prefix: &Path) -> Result<()> {
    files::copy_folder(installed, &prefix.join(format!("lib/python{}/site-packages", python_version(conda))))?;
    for folder in ["bin", "etc", "share"].into_iter().filter(|folder| installed.join(folder).is_dir()) {
        files::copy_folder(&installed.join(folder), &prefix.join(folder))?;
    }
    for entry in files::if_present(fs_err::read_dir(installed.join("bin")))?.into_iter().flatten() {
        let path = prefix.join("bin").join(entry?.file_name());
        let program = fs_err::read(&path)?;
        // uv names its own Python in a script's first two lines, which Python itself reads past.
        let mut head = program.split(|byte| *byte == b'\n').take(2);
        if program.starts_with(b"#!") && head.any(|line| String::from_utf8_lossy(line).contains("/bin/python")) {
            files::write_atomically(&path, [b"#!/usr/bin/env python\n", &program[..]].concat(), 0o755)?;
        }
    }
    Ok(())
}

/// The name and version of each Python package among conda's.
fn python_packages(pins: &Pins) -> impl Iterator<Item = (&str, &str)> {
    pins.keys().filter_map(|file| {
        let mut parts = conda::file_name(file).rsplitn(3, '-');
        let build = parts.next()?;
        let version = parts.next()?;
        let name = parts.next()?;
        build.starts_with("py").then_some((name, version))
    })
}

impl Uv {
    async fn pip(&self, arguments: &[&str], platform: Platform, conda: &Pins, folder: &Path) -> Result<String> {
        let target = ["--python-platform", triple(platform), "--python-version", python_version(conda)];
        let command = cmd(self.runtime.join("bin/uv"), [&["pip"], arguments, &target].concat())
            .env("UV_PYTHON", self.runtime.join("bin/python"))
            .env("UV_CACHE_DIR", self.cache.join("uv"))
            .dir(folder);
        tool::run(&format!("uv pip {}", arguments[0]), command).await
    }

    /// What conda has installed is kept at its version, and is not installed again.
    pub async fn solve(&self, requirements: &[&str], platform: Platform, conda: &Pins) -> Result<Wheels> {
        let folder = tempfile::tempdir()?;
        let constraints: String =
            python_packages(conda).map(|(name, version)| format!("{name}=={version}\n")).collect();
        fs_err::write(folder.path().join("constraints.txt"), constraints)?;
        fs_err::write(folder.path().join("requirements.in"), requirements.join("\n"))?;
        let mut arguments = vec!["compile", "requirements.in", "--constraints=constraints.txt", "--generate-hashes"];
        arguments.extend(["--no-header", "--no-annotate", "--color=never"]);
        arguments.extend(python_packages(conda).flat_map(|(name, _)| ["--no-emit-package", name]));
        let solved = self.pip(&arguments, platform, conda, folder.path()).await?.replace("\\\n", " ");
        let wheels =
            solved.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_alphanumeric())).filter_map(|line| {
                let mut words = line.split_whitespace();
                let name = words.next()?.to_owned();
                Some((name, words.filter_map(|word| word.strip_prefix("--hash=sha256:")).map(str::to_owned).collect()))
            });
        Ok(wheels.collect())
    }

    pub fn folder(cache: &Path, solution: &Solution, platform: Platform) -> PathBuf {
        cache.join("pypi").join(files::fingerprint(&(
            &solution.pypi,
            platform.as_str(),
            python_version(&solution.conda),
        )))
    }

    /// Into `folder`, which appears whole or not at all.
    pub async fn install(&self, solution: &Solution, platform: Platform) -> Result<()> {
        let folder = Self::folder(&self.cache, solution, platform);
        let _installing = files::lock(&folder.with_added_extension("lock"), || {}).await?;
        if folder.exists() {
            return Ok(());
        }
        let staging = tempfile::tempdir_in(&self.cache)?;
        let line =
            |(name, sums): (&String, &Vec<String>)| format!("{name} --hash=sha256:{}\n", sums.join(" --hash=sha256:"));
        fs_err::write(staging.path().join("requirements.txt"), solution.pypi.iter().map(line).collect::<String>())?;
        let arguments =
            ["install", "--requirements=requirements.txt", "--require-hashes", "--no-deps", "--target=site"];
        self.pip(&arguments, platform, &solution.conda, staging.path()).await.context("cannot download from PyPI")?;
        Ok(fs_err::rename(staging.path().join("site"), folder)?)
    }
}
