//! Looks after one pod's process as a kubelet would: probes it, restarts it, and stops it within its grace period.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use offramp_testbed::Process;
use rustix::process::{Pid, Signal};

use super::{Image, Pod};

const TICK: Duration = Duration::from_millis(50);
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// A kubelet starts at 10 s, which would only make the tests longer.
const BACK_OFF: Duration = Duration::from_secs(2);

/// Its process is killed when it is dropped.
pub struct Container {
    state: Arc<State>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    running: AtomicBool,
    passes_probe: AtomicBool,
    /// Set once the pod is terminating.
    kill_at: Mutex<Option<Instant>>,
}

impl Container {
    pub fn start(image: Arc<dyn Image>, pod: Pod, log: PathBuf) -> Self {
        let state = Arc::new(State::default());
        let runner = Runner { image, pod, log, state: state.clone() };
        Self { state, thread: std::thread::spawn(move || runner.run()) }
    }

    pub fn is_ready(&self) -> bool {
        self.state.running.load(Ordering::SeqCst) && self.state.passes_probe.load(Ordering::SeqCst)
    }

    /// A later call can only shorten the grace period.
    pub fn terminate(&self, grace: Duration) {
        let (mut kill_at, wanted) = (self.state.kill_at.lock().unwrap(), Instant::now() + grace);
        *kill_at = Some(kill_at.map_or(wanted, |earlier| earlier.min(wanted)));
    }

    pub fn is_terminating(&self) -> bool {
        self.state.kill_at.lock().unwrap().is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.terminate(Duration::ZERO);
        // The next process of its name needs its ports and its folder.
        while self.state.running.load(Ordering::SeqCst) {
            std::thread::sleep(TICK);
        }
    }
}

#[derive(Clone)]
struct Runner {
    image: Arc<dyn Image>,
    pod: Pod,
    log: PathBuf,
    state: Arc<State>,
}

impl Runner {
    fn run(&self) {
        while !self.is_terminating() {
            let command = self.image.command(&self.pod);
            if self.is_terminating() {
                return;
            }
            std::fs::rename(&self.log, self.log.with_extension("previous.log")).ok();
            self.watch(Process::spawn(command, &self.log));
            let again_at = Instant::now() + BACK_OFF;
            wait_until(|| self.is_terminating() || Instant::now() >= again_at);
        }
    }

    fn watch(&self, mut process: Process) {
        self.state.passes_probe.store(false, Ordering::SeqCst);
        self.state.running.store(true, Ordering::SeqCst);
        let (prober, ended) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let has_ended = ended.clone();
        std::thread::spawn(move || prober.probe_until(&has_ended));

        wait_until(|| self.is_terminating() || process.exit().is_some());
        if process.exit().is_none() && !self.grace_is_over() {
            self.stop_gracefully(&mut process);
        }
        kill_with_children(process);
        ended.store(true, Ordering::SeqCst);
        self.state.running.store(false, Ordering::SeqCst);
    }

    fn probe_until(&self, ended: &AtomicBool) {
        loop {
            let passes = self.image.is_ready(&self.pod);
            if ended.load(Ordering::SeqCst) {
                return;
            }
            self.state.passes_probe.store(passes, Ordering::SeqCst);
            std::thread::sleep(PROBE_PERIOD);
        }
    }

    fn stop_gracefully(&self, process: &mut Process) {
        if let Some(hook) = self.image.pre_stop(&self.pod) {
            let mut hook = Process::spawn(hook, &self.log.with_extension("pre-stop.log"));
            wait_until(|| self.grace_is_over() || hook.exit().is_some());
            kill_with_children(hook);
        }
        process.signal(self.image.stop_signal());
        wait_until(|| self.grace_is_over() || process.exit().is_some());
    }

    fn is_terminating(&self) -> bool {
        self.state.kill_at.lock().unwrap().is_some()
    }

    fn grace_is_over(&self) -> bool {
        self.state.kill_at.lock().unwrap().is_some_and(|at| Instant::now() >= at)
    }
}

/// Each process leads a group of its own, which stands for its container.
fn kill_with_children(process: Process) {
    if let Some(group) = Pid::from_raw(process.id().cast_signed()) {
        rustix::process::kill_process_group(group, Signal::KILL).ok();
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(TICK);
    }
}
