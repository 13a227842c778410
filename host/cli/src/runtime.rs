//! The two ways in which commands run futures: on the calling thread, or on a background thread.

use tokio::runtime::{Handle, Runtime};

/// Runs a future on this thread, for commands that have no runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> anyhow::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future))
}

/// A tokio runtime on its own thread, for the work that must go on during a long scheduling cycle.
pub struct Background {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Background {
    pub fn start() -> anyhow::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("background").enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Background {
    /// Shuts the runtime down without waiting, since a task may be in the middle of compiling a component.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
