//! Kills commands and services at seeded random moments. One rerun must recover, with no committed row lost.
//!
//! LAKEHOUSE_TEST_KILLS is how many kills to make, and LAKEHOUSE_TEST_SEED chooses which.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::harness::bucket::Bucket;
use crate::harness::database::Database;
use crate::harness::{
    COUNT_TRIPS, Outcome, Project, SAMPLE_ROWS, STACK_FILE, eventually, host, on_kind, outcome_of, outcome_within,
    stack_with_trips, write_sql_job,
};

crate::trials![
    one_rerun_recovers_from_every_kill,
    #[once]
    a_killed_first_start_leaves_no_half_database,
    #[once]
    tools_die_with_their_command
];

const STACK: &str = "components: { iceberg-rest: {}, trino: {}, spark: {}, postgres: { config: { work_mem: SIZEMB } } }
seeds:
  files: { from: ../shuffled, to: 's3://lakehouse/shuffled' }
  table: { from: ../numbers.csv, table: raw.numbers }";
/// The promise for a killed writer's lock, in seconds.
const LOCK_LIMIT: u64 = 90;
/// How often a fault may miss, by coming after its command has ended.
const MISSES: usize = 8;
const FILES: usize = 300;

type Fault = fn(&mut Harness);

struct Harness {
    project: Arc<Project>,
    random: StdRng,
    /// How long each kind of command last ran, which is the range that its next kill falls in.
    lengths: BTreeMap<&'static str, Duration>,
    kills: BTreeMap<&'static str, usize>,
    /// The rows of each table whose commit was acknowledged.
    committed: BTreeMap<String, Vec<u32>>,
    round: usize,
}

impl Harness {
    /// Runs it, kills it unless it ends first, and runs it again.
    fn interrupt(&mut self, kind: &'static str, project: &Project, arguments: &[&str], guess: f64) {
        let length = self.lengths.get(kind).copied().unwrap_or(Duration::from_secs_f64(guess));
        let command = || {
            let mut command = project.command(arguments);
            command.envs((kind == "pull").then(|| ("LAKEHOUSE_CACHE", project.folder.join("cache"))));
            command
        };
        let (began, moment) = (Instant::now(), length.mul_f64(self.random.random_range(0.0..0.9)));
        let mut first = command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while began.elapsed() < moment && first.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(2));
        }
        let (ran, status) = (began.elapsed(), first.kill().and_then(|()| first.wait()).unwrap());
        assert!(status.code().is_none_or(|code| code == 0), "{kind} failed by itself in round {}", self.round);
        let outcome = project.finish(&mut command());
        assert_eq!(outcome.status, 0, "round {}, {kind} killed after {ran:?}:\n{}", self.round, outcome.stderr);
        *self.kills.entry(kind).or_default() += usize::from(status.code().is_none());
        self.lengths.insert(kind, if status.success() { ran } else { (began.elapsed() - ran).max(length) });
    }

    fn on_stack(&mut self, kind: &'static str, arguments: &[&str], guess: f64) {
        let project = self.project.clone();
        self.interrupt(kind, &project, &[arguments, &["-f", "stacks/variant.yaml"]].concat(), guess);
    }

    fn edit_and_up(&mut self) {
        self.project.variant(&STACK.replace("SIZE", &(5 + self.round).to_string()));
        self.on_stack("up after an edit", &["up"], 3.0);
    }

    fn down_and_up(&mut self) {
        self.on_stack("down", &["down"], 2.0);
        self.on_stack("up after down", &["up"], if on_kind() { 50.0 } else { 20.0 });
    }

    fn first_up(&mut self) {
        let project = Project::new("newborn");
        project.write(STACK_FILE, "version: 1\nname: newborn\ncomponents: { hive-metastore: {} }");
        self.interrupt(
            "first up",
            &project,
            &["up", "--target", &crate::harness::target()],
            if on_kind() { 40.0 } else { 3.0 },
        );
        self.interrupt("purge", &project, &["down", "--purge", "--yes"], 0.8);
        assert_eq!(host::processes_of(&project), [] as [std::path::PathBuf; 0]);
    }

    fn pull(&mut self) {
        let project = Project::new("fetching");
        self.interrupt(
            "pull",
            &project,
            &["pull", "--target", "local", "-f", project.variant("components: { minio: {} }")],
            1.5,
        );
    }

    fn seed_files(&mut self) {
        let _ = std::fs::remove_dir_all(self.project.folder.join("shuffled"));
        let size = |number| if number == self.round { 20 << 20 } else { 100 };
        let files: BTreeMap<_, _> = (self.round..self.round + FILES)
            .map(|number| (number.to_string(), vec![self.round as u8; size(number)]))
            .collect();
        files.iter().for_each(|(name, bytes)| self.project.write(&format!("shuffled/{name}"), bytes));
        self.on_stack("seed files", &["seed", "files"], 0.8);
        assert!(Bucket::of(&self.project).contents("shuffled/") == files);
    }

    fn seed_table(&mut self) {
        let rows = 1000 + self.round;
        self.project
            .write("numbers.csv", (1..=rows).fold("n\n".to_owned(), |text, number| format!("{text}{number}\n")));
        self.on_stack("seed table", &["seed", "table"], 1.5);
        assert_eq!(self.project.query("SELECT count(*), max(n) FROM raw.numbers"), format!("{rows},{rows}"));
    }

    fn save(&mut self) {
        self.on_stack("snapshot save", &["snapshot", "save", "faults", "--yes"], 0.5);
    }

    fn restore(&mut self) {
        self.save();
        self.project.query("DELETE FROM raw.taxis_spark");
        self.on_stack("snapshot restore", &["snapshot", "restore", "faults"], 6.0);
    }

    /// With the row 0.
    fn new_ledger(&mut self) -> String {
        let table = format!("ledger_{}", self.round);
        self.project.query(&format!("CREATE TABLE raw.{table} AS SELECT 0 AS n"));
        self.committed.insert(table.clone(), vec![0]);
        table
    }

    fn up_after_killing(&self, victim: &str) {
        let outcome = self.project.run(&["up", "-f", "stacks/variant.yaml"]);
        assert_eq!(outcome.status, 0, "round {}, {victim} killed:\n{}", self.round, outcome.stderr);
    }

    /// Whatever lock the kill has left must go by itself.
    fn write_again(&mut self, table: &str, victim: &'static str) -> Outcome {
        let write = self.project.start(&["sql", &format!("INSERT INTO raw.{table} VALUES 1000000")]);
        let outcome = outcome_within(write, LOCK_LIMIT).succeeds();
        self.committed.get_mut(table).unwrap().push(1_000_000);
        self.assert_rows_of(table);
        *self.kills.entry(victim).or_default() += 1;
        outcome
    }

    fn service_under_writes(&mut self, service: &'static str) {
        let (project, table, stop) = (self.project.clone(), self.new_ledger(), AtomicBool::new(false));
        let insert =
            |number: &u32| project.run(&["sql", &format!("INSERT INTO raw.{table} VALUES {number}")]).status == 0;
        assert!(insert(&1), "no insert was acknowledged");
        let pause = Duration::from_secs_f64(self.random.random_range(0.2..1.5));
        let rows: Vec<_> = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let rows: Vec<_> = (2..).take_while(|number| !stop.load(Ordering::Relaxed) && insert(number)).collect();
                assert!(stop.load(Ordering::Relaxed), "an insert failed before the kill");
                rows
            });
            sleep(pause);
            stop.store(true, Ordering::Relaxed);
            if service == "gate" {
                host::kill_gate(&project)
            } else {
                host::kill_service(&project, service)
            }
            self.up_after_killing(service);
            writer.join().unwrap()
        });
        self.committed.get_mut(&table).unwrap().extend([1].into_iter().chain(rows));
        self.write_again(&table, service);
    }

    fn trino_holding_a_lock(&mut self) {
        let (table, held) = (self.new_ledger(), Database::holding_commits(&self.project));
        let insert = self.project.start(&["sql", &format!("INSERT INTO raw.{table} VALUES 1")]);
        held.wait_for_lock_on(&table);
        host::kill_service(&self.project, "trino");
        outcome_of(insert).exits(1);
        drop(held);
        self.up_after_killing("trino");
        self.write_again(&table, "trino with a lock");
    }

    fn job_holding_a_lock(&mut self) {
        let (table, held) = (self.new_ledger(), Database::holding_commits(&self.project));
        let job = write_sql_job(&self.project, "doomed", &[&format!("INSERT INTO raw.{table} VALUES (1)")]);
        let id = self.project.run(&["run", &job, "--detach"]).succeeds().stdout;
        held.wait_for_lock_on(&table);
        host::kill_job(&self.project, id.trim());
        drop(held);
        self.write_again(&table, "job with a lock").says(&format!("waiting for the lock on raw.{table}"));
        self.project.run(&["jobs", "cancel", id.trim()]).succeeds();
    }

    fn total(&self) -> usize {
        self.kills.values().sum()
    }

    /// Until it has killed something.
    fn inflict(&mut self, fault: Fault) {
        let before = self.total();
        for _ in 0..MISSES {
            self.round += 1;
            fault(self);
            assert_eq!(self.project.query(COUNT_TRIPS), SAMPLE_ROWS, "in round {}", self.round);
            if self.total() > before {
                return;
            }
        }
        panic!("nothing was killed in the {MISSES} rounds up to {}", self.round);
    }

    fn assert_rows_of(&self, table: &str) {
        let found: Vec<u32> =
            self.project.query(&format!("SELECT n FROM raw.{table}")).lines().map(|row| row.parse().unwrap()).collect();
        assert!(
            self.committed[table].iter().all(|row| found.contains(row)),
            "{table} has {found:?} of {:?}",
            self.committed[table]
        );
    }
}

fn one_rerun_recovers_from_every_kill() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (wanted, random) =
        (setting("LAKEHOUSE_TEST_KILLS", 0), StdRng::seed_from_u64(setting("LAKEHOUSE_TEST_SEED", 1) as u64));
    let mut harness = Harness {
        project: stack_with_trips(),
        random,
        lengths: BTreeMap::new(),
        kills: BTreeMap::new(),
        committed: BTreeMap::new(),
        round: 0,
    };
    // Each with its weight, which is lower for those that take long. The first seven are all that run by default.
    let faults: [(u32, Fault); 15] = [
        (12, Harness::edit_and_up),
        (16, Harness::seed_files),
        (14, Harness::seed_table),
        (6, Harness::restore),
        (5, |harness| harness.service_under_writes("postgres")),
        (5, |harness| harness.service_under_writes("gate")),
        (1, Harness::job_holding_a_lock),
        (1, Harness::trino_holding_a_lock),
        (5, |harness| harness.service_under_writes("minio")),
        (3, |harness| harness.service_under_writes("hive-metastore")),
        (1, |harness| harness.service_under_writes("trino")),
        (2, Harness::down_and_up),
        (if on_kind() { 0 } else { 4 }, Harness::first_up),
        (8, Harness::save),
        // The lab has no network.
        (if on_kind() { 0 } else { 4 }, |harness| if on_kind() { harness.save() } else { harness.pull() }),
    ];
    let mut pending: Vec<_> = faults[1..if wanted == 0 { 7 } else { faults.len() }].iter().collect();
    pending.shuffle(&mut harness.random);
    pending.push(&faults[0]);
    while !pending.is_empty() || harness.total() < wanted {
        let (_, fault) = pending
            .pop()
            .unwrap_or_else(|| faults.choose_weighted(&mut harness.random, |(weight, _)| *weight).unwrap());
        harness.inflict(*fault);
    }
    harness.committed.keys().for_each(|table| harness.assert_rows_of(table));
    harness.project.run(&["plan", "--check", "-f", "stacks/variant.yaml"]).succeeds();
    let report = format!("{} kills: {:?} ", harness.total(), harness.kills);
    let _ = std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes());
}

fn a_killed_first_start_leaves_no_half_database() {
    let project = Project::new("halved");
    project.write(STACK_FILE, "version: 1\nname: halved\ncomponents: { postgres: {} }");
    let (mut first, folder) =
        (project.start(&["up", "--target", "local"]), project.state_folder().join("local/postgres"));
    let has_begun = || ["cluster", "cluster.partial"].iter().any(|name| folder.join("data").join(name).exists());
    while !has_begun() {
        assert!(first.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(1));
    }
    first.kill().and_then(|()| first.wait()).unwrap();
    let initdb = std::fs::read_to_string(folder.join("pid")).unwrap().parse().unwrap();
    nix::sys::signal::killpg(nix::unistd::Pid::from_raw(initdb), nix::sys::signal::SIGKILL).unwrap();
    project.run(&["up", "--target", "local"]).succeeds();
}

fn tools_die_with_their_command() {
    let project = Project::new("orphans");
    project.write("bin/docker", "#!/bin/sh\necho $$ >pid.new && /bin/mv pid.new pid\nexec /bin/sleep 300");
    std::fs::set_permissions(project.folder.join("bin/docker"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut up = project.command(&["up", "--target", "kind"]).env("PATH", project.folder.join("bin")).spawn().unwrap();
    let pid = eventually("Docker to be run", || std::fs::read_to_string(project.folder.join("pid")).ok());
    up.kill().and_then(|()| up.wait()).unwrap();
    let command_line = || std::fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default();
    eventually("it to die", || command_line().is_empty().then_some(()));
}
