//! Finds every listener of a stack, and tries each as those who must not get in.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use crate::gate::{NOTE, NOTES, write_notes_template};
use crate::harness::stranger::{self, STRANGER, as_user, exchange, http};
use crate::harness::{
    COUNT_TRIPS, Project, SAMPLE_ROWS, eventually, files_under, host, interrupt, on_kind, stack_with_trips, write_job,
};

crate::trials![no_listener_gives_a_stranger_anything];

/// Each request, with what shows that it was served.
const READS: [(&str, &str); 5] = [
    ("POST /v1/statement", "nextUri"),
    ("GET /v1/thread", "stackTrace"),
    ("GET /v1/namespaces", r#"["raw"]"#),
    ("GET /api/v1/applications", "attempts"),
    ("GET /notes.txt", NOTE),
];
const DROP: (&str, &str) = ("DELETE /v1/namespaces/raw/tables/taxis_spark", "HTTP/1.1 204");
const LIST_BUCKETS: (&str, &str) = ("GET /", "<Buckets>");
/// In Thrift's binary protocol, with the answer's spelling of one database.
const LIST_DATABASES: (&[u8], &str) = (b"\x80\x01\0\x01\0\0\0\x11get_all_databases\0\0\0\x01\0", "\0\0\0\x03raw");
/// An RpcRequest with one byte. If it gets past the login, the failure names Spark's own handler.
const SPARK_CALL: (&[u8], &str) = (b"\0\0\0\0\0\0\0\x16\x03\0\0\0\0\0\0\0\x01\0\0\0\x01\x7f", ".netty.Netty");
const FOREIGN_PAGES: [&str; 3] =
    ["Host: foreign.test\r\n", "Origin: http://foreign.test\r\n", "Sec-Fetch-Site: cross-site\r\n"];

/// What follows the call is invalid in its protocol. It frees a web server that would wait for the end of a line.
fn binary_request((call, sign): (&[u8], &'static str)) -> (Vec<u8>, &'static str) {
    ([call, b"\xff\xff\xff\xff\r\n"].concat(), sign)
}

fn web_requests<'a>(address: SocketAddr, headers: &str, all: &[(&str, &'a str)]) -> Vec<(Vec<u8>, &'a str)> {
    let headers = format!("X-Trino-User: me\r\n{headers}");
    all.iter().map(|(line, sign)| (http(address, line, &headers, "SELECT 1"), *sign)).collect()
}

/// The signs that came back.
fn served<'a>(address: SocketAddr, user: u32, requests: &[(Vec<u8>, &'a str)]) -> Vec<(SocketAddr, &'a str)> {
    let is_served = |request, sign| exchange(address, request, 4, |answer| answer.contains(sign)).contains(sign);
    std::thread::scope(|scope| {
        let tries = requests.iter().map(|(request, sign)| {
            scope.spawn(move || as_user(user, || is_served(request, *sign)).then_some((address, *sign)))
        });
        Vec::from_iter(tries).into_iter().filter_map(|attempt| attempt.join().unwrap()).collect()
    })
}

fn served_to_strangers(address: SocketAddr) -> Vec<(SocketAddr, &'static str)> {
    let all = [&READS[..], &[LIST_BUCKETS, DROP]].concat();
    // With the second, Trino takes the connection for a secure one.
    let mut requests =
        ["", "X-Forwarded-Proto: https\r\n"].map(|headers| web_requests(address, headers, &all)).concat();
    requests.extend([LIST_DATABASES, SPARK_CALL].map(binary_request));
    let of_pages = FOREIGN_PAGES.map(|headers| web_requests(address, headers, &all)).concat();
    [served(address, STRANGER, &requests), served(address, 0, &of_pages)].concat()
}

/// The lab has no ingress controller, so the user's service takes its place behind the controller's node port.
fn stand_in_for_the_ingress(project: &Project) -> SocketAddr {
    let state = project.state();
    let ports =
        json!([{ "port": 80, "targetPort": 8000, "nodePort": state["routing"]["node_ports"]["ingress-nginx.http"] }]);
    let spec = json!({ "type": "NodePort", "selector": { "app.kubernetes.io/name": "notes" }, "ports": ports });
    let metadata = json!({ "name": "controller", "namespace": "services" });
    host::apply(project, &json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec }));
    format!("127.0.0.1:{}", state["ports"]["ingress-nginx.http"]).parse().unwrap()
}

fn node_address(project: &Project) -> IpAddr {
    host::docker(&["inspect", "--format={{.NetworkSettings.Networks.kind.IPAddress}}", &host::node(project)])
        .parse()
        .unwrap()
}

fn node_ports(project: &Project) -> Vec<u16> {
    let ports = host::kubectl(project, &["get", "services", "-A", "-o", "jsonpath={..nodePort}"]);
    ports.split(' ').map(|port| port.parse().unwrap()).collect()
}

/// Its own listeners, and its node ports, which have none.
fn listeners_of_node(project: &Project) -> Vec<SocketAddr> {
    let tables = host::docker(&["exec", &host::node(project), "sh", "-c", "cat /proc/net/tcp*"]);
    let ports = host::listeners_in(&tables).into_iter().map(|address| address.port()).chain(node_ports(project));
    let node = node_address(project);
    ports.map(|port| SocketAddr::new(node, port)).collect()
}

/// It may even make the node its router. Returns the ports that answered.
fn reached_from_another_container(project: &Project) -> BTreeSet<u16> {
    let node = node_address(project);
    let pod = &host::get(project, "pods -n services")["items"][0]["status"]["podIP"];
    let trino = &host::get(project, "service trino -n trino")["spec"]["clusterIP"];
    let mut targets = Vec::from_iter(node_ports(project).into_iter().map(|port| format!("{node}/{port}")));
    targets.extend([format!("{}/8000", pod.as_str().unwrap()), format!("{}/8080", trino.as_str().unwrap())]);
    let script = format!(
        r#"ip route replace default via {node} && for target in {}; do
             timeout 2 bash -c ": </dev/tcp/$target" && echo "$target" & done; wait"#,
        targets.join(" ")
    );
    let image = host::docker(&["inspect", "--format={{.Image}}", &host::node(project)]);
    let reached = host::docker(&[
        "run",
        "--rm",
        "--network=kind",
        "--cap-add=NET_ADMIN",
        "--entrypoint=bash",
        &image,
        "-c",
        &script,
    ]);
    reached.lines().map(|target| target.split_once('/').unwrap().1.parse().unwrap()).collect()
}

fn no_listener_gives_a_stranger_anything() {
    let project = stack_with_trips();
    write_notes_template(&project);
    // A worker in a pod has no listener that this machine could reach.
    let workers = if on_kind() { "" } else { "workers: 1" };
    let file =
        project.variant(&format!("components: {{ trino: {{ {workers} }}, iceberg-rest: {{}}, spark: {{}} }}\n{NOTES}"));
    project.run(&["up", "-f", file]).succeeds();
    let job = write_job(&project, "endless", include_str!("jobs/endless.py"), "");
    let job = project.start_until(&["run", &job, "-f", file], "waiting");
    let ingress = on_kind().then(|| stand_in_for_the_ingress(&project));

    // So that these two, which load at their first request, are quick enough to answer a stranger in time.
    stranger::get(&project.env()["ICEBERG_REST_URI"], "/v1/namespaces", "");
    let route = eventually("the job's UI", || files_under(&project.state_folder().join("gate/jobs")).pop());
    let route: Value = serde_json::from_slice(&std::fs::read(route).unwrap()).unwrap();
    stranger::get(&format!("127.0.0.1:{}", route["port"]), "/api/v1/applications", "");

    let on_loopback = &host::listeners() - &host::EARLIER_LISTENERS;
    let owners = each(&on_loopback, |address| {
        served(address, 0, &[web_requests(address, "", &READS), vec![binary_request(LIST_DATABASES)]].concat())
    });

    let from_container = on_kind().then(|| reached_from_another_container(&project));
    let on_node = if on_kind() { listeners_of_node(&project) } else { Vec::new() };
    let leaks = each(on_loopback.iter().chain(&on_node), served_to_strangers);
    if on_kind() {
        host::kubectl(&project, &["delete", "service", "controller", "-n", "services"]);
    }
    interrupt(job);
    let signs = READS.map(|(_, sign)| sign).into_iter().chain([LIST_DATABASES.1]);
    assert_eq!(BTreeSet::from_iter(owners.iter().map(|(_, sign)| *sign)), signs.collect());
    assert!(ingress.is_none_or(|ingress| owners.contains(&(ingress, NOTE))), "{owners:?}");
    assert_eq!(leaks, []);
    // The node ports of MinIO and Postgres.
    assert_eq!(from_container, on_kind().then(|| [31000, 31001, 31432].into()));
    assert_eq!(project.query(COUNT_TRIPS), SAMPLE_ROWS);
}

/// All at once, as a listener that lets nobody in may also stay silent.
fn each<'a, T: Send>(all: impl IntoIterator<Item = &'a SocketAddr>, work: fn(SocketAddr) -> Vec<T>) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(all.into_iter().map(|address| scope.spawn(move || work(*address))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
