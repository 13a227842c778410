//! Machines that are short of address space, file descriptors or disk.

use std::fs;

use serde_json::json;

use super::*;
use crate::handmade::{MEMORY, scorer};
use crate::support::{Files, assert_contains, process, stderr};

/// `schedule` for one pod and two nodes, under `ulimit` with these arguments.
fn limited(limit: &str) -> Command {
    let wasched = process();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(wasched.get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]).arg(wasched.get_program());
    shell.args(["schedule", "--fail-on-pending", "-f", "-"]);
    shell.write_stdin([node("a", 1), node("b", 1), pod("p", "1", "")].concat());
    shell
}

#[test]
fn built_ins_and_policies_run_in_two_gibibytes_of_address_space() {
    let files = Files::new();
    // It grows its memory beyond what is first reserved, so the memory has to move.
    let policy = files.write("policy.yaml", puppet("filter: remember, score: remember"));
    assert_eq!(stderr(limited("-v 2097152").arg("-f").arg(policy), 0), "");
}

#[test]
fn memory_that_the_kernel_refuses_is_not_blamed_on_the_plugin() {
    let files = Files::new();
    files.write("large.wasm", scorer(r#"(memory (export "memory") 8000)"#, ""));
    let spec = json!({"source": "large.wasm", "budget": {"memory": "512Mi"}});
    let policy = json!({"apiVersion": "wasched.io/v1alpha1", "kind": "ClusterSchedulingPolicy",
        "metadata": {"name": "large"}, "spec": spec});
    let policy = files.write("policy.json", policy.to_string());
    // Everything is compiled under the greater limit, which leaves the lesser one only to be short of the 500 MiB.
    stderr(limited("-v 3145728").arg("-f").arg(&policy), 0);
    let error = stderr(limited("-v 500000").arg("-f").arg(&policy), 2);
    assert_contains(&error, "could not be run");
    assert_contains(&error, "address space is limited to 488 MiB (ulimit -v)");
}

#[test]
fn more_components_than_the_process_may_open_files_all_run() {
    let files = Files::new();
    for number in 0..80 {
        files.write(&format!("{number}.wasm"), scorer(&format!(r#"{MEMORY} (data (i32.const 64) "{number}")"#), ""));
        let spec = json!({"source": format!("{number}.wasm"), "failurePolicy": "Fail"});
        let policy = json!({"apiVersion": "wasched.io/v1alpha1", "kind": "ClusterSchedulingPolicy",
            "metadata": {"name": format!("p{number}")}, "spec": spec});
        files.write(&format!("{number}.json"), policy.to_string());
    }
    assert_eq!(stderr(limited("-n 64").arg("--policy-dir").arg(files.path("")), 0), "");
}

#[test]
fn a_cache_that_cannot_be_written_to_is_mentioned_once() {
    let files = Files::new();
    let only_fit = "{plugins: {multiPoint: {disabled: [{name: '*'}], enabled: [{name: NodeName}, {name: NodePorts}]}}}";
    let config = files.write("config.yaml", config(only_fit));
    let run = || {
        let mut command = given([node("a", 1), pod("p", "1", "")].concat(), "schedule --fail-on-pending");
        stderr(command.env("WASCHED_CACHE_DIR", files.path("cache")).arg("--config").arg(&config), 0)
    };
    assert!(!run().contains("not cached"));
    // Unlike a mode, a directory in a file's place stops root too.
    for entry in fs::read_dir(files.path("cache")).unwrap() {
        let path = entry.unwrap().path();
        fs::remove_file(&path).unwrap();
        fs::create_dir(&path).unwrap();
    }
    let errors = run();
    let warning = format!("compiled code is not cached in {}", files.path("cache").display());
    assert_eq!(errors.matches(&warning).count(), 1, "{errors}");
}
