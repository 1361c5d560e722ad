//! Arguments and rendering: one file per command, and the only place that prints.

mod completions;
mod demo;
mod doctor;
mod down;
mod env;
mod exec;
mod init;
mod jobs;
mod lock;
mod logs;
mod plan;
mod pull;
mod render;
mod resident;
mod rows;
mod run;
mod schema;
mod seed;
mod snapshot;
mod sql;
mod stacks;
mod status;
mod stop;
mod terminal;
mod up;
mod validate;
mod verify;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use self::resident::Resident;
use self::terminal::Terminal;
use crate::base::error::{Interrupted, Problem};
use crate::base::events::Reporter;
use crate::base::fence::FENCE;
use crate::base::interrupt;
use crate::gate::{Gate, Route};
use crate::packages::LockMode;
use crate::stack::Stack;
use crate::state::Folders;
use crate::state::Project;

/// A real lakehouse from one stack file: MinIO, Hive Metastore, Trino and Spark.
#[derive(Parser)]
#[command(name = "lakehouse", version, after_help = "Start with: lakehouse demo --target local")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
struct Options {
    /// The stack file [default: the nearest lakehouse.yaml or stacks/lakehouse.yaml]
    #[arg(short = 'f', long = "stack", value_name = "FILE", global = true)]
    stack_file: Option<PathBuf>,
    /// Agree to steps that delete or replace data
    #[arg(short, long, global = true)]
    yes: bool,
    /// Fail rather than add to lakehouse.lock
    #[arg(long, global = true)]
    locked: bool,
    /// One for the process, so that no line is written across another's progress.
    #[arg(skip)]
    reporter: OnceLock<Reporter>,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Validate(validate::Validate),
    Doctor(doctor::Doctor),
    Pull(pull::Pull),
    Lock(lock::Lock),
    Plan(plan::Plan),
    Up(up::Up),
    Render(render::Render),
    Status(status::Status),
    Logs(logs::Logs),
    Env(env::Env),
    Exec(exec::Exec),
    Seed(seed::Seed),
    Run(run::Run),
    Jobs(jobs::Jobs),
    Sql(sql::Sql),
    Verify(verify::Verify),
    Snapshot(snapshot::Snapshot),
    Stop(stop::Stop),
    Down(down::Down),
    Stacks(stacks::Stacks),
    Completions(completions::Completions),
    Schema(schema::Schema),
}

impl Options {
    fn reporter(&self) -> Reporter {
        self.reporter.get_or_init(|| Reporter(Arc::new(Terminal::new(self.yes)))).clone()
    }

    fn find_stack_file(&self) -> Result<Option<PathBuf>> {
        let here = std::env::current_dir()?;
        let nearest = || Stack::find(&here).map(|file| file.strip_prefix(&here).map_or(file.clone(), Path::to_owned));
        Ok(self.stack_file.clone().or_else(nearest))
    }

    async fn project(&self) -> Result<Project> {
        self.project_with(LockMode::Extend).await
    }

    /// Also starts the stack's gate, if that is gone.
    async fn project_with(&self, lock_mode: LockMode) -> Result<Project> {
        let project = self.open(&self.require_stack_file()?, Stack::load, lock_mode)?;
        let gate = Gate::of(&project);
        match gate.revive().await.and_then(|()| gate.unserved_routes()) {
            Ok(routes) => routes.iter().for_each(|Route { name, port, .. }| {
                project.reporter.note(&format!("warning: another program has the port of {name}, {port}"));
            }),
            Err(error) => project.reporter.note(&format!("warning: {error:#}")),
        }
        Ok(project)
    }

    fn require_stack_file(&self) -> Result<PathBuf> {
        let missing = || {
            Problem::input("there is no lakehouse.yaml or stacks/lakehouse.yaml here or in any folder above")
                .hint("run `lakehouse init` to start a project, or name a stack file with -f")
        };
        Ok(self.find_stack_file()?.ok_or_else(missing)?)
    }

    /// `--locked` overrides `lock_mode`.
    fn open(&self, file: &Path, load: fn(&Path) -> Result<Stack>, lock_mode: LockMode) -> Result<Project> {
        let lock_mode = if self.locked { LockMode::Frozen } else { lock_mode };
        Project::open(load(file)?, Folders::from_environment()?, lock_mode, self.reporter())
    }
}

fn stack_file_option() -> clap::Arg {
    let options = Options::augment_args(clap::Command::default());
    options.get_arguments().find(|option| option.get_id() == "stack_file").expect("Options has that field").clone()
}

async fn dispatch(Cli { command, options }: Cli) -> Result<()> {
    // For commands that use the data without locking the stack, and must never see half of a restore.
    let whole = async || {
        let project = options.project().await?;
        crate::snapshot::finish_without_waiting(&project).await.map(|()| project)
    };
    let named_only = || options.open(&options.require_stack_file()?, Stack::load_name_only, LockMode::InMemory);
    match command {
        Command::Demo(demo) => demo.run(&options).await,
        Command::Init(init) => init.run(&options.reporter()),
        Command::Validate(validate) => validate.run(&options.project().await?),
        Command::Doctor(doctor) => doctor.run(&options.project().await?).await,
        Command::Pull(pull) => pull.run(&options.project().await?).await,
        Command::Lock(lock) => lock.run(&options.project().await?).await,
        Command::Plan(plan) => plan.run(&options.project_with(LockMode::ReadOnly).await?).await,
        Command::Up(up) => up.run(&options.project().await?).await,
        Command::Render(render) => render.run(&options.project().await?).await,
        Command::Status(status) => status.run(&options.project().await?).await,
        Command::Logs(logs) => logs.run(&options.project().await?).await,
        Command::Env(env) => env.run(&options.project().await?).await,
        Command::Exec(exec) => exec.run(&whole().await?).await,
        Command::Seed(seed) => seed.run(&options.project().await?).await,
        Command::Run(run) => run.run(&options.project().await?).await,
        Command::Jobs(jobs) => jobs.run(&options.project().await?).await,
        Command::Sql(sql) => sql.run(&whole().await?).await,
        Command::Verify(verify) => verify.run(&whole().await?).await,
        Command::Snapshot(snapshot) => snapshot.run(&options.project().await?).await,
        Command::Stop(stop) => stop.run(&named_only()?).await,
        Command::Down(down) => down.run(&named_only()?).await,
        Command::Stacks(stacks) => stacks.run(&options.reporter()).await,
        Command::Completions(completions) => completions.run(),
        Command::Schema(schema) => schema.run(),
    }
}

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|name| name.to_str().is_some_and(Resident::has_subcommand)) {
        return Resident::parse().run().map_or_else(|error| report(&error), |()| ExitCode::SUCCESS);
    }
    let cli = Cli::parse();
    // A program and a prompt each decide for themselves what Ctrl-C means.
    let handles_signals =
        matches!(&cli.command, Command::Exec(_)) || matches!(&cli.command, Command::Sql(sql) if sql.is_prompt());
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let reporter = cli.options.reporter();
        let command = FENCE.guard(Box::pin(dispatch(cli)));
        let result = match handles_signals {
            true => runtime.block_on(command),
            false => runtime.block_on(interrupt::run_command(command, reporter)),
        };
        // After a failure, an unpacking or a hash may still be under way.
        runtime.shutdown_background();
        result
    });
    result.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

/// Whoever was reading has all they wanted, as with `lakehouse sql … | head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
struct OutputClosed;

/// All has been said, and only the status is left to pass on.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
struct Exited(u8);

/// Writes data to standard output.
fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(data.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        result => Ok(result?),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<OutputClosed>() {
        return ExitCode::SUCCESS;
    }
    if let Some(Exited(status)) = error.downcast_ref() {
        return ExitCode::from(*status);
    }
    if error.is::<Interrupted>() {
        return ExitCode::from(interrupt::EXIT_STATUS);
    }
    let _ = writeln!(std::io::stderr(), "{}", explain(error));
    ExitCode::from(if error.downcast_ref::<Problem>().is_some_and(|problem| problem.is_bad_input) { 2 } else { 1 })
}

/// The subject, each cause once, and the next step.
fn explain(error: &anyhow::Error) -> String {
    let mut text = format!("error: {error}");
    for cause in error.chain().skip(1).map(ToString::to_string) {
        // Libraries often repeat their cause in their own message.
        if !text.contains(&cause) {
            text += &format!("\n  because: {cause}");
        }
    }
    let for_a_full_disk =
        text.contains("No space left on device").then_some("free some space, and run the command again");
    let hint = error.downcast_ref::<Problem>().and_then(|problem| problem.hint.as_deref()).or(for_a_full_disk);
    text + &hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
}
