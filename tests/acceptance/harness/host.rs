//! Looks at what runs, without asking lakehouse.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::LazyLock;

use nix::sys::signal::{SIGKILL, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Project, on_kind};

/// Those that were there before any stack.
pub static EARLIER_LISTENERS: LazyLock<BTreeSet<SocketAddr>> = LazyLock::new(listeners);

/// Every listening TCP socket in this network namespace.
pub fn listeners() -> BTreeSet<SocketAddr> {
    listeners_in(
        &["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat(),
    )
}

/// `tables` is the text of /proc/net/tcp and the like.
pub fn listeners_in(tables: &str) -> BTreeSet<SocketAddr> {
    const LISTEN: &str = "0A";
    let sockets = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    sockets.filter(|fields| fields[3] == LISTEN).map(|fields| parse_address(fields[1])).collect()
}

/// A free TCP port that no other test is given, in this run or in another at the same time.
pub fn reserve_port() -> u16 {
    let taken: BTreeSet<_> = listeners().iter().map(SocketAddr::port).collect();
    // Below the ports of `tests/formats`, and those that lakehouse or the system picks.
    let mut free = (18000..19000).filter(|port| !taken.contains(port));
    // The UDP port of the same number serves as a lock, which is held until the run ends.
    let lock = free.find_map(|port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()).expect("no port is free");
    Box::leak(Box::new(lock)).local_addr().unwrap().port()
}

fn parse_address(text: &str) -> SocketAddr {
    let (address, port) = text.split_once(':').unwrap();
    let words = hex::decode(address).unwrap();
    let bytes: Vec<u8> =
        words.chunks(4).flat_map(|word| u32::from_be_bytes(word.try_into().unwrap()).to_ne_bytes()).collect();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).unwrap()).to_canonical(),
    };
    SocketAddr::new(address, u16::from_str_radix(port, 16).unwrap())
}

fn processes() -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.join("cmdline").exists())
}

/// Of every process that this machine can see, those in pods included.
pub fn command_lines() -> String {
    let lines = processes().filter_map(|process| std::fs::read(process.join("cmdline")).ok());
    lines.map(|bytes| String::from_utf8_lossy(&bytes).into_owned() + "\n").collect()
}

/// Those that hold open, or work in, anything in the stack's folder.
pub fn processes_of(project: &Project) -> Vec<PathBuf> {
    let is_inside = |link: PathBuf| link.read_link().is_ok_and(|path| path.starts_with(project.state_folder()));
    processes().filter(|process| ["cwd", "fd/0", "fd/2"].iter().any(|link| is_inside(process.join(link)))).collect()
}

pub fn docker(arguments: &[&str]) -> String {
    duct::cmd("docker", arguments).read().unwrap()
}

/// The name of the stack's cluster and volume.
pub fn docker_name(project: &Project) -> String {
    let state = project.state();
    format!("lakehouse-{}-{:.8}", project.name, state["id"].as_str().unwrap())
}

pub fn node(project: &Project) -> String {
    format!("{}-control-plane", docker_name(project))
}

fn kubectl_command(project: &Project, arguments: &[&str]) -> duct::Expression {
    let kubectl = ["exec", "--interactive", &node(project), "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"];
    duct::cmd("docker", [&kubectl, arguments].concat())
}

pub fn kubectl(project: &Project, arguments: &[&str]) -> String {
    kubectl_command(project, arguments).stdin_null().read().unwrap()
}

/// `arguments` are split at spaces.
pub fn get(project: &Project, arguments: &str) -> Value {
    let arguments: Vec<_> = ["get", "-o", "json"].into_iter().chain(arguments.split(' ')).collect();
    serde_json::from_str(&kubectl(project, &arguments)).unwrap()
}

pub fn apply(project: &Project, object: &Value) {
    kubectl_command(project, &["apply", "-f", "-"]).stdin_bytes(object.to_string()).read().unwrap();
}

/// With SIGKILL. Returns once that has taken effect.
pub fn kill_service(project: &Project, service: &str) {
    if on_kind() {
        let pods = get(project, &format!("pods -A -l app.kubernetes.io/name={service}"));
        let id = kill_container(project, &pods["items"][0]);
        let status = || {
            get(project, &format!("pods -A -l app.kubernetes.io/name={service}"))["items"][0]["status"]["containerStatuses"][0].clone()
        };
        super::eventually("the kubelet to notice", || {
            Some(status()).filter(|now| now["ready"] == false || !now["containerID"].to_string().contains(&id))
        });
    } else {
        kill_process(pid_in(project, &format!("local/{service}")));
    }
}

fn pid_in(project: &Project, folder: &str) -> Pid {
    Pid::from_raw(std::fs::read_to_string(project.state_folder().join(folder).join("pid")).unwrap().parse().unwrap())
}

pub fn gate(project: &Project) -> Pid {
    pid_in(project, "gate")
}

pub fn kill_gate(project: &Project) {
    kill_process(gate(project));
}

fn kill_process(pid: Pid) {
    kill(pid, SIGKILL).unwrap();
    // A JVM takes a moment to die, and holds its files and ports until it has.
    let is_dead = || {
        std::fs::read_dir(format!("/proc/{pid}/task")).map_or(true, |tasks| tasks.count() == 1)
            && !PathBuf::from(format!("/proc/{pid}/fd/0")).exists()
    };
    super::eventually("it to die", || is_dead().then_some(()));
}

/// Kubernetes would start a killed one again by itself.
pub fn keep_postgres_dead(project: &Project) {
    if on_kind() {
        kubectl(project, &["delete", "statefulset", "postgres", "-n", "metastore", "--cascade=foreground"]);
    } else {
        kill_service(project, "postgres");
        let has_connections = || {
            let folder = project.state_folder().join("local/postgres");
            processes().any(|process| process.join("fd/2").read_link().is_ok_and(|log| log.starts_with(&folder)))
        };
        super::eventually("its connections to end", || (!has_connections()).then_some(()));
    }
}

/// With SIGKILL, as when the system runs out of memory.
pub fn kill_job(project: &Project, id: &str) {
    if on_kind() {
        let driver = get(project, &format!("pods -A -l lakehouse/run={id},spark-role=driver"));
        kill_container(project, &driver["items"][0]);
    } else {
        killpg(pid_in(project, &format!("local/jobs/{id}")), SIGKILL).unwrap();
    }
}

/// Returns its id.
fn kill_container(project: &Project, pod: &Value) -> String {
    let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap().replace("containerd://", "");
    docker(&["exec", &node(project), "ctr", "-n", "k8s.io", "tasks", "kill", "--signal=KILL", &id]);
    id
}

/// An image with a shell, which Docker has.
pub fn base_image() -> String {
    std::env::var("LAKEHOUSE_BASE_IMAGE").unwrap_or_else(|_| "debian:bookworm-slim".to_owned())
}

/// The folder or image of the stack's Spark.
pub fn spark_runtime(project: &Project) -> String {
    project.run(&["pull", "--json"]).json()["spark"].as_str().unwrap().to_owned()
}

/// Names each running service and job in a way that changes if it restarts.
pub fn running(project: &Project) -> BTreeSet<String> {
    if on_kind() {
        let columns = "custom-columns=:metadata.name,:status.containerStatuses[0].containerID";
        let pods =
            kubectl(project, &["get", "pods", "-A", "--field-selector=metadata.namespace!=kube-system", "-o", columns]);
        return pods
            .lines()
            .map(|line| line.split_whitespace().collect())
            .filter(|line: &String| !line.is_empty())
            .collect();
    }
    // Postgres starts and ends a process for each connection.
    let is_connection = |process: &PathBuf| {
        std::fs::read(process.join("cmdline")).is_ok_and(|line| line.is_empty() || line.starts_with(b"postgres: "))
    };
    let is_gate = |process: &PathBuf| process.join("fd/0").read_link().is_ok_and(|input| input.ends_with("gate/pid"));
    let lasting = processes_of(project).into_iter().filter(|process| !(is_connection(process) || is_gate(process)));
    lasting.map(|process| process.display().to_string()).collect()
}
