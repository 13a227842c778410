//! What a tenant gains by escaping from wasmtime. This test program stands in for a worker that has been taken over: it
//! starts and confines itself with the worker's own code, and then runs native code of its own.

mod escape;
mod fuzz;
mod stand_in;

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use wasched_cluster::{Access, Cluster, Object, Scene};

use self::stand_in::Act;
use super::{Artifact, Storage, TenantCode, WorkerPool};
use crate::engine::Layout;
use crate::os::Role;
use crate::plugin::CodeLocation;
use crate::{Budget, Called, Failure, FailureKind, Plugin, Setup, Verdicts};

/// A plugin of the namespace `shop` whose worker is the stand-in.
struct Escaped {
    plugin: Plugin,
    directory: TempDir,
}

impl Escaped {
    fn start(is_confined: bool) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let tests = std::env::current_exe().unwrap();
        let script = format!(
            "#!/bin/sh\nSTAND_IN=\"$2 $3 $4 {}\" exec '{}' --ignored --exact --test-threads=1 {}\n",
            u8::from(is_confined),
            tests.display(),
            stand_in::NAME,
        );
        let text = directory.path().join("text");
        let program = directory.path().join("program");
        std::fs::write(&text, script).unwrap();
        // A program that this process wrote itself could still be open in another test's child, and then would not
        // start.
        assert!(Command::new("install").args([&text, &program]).status().unwrap().success());
        let workers = WorkerPool::new(program, None, Duration::from_secs(60));
        let (code, info) = TenantCode::load(&workers, Artifact::new("shop", 1, Storage::InMemory(vec![0]))).unwrap();
        let plugin = Plugin::new(
            CodeLocation::Worker(code),
            info,
            String::new(),
            0,
            crate::component_bytes::ComponentBytes::Dropped,
        );
        Self { plugin, directory }
    }

    fn call(&self, act: &Act, access: Access) -> Result<Called<Verdicts>, Failure> {
        let cluster = cluster();
        let pod = Object::placeholder_pod();
        let scene = Scene::new(&cluster, &pod, cluster.rows(), 0);
        let budget = Budget { fuel: 100_000_000, memory: 64 << 20 };
        self.plugin.filter(&Setup { args: serde_json::to_string(act).unwrap(), access, budget }, scene, false)
    }
}

/// One node, with a pod and a Service of `shop` and of `bank`.
fn cluster() -> Cluster {
    let mut objects =
        vec![json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {"a": "b"}}})];
    for namespace in ["shop", "bank"] {
        let metadata = json!({"name": format!("{namespace}-db"), "namespace": namespace});
        objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata}));
        objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n"}}));
    }
    let mut cluster = Cluster::default();
    for object in objects {
        cluster.apply(Object::from_json(object).unwrap());
    }
    cluster
}

fn tenant() -> Access {
    Access { namespace: Some("shop".into()), kinds: vec!["Service".into()], node_fields: Some(Vec::new()) }
}

#[test]
fn a_worker_that_dies_hangs_floods_or_talks_nonsense_fails_that_call_and_no_other() {
    let escaped = Escaped::start(true);
    let cases = [
        (Act::Die, "lost its worker, which ended (exit status: 3)"),
        (Act::Sleep, "lost its worker, which hung"),
        (Act::Spin, "ran out of CPU time"),
        (Act::Trickle, "lost its worker, which hung"),
        (Act::Send(vec![0xff; 4]), "lost its worker, which sent a message of more than"),
        (Act::Send(vec![2, 0, 0, 0, 0xee, 0xee]), "lost its worker, which sent a message that makes no sense"),
        // The stand-in claims unlimited fuel with each request. The call ends when its real fuel or its time runs out.
        (Act::Flood, "ran out of"),
        (Act::ScatterPages, "took too much of the kernel's memory"),
        (Act::IgnoreRefusal, "is not granted the kind \"ConfigMap\""),
        (Act::Report("\x1b[2J".repeat(10_000)), "reported an error: \\u{1b}[2J"),
    ];
    for (act, expected) in cases {
        let failure = escaped.call(&act, tenant()).unwrap_err();
        let message = failure.to_string();
        assert!(message.contains(expected) && message.len() < 32 << 10, "{expected}: {message}");
        assert!(!matches!(failure.kind, FailureKind::Host(_)), "the breaker must count it: {message}");
        escaped.call(&Act::Answer, tenant()).unwrap();
    }
}

#[test]
fn a_compiler_leaves_memory_to_workers_only_where_there_are_tenants() {
    let workers = WorkerPool::new("unused".into(), Some(100 << 30), Duration::from_secs(60));
    let leaves_room = |layout| workers.child_memory.share(workers.role_of_compiler(layout)) <= (90 << 30) - (512 << 20);
    assert!(leaves_room(Layout::Worker));
    assert_eq!(workers.role_of_compiler(Layout::Scheduler), Role::Worker);
    let artifact = Artifact::new("shop", 1, Storage::InMemory(vec![0]));
    workers.register(&artifact);
    assert!(leaves_room(Layout::Scheduler));
}
