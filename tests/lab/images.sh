# shellcheck shell=bash
# Builds stand-ins for the only two images that lakehouse pulls: Debian, and kind's node.

kubernetes_version=1.34.3

build_images() {
  local work=$1/build source=$2 revision
  revision=$(cd "$source" && find . ../images.sh -type f | sort | xargs cat | sha256sum | cut -c1-12)
  export LAKEHOUSE_BASE_IMAGE=lab/debian:bookworm LAKEHOUSE_NODE_IMAGE=lab/node:$revision

  if ! docker image inspect "$LAKEHOUSE_BASE_IMAGE" >/dev/null 2>&1; then
    import_debian "$LAKEHOUSE_BASE_IMAGE"
  fi
  if ! docker image inspect "$LAKEHOUSE_NODE_IMAGE" >/dev/null 2>&1; then
    echo "with-kind: building the node image, once" >&2
    rm -rf "$work"
    cp -R "$source" "$work"
    gather_binaries "$work"
    build_system_images "$work"
    build_node_image "$work"
    rm -rf "$work"
  fi
}

import_debian() {
  local tag=$1 archive
  shift
  archive=$(mktemp --suffix=.tar)
  mmdebstrap --quiet --variant=minbase "$@" bookworm "$archive"
  docker import "$archive" "$tag" >/dev/null
  rm "$archive"
}

gather_binaries() {
  micromamba create --yes --quiet --prefix "$1/conda" --channel conda-forge \
    kubernetes-{server,node,client}="$kubernetes_version" coredns >&2
  # bookworm's etcd lacks the health endpoints that kubeadm probes.
  mmdebstrap --quiet --variant=extract --include=etcd-server trixie "$1/etcd"
  mkdir -p "$1/system/real" "$1/rootfs/usr/bin"
  cp "$1"/conda/bin/kube-{apiserver,controller-manager,scheduler,proxy} "$1/system"
  cp "$1/conda/bin/coredns" "$1/etcd/usr/bin/etcd" "$1/system/real"
  cp "$1"/conda/bin/kube{adm,let,ctl} "$1/rootfs/usr/bin"
  rm -rf "$1/conda" "$1/etcd"
  printf 'v%s' "$kubernetes_version" >"$1/rootfs/kind/version"
  import_debian lab/systemd:bookworm \
    --include=systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins \
    --include=iptables,conntrack,iproute2,ethtool,socat,kmod,procps,mount
  import_debian lab/iptables:bookworm --include=iptables,conntrack
}

# The images that kubeadm asks for, under the names it asks for, sharing one set of layers.
build_system_images() {
  local names name entrypoint
  mapfile -t names < <("$1/rootfs/usr/bin/kubeadm" config images list --kubernetes-version "v$kubernetes_version")
  for name in "${names[@]}"; do
    case $name in
      */pause:*)
        entrypoint=pause
        sed -i "s|@PAUSE_IMAGE@|$name|" "$1/rootfs/etc/containerd/config.toml"
        ;;
      */coredns:*) entrypoint=coredns ;;
      *) entrypoint=system ;;
    esac
    docker build --quiet --target "$entrypoint" --tag "$name" "$1" >/dev/null
  done
  docker save --output "$1/system.tar" "${names[@]}"
}

# Importing into containerd needs privileges that `docker build` does not give.
build_node_image() {
  docker build --quiet --target node --tag lab/node:empty "$1" >/dev/null
  docker run --name lab-node-import --privileged --network none \
    --volume "$1/system.tar:/system.tar:ro" lab/node:empty import-images /system.tar >/dev/null
  docker commit --change 'ENTRYPOINT ["/usr/local/bin/boot-node"]' --change 'CMD []' \
    lab-node-import "$LAKEHOUSE_NODE_IMAGE" >/dev/null
  docker rm lab-node-import >/dev/null
}
