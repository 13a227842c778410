//! One version gives way to the next while the scheduler runs.

use std::collections::BTreeSet;
use std::fs;

use super::*;

#[test]
fn kubectl_apply_changes_placement_and_a_bad_update_changes_nothing() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.place("shop", "any");
    plane.install_crds();
    let [first, second] = &api.list("CustomResourceDefinition")[..] else { panic!("there are two kinds") };
    assert_eq!(first["spec"]["versions"], second["spec"]["versions"]);
    let apply = |args: Value| {
        plane.apply(puppet_policy("disk", args));
        stdout(&mut plane.kubectl("wait --for=condition=Ready --timeout=100s clusterschedulingpolicy/disk"));
    };
    // A policy that cannot load is in nobody's way but its own pods'.
    api.declare(policy("broken", "/nonexistent.wasm", json!({})).with(only("broken")));
    api.assert_refused("broken", "Unavailable", "cannot read /nonexistent.wasm");

    let in_force = digest(&fs::read(&*PUPPET).unwrap());
    apply(require("ssd"));
    assert_placed_on(api, "shop", "any", "ssd");
    let placed = api.pod_of("bank", "any");
    api.wait_until_bound(&placed);
    assert_eq!(api.get("Pod", &placed)["metadata"]["annotations"][PLACED_BY], format!("disk@{in_force}"));
    assert_eq!(wasched.metric("wasched_policy_in_force", &["policy=\"disk\"", &in_force]), 1.0);
    // The answer for those pods is kept by now, and must not outlive the arguments that gave it.
    wait_until("reuse", || wasched.metric("wasched_policy_reused_total", &["policy=\"disk\"", "filter"]) > 0.0);
    apply(require("hdd"));
    assert_placed_on(api, "shop", "any", "hdd");

    apply(require("nvme"));
    let refused = api.pod_of("shop", "any");
    api.wait_until_refused(&refused, "2 node(s) lacked the label");
    apply(require("ssd"));
    assert_eq!(api.wait_until_bound(&refused), "ssd");

    let bad_updates = [
        (json!({"args": {"filtre": 1}}), "ValidationFailed", "spec.args: when the plugin was checked"),
        (json!({"source": plane.write("text")}), "InvalidComponent", "spec.source: it is not WebAssembly"),
        (json!({"source": "puppet.wasm"}), "InvalidSpec", "spec.source: a path must be absolute"),
        (json!({"podSelector": {"matchLabels": {"a b": "c"}}}), "InvalidSpec", "not a label's key"),
    ];
    for (spec, reason, part) in bad_updates {
        api.declare(puppet_policy("disk", require("hdd")).with(json!({"spec": spec})));
        let status = api.assert_refused("disk", reason, part);
        assert_eq!((&status["inForce"]["digest"], &status["inForce"]["generation"]), (&json!(in_force), &json!(4)));
        assert_placed_on(api, "shop", "any", "ssd");
    }
    assert_eq!(wasched.metric("wasched_policy_ready", &["policy=\"disk\""]), 0.0);
    let table = stdout(&mut plane.kubectl("get clusterschedulingpolicy disk -o wide --no-headers"));
    assert_eq!(table.split_whitespace().take(5).collect::<Vec<_>>(), ["disk", "Enforce", "False", "InvalidSpec", "0"]);
    assert_contains(&table, &in_force);
    assert_contains(&table, "the last good version is in force");

    for (spec, part) in [(json!({"wieght": 2}), "spec.wieght"), (json!({"mode": "shadow"}), "spec.mode")] {
        let slip = puppet_policy("slip", json!({})).with(json!({"spec": spec}));
        assert_contains(&stderr(plane.kubectl("apply -f -").write_stdin(slip.to_string()), 1), part);
    }

    api.enforce(puppet_policy("disk", require("nvme")));
    let refused = api.pod_of("shop", "any");
    api.wait_until_refused(&refused, "lacked the label");
    api.delete("ClusterSchedulingPolicy", "disk");
    api.wait_until_bound(&refused);
    assert_eq!(api.get("Pod", &refused)["metadata"]["annotations"][PLACED_BY], Value::Null);
    assert_eq!(wasched.metric("wasched_policy_in_force", &[]), 0.0);
}

/// Each loaded component has one open.
fn memory_images(process: &Process) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().flatten();
    let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    files.filter(|file| file.to_string_lossy().contains("wasm-memory-image")).count()
}

/// What a process holds.
#[derive(Debug)]
struct Footprint {
    heap_kib: usize,
    mappings: usize,
    descriptors: usize,
}

impl Footprint {
    fn of(process: &Process) -> Self {
        let path = |name| format!("/proc/{}/{name}", process.id());
        let status = fs::read_to_string(path("status")).unwrap();
        Self {
            heap_kib: status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap(),
            mappings: fs::read_to_string(path("maps")).unwrap().lines().count(),
            descriptors: fs::read_dir(path("fd")).unwrap().count(),
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_thousand_swaps_under_load_mix_no_versions_lose_no_pod_and_leak_nothing() {
    const SWAPS: usize = 1000;
    /// By then the scheduler's caches and buffers have their full size.
    const WARM: usize = 300;
    /// Each of the sandbox's slots for memory keeps up to three mappings once it has been used. How soon all have been
    /// used depends on how long bindings keep old versions alive.
    const SLOT_MAPPINGS: usize = 3 * 256;
    /// How many pods exist at a time.
    const BACKLOG: usize = 20;
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    // Of each version, the predicate picks the row, the scorer the column, and the reserver says which it was.
    let place = |version: usize| [version % 2, version % 5].map(|index| index.to_string());
    for [row, column] in (0..10).map(place) {
        api.create(node(&format!("n{row}{column}"), 4).labelled("row", &row).labelled("column", &column));
    }
    let editions = [0, 1, 2].map(|edition| (plane.write(puppet(edition)), digest(&puppet(edition))));
    let spec = |version: usize| {
        let [row, column] = place(version);
        let args = json!({
            "filter": {"require": ["row", row]},
            "score": {"require": ["column", column]},
            "reserve": {"annotate": ["example.com/version", version.to_string()]},
        });
        json!({"spec": {"source": editions[version % 3].0, "args": args, "weight": 1000}})
    };
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.enforce(object("ClusterSchedulingPolicy", "rule").with(spec(0)));
    let images_of_one_version = memory_images(&wasched);
    assert!(images_of_one_version > 0);
    let start = Footprint::of(&wasched);

    let settle = |number: usize| {
        let name = format!("p{number}");
        let bound = api.wait_for("Pod", &name, |pod| pod["spec"]["nodeName"].is_string());
        let annotations = &bound["metadata"]["annotations"];
        let version: usize = annotations["example.com/version"].as_str().unwrap().parse().unwrap();
        assert_eq!(bound["spec"]["nodeName"], format!("n{}", place(version).concat()), "version {version}");
        assert_eq!(annotations[PLACED_BY], format!("rule@{}", editions[version % 3].1), "version {version}");
        api.delete("Pod", &name);
        version
    };
    let mut versions = BTreeSet::new();
    let mut warm = None;
    for version in 1..=SWAPS {
        // The pod races the swap.
        std::thread::scope(|scope| {
            scope.spawn(|| api.patch("ClusterSchedulingPolicy", "rule", spec(version)));
            api.create(pod(&format!("p{version}"), "1m"));
            versions.extend(version.checked_sub(BACKLOG).filter(|number| *number > 0).map(settle));
        });
        assert_eq!(api.wait_for_reason("rule", "Loaded")["inForce"]["generation"], version + 1);
        warm = warm.or_else(|| (version == WARM).then(|| Footprint::of(&wasched)));
    }
    versions.extend((SWAPS - BACKLOG + 1..=SWAPS).map(settle));
    assert!(api.list("Pod").is_empty());
    assert!(versions.len() > SWAPS / 4, "only {} versions placed a pod", versions.len());

    // Versions with the same bytes share their code, so one that is never freed would keep its edition's memory image.
    wait_until("old code to be freed", || memory_images(&wasched) == images_of_one_version);
    let warm = warm.unwrap();
    let end = Footprint::of(&wasched);
    println!("at the start: {start:?}\nafter {WARM} swaps: {warm:?}\nafter {SWAPS}: {end:?}");
    assert!(end.descriptors < warm.descriptors + 20, "{warm:?}, then {end:?}");
    assert!(end.mappings < start.mappings + SLOT_MAPPINGS + 100, "{start:?}, then {end:?}");
    assert!(end.heap_kib < warm.heap_kib + (12 << 10), "{warm:?}, then {end:?}");
}
