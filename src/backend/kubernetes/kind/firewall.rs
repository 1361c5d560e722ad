//! Keeps this machine's users, and other containers, from reaching pods by way of a node's address.

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::Kind;
use crate::backend::kubernetes::docker;

/// kind's default.
const POD_NETWORK: &str = "10.244.0.0/16";

/// Stores its argument as a script, which then runs before the kubelet at each boot, whoever starts the node.
const INSTALL: &str = r#"set -e
printf '%s' "$1" >/etc/lakehouse-firewall.sh
mkdir -p /etc/systemd/system/kubelet.service.d
printf '[Service]\nExecStartPre=/bin/sh /etc/lakehouse-firewall.sh\n' >/etc/systemd/system/kubelet.service.d/20-firewall.conf
sh /etc/lakehouse-firewall.sh"#;

impl Kind<'_> {
    /// Again after each restart, since a node finds only those others that are running, and addresses may change.
    pub(super) async fn raise_firewalls(&self) -> Result<()> {
        let script = self.firewall_script();
        let nodes = self.nodes(true);
        let install = async |node: &String| docker::run(&["exec", node, "sh", "-c", INSTALL, "sh", &script]).await;
        try_join_all(nodes.iter().map(install)).await.context("cannot set up the nodes' firewall").map(drop)
    }

    /// Whatever reaches a pod from outside is forwarded: by a node port, a host port or a route. In the mangle
    /// table, no rule of kube-proxy's can accept it first.
    fn firewall_script(&self) -> String {
        let ports = self.direct_listeners().map(|(owner, listener)| self.state.routing.node_port(owner, listener));
        let ports = Vec::from_iter(ports.map(|port| port.to_string())).join(" ");
        let nodes = self.nodes(true).join(" ");
        format!(
            r#"set -e
{{
  echo '*mangle'
  echo ':LAKEHOUSE -'
  echo '-A LAKEHOUSE -m conntrack ! --ctstate NEW -j RETURN'
  for source in {POD_NETWORK} $(getent ahostsv4 {nodes} | cut -d' ' -f1 | sort -u); do
    echo "-A LAKEHOUSE -s $source -j RETURN"
  done
  for port in {ports}; do
    echo "-A LAKEHOUSE -p tcp -m conntrack --ctorigdstport $port -j RETURN"
  done
  echo '-A LAKEHOUSE -j DROP'
  echo COMMIT
}} | iptables-restore --wait --noflush
jump='FORWARD -i eth0 -j LAKEHOUSE'
iptables --wait -t mangle -C $jump 2>/dev/null || iptables --wait -t mangle -I $jump
"#
        )
    }
}
