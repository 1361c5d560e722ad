# shellcheck shell=bash
# A private Docker engine: its own files, socket and network namespace, with no route out.

engine_pid=
engine_run=

install_engine() {
  local root=$1/engine
  if ! (for tool in mmdebstrap ip iptables; do command -v $tool || exit; done) >/dev/null; then
    apt-get update -qq >&2
    apt-get install -y -qq --no-install-recommends mmdebstrap iproute2 iptables >/dev/null
  fi
  if [ ! -d "$root" ]; then
    # Unpacked rather than installed, so that no system service starts. The engine is trixie's because
    # bookworm's cannot start a privileged container on a host that withholds any capability.
    rm -rf "$root.partial"
    mkdir "$root.partial"
    mmdebstrap --quiet --variant=extract --include=docker.io,docker-cli,docker-buildx trixie "$root.partial/docker"
    mmdebstrap --quiet --variant=extract --include=containerd,runc bookworm "$root.partial/runtime"
    mkdir -p "$root.partial"/{bin,client}
    find "$root.partial"/docker/usr/{bin,sbin} -name 'docker*' -exec mv -t "$root.partial/bin" {} +
    find "$root.partial"/runtime/usr/{bin,sbin} -type f \( -name 'containerd*' -o -name runc \) \
      -exec mv -t "$root.partial/bin" {} +
    mv "$root.partial/docker/usr/libexec/docker/cli-plugins" "$root.partial/client"
    rm -rf "$root.partial"/{docker,runtime}
    mv "$root.partial" "$root"
  fi
  if [ ! -x "$root/bin/docker-registry" ]; then
    # For the tests of the `existing` target, which start it on loopback.
    mmdebstrap --quiet --variant=extract --include=docker-registry bookworm "$root/registry"
    mv "$root/registry/usr/bin/docker-registry" "$root/bin"
    rm -rf "$root/registry"
  fi
  export PATH=$root/bin:$PATH DOCKER_CONFIG=$root/client
}

start_engine() {
  engine_run=$(mktemp -d /run/lakehouse-lab.XXXXXX)
  export DOCKER_HOST=unix://$engine_run/docker.sock
  echo '{}' >"$engine_run/daemon.json"
  # In its own session, so that Ctrl-C reaches the command and leaves the engine for an orderly stop.
  setsid unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    dockerd --config-file "$engine_run/daemon.json" --host "$DOCKER_HOST" --data-root "$1/docker" \
    --exec-root "$engine_run/exec" --pidfile "$engine_run/pid" </dev/null >"$1/dockerd.log" 2>&1 &
  engine_pid=$!
  local deadline=$((SECONDS + 60))
  until docker version >/dev/null 2>&1; do
    if ! kill -0 "$engine_pid" 2>/dev/null || ((SECONDS > deadline)); then
      tail -n 20 "$1/dockerd.log" >&2
      return 1
    fi
    sleep 0.1
  done
}

stop_engine() {
  [ -n "$engine_pid" ] || return 0
  # kind's nodes would otherwise come back with the next run's engine.
  docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes >/dev/null || true
  kill "$engine_pid" || true
  wait "$engine_pid" || true
  findmnt --list --noheadings --output TARGET | grep "^$engine_run/" | xargs --no-run-if-empty umount || true
  rm -rf "$engine_run"
}

# Only the network is entered: `ip netns exec` would also hide the cgroup mounts that kind reads.
in_engine_network() {
  nsenter --target "$engine_pid" --net -- "$@"
}
