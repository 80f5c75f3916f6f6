//! Runs tasks on a thread of their own, where no other work can delay them.

use tokio::runtime::{Builder, Handle, Runtime};

use super::sync::Task;

/// Unlike a plain runtime, it may be dropped from inside another.
pub struct OwnThread {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl OwnThread {
    pub fn start(name: &str) -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        Task::new(self.handle.spawn(work))
    }
}

impl Drop for OwnThread {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
