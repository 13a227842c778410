//! Runs the binary as the benchmarks and the conformance recorder do.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use wasched_control_plane::{client, exchange, program};

#[test]
fn the_binary_serves_with_the_given_flags_until_its_input_closes() {
    if program("etcd").is_none() || program("kube-apiserver").is_none() {
        return;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasched-control-plane"));
    command.arg("--runtime-config=batch/v1=false").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let access: Value = serde_json::from_str(&line).unwrap();
    let field = |name: &str| access[name].as_str().unwrap();

    let certificates = std::fs::read(field("certificate_file")).unwrap();
    let client = client(reqwest::Certificate::from_pem_bundle(&certificates).unwrap()).unwrap();
    let status_of = |path: &str| {
        let request = client.get(format!("{}{path}", field("url"))).bearer_auth(field("token"));
        exchange(request).ok().map(|(status, _)| status)
    };
    assert_eq!(status_of("/api/v1/nodes"), Some(200));
    assert_eq!(status_of("/apis/batch/v1/jobs"), Some(404));

    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(status_of("/api/v1/nodes"), None);
    assert!(!Path::new(field("directory")).exists());
}
