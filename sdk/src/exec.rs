//! Commands in the policy's pods. The container must be in `allow.exec`, and the namespace must
//! have lent exec to the host.

use std::time::Duration;

pub use crate::bindings::offramp::policy::exec::{Command, Output};
use crate::{IoError, Pod};

/// Runs a program, with no shell unless `argv` names one. Any exit code is an [`Output`].
pub fn run(pod: &Pod, container: &str, argv: &[&str], timeout: Duration) -> Result<Output, IoError> {
    Command {
        pod: pod.name.clone(),
        container: container.into(),
        argv: argv.iter().map(|&word| word.into()).collect(),
        stdin: Vec::new(),
        timeout: Some(crate::time::millis(timeout)),
    }
    .run()
}

impl Command {
    /// Runs the command to its end.
    pub fn run(&self) -> Result<Output, IoError> {
        crate::imports::exec(self)
    }

    /// The same for a command that changes nothing, which a preview may run too. The host takes the plugin's word.
    pub fn run_read_only(&self) -> Result<Output, IoError> {
        crate::imports::exec_read_only(self)
    }
}
