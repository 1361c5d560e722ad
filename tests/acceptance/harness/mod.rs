//! Throwaway projects, each with a home of its own. Only the download cache is shared with the user.

pub mod bucket;
pub mod database;
pub mod helm;
pub mod host;
pub mod server;
pub mod stranger;
pub mod terminal;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

pub const STACK_FILE: &str = "stacks/lakehouse.yaml";
pub const SAMPLE_ROWS: &str = "1000";
pub const COUNT_TRIPS: &str = "SELECT count(*) FROM lakehouse.raw.taxis_spark";
pub const USERS_KUBECONFIG: &str = "this is the user's: not even [ valid YAML";
pub const USERS_TOKEN: &str = "the-users-own-aws-token";

pub fn target() -> String {
    std::env::var("LAKEHOUSE_TEST_TARGET").unwrap_or_else(|_| "local".to_owned())
}

/// This checkout's, unless an installed one is to be tested.
pub fn binary() -> String {
    std::env::var("LAKEHOUSE_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_lakehouse").to_owned())
}

pub fn on_kind() -> bool {
    target() == "kind"
}

static SHARED: Mutex<Option<Arc<Project>>> = Mutex::new(None);
static HAS_TRIPS: AtomicBool = AtomicBool::new(false);

/// The default stack, up.
pub fn shared_stack() -> Arc<Project> {
    assert_eq!(std::thread::current().name(), Some("main"), "a `#[parallel]` test cannot use the shared stack");
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let project = shared.get_or_insert_with(|| Arc::new(Project::new("shared"))).clone();
    // This also undoes whatever an earlier test's stack file added.
    project.up();
    project
}

/// The default stack, up, with the main job's table. That is made once, so a test that loses it fails the next.
pub fn stack_with_trips() -> Arc<Project> {
    let project = shared_stack();
    if !HAS_TRIPS.load(Ordering::Relaxed) {
        project.run(&["seed", "--sample"]).succeeds();
        project.run(&["run", "jobs/main_iceberg.yaml"]).succeeds();
        HAS_TRIPS.store(true, Ordering::Relaxed);
    }
    assert_eq!(project.query("SELECT count(vendor_name) FROM raw.taxis_spark"), SAMPLE_ROWS);
    project
}

pub fn purge_shared_stack() {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
    HAS_TRIPS.store(false, Ordering::Relaxed);
}

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("it was killed"), stdout, stderr }
    }
}

pub fn outcome_of(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

/// For a command that is promised not to hang. It is killed if it does.
#[track_caller]
pub fn outcome_within(mut child: Child, seconds: u64) -> Outcome {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code().is_some(), "it hung:\n{}", String::from_utf8_lossy(&output.stderr));
    output.into()
}

/// The limit is far beyond any honest wait, and only keeps a failure from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(240);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Reads a command's standard error up to `text`, and no further.
#[track_caller]
pub fn wait_until_it_says(child: &mut Child, text: &str) {
    let (mut said, mut bytes) = (Vec::new(), BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).bytes());
    while !said.ends_with(text.as_bytes()) {
        let byte = bytes.next().unwrap_or_else(|| panic!("expected {text:?} in:\n{}", String::from_utf8_lossy(&said)));
        said.push(byte.unwrap());
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(!all.contains(text), "did not expect {text:?} in:\n{all}");
        self
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }
}

/// Purged when dropped.
pub struct Project {
    /// Closed to other users, as root's home is.
    root: TempDir,
    pub name: String,
    pub folder: PathBuf,
    pub home: PathBuf,
}

impl Project {
    pub fn new(name: &str) -> Self {
        let root = tempfile::Builder::new().prefix("lakehouse test ").tempdir().unwrap();
        let path = root.path().canonicalize().unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        let project = Self { root, name: name.to_owned(), folder: path.join(name), home: path.join("home") };
        std::fs::create_dir(&project.folder).unwrap();
        std::fs::write(project.users_kubeconfig(), USERS_KUBECONFIG).unwrap();
        project.run(&["init"]).succeeds();
        if on_kind() {
            // The lab has no chart repository.
            project.write(STACK_FILE, project.read("stacks/minimal.yaml"));
        }
        project
    }

    /// A stack of MinIO alone, with `rest` after it, up.
    pub fn small(name: &str, rest: &str) -> Self {
        let project = Self::new(name);
        // Stacks in different homes could choose the same port, and only on `local` do they run side by side.
        let minio = match on_kind() {
            true => String::new(),
            false => format!("ports: {{ api: {}, console: {} }}", host::reserve_port(), host::reserve_port()),
        };
        project.write(STACK_FILE, format!("version: 1\nname: {name}\ncomponents: {{ minio: {{{minio}}} }}\n{rest}"));
        project.up();
        project
    }

    /// A second project of the same user.
    pub fn beside(&self, name: &str) -> Self {
        let mut other = Self::new(name);
        other.home = self.home.clone();
        other
    }

    pub fn users_kubeconfig(&self) -> PathBuf {
        self.root.path().join("kubeconfig")
    }

    pub fn state_folder(&self) -> PathBuf {
        self.home.join("stacks").join(&self.name)
    }

    pub fn state(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.state_folder().join("state.json")).unwrap()).unwrap()
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.folder.join(path)).unwrap()
    }

    /// Another stack file for the same stack, to pass to `-f`.
    pub fn variant(&self, body: &str) -> &'static str {
        let file = "stacks/variant.yaml";
        self.write(file, format!("version: 1\nname: {}\n{body}", self.name));
        file
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null()).env_remove("LAKEHOUSE_NAME");
        command.env("LAKEHOUSE_HOME", &self.home).env("KUBECONFIG", self.users_kubeconfig());
        command.env("AWS_SESSION_TOKEN", USERS_TOKEN).env("HELM_KUBECONTEXT", "the-users-own");
        command.env("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.command(arguments))
    }

    /// Every command's output is also searched for credentials, except that of `env`.
    pub fn finish(&self, command: &mut Command) -> Outcome {
        let outcome = Outcome::from(command.output().unwrap());
        if command.get_args().next().is_some_and(|name| name != "env") {
            self.assert_no_credentials("the output", &format!("{}{}", outcome.stdout, outcome.stderr));
        }
        outcome
    }

    /// For a command that prints less than a pipe holds.
    pub fn start(&self, arguments: &[&str]) -> Child {
        self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Returns once the command has printed `line`.
    pub fn start_until(&self, arguments: &[&str], line: &str) -> Child {
        let mut child = self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|printed| printed == line), "it ended without printing {line:?}");
        child
    }

    pub fn up(&self) -> Outcome {
        self.run(&["up", "--locked", "--target", &target()]).succeeds()
    }

    pub fn health(&self) -> BTreeMap<String, String> {
        let status = self.run(&["status", "--json"]).json();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        status["services"]
            .as_array()
            .unwrap()
            .iter()
            .map(|service| (text(&service["name"]), text(&service["health"])))
            .collect()
    }

    /// The action for each resource that `plan` would change.
    pub fn plan(&self, options: &[&str]) -> BTreeMap<String, String> {
        let plan = self.run(&[&["plan", "--json"], options].concat()).json();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let all =
            plan["changes"].as_array().unwrap().iter().map(|change| (text(&change["name"]), text(&change["action"])));
        all.filter(|(_, action)| action != "unchanged" && action != "skipped").collect()
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        serde_json::from_value(self.run(&["env", "--format", "json"]).json()).unwrap()
    }

    /// The rows of a query as CSV, without the header.
    pub fn query(&self, sql: &str) -> String {
        let csv = self.run(&["sql", "--format", "csv", sql]).succeeds().stdout;
        csv.split_once('\n').map_or("", |(_, rows)| rows.trim_end()).to_owned()
    }

    pub fn credentials(&self) -> Vec<String> {
        let json = std::fs::read(self.state_folder().join("credentials.json")).unwrap_or_else(|_| b"{}".to_vec());
        serde_json::from_slice::<BTreeMap<String, String>>(&json).unwrap().into_values().collect()
    }

    #[track_caller]
    pub fn assert_no_credentials(&self, place: &str, text: &str) {
        assert!(self.credentials().iter().all(|secret| !text.contains(secret)), "a credential is in {place}");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = self.command(&["down", "--purge", "--yes"]).output();
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_map(Result::ok);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// A Python job, with `extra` lines under `spec:`.
pub fn write_job(project: &Project, name: &str, python: &str, extra: &str) -> String {
    project.write(&format!("jobs/{name}.py"), python);
    let path = format!("jobs/{name}.yaml");
    project.write(&path, manifest(name, &format!("{name}.py"), extra));
    path
}

/// Of a Python job. `extra` starts at line 7.
pub fn manifest(name: &str, file: &str, extra: &str) -> String {
    let header =
        format!("apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nmetadata: {{ name: {name} }}");
    format!("{header}\nspec:\n  type: Python\n  mainApplicationFile: {file}\n{extra}\n")
}

/// Starts a job that has used an executor and will then wait until it is stopped.
pub fn start_endless_job(project: &Project) -> Child {
    let job = write_job(project, "endless", include_str!("../jobs/endless.py"), "");
    project.start_until(&["run", &job], "waiting")
}

/// Runs `sql` until it gives `expected`, for what Trino does in its own time.
pub fn wait_for_rows(project: &Project, sql: &str, expected: &str) {
    eventually(sql, || (project.query(sql) == expected).then_some(()));
}

pub fn signal(child: &Child, signal: Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id().try_into().unwrap()), signal).unwrap();
}

pub fn interrupt(mut child: Child) -> Option<i32> {
    signal(&child, Signal::SIGINT);
    child.wait().unwrap().code()
}

/// A job that runs these statements.
pub fn write_sql_job(project: &Project, name: &str, statements: &[&str]) -> String {
    let start = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n";
    let lines: String = statements.iter().map(|sql| format!("spark.sql({}).collect()\n", Value::from(*sql))).collect();
    write_job(project, name, &format!("{start}{lines}"), "")
}
