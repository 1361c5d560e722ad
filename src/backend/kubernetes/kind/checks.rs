//! What kind needs of Docker and of the kernel.

use anyhow::Result;

use super::{Kind, node_image};
use crate::backend::kubernetes::docker;
use crate::base::finding::Finding;
use crate::gate::Gate;
use crate::stack::Component;

/// Kubernetes refuses cgroup v1 from this minor version on.
const NEEDS_CGROUP_V2: u32 = 35;
/// What kind's own documentation suggests.
const INOTIFY: [(&str, u64); 2] = [("max_user_instances", 512), ("max_user_watches", 524_288)];
/// What the nodes' own programs take, in MiB.
const NODE_MEMORY: u64 = 700;

fn cgroups(version: &str, image: &str) -> Finding {
    let minor = image.split_once(":v1.").and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
    if version == "1" && minor >= Some(NEEDS_CGROUP_V2) {
        let fix = "boot with systemd.unified_cgroup_hierarchy=1, or unset LAKEHOUSE_NODE_IMAGE";
        return Finding::fault("cgroups", format!("Docker has cgroup v1, on which {image} cannot start"), fix);
    }
    Finding::fine("cgroups", format!("v{version}, which the node image supports"))
}

/// Nothing where the engine's kernel is not this machine's.
fn inotify(nodes: u64) -> Option<Finding> {
    let read =
        |name: &str| std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}")).ok()?.trim().parse::<u64>().ok();
    let instances = read(INOTIFY[0].0)?;
    let watches = read(INOTIFY[1].0)?;
    let found = format!("{instances} instances and {watches} watches");
    // The usual 128 instances carry two nodes.
    if instances < 50 * nodes || watches < 8192 * nodes {
        let settings = INOTIFY.map(|(name, limit)| format!("fs.inotify.{name}={limit}")).join(" ");
        return Some(Finding::warning(
            "inotify",
            format!("{found} are too few, and pods may fail with `too many open files`"),
            format!("sudo sysctl {settings}"),
        ));
    }
    Some(Finding::fine("inotify", found))
}

impl Kind<'_> {
    /// Also returns the memory that is left for the stack, in MiB.
    pub async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        let facts = docker::run(&["info", "--format", "{{.ServerVersion}} {{.CgroupVersion}} {{.MemTotal}}"]).await?;
        let mut facts = facts.split(' ');
        let [version, cgroup_version, memory] = [(); 3].map(|()| facts.next().unwrap_or_default());
        let nodes = u64::from(self.state.declared.workers) + 1;
        let mut findings = vec![
            Finding::fine("engine", format!("Docker {version}")),
            cgroups(cgroup_version, &node_image(self.stack)),
        ];
        findings.extend(inotify(nodes));
        let gate = Gate::new(&self.state_folder);
        // A cluster that was left half made holds its ports too, until it is replaced.
        let unheld =
            self.stack.possible_components().flat_map(Component::each_listener).filter(|_| !self.folder.exists());
        let ports = unheld.map(|(owner, listener)| gate.require_available(&self.state.ports, owner, listener));
        findings.push(Finding::of_ports(ports.collect()));
        Ok((findings, memory.parse::<u64>().ok().map(|bytes| (bytes >> 20).saturating_sub(NODE_MEMORY * nodes))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn too_few_inotify_instances_come_with_their_sysctl_line() {
        assert!(inotify(1 << 32).unwrap().fix.unwrap().starts_with("sudo sysctl fs.inotify.max_user_instances="));
    }

    #[test]
    fn a_new_node_image_needs_cgroup_v2() {
        let is_fine = |version, image: &str| cgroups(version, image).fix.is_none();
        assert!(
            is_fine("1", &crate::stack::built_in::BuiltIns::load().base_images.node)
                && is_fine("2", "kindest/node:v1.35.0@sha256:a")
        );
        assert!(!is_fine("1", "kindest/node:v1.35.0@sha256:a"));
    }
}
