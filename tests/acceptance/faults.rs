//! Kills commands and services at seeded random moments. One rerun must recover, with no committed row lost.
//!
//! LAKEHOUSE_TEST_KILLS is how many kills to make, and LAKEHOUSE_TEST_SEED chooses which.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::harness::bucket::Bucket;
use crate::harness::{COUNT_TRIPS, Project, SAMPLE_ROWS, STACK_FILE, host, on_kind, stack_with_trips};

crate::trials![one_rerun_recovers_from_every_kill];

const STACK: &str = "components: { trino: {}, spark: {}, postgres: { config: { work_mem: SIZEMB } } }
seeds:
  files: { from: ../shuffled, to: 's3://lakehouse/shuffled' }
  table: { from: ../numbers.csv, table: raw.numbers }";
const WRITE_LIMIT: Duration = Duration::from_secs(20);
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

    fn service_under_writes(&mut self, service: &'static str) {
        let (project, table, stop) =
            (self.project.clone(), format!("raw.ledger_{}", self.round), AtomicBool::new(false));
        project.query(&format!("CREATE TABLE {table} AS SELECT 0 AS n"));
        let pause = Duration::from_secs_f64(self.random.random_range(0.2..1.5));
        let (rows, outcome) = std::thread::scope(|scope| {
            // A commit that is cut off may leave its table locked for minutes, so a write is given up after a while,
            // and the first that fails is the last.
            let insert = |number: &u32| {
                let (mut write, began) =
                    (project.start(&["sql", &format!("INSERT INTO {table} VALUES {number}")]), Instant::now());
                while write.try_wait().unwrap().is_none() && began.elapsed() < WRITE_LIMIT {
                    sleep(Duration::from_millis(20));
                }
                write.kill().and_then(|()| write.wait()).unwrap().success()
            };
            let stop = &stop;
            let writer = scope.spawn(move || {
                (1..).take_while(|number| !stop.load(Ordering::Relaxed) && insert(number)).chain([0]).collect()
            });
            sleep(pause);
            host::kill_service(&project, service);
            stop.store(true, Ordering::Relaxed);
            let outcome = project.run(&["up", "-f", "stacks/variant.yaml"]);
            (writer.join().unwrap(), outcome)
        });
        assert_eq!(outcome.status, 0, "round {}, {service} killed:\n{}", self.round, outcome.stderr);
        *self.kills.entry(service).or_default() += 1;
        self.committed.insert(table.clone(), rows);
        self.assert_rows_of(&table);
    }

    fn assert_rows_of(&self, table: &str) {
        let found: Vec<u32> =
            self.project.query(&format!("SELECT n FROM {table}")).lines().map(|row| row.parse().unwrap()).collect();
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
    // Each with its weight, which is lower for those that take long. The first five are all that run by default.
    let faults: [(u32, Fault); 12] = [
        (12, Harness::edit_and_up),
        (16, Harness::seed_files),
        (14, Harness::seed_table),
        (6, Harness::restore),
        (5, |harness| harness.service_under_writes("postgres")),
        (5, |harness| harness.service_under_writes("minio")),
        (3, |harness| harness.service_under_writes("hive-metastore")),
        (1, |harness| harness.service_under_writes("trino")),
        (2, Harness::down_and_up),
        (if on_kind() { 0 } else { 4 }, Harness::first_up),
        (8, Harness::save),
        // The lab has no network.
        (if on_kind() { 0 } else { 4 }, |harness| if on_kind() { harness.save() } else { harness.pull() }),
    ];
    let mut pending: Vec<_> = faults[1..if wanted == 0 { 5 } else { faults.len() }].iter().collect();
    pending.shuffle(&mut harness.random);
    pending.push(&faults[0]);
    while !pending.is_empty() || harness.kills.values().sum::<usize>() < wanted {
        let (_, fault) = pending
            .pop()
            .unwrap_or_else(|| faults.choose_weighted(&mut harness.random, |(weight, _)| *weight).unwrap());
        harness.round += 1;
        fault(&mut harness);
        assert_eq!(harness.project.query(COUNT_TRIPS), SAMPLE_ROWS, "in round {}", harness.round);
    }
    harness.committed.keys().for_each(|table| harness.assert_rows_of(table));
    harness.project.run(&["plan", "--check", "-f", "stacks/variant.yaml"]).succeeds();
    let total: usize = harness.kills.values().sum();
    assert!(total > 0);
    let _ =
        std::io::Write::write_all(&mut std::io::stderr(), format!("{total} kills: {:?} ", harness.kills).as_bytes());
}
