//! Copies images from Docker to the nodes, each of which has a store of its own.

use std::path::PathBuf;

use anyhow::Result;
use duct::cmd;
use futures::future::try_join_all;
use oci_spec::distribution::Reference;

use super::Kind;
use crate::backend::kubernetes::docker;
use crate::backend::kubernetes::image::LOCAL_PREFIX;
use crate::base::events::Step;
use crate::base::files;
use crate::base::tool;

async fn ctr_images(node: &str, arguments: &[&str]) -> Result<String> {
    docker::run(&[&["exec", node, "ctr", "-n", "k8s.io", "images"], arguments].concat()).await
}

/// The name under which the kubelet looks an image up.
fn canonical(name: &str) -> Result<String> {
    let image: Reference = name.parse()?;
    Ok(image
        .digest()
        .map_or_else(|| image.whole(), |digest| format!("{}/{}@{digest}", image.registry(), image.repository())))
}

impl Kind<'_> {
    fn load_mark(&self, tag: &str) -> PathBuf {
        self.folder.join("loaded").join(files::fingerprint(&tag))
    }

    /// As far as is known without asking the nodes, which is slow.
    pub fn was_loaded(&self, tag: &str) -> bool {
        self.load_mark(tag).exists()
    }

    /// For a tag that changes with its image. Returns whether any node lacked it.
    pub async fn load(&self, tag: &str, with_workers: bool, step: &Step) -> Result<bool> {
        let loads = self.nodes(with_workers).into_iter().map(async |node| {
            // A half-loaded image does not count.
            let checked = ctr_images(&node, &["check", &format!("name=={tag:?}")]).await?;
            let is_missing = !checked.lines().any(|line| line.starts_with(tag) && line.contains(" complete "));
            if is_missing {
                step.doing("loading");
                // What `kind load` does, less its copy on disk and its demand for every platform.
                let import = async |options: &[&str]| {
                    let import =
                        [&["exec", "--interactive", &node, "ctr", "-n", "k8s.io", "images", "import"], options, &["-"]]
                            .concat();
                    tool::run(
                        "docker save | ctr images import",
                        cmd!("docker", "save", tag).pipe(cmd("docker", import)),
                    )
                    .await
                };
                // Unpacking assumes overlayfs. A node with another snapshotter unpacks an image when it first runs it.
                if import(&[]).await.is_err() {
                    import(&["--no-unpack"]).await?;
                }
            }
            anyhow::Ok(is_missing)
        });
        let was_missing = try_join_all(loads).await?.contains(&true);
        if !self.was_loaded(tag) {
            files::write_atomically(&self.load_mark(tag), tag, files::PRIVATE)?;
        }
        Ok(was_missing)
    }

    /// For any image that Docker has under `id`. An archive keeps no digest, and a name may since have moved to
    /// another image, so it travels under its id and is named on arrival.
    pub async fn load_under_its_name(&self, name: &str, id: &str, with_workers: bool, step: &Step) -> Result<bool> {
        let copy = format!("{LOCAL_PREFIX}copy:{id:.16}");
        docker::run(&["tag", id, &copy]).await?;
        let was_missing = self.load(&copy, with_workers, step).await?;
        for node in self.nodes(with_workers) {
            ctr_images(&node, &["tag", "--force", &copy, &canonical(name)?]).await?;
        }
        Ok(was_missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelt_as_containerd_does() {
        let digest = format!("sha256:{}", "a".repeat(64));
        assert_eq!(canonical("redis").unwrap(), "docker.io/library/redis:latest");
        assert_eq!(canonical("host:5000/a/b:1").unwrap(), "host:5000/a/b:1");
        assert_eq!(canonical(&format!("a.io/b:1@{digest}")).unwrap(), format!("a.io/b@{digest}"));
    }
}
