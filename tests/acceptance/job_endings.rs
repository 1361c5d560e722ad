//! Jobs that would never end, or would outlive their command, and what they leave on disk.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{SigHandler, Signal};

use crate::harness::{
    eventually, files_under, host, interrupt, outcome_of, outcome_within, shared_stack, signal, start_endless_job,
    wait_until_it_says,
};

crate::trials![
    an_interrupted_job_leaves_nothing_running,
    #[once]
    a_hangup_cancels_a_job_unless_it_is_ignored,
    a_job_has_an_empty_standard_input,
    #[once]
    kept_logs_are_bounded,
];

fn an_interrupted_job_leaves_nothing_running() {
    let project = shared_stack();
    let before = host::running(&project);
    let job = start_endless_job(&project);
    assert!(host::running(&project).len() > before.len());
    assert_eq!(interrupt(job), Some(130));
    assert_eq!(host::running(&project), before);
}

fn a_hangup_cancels_a_job_unless_it_is_ignored() {
    let project = shared_stack();
    let before = host::running(&project);
    project.write("sleepy.py", "import time\ntime.sleep(600)");
    let start = |disposition| {
        let mut command = project.command(&["run", "sleepy.py", "--timeout", "8s"]);
        // SAFETY: it is a plain system call, and installs no code.
        unsafe { command.pre_exec(move || Ok(nix::sys::signal::signal(Signal::SIGHUP, disposition).map(drop)?)) };
        let mut run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until_it_says(&mut run, "  job sleepy ");
        signal(&run, Signal::SIGHUP);
        outcome_of(run)
    };
    start(SigHandler::SigDfl).exits(130).says("Interrupted").says("cancelled");
    start(SigHandler::SigIgn).exits(1).says("did not finish within 8s");
    eventually("nothing to be left", || (host::running(&project) == before).then_some(()));
}

fn a_job_has_an_empty_standard_input() {
    let project = shared_stack();
    let python = "import subprocess, sys
child = subprocess.run([sys.executable, '-c', 'print(input())'], input=b'piped', stdout=subprocess.PIPE)
print('read', repr(sys.stdin.read()), child.stdout, flush=True)\nbreakpoint()\nprint('never')";
    project.write("curious.py", python);
    let outcome = outcome_within(project.start(&["run", "curious.py", "--timeout", "2m"]), 150).exits(1);
    outcome.prints("read '' b'piped\\n'").says("take `breakpoint()` out");
}

fn kept_logs_are_bounded() {
    let project = shared_stack();
    let folder = project.state_folder().join("job-logs");
    std::fs::create_dir_all(folder.join("old")).unwrap();
    for (number, size) in (0..250).map(|number| (number, if number == 0 { 100 << 20 } else { 1 })) {
        std::fs::File::create(folder.join(format!("old/old-{number}"))).unwrap().set_len(size).unwrap();
    }
    project.write("chatty.py", "print('first')\nfor _ in range(9000):\n    print('é' * 500)\nprint('last')");
    project.run(&["run", "chatty.py"]).succeeds();
    let sizes: Vec<_> = files_under(&folder).iter().map(|file| file.metadata().unwrap().len()).collect();
    assert!(sizes.len() <= 201 && sizes.iter().sum::<u64>() < 8 << 20, "{sizes:?}");
    project.run(&["logs", "chatty"]).succeeds().prints("first\n").prints("[lines left out").prints("\nlast");
}
