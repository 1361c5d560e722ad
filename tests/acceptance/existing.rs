//! The `existing` target, against a second cluster of two nodes and a real registry.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::server::dead_url;
use crate::harness::{Project, STACK_FILE, eventually, host, outcome_of, signal, stranger};
use crate::services::{ARCHIVE, write_archive_template};

crate::trials![two_people_share_a_stack_on_a_cluster_that_is_not_theirs];

/// Docker reaches it on loopback, and the nodes on their bridge, so each has a server over the same files.
struct Registry {
    name: String,
    servers: Vec<Child>,
}

impl Registry {
    fn start(owner: &Project, nodes: &[String]) -> Self {
        let name = dead_url().replace("http://", "");
        let gateway = host::docker(&["inspect", "--format={{.NetworkSettings.Networks.kind.Gateway}}", &nodes[0]]);
        let on_bridge = name.replace("127.0.0.1", &gateway);
        let servers = [&name, &on_bridge].map(|address| {
            let storage = json!({ "filesystem": { "rootdirectory": owner.folder.join("registry") } });
            let config = format!("{address}.yaml");
            owner.write(
                &config,
                json!({ "version": "0.1", "storage": storage, "http": { "addr": address } }).to_string(),
            );
            let mut server = Command::new("docker-registry");
            server.arg("serve").arg(owner.folder.join(config)).stdout(Stdio::null()).stderr(Stdio::null());
            server.spawn().expect("this test needs Debian's docker-registry")
        });
        let script = r#"mkdir -p "$0" && echo "[host.\"http://$1\"]" >"$0/hosts.toml""#;
        for node in nodes {
            host::docker(&["exec", node, "sh", "-c", script, &format!("/etc/containerd/certs.d/{name}"), &on_bridge]);
        }
        eventually("the registry", || std::net::TcpStream::connect(&name).ok());
        Self { name, servers: servers.into() }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}

/// A storage class with a volume for each claim, all on one node.
fn offer_storage(owner: &Project, node: &str) {
    let class = json!({ "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": { "name": "slow" }, "provisioner": "kubernetes.io/no-provisioner" });
    host::apply(owner, &class);
    for name in ["one", "two", "three"] {
        let path = format!("/var/{name}");
        host::docker(&["exec", node, "install", "-d", "-o", "185", &path]);
        let on_node =
            json!({ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "In", "values": [node] }] });
        let spec = json!({
            "storageClassName": "slow", "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "50Gi" },
            "hostPath": { "path": path }, "nodeAffinity": { "required": { "nodeSelectorTerms": [on_node] } },
        });
        host::apply(
            owner,
            &json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": name }, "spec": spec }),
        );
    }
}

fn two_people_share_a_stack_on_a_cluster_that_is_not_theirs() {
    let owner = Project::new("host");
    owner.write(STACK_FILE, "version: 1\nname: host\ncluster: { workers: 1 }\ncomponents: { minio: {} }");
    owner.up();
    let nodes = [host::node(&owner), format!("{}-worker", host::docker_name(&owner))];
    let registry = Registry::start(&owner, &nodes);
    offer_storage(&owner, &nodes[1]);
    let names = |kind: &str| host::kubectl(&owner, &["get", kind, "--all-namespaces", "-o", "name"]);
    let (namespaces_before, running_before) = (names("namespaces"), host::running(&owner));

    let [one, other] = ["team", "team"].map(Project::new);
    let write_stack = |project: &Project, class: &str| {
        std::fs::copy(&owner.env()["KUBECONFIG"], project.users_kubeconfig()).unwrap();
        let cluster = json!({ "target": "existing", "context": format!("kind-{}", host::docker_name(&owner)), "registry": registry.name, "storage_class": class });
        let rest = "components: { hive-metastore: {}, ingress-nginx: {} }\nseeds: { taxi: { from: ../data/yellow_sample.parquet, to: 's3://lakehouse/t' } }";
        project.write(STACK_FILE, format!("version: 1\nname: team\ncluster: {cluster}\n{rest}"));
    };
    write_stack(&one, "slwo");
    one.run(&["up"]).exits(2).says("no storage class `slwo`; did you mean `slow`?");
    write_stack(&one, "slow");
    host::kubectl(&owner, &["create", "namespace", "team-minio"]);
    one.run(&["up"]).exits(2).says("the namespace team-minio exists, and this stack did not make it");
    host::kubectl(&owner, &["delete", "namespace", "team-minio"]);
    assert_eq!(names("namespaces"), namespaces_before);

    one.run(&["up"]).succeeds().says("pushed").says("skipped");
    one.run(&["seed"]).succeeds().says("1,000 rows");
    assert_eq!(names("ingresses"), "");
    assert_eq!(
        host::get(&owner, "networkpolicy lakehouse-services -n team-metastore")["spec"]["policyTypes"],
        json!(["Ingress"])
    );
    assert_eq!(host::get(&owner, "service minio -n team-minio")["spec"]["type"], "ClusterIP");
    assert_eq!(host::get(&owner, "pod minio-0 -n team-minio")["spec"]["nodeName"], nodes[1]);

    // As a killed command would leave it.
    let metadata = json!({ "name": "lakehouse", "namespace": "team-lakehouse" });
    host::apply(
        &owner,
        &json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": { "holderIdentity": "a teammate" } }),
    );
    write_stack(&other, "slow");
    let report = other.run(&["up"]).succeeds().says("Waiting for a teammate").says("is already in").stderr;
    assert!(report.lines().all(|line| line.starts_with("✓ gate ") || !line.contains("start")), "{report}");
    assert_eq!(other.env()["AWS_SECRET_ACCESS_KEY"], one.env()["AWS_SECRET_ACCESS_KEY"]);
    let is_minio = |url: &str| stranger::get(url, "/", "").contains("Server: MinIO");
    assert!(is_minio(&other.env()["AWS_ENDPOINT_URL"]));

    a_command_that_slept_through_its_lease_stops(&one, &other);

    let stack = String::from_utf8(one.read(STACK_FILE)).unwrap();
    one.write(STACK_FILE, stack.replace("\"kind-", "\"another-"));
    one.run(&["seed"]).exits(2).says("the stack is still on existing, in context kind-");
    one.write(STACK_FILE, stack);

    other.run(&["down"]).succeeds().says("in context kind-");
    assert_eq!(host::running(&owner), running_before);
    one.run(&["up"]).succeeds();
    one.run(&["seed"]).succeeds().says("unchanged");

    // A service that only one of the two has, with secrets that the cluster does not have yet.
    write_archive_template(&one);
    one.write(STACK_FILE, format!("{}\n{ARCHIVE}", String::from_utf8(one.read(STACK_FILE)).unwrap()));
    one.run(&["up"]).succeeds();
    assert!(one.plan(&[]).is_empty() && one.env()["ARCHIVE_PASSWORD"].len() == 40);
    assert!(is_minio(&one.env()["ARCHIVE_URL"]));
    // Its gate ended with its `down`, and a teammate has brought the stack back.
    assert!(is_minio(&other.env()["AWS_ENDPOINT_URL"]));
    other.run(&["down"]).succeeds().says("archive");
    host::docker(&["exec", &nodes[1], "rm", "-rf", "/var/one/objects", "/var/two/objects", "/var/three/objects"]);
    other.run(&["up"]).exits(1).says("held the data of minio, and is gone").says("the ConfigMap minio-has-data");
    one.run(&["down", "--purge", "--yes"]).succeeds().says("team-minio");
    assert_eq!((names("namespaces"), host::running(&owner)), (namespaces_before, running_before));
}

fn a_command_that_slept_through_its_lease_stops(sleeper: &Project, other: &Project) {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stack = String::from_utf8(sleeper.read(STACK_FILE)).unwrap();
    let late = format!("http://{}/late.txt", server.local_addr().unwrap());
    sleeper.write("stacks/late.yaml", stack.replace("../data/yellow_sample.parquet", &late));
    let seed = sleeper.start(&["seed", "-f", "stacks/late.yaml"]);
    let (mut download, _) = server.accept().unwrap();
    signal(&seed, Signal::SIGSTOP);
    other.run(&["seed"]).succeeds().says("Waiting for ");
    download.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx").unwrap();
    signal(&seed, Signal::SIGCONT);
    outcome_of(seed).exits(1).says("its Lease on the stack ran out");
    other.run(&["seed"]).succeeds().says("unchanged");
}
