//! The kept log of every run, as `job-logs/NAME/ID`.

use std::io::{BufRead, BufReader, LineWriter};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use crate::files;
use crate::instance::Instance;
use crate::project::Project;
use crate::target::{Died, JobState, JobStatus, LineSink};

/// A job's time of submission is rounded down to this.
const SECOND: Duration = Duration::from_secs(1);

pub struct Kept {
    pub name: String,
    pub id: String,
    pub path: PathBuf,
    pub written: SystemTime,
}

fn folder(project: &Project) -> PathBuf {
    project.state_folder().join("job-logs")
}

pub fn create(project: &Project, name: &str, id: &str) -> Result<LineWriter<fs_err::File>> {
    let folder = folder(project).join(name);
    files::create_dir_with_mode(&folder, 0o700)?;
    Ok(LineWriter::new(fs_err::File::create(folder.join(id))?))
}

/// The latest first.
pub fn all(project: &Project) -> Vec<Kept> {
    let entries = WalkDir::new(folder(project)).min_depth(2).into_iter().filter_map(|entry| {
        let entry = entry.ok()?;
        let (name, id) =
            (entry.path().parent()?.file_name()?.to_str()?.to_owned(), entry.file_name().to_str()?.to_owned());
        Some(Kept { name, id, written: entry.metadata().ok()?.modified().ok()?, path: entry.into_path() })
    });
    let mut all: Vec<_> = entries.collect();
    all.sort_by_key(|log| std::cmp::Reverse(log.written));
    all
}

/// That of the run with this id, or the latest with this name, from the target if it is still there.
/// Returns whether there is one.
pub async fn read(instance: &Instance<'_>, name: &str, follow: bool, sink: LineSink<'_>) -> Result<bool> {
    let jobs = instance.target.jobs();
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
            for line in BufReader::new(fs_err::File::open(&log.path)?).lines() {
                sink(&line?);
            }
        }
        (None, None) => return Ok(false),
    }
    Ok(true)
}
