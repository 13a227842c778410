//! Blocks a thread until a condition holds, or until a future is done.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// How long any wait may take. Only a failure waits this long, so the limit allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Drives HTTP clients and proxies. Its one worker thread lives as long as the process.
pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// Calls `probe` until it returns `Ok`. After [`PATIENCE`], panics with the last `Err`.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) if Instant::now() > deadline => panic!("gave up waiting for {what}; last seen: {last:?}"),
            Err(_) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(150));
    }
}

/// Waits until `condition` returns true.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()).ok_or(false));
}
