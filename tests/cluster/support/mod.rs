//! A throwaway control plane, and the means to drive and disturb it. Everything blocks, and panics when it fails.
//!
//! ```ignore
//! let Some(plane) = Plane::start() else { return };
//! plane.api.create(node("a", 4));
//! let wasched = Wasched::run(&plane.kubeconfig(), &[]);
//! plane.api.create(pod("web", "1"));
//! assert_eq!(plane.api.wait_until_bound("web"), "a");
//! ```

mod api;
#[path = "../../offline/support.rs"]
mod binary;
mod mock;
mod objects;
mod plane;
mod pod_groups;
mod process;
mod proxy;
mod server;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use api::{Api, Refused};
pub use binary::{Files, assert_contains, json, process as wasched_process, repository, stderr, stdout, wasched};
pub use mock::{Mock, Reply};
pub use objects::{With, condition_in, config_map, namespace, node, object, pod, puppet_policy};
pub use plane::Plane;
pub use pod_groups::{COSCHEDULING, KAI, VOLCANO};
pub use process::{Process, Signal, free_port, program};
pub use proxy::{ALWAYS, Fault, Proxy};
pub use serde_json::{Value, json};
pub use server::Wasched;

/// How long anything may take. It is reached only by a test that fails, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Drives HTTP clients and proxies. Its one worker lives as long as the process.
static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// Asks until the answer is `Ok`. If it never is, the panic shows the last `Err`.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(10));
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) if Instant::now() > deadline => panic!("gave up waiting for {what}; last seen: {last:?}"),
            Err(_) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(150));
    }
}

/// Waits until something is true.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    eventually(what, || is_so().then_some(()).ok_or(false));
}

/// An HTTP client that trusts only these roots, and ignores the environment's proxies.
fn client(roots: Vec<reqwest::Certificate>) -> reqwest::Result<reqwest::Client> {
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).build()
}

/// Sends a request, and returns the status and body of its answer.
fn exchange(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, String)> {
    RUNTIME.block_on(async {
        let response = request.timeout(PATIENCE).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}
