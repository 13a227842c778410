//! Runs a control plane until standard input closes. Any arguments are further flags for kube-apiserver.
//!
//! Once the API server is ready, this prints one line of JSON with its address and credentials.

use serde_json::json;
use tempfile::TempDir;
use wasched_control_plane::{ControlPlane, Tuning};

const PREFIX: &str = "control-plane-";

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let flags: Vec<&str> = arguments.iter().map(String::as_str).collect();
    // With etcd's data in memory, a measurement does not depend on the disk.
    let directory = TempDir::with_prefix_in(PREFIX, "/dev/shm").or_else(|_| TempDir::with_prefix(PREFIX))?;
    let plane = ControlPlane::start(directory, Tuning::Default, &flags);

    let kubeconfig = |token: &str| plane.kubeconfig(&plane.url(), json!({"token": token}));
    let access = json!({
        "url": plane.url(),
        "certificate_file": plane.certificate_file(),
        "token": plane.admin_token(),
        "kubeconfig": kubeconfig(plane.admin_token()),
        "scheduler_kubeconfig": kubeconfig(plane.scheduler_token()),
        "directory": plane.directory(),
    });
    println!("{access}");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}
