//! The gate itself: its life, its one setting, and what it carries.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};

use crate::harness::stranger::{STRANGER, address_of, as_user, exchange, get, http};
use crate::harness::{Project, STACK_FILE, binary, eventually, host, shared_stack};

crate::trials![
    it_comes_back_with_any_command_and_ends_with_the_stack,
    a_refusal_says_how_to_be_let_in,
    a_connection_that_is_closed_at_once_is_not_taken_for_roots,
    a_stranger_on_a_services_port_is_not_given_the_key,
    any_protocol_passes_and_a_service_reaches_itself_and_others,
    trino_sees_the_user_that_a_client_names,
];

/// Its packages are Trino's, which are in the lock, so this works offline.
pub const NOTES: &str = "services:
  notes: { packages: [openjdk ==24.0.2], template: notes.yaml.j2, listeners: { web: { port: 8000, scheme: http } } }
";
pub const NOTE: &str = "a private note";

pub fn write_notes_template(project: &Project) {
    project.write("stacks/notes.yaml.j2", include_str!("services/notes.yaml.j2"));
}

/// A stack of that service and `rest`, up, with the service's address.
fn with_notes(project: &Project, rest: &str) -> String {
    write_notes_template(project);
    project.write(STACK_FILE, format!("version: 1\nname: {}\n{NOTES}{rest}", project.name));
    project.up();
    project.env()["NOTES_WEB_URL"].clone()
}

fn serves_the_note(url: &str, headers: &str) -> bool {
    get(url, "/notes.txt", headers).contains(NOTE)
}

fn it_comes_back_with_any_command_and_ends_with_the_stack() {
    let project = Project::new("gated");
    let url = with_notes(&project, "");
    for command in ["env", "status", "validate", "plan"] {
        host::kill_gate(&project);
        assert!(!serves_the_note(&url, ""));
        project.run(&[command]).succeeds();
        assert!(serves_the_note(&url, ""), "{command}");
    }

    let first = host::gate(&project);
    host::kill_service(&project, "notes");
    assert!(
        eventually("its end", || Some(get(&url, "/", "")).filter(|answer| answer.contains(" 500 ")))
            .contains("cannot reach notes")
    );
    project.up();
    assert!(serves_the_note(&url, "") && host::gate(&project) == first);

    host::kill_gate(&project);
    let squatter = TcpListener::bind(address_of(&url)).unwrap();
    project.run(&["status"]).succeeds().says("another program has the port of notes");
    project.run(&["up"]).exits(1).says("notes cannot have its port");
    drop(squatter);
    project.up();
    // Browsers try this address first for `localhost`.
    assert!(TcpListener::bind(("::1", address_of(&url).port())).is_err());

    let newer = project.folder.join("newer");
    std::fs::copy(binary(), &newer).unwrap();
    std::fs::File::open(&newer).unwrap().set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    duct::cmd!(&newer, "env").dir(&project.folder).env("LAKEHOUSE_HOME", &project.home).read().unwrap();
    let second = host::gate(&project);
    assert_eq!(std::fs::read_link(format!("/proc/{second}/exe")).unwrap(), newer);
    project.run(&["env"]).succeeds();
    assert!(serves_the_note(&url, "") && host::gate(&project) == second);

    for command in ["stop", "down"] {
        project.up();
        project.run(&[command]).succeeds();
        project.run(&["env"]).succeeds();
        assert!(host::processes_of(&project).is_empty() && TcpStream::connect(address_of(&url)).is_err());
    }
}

fn a_refusal_says_how_to_be_let_in() {
    let project = Project::new("hospitable");
    let url = with_notes(&project, "");
    let (host, page) = ("Host: box.test:9\r\n", "Origin: http://localhost:3000\r\n");
    let refusals = [
        (as_user(STRANGER, || get(&url, "/notes.txt", "")), "allow: { users: [4242] }"),
        (get(&url, "/notes.txt", host), "does not answer to the host box.test:9"),
        (get(&url, "/notes.txt", page), "a page that is not the stack's"),
    ];
    for (answer, reason) in refusals {
        assert!(answer.starts_with("HTTP/1.1 403") && answer.contains(reason), "{answer}");
    }

    let running = host::running(&project);
    with_notes(&project, "allow: { users: [4242, daemon], hosts: [box.test, 'localhost:3000'] }");
    assert_eq!(host::running(&project), running);
    assert!([STRANGER, 1].into_iter().all(|user| as_user(user, || serves_the_note(&url, &format!("{host}{page}")))));
    assert!(!as_user(STRANGER + 1, || serves_the_note(&url, "")) && !serves_the_note(&url, "Host: other.test\r\n"));
    let mut kept = as_user(STRANGER, || TcpStream::connect(address_of(&url)).unwrap());
    with_notes(&project, "");
    assert!(!as_user(STRANGER, || serves_the_note(&url, "")));
    let _ = kept.write_all(&http(address_of(&url), "GET /notes.txt", "", ""));
    assert_eq!(kept.read(&mut [0]).unwrap_or(0), 0);

    let file = project.variant("components: { minio: {} }\nallow: { hosts: ['http://a'] }");
    project.run(&["up", "-f", file]).exits(2).says("4: `http://a` is not a host");
}

fn a_connection_that_is_closed_at_once_is_not_taken_for_roots() {
    let project = Project::new("hasty");
    let url = with_notes(&project, "");
    let address = address_of(&url);
    // So that the gate looks only once the stranger has gone.
    kill(host::gate(&project), Signal::SIGSTOP).unwrap();
    as_user(STRANGER, || {
        TcpStream::connect(address).unwrap().write_all(&http(address, "GET /sneaked", "", "")).unwrap()
    });
    std::thread::sleep(Duration::from_millis(200));
    kill(host::gate(&project), Signal::SIGCONT).unwrap();
    get(&url, "/first", "");
    get(&url, "/second", "");
    eventually("the log", || Some(project.run(&["logs", "notes"])).filter(|log| log.stdout.contains("/second")))
        .never_says("/sneaked");
}

fn a_stranger_on_a_services_port_is_not_given_the_key() {
    let project = shared_stack();
    let port = &project.state()["ports"]["iceberg-rest.http.inner"];
    host::kill_service(&project, "iceberg-rest");
    let trap = as_user(STRANGER, || TcpListener::bind(format!("127.0.0.1:{port}")).unwrap());
    trap.set_nonblocking(true).unwrap();
    let address = address_of(&project.env()["ICEBERG_REST_URI"]);
    let answer = exchange(address, &http(address, "GET /v1/config", "", ""), 5, |_| false);
    assert!(trap.accept().is_err() && answer.contains("user 4242 has taken its port"), "{answer}");
}

fn any_protocol_passes_and_a_service_reaches_itself_and_others() {
    let project = Project::new("talkative");
    project.write("stacks/echo.yaml.j2", include_str!("services/echo.yaml.j2"));
    let echo = "{ packages: [openjdk ==24.0.2], template: echo.yaml.j2, listeners: { raw: { port: 7000 } }, needs: [notes], refuses_root: true }";
    let url = with_notes(&project, &format!("  echo: {echo}"));
    let address = address_of(&project.env()["ECHO_RAW_URL"]);
    let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap().uid.as_raw();
    assert!(!as_user(nobody, || serves_the_note(&url, "")));

    let mut stream = TcpStream::connect(address).unwrap();
    let mut greeting = [0; NOTE.len() + 1];
    stream.read_exact(&mut greeting).unwrap();
    let (sent, mut received) = (Vec::from_iter((0..3_000_000u32).map(|number| (number % 251) as u8)), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap());
        (&stream).read_to_end(&mut received).unwrap();
    });
    assert!(greeting.starts_with(NOTE.as_bytes()) && received == sent);

    let from_a_page = http(address, "POST /", "Origin: http://foreign.test\r\n", "FLUSHALL");
    let answer = exchange(address, &from_a_page, 60, |answer| answer.contains("FLUSHALL"));
    assert!(answer.contains("403") && !answer.contains("FLUSHALL"), "{answer}");
    assert!(!as_user(STRANGER, || exchange(address, b"hello\n", 60, |_| false)).contains(NOTE));
}

fn trino_sees_the_user_that_a_client_names() {
    let project = shared_stack();
    let url = &project.env()["TRINO_URL"];
    let address = address_of(url);
    for (header, user) in [("X-Trino-User: \"zoe\"", r#""\"zoe\"""#), ("Authorization: Basic YW5uOg==", r#""ann""#)] {
        let request = http(address, "POST /v1/statement", &format!("{header}\r\n"), "SELECT current_user");
        let mut answer = exchange(address, &request, 60, |_| false);
        while !answer.contains(r#""data""#) {
            let next = answer.split_once(&format!(r#""nextUri":"{url}"#)).unwrap_or_else(|| panic!("{answer}")).1;
            answer = get(url, next.split('"').next().unwrap(), "");
        }
        assert!(answer.contains(&format!("[[{user}]]")), "{answer}");
    }
    let http2 = "Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nConnection: Upgrade, HTTP2-Settings\r\n";
    assert!(
        exchange(address, &http(address, "GET /v1/info", http2, ""), 60, |answer| answer.contains('\n'))
            .starts_with("HTTP/1.1 200")
    );
    assert!(get(url, "/ui/api/stats", "").contains("runningQueries"));
}
