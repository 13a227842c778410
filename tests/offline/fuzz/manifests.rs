//! Damaged files and objects, on their way through the loader and the default profile.

use std::sync::LazyLock;

use serde_json::Value;
use wasched_cluster::{Cluster, Object};
use wasched_engine::{Options, Scheduler};
use wasched_manifests::Loader;
use wasched_sandbox::FailureKind;

use crate::engine::DEFAULT_PROFILE;
use crate::mutation::{damage, damaged, pick, rounds};
use crate::pending::place_pending;
use crate::scene::NOW;

/// The first few clusters of each family of recordings.
static RECORDED: LazyLock<Vec<Vec<Value>>> = LazyLock::new(|| crate::conformance::clusters(8));

#[test]
fn a_damaged_file_loads_or_is_refused_by_name() {
    let yaml = include_str!("../../../host/manifests/tests/loader/every-kind.yaml");
    let documents: Vec<&str> = yaml.split("---\n").collect();
    let mut loaded = 0;
    let mut refused = 0;
    rounds(1500, |rng| {
        let sound = match rng.u8(..4) {
            0 => format!(r#"{{"apiVersion":"v1","items":[{}],"kind":"List"}}"#, {
                let objects = pick(rng, &RECORDED);
                pick(rng, objects)
            }),
            _ => format!("{}---\n{}", pick(rng, &documents), pick(rng, &documents)),
        };
        let mut bytes = damaged(rng, &sound).into_bytes();
        if rng.u8(..10) == 0 {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let mut cluster = Cluster::default();
        let mut loader = Loader::new("default", &mut cluster);
        match loader.read("input.yaml", &bytes[..]).and_then(|()| loader.finish()) {
            Ok(_) => loaded += 1,
            Err(error) => {
                refused += 1;
                assert!(error.to_string().starts_with("input.yaml"), "{error}");
            }
        }
    });
    assert!(loaded > 100 && refused > 100, "{loaded} and {refused}");
}

/// A live cluster's objects pass none of the loader's checks, so neither do these.
#[test]
fn no_object_that_can_be_read_crashes_the_host_or_a_built_in() {
    rounds(150, |rng| {
        let mut objects = pick(rng, &RECORDED).clone();
        let pending = objects.iter().position(|it| it["kind"] == "Pod" && it["spec"]["nodeName"].is_null()).unwrap();
        for _ in 0..objects.len() / 2 {
            let at = rng.usize(..objects.len());
            damage(rng, &mut objects[at]);
        }
        damage(rng, &mut objects[pending]["spec"]);
        let mut cluster = Cluster::default();
        for object in objects.into_iter().flat_map(Object::from_json) {
            cluster.apply(object);
        }
        let mut scheduler = Scheduler::new(DEFAULT_PROFILE.clone(), Options::default());
        for settled in place_pending(&mut scheduler, &mut cluster, NOW) {
            for failure in settled.decision.failures {
                assert!(matches!(failure.failure.kind, FailureKind::Reported(_)), "{failure}");
            }
        }
    });
}
