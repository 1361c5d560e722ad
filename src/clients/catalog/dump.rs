//! The metastore's database, through Postgres's own clients, which run here whatever the target.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use super::CatalogDatabase;
use crate::base::tool;

const PSQL_OPTIONS: [&str; 4] = ["--no-psqlrc", "--quiet", "--tuples-only", "--set=ON_ERROR_STOP=on"];
/// Every commit, creation and drop of a table writes to one of these.
const FREEZE: &str =
    r#"BEGIN; SET lock_timeout = '60s'; LOCK "TABLE_PARAMS", "PARTITION_PARAMS" IN EXCLUSIVE MODE; SELECT 'frozen';"#;

pub struct DumpTools {
    programs: PathBuf,
    url: String,
    password: String,
}

/// While this lasts, commits wait. It also ends with this process, however that ends.
pub struct Frozen(Child);

impl Frozen {
    /// Fails if the lock was lost on the way, as when Postgres restarts.
    pub async fn thaw(mut self) -> Result<()> {
        self.0.stdin.take().context("psql has no input")?.write_all(b"COMMIT;\n").await?;
        ensure!(
            self.0.wait().await?.success(),
            "the connection to Postgres was lost, so a table may have changed meanwhile"
        );
        Ok(())
    }
}

impl DumpTools {
    /// `runtime` is that of the database's provider, installed on this machine.
    pub fn new(database: CatalogDatabase, runtime: &Path) -> Self {
        Self { programs: runtime.join("bin"), url: database.url + "&connect_timeout=20", password: database.password }
    }

    fn command(&self, program: &str, options: &[&str], file: &Path) -> Expression {
        let arguments = options.iter().map(Into::into).chain([
            "--file".into(),
            file.as_os_str().to_owned(),
            self.url.clone().into(),
        ]);
        cmd(self.programs.join(program), arguments).full_env([("PGPASSWORD", &self.password)])
    }

    pub async fn freeze(&self) -> Result<Frozen> {
        let mut command = Command::new(self.programs.join("psql"));
        command.args(PSQL_OPTIONS).arg(&self.url).env_clear().env("PGPASSWORD", &self.password).kill_on_drop(true);
        let mut session = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        session.stdin.as_mut().context("psql has no input")?.write_all(format!("{FREEZE}\n").as_bytes()).await?;
        let answer = BufReader::new(session.stdout.as_mut().context("psql has no output")?).lines().next_line().await?;
        if answer.is_none() {
            let output = session.wait_with_output().await?;
            anyhow::bail!("cannot hold the metastore's commits: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(Frozen(session))
    }

    pub async fn dump(&self, file: &Path) -> Result<()> {
        // A lock belongs to a job that will be long gone when the dump is restored.
        let options = ["--no-owner", "--no-privileges", r#"--exclude-table-data="HIVE_LOCKS""#];
        tool::run("pg_dump", self.command("pg_dump", &options, file)).await.map(drop)
    }

    /// In one transaction, so that it holds either the old catalog or the new.
    pub async fn replace(&self, dump: &Path) -> Result<()> {
        let emptying = [
            "--single-transaction",
            "--command=SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public",
        ];
        tool::run("psql", self.command("psql", &[&PSQL_OPTIONS[..], &emptying].concat(), dump)).await.map(drop)
    }
}
