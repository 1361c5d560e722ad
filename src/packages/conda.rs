//! Solving, downloading and installing conda-forge packages, through rattler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::package::{DistArchiveIdentifier, IndexJson};
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, PackageRecord, ParseStrictness, RepoDataRecord,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use url::Url;

use super::lock::{Pin, Pins};
use super::store::Store;
use super::{Platform, download};
use crate::base::events::Step;
use crate::base::files;
use crate::base::http;

const PARALLEL_DOWNLOADS: usize = 8;

/// conda's own variable names a mirror; without it, rattler knows where the channel is.
fn channel() -> Result<Channel> {
    let mut config = ChannelConfig::default_with_root_dir(PathBuf::new());
    if let Ok(alias) = std::env::var("CONDA_CHANNEL_ALIAS") {
        config.channel_alias =
            format!("{}/", alias.trim_end_matches('/')).parse().context("CONDA_CHANNEL_ALIAS is not a URL")?;
    }
    Ok(Channel::from_name("conda-forge", &config))
}

/// The oldest systems supported, rather than this machine, so that a lock means the same everywhere.
fn virtual_packages(platform: Platform) -> Result<Vec<GenericVirtualPackage>> {
    let system: &[_] =
        if platform.is_linux() { &[("__linux", "4.18"), ("__glibc", "2.28")] } else { &[("__osx", "13.0")] };
    let packages = system.iter().chain(&[("__unix", "0")]).map(|(name, version)| {
        Ok(GenericVirtualPackage { name: name.parse()?, version: version.parse()?, build_string: "0".parse()? })
    });
    packages.collect()
}

pub async fn solve(specs: &[String], platform: Platform, cache: &Path) -> Result<Pins> {
    let specs: Vec<_> =
        specs.iter().map(|spec| MatchSpec::from_str(spec, ParseStrictness::Lenient)).collect::<Result<_, _>>()?;
    let gateway = Gateway::builder().with_cache_dir(cache.join("repodata")).finish();
    let available = gateway.query([channel()?], [platform, Platform::NoArch], specs.clone()).recursive(true).await?;
    files::blocking(move || {
        let task = SolverTask {
            specs,
            virtual_packages: virtual_packages(platform)?,
            ..available.repodata.iter().collect::<SolverTask<Vec<rattler_solve::RepoDataIter<_>>>>()
        };
        let records = resolvo::Solver.solve(task)?.records.into_iter().map(|record| {
            let package = record.package_record;
            let file = format!("{}/{}", package.subdir, record.identifier.to_file_name());
            let (sha256, size) = package.sha256.zip(package.size).with_context(|| format!("{file} has no checksum"))?;
            Ok((file, Pin { sha256: hex::encode(sha256), size }))
        });
        records.collect()
    })
    .await
}

pub fn file_name(file: &str) -> &str {
    file.rsplit_once('/').map_or(file, |(_, name)| name)
}

pub async fn download(packages: &[(&String, &Pin)], store: &Store, step: &Step) -> Result<()> {
    let client = http::internet()?;
    let channel = channel()?;
    let fetch = async |file: &str, pin: &Pin| {
        // Runtimes share packages, and download side by side.
        let _downloading = files::lock(&store.0.join(format!("{}.lock", pin.sha256)), || {}).await?;
        if store.has(pin) {
            step.transferred(pin.size);
            return Ok(());
        }
        let staging = tempfile::tempdir_in(&store.0)?;
        let url = channel.base_url.url().join(file)?;
        let path = staging.path().join(file_name(file));
        let attempt = async || {
            download::save(
                download::send(client.get(url.clone())).await?,
                fs_err::tokio::File::create(&path).await?,
                step,
            )
            .await
        };
        download::with_retries(attempt, || 0)
            .await
            .with_context(|| format!("cannot download {file} from conda-forge"))?;
        store.add(&path, Some(pin)).await.map(drop)
    };
    let downloads: Vec<_> = packages.iter().map(|(file, pin)| fetch(file, pin)).collect();
    stream::iter(downloads).buffer_unordered(PARALLEL_DOWNLOADS).try_collect().await
}

pub async fn install(archives: &[PathBuf], prefix: &Path, cache: &Path) -> Result<()> {
    let archives = archives.to_vec();
    let records: Vec<_> =
        files::blocking(move || archives.iter().map(|archive| read_record(archive)).collect()).await?;
    let installer = Installer::new().with_package_cache(PackageCache::new(cache.join("unpacked")));
    installer.install(prefix, records).await.with_context(|| format!("cannot install into {}", prefix.display()))?;
    Ok(())
}

/// The lock holds no metadata, because each package carries its own.
fn read_record(archive: &Path) -> Result<RepoDataRecord> {
    let not_a_package = || format!("{} is not a conda package", archive.display());
    let index: IndexJson = rattler_package_streaming::seek::read_package_file(archive).with_context(not_a_package)?;
    Ok(RepoDataRecord {
        package_record: PackageRecord::from_index_json(index, None, None, None)?,
        identifier: DistArchiveIdentifier::try_from_path(archive).with_context(not_a_package)?,
        url: Url::from_file_path(archive).ok().with_context(not_a_package)?,
        channel: None,
    })
}

/// Unpacks one package as it is, for programs that need no installing.
pub async fn extract(archive: PathBuf, folder: PathBuf) -> Result<()> {
    files::blocking(move || Ok(rattler_package_streaming::fs::extract(&archive, &folder).map(drop)?)).await
}
