//! The kept logs of recent runs, as `job-logs/NAME/ID`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use crate::backend::{Died, JobState, JobStatus, LineSink};
use crate::base::files;
use crate::instance::Instance;
use crate::state::Project;

/// A job's time of submission is rounded down to this.
const SECOND: Duration = Duration::from_secs(1);
/// A log that outgrows this is cut down to its start and its end.
const RUN_LIMIT: u64 = 8 << 20;
const START_KEPT: u64 = 1 << 20;
const END_KEPT: u64 = 3 << 20;
const GAP: &str = "\n[lines left out: a kept log has only its start and its end]\n";
/// Of the earlier runs, the latest are kept that fit within both.
const RUNS_KEPT: usize = 200;
const TOTAL_LIMIT: u64 = 64 << 20;

pub struct Kept {
    pub name: String,
    pub id: String,
    pub path: PathBuf,
    pub written: SystemTime,
    size: u64,
}

pub struct Writer {
    file: std::fs::File,
    size: u64,
}

impl Writer {
    fn create(path: PathBuf) -> Result<Self> {
        let file: std::fs::File = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into();
        file.set_len(0)?;
        Ok(Self { file, size: 0 })
    }

    pub fn write_line(&mut self, line: &str) -> Result<()> {
        self.file.write_all(format!("{line}\n").as_bytes())?;
        self.size += line.len() as u64 + 1;
        if self.size > RUN_LIMIT {
            let mut end = vec![0; END_KEPT as usize];
            self.file.read_exact_at(&mut end, self.size - END_KEPT)?;
            self.file.set_len(START_KEPT)?;
            self.file.write_all(&[GAP.as_bytes(), &end].concat())?;
            self.size = START_KEPT + GAP.len() as u64 + END_KEPT;
        }
        Ok(())
    }
}

fn folder(project: &Project) -> PathBuf {
    project.state_folder().join("job-logs")
}

/// Also deletes the oldest.
pub fn create(project: &Project, name: &str, id: &str) -> Result<Writer> {
    let mut total = 0;
    for (newer, log) in all(project).into_iter().enumerate() {
        total += log.size;
        if newer >= RUNS_KEPT || total > TOTAL_LIMIT {
            files::if_present(fs_err::remove_file(log.path))?;
        }
    }
    let folder = folder(project).join(name);
    files::create_dir_with_mode(&folder, 0o700)?;
    Writer::create(folder.join(id))
}

/// The latest first.
pub fn all(project: &Project) -> Vec<Kept> {
    let entries = WalkDir::new(folder(project)).min_depth(2).into_iter().filter_map(|entry| {
        let entry = entry.ok()?;
        let name = entry.path().parent()?.file_name()?.to_str()?.to_owned();
        let id = entry.file_name().to_str()?.to_owned();
        let file = entry.metadata().ok()?;
        Some(Kept { name, id, written: file.modified().ok()?, size: file.len(), path: entry.into_path() })
    });
    let mut all: Vec<_> = entries.collect();
    all.sort_by_key(|log| std::cmp::Reverse(log.written));
    all
}

/// That of the run with this id, or the latest with this name, from the target if it is still there.
/// Returns whether there is one.
pub async fn read(instance: &Instance<'_>, name: &str, follow: bool, sink: LineSink<'_>) -> Result<bool> {
    let jobs = &instance.backend.jobs;
    let kept = all(instance.project).into_iter().find(|log| log.id == name || log.name == name);
    let mut runs = jobs.list().await?;
    runs.retain(|job| job.state != JobState::Scheduled && (job.id == name || job.name == name));
    let is_latest = |job: &&JobStatus| {
        kept.as_ref().is_none_or(|log| {
            log.id == job.id || humantime::parse_rfc3339(&job.submitted).is_ok_and(|time| time + SECOND > log.written)
        })
    };
    match (runs.iter().max_by_key(|job| &job.submitted).filter(is_latest), &kept) {
        (Some(job), _) if follow => {
            let result = jobs.follow(&job.id, &instance.project.reporter.step(&job.id), sink).await;
            result.or_else(|error| error.downcast::<Died>().map(drop))?;
        }
        (Some(job), _) => jobs.log_so_far(&job.id, sink).await?,
        (None, Some(log)) => {
            for line in BufReader::new(fs_err::File::open(&log.path)?).split(b'\n') {
                // A cut may fall within a character.
                sink(&String::from_utf8_lossy(&line?));
            }
        }
        (None, None) => return Ok(false),
    }
    Ok(true)
}
