//! Child processes that cannot outlive this one.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};

use rustix::process::{Pid, Signal};

use crate::eventually;

/// A program in the background, with its output in a file. It is killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

type Order = (Command, mpsc::Sender<std::io::Result<Child>>);

/// The kernel's parent-death signal follows the thread that forked, so one lasting thread forks all.
static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (orders, inbox) = mpsc::channel::<Order>();
    std::thread::spawn(move || inbox.into_iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn()))));
    orders
});

impl Process {
    pub fn spawn(mut command: Command, log: &Path) -> Self {
        let file = std::fs::File::create(log).expect("a log file");
        command.stdin(Stdio::null()).stdout(file.try_clone().expect("a log file")).stderr(file).process_group(0);
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let program = command.get_program().to_string_lossy().into_owned();
        let (reply, child) = mpsc::channel();
        SPAWNER.send((command, reply)).expect("the spawner");
        let child = child.recv().expect("the spawner");
        let child =
            child.unwrap_or_else(|error| panic!("cannot start {program}: {error}; `cargo xtask test` installs it"));
        Self { child, log: log.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn memory_mib(&self, field: &str) -> f64 {
        memory_mib(self.id(), field).expect("a running process")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit().is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).expect("a signal");
        }
    }

    pub fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's state")
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process exits", || self.exit())
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.exit().is_none(), "a program has stopped:\n{}", self.log());
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What it printed, given that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success, "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// All that it printed, given that it failed.
    #[track_caller]
    pub fn err(self) -> String {
        assert!(!self.success, "the command succeeded:\n{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; `cargo xtask test` installs it"));
    let mut stdin = child.stdin.take().expect("a pipe");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().expect("the command's output")
    });
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Output { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A field of `/proc/<pid>/status`, such as `VmRSS` or `VmHWM`. None once the process has ended.
pub fn memory_mib(id: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    Some(kib? / 1024.0)
}
