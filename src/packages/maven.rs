//! Downloads artifacts through Maven itself, so that the user's `settings.xml` and its mirrors apply.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use duct::{Expression, cmd};
use tempfile::TempDir;

use super::java_trust;
use crate::base::events::Step;
use crate::base::files;
use crate::base::http;
use crate::base::tool;
use crate::stack::artifact::Artifact;

const PLUGIN: [&str; 3] = ["org.apache.maven.plugins", "maven-dependency-plugin", "3.11.0"];

pub struct Maven {
    program: PathBuf,
    folder: PathBuf,
    /// Set for a Maven of our own, which also needs a JDK and certificates.
    runtime: Option<PathBuf>,
}

/// Unverified downloads, deleted when dropped.
pub struct Fetched(TempDir);

impl Fetched {
    pub fn path(&self, artifact: &Artifact) -> PathBuf {
        self.0.path().join(artifact.parts()[0]).join(artifact.file_name())
    }
}

impl Maven {
    /// Nothing unless it runs, and is new enough for the plugin.
    pub async fn on_path(cache: &Path) -> Option<Self> {
        let banner = tool::run("mvn --version", cmd!("mvn", "--batch-mode", "--version")).await.ok()?;
        let version = banner.split_once("Apache Maven ")?.1.split(|c: char| !c.is_ascii_digit());
        let is_recent = version.map_while(|part| part.parse::<u32>().ok()).ge([3, 6, 3]);
        is_recent.then(|| Self { program: "mvn".into(), folder: cache.join("maven"), runtime: None })
    }

    pub fn in_runtime(cache: &Path, runtime: &Path) -> Self {
        Self { program: runtime.join("bin/mvn"), folder: cache.join("maven"), runtime: Some(runtime.to_owned()) }
    }

    /// Holds a lock too, since two Mavens cannot safely share a local repository.
    async fn project(&self, dependencies: &str, configuration: &str) -> Result<(TempDir, std::fs::File)> {
        let running = files::lock(&self.folder.join("lock"), || {}).await?;
        let project = tempfile::tempdir_in(&self.folder)?;
        fs_err::write(project.path().join("pom.xml"), pom(dependencies, configuration))?;
        Ok((project, running))
    }

    /// The artifacts, and all that they need at run time.
    pub async fn with_dependencies(&self, artifacts: &[&Artifact]) -> Result<Vec<Artifact>> {
        let wanted: String =
            artifacts.iter().map(|artifact| format!("<dependency>{}</dependency>", artifact.xml())).collect();
        let (project, _running) =
            self.project(&wanted, "<includeScope>runtime</includeScope><outputFile>list</outputFile>").await?;
        tool::run("mvn dependency:list", self.command(project.path(), "list")?).await?;
        Ok(fs_err::read_to_string(project.path().join("list"))?.lines().filter_map(Artifact::listed).collect())
    }

    pub async fn fetch(&self, artifacts: &[&Artifact], step: &Step) -> Result<Fetched> {
        let item = |artifact: &&Artifact| {
            let fields = artifact.xml();
            let folder = artifact.parts()[0];
            let file = artifact.file_name();
            let place = format!("<outputDirectory>{folder}</outputDirectory><destFileName>{file}</destFileName>");
            format!("<artifactItem>{fields}{place}</artifactItem>")
        };
        let items = format!("<artifactItems>{}</artifactItems>", artifacts.iter().map(item).collect::<String>());
        let (project, _running) = self.project("", &items).await?;
        let repository = self.repository();
        let folders: Vec<_> = artifacts.iter().map(|artifact| artifact.folder_in(&repository)).collect();
        let command = self.command(project.path(), "copy")?;
        let result = tokio::select! {
            result = tool::run("mvn dependency:copy", command) => result,
            never = report_growth(&folders, step) => never,
        };
        // Maven would otherwise keep a second copy, remember a failure, or serve a refused file again.
        folders.iter().try_for_each(|folder| files::remove_dir(folder))?;
        result.context("cannot download from Maven")?;
        Ok(Fetched(project))
    }

    fn repository(&self) -> PathBuf {
        self.folder.join("repository")
    }

    fn command(&self, project: &Path, goal: &str) -> Result<Expression> {
        let repository = format!("-Dmaven.repo.local={}", self.repository().display());
        let options =
            ["--batch-mode", "--quiet", "--update-snapshots", &repository, &format!("{}:{goal}", PLUGIN.join(":"))];
        let [proxy, exempt] = ["HTTPS_PROXY", "NO_PROXY"].map(|name| http::proxy_variable(name).unwrap_or_default());
        let arguments = proxy_options(&proxy, &exempt).into_iter().chain(options.map(str::to_owned));
        let command = cmd(self.program.as_os_str(), arguments).dir(project);
        let Some(runtime) = &self.runtime else { return Ok(command) };
        let trust = java_trust::write_system_store(project)?;
        let options = format!("{trust} {}", std::env::var("MAVEN_OPTS").unwrap_or_default());
        Ok(command.env("JAVA_HOME", runtime.join("lib/jvm")).env("MAVEN_OPTS", options))
    }
}

/// Java does not read proxy variables. One that needs a login belongs in `settings.xml`.
fn proxy_options(proxy: &str, exempt: &str) -> Vec<String> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    let Ok(proxy) = url::Url::parse(&format!("{scheme}{proxy}")) else { return Vec::new() };
    let host = proxy.host_str().unwrap_or_default();
    let port = proxy.port_or_known_default().unwrap_or(80);
    let exempt = exempt.split([',', ' ']).filter(|host| !host.is_empty()).map(|host| format!("|*{host}"));
    vec![
        format!("-Dhttps.proxyHost={host}"),
        format!("-Dhttps.proxyPort={port}"),
        format!("-Dhttp.nonProxyHosts=localhost{}", exempt.collect::<String>()),
        // One switch, by its names in Maven 3.9 and in 3.10.
        "-Daether.connector.http.useSystemProperties=true".to_owned(),
        "-Daether.transport.apache.useSystemProperties=true".to_owned(),
    ]
}

fn pom(dependencies: &str, configuration: &str) -> String {
    let [group, name, version] = PLUGIN;
    format!(
        "<project><modelVersion>4.0.0</modelVersion>\
         <groupId>lakehouse</groupId><artifactId>downloads</artifactId><version>1</version>\
         <dependencies>{dependencies}</dependencies>\
         <build><plugins><plugin><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>\
         <configuration>{configuration}</configuration>\
         </plugin></plugins></build></project>"
    )
}

/// Maven reports no progress in batch mode, so this watches its files grow.
async fn report_growth<T>(folders: &[PathBuf], step: &Step) -> T {
    let mut reported = 0;
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten();
        let size: u64 = entries.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum();
        step.transferred(size.saturating_sub(reported));
        reported = reported.max(size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_needs_no_scheme() {
        assert_eq!(proxy_options("proxy:3128", "")[..2], ["-Dhttps.proxyHost=proxy", "-Dhttps.proxyPort=3128"]);
        assert_eq!(proxy_options("http://proxy:3128/", "a"), proxy_options("proxy:3128", "a"));
        assert!(proxy_options("", "a").is_empty());
    }
}
