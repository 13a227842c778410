//! Input that is huge, deep, or small but multiplies, given to a process whose memory and CPU time are capped.

use std::process::Command;

use serde_json::{Value, json};

use crate::scene::{node, on, pod};
use crate::support::{Files, assert_contains, process, stderr};

/// Runs `schedule` with 1 GiB of data and a minute of CPU time, and returns its errors.
#[track_caller]
fn capped(input: &str, status: i32) -> String {
    let files = Files::new();
    let wasched = process();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(wasched.get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.args(["-c", r#"ulimit -d 1048576 && ulimit -t 60 && exec "$0" schedule -f "$1" --fail-on-pending"#]);
    shell.arg(wasched.get_program()).arg(files.write("input", input));
    let errors = stderr(&mut assert_cmd::Command::from_std(shell), status);
    assert!(errors.len() < 100_000, "{} bytes of errors", errors.len());
    errors
}

fn deployment(replicas: u32, argument: &str) -> String {
    let spec = json!({"containers": [{"name": "main", "args": [argument]}]});
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": spec}).to_string()
}

#[test]
fn what_is_past_a_limit_is_refused_before_it_costs_much() {
    let aliases = (1..40).fold("a0: &a0 [x, x]\n".to_owned(), |text, at| {
        format!("{text}a{at}: &a{at} [*a{below}, *a{below}]\n", below = at - 1)
    });
    let named = |number| deployment(150_000, "").replace(r#""name":"d""#, &format!(r#""name":"d{number}""#));
    let fourteen_deployments = format!("[{}]", Vec::from_iter((0..14).map(named)).join(","));
    for (input, part) in [
        ("[".repeat(1 << 20), "nest"),
        (r#"{"a":"#.repeat(1 << 20), "nest"),
        ("- ".repeat(1 << 20), "nest"),
        ("a: ".to_owned() + &"{a: ".repeat(1 << 20), "nest"),
        (aliases, "limit"),
        (format!(r#"{{"kind":"Pod","spec":"{}"}}"#, "x".repeat(33 << 20)), "32 MiB"),
        (format!(r#"{{"kind":"Pod","spec":[{}0]}}"#, "0,".repeat(1 << 20)), "values"),
        (deployment(i32::MAX as u32, ""), "150000"),
        (deployment(150_000, &"x".repeat(100_000)), "generated pods exceed the limit of 2 GiB"),
        (fourteen_deployments, "Deployment default/d13: spec: with its 150000 pods, the input exceeds the limit"),
    ] {
        assert_contains(&capped(&input, 2), part);
    }
}

/// Work that grew with the square of a list would run into the cap.
#[test]
fn long_lists_in_one_object_are_scheduled() {
    let many = |make: fn(usize) -> Value| (0..50_000).map(make).collect::<Value>();
    let mut resident = on(pod("resident"), "a");
    resident["metadata"]["uid"] = "from-a-dump".into();
    resident["spec"]["containers"] =
        many(|at| json!({"name": format!("c{at}"), "resources": {"requests": {format!("a.io/r{at}"): 1}}}));
    resident["status"]["containerStatuses"] =
        many(|at| json!({"name": format!("c{at}"), "allocatedResources": {"cpu": 0}}));
    capped(&json!([node("a"), pod("pending"), resident]).to_string(), 0);
}
