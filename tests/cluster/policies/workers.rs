//! Tenants' workers under a running scheduler: what they are, and what happens when they are killed or cannot be confined.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::sync::atomic::AtomicBool;

use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;
use crate::guests::without_reserve;

const CODE: &str = "configmap://code/p.wasm";

fn with_code() -> Option<Plane> {
    let plane = two_disks()?;
    plane.install_crds();
    for team in ["shop", "bank"] {
        plane.api.create(config_map(&format!("{team}/code"), "p.wasm", &puppet(0)));
    }
    Some(plane)
}

fn proc_file(process: u32, name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{process}/{name}")).unwrap_or_default()).into_owned()
}

/// A process that has ended has no command line.
fn is_worker(process: u32) -> bool {
    proc_file(process, "cmdline").contains("__worker")
}

fn is_child_of(process: u32, parent: u32) -> bool {
    proc_file(process, "status").contains(&format!("\nPPid:\t{parent}\n"))
}

fn workers_of(parent: u32) -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|&process| is_child_of(process, parent) && is_worker(process)).collect()
}

/// The signal goes through a descriptor, so that it cannot reach another process that has been given the same id.
fn kill_worker(worker: u32, parent: u32) -> bool {
    let handle = pidfd_open(Pid::from_raw(worker.cast_signed()).unwrap(), PidfdFlags::empty());
    handle.is_ok_and(|handle| is_child_of(worker, parent) && pidfd_send_signal(handle, Signal::KILL).is_ok())
}

#[test]
fn each_namespace_has_a_confined_worker_that_ends_with_the_scheduler() {
    let Some(plane) = with_code() else { return };
    let api = &plane.api;
    let mut command = scheduler(&plane, json!({}));
    command.env("PASSWORD", "hunter2");
    let mut wasched = Wasched::start(command).ready();
    api.enforce(policy("cluster", "configmap://shop/code/p.wasm", json!({})));
    assert_eq!(workers_of(wasched.id()), [0; 0]);
    api.enforce(policy("shop/rule", CODE, require("ssd")));
    api.enforce(policy("shop/another", CODE, json!({})));
    api.enforce(policy("bank/rule", CODE, require("hdd")));
    assert_placed_on(api, "shop", "any", "ssd");
    assert_placed_on(api, "bank", "any", "hdd");

    // A debug build is slow enough for a worker to lose its priority, and so to be replaced soon.
    let workers = eventually("two workers at once", || {
        for team in ["shop", "bank"] {
            api.create(node(&format!("unfit-{}", fastrand::u64(..)), 1));
            api.place(team, "any");
        }
        <[u32; 2]>::try_from(workers_of(wasched.id()))
    });
    let artifacts = |process| {
        let maps = proc_file(process, "maps");
        BTreeSet::from_iter(maps.lines().filter_map(|line| Some(line.split_once("/tenant-")?.1.to_owned())))
    };
    assert_eq!(artifacts(wasched.id()).len(), 0);
    assert!(artifacts(workers[0]).len() == 1 && artifacts(workers[0]).is_disjoint(&artifacts(workers[1])));
    for worker in workers {
        let status = proc_file(worker, "status");
        assert!(status.contains("\nSeccomp:\t2\n") && status.contains("\nNoNewPrivs:\t1\n"), "{status}");
        assert_eq!(proc_file(worker, "environ"), "MIMALLOC_ARENA_RESERVE=32MiB\0");
        let files = std::fs::read_dir(format!("/proc/{worker}/fd")).unwrap().flatten();
        for file in files.map(|file| std::fs::read_link(file.path()).unwrap().display().to_string()) {
            assert!(["socket:", "/dev/null", "/memfd:"].iter().any(|allowed| file.starts_with(allowed)), "{file}");
        }
    }
    wasched.kill();
    wait_until("the workers to end", || !workers.into_iter().any(is_worker));
}

#[test]
fn killing_workers_at_random_loses_no_pod_and_a_quota_holds_in_a_burst() {
    const QUOTA: usize = 25;
    let Some(plane) = with_code() else { return };
    let api = &plane.api;
    let wasched = Wasched::start(scheduler(&plane, json!({"tenants": {"timeSharePercent": 100}}))).ready();
    let note = json!({"annotate": ["rule.bank.tenant.wasched.io/note", "seen"]});
    api.enforce(policy("shop/rule", CODE, json!({"filter": {"quota": ["counted", QUOTA]}})));
    api.enforce(policy("bank/rule", CODE, require("ssd").with(json!({"reserve": note}))));
    let bound_in = |team: &str| {
        let is_bound = |pod: &Value| pod["metadata"]["namespace"] == team && pod["spec"]["nodeName"].is_string();
        Vec::from_iter(api.list("Pod").into_iter().filter(is_bound))
    };

    let is_done = AtomicBool::new(false);
    let parent = wasched.id();
    let kills = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(0);
            let mut kills = 0;
            while kills < 40 && !is_done.load(Ordering::Relaxed) {
                kills += usize::from(rng.choice(workers_of(parent)).is_some_and(|worker| kill_worker(worker, parent)));
                std::thread::sleep(std::time::Duration::from_millis(rng.u64(..40)));
            }
            kills
        });
        let burst = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for number in 0..60 {
                api.create(pod(&format!("shop/p{number}"), "0").annotated("counted", "yes"));
                api.create(pod(&format!("bank/p{number}"), "0"));
            }
            wait_until("the burst to be placed", || bound_in("bank").len() == 60 && bound_in("shop").len() >= QUOTA);
        }));
        is_done.store(true, Ordering::Relaxed);
        burst.unwrap();
        killer.join().unwrap()
    });
    assert!(kills >= 5, "{kills}");
    for pod in bound_in("bank") {
        assert_eq!(pod["spec"]["nodeName"], "ssd");
        assert_eq!(pod["metadata"]["annotations"]["rule.bank.tenant.wasched.io/note"], "seen");
    }
    let within_quota = bound_in("shop");
    for name in (0..60).map(|number| format!("p{number}")) {
        if within_quota.iter().all(|pod| pod["metadata"]["name"] != name) {
            api.wait_until_refused(&format!("shop/{name}"), "the quota was used up");
        }
    }
    assert_eq!(bound_in("shop").len(), QUOTA);
    api.delete("Pod", &format!("shop/{}", within_quota[0]["metadata"]["name"].as_str().unwrap()));
    wait_until("the next pod to take the place", || bound_in("shop").len() == QUOTA);
}

#[test]
fn other_namespaces_pods_are_placed_during_a_tenants_call() {
    let Some(plane) = with_code() else { return };
    let api = &plane.api;
    // This much fuel outlasts the test.
    let wasched = Wasched::start(scheduler(&plane, json!({"tenants": {"maxBudget": {"fuel": "100G"}}}))).ready();
    api.enforce(policy("shop/rule", CODE, json!({"filter": "loop"})));
    api.enforce(policy("bank/rule", CODE, require("ssd")));
    let stuck = api.pod_of("shop", "any");
    let looping = eventually("the call to begin", || <[u32; 1]>::try_from(workers_of(wasched.id())))[0];
    assert_placed_on(api, "bank", "any", "ssd");
    assert_eq!(api.get("Pod", &stuck)["status"]["conditions"], Value::Null);
    assert!(kill_worker(looping, wasched.id()));
    api.wait_until_refused(&stuck, "it lost its worker, which ended (signal: 9 (SIGKILL))");
}

#[test]
fn a_tenants_policy_is_compiled_again_if_the_cache_is_emptied() {
    let Some(plane) = with_code() else { return };
    let api = &plane.api;
    let cache = tempfile::tempdir().unwrap();
    let mut command = scheduler(&plane, json!({}));
    command.env("XDG_CACHE_HOME", cache.path());
    let _wasched = Wasched::start(command).ready();
    api.enforce(policy("shop/rule", CODE, require("ssd")));
    std::fs::remove_dir_all(cache.path().join("wasched")).unwrap();
    assert_placed_on(api, "shop", "any", "ssd");
}

#[test]
#[allow(unsafe_code, reason = "a filter can be installed only by the child")]
fn where_the_kernel_cannot_confine_tenants_policies_do_not_load_and_cluster_policies_do() {
    let Some(plane) = with_code() else { return };
    let api = &plane.api;
    // The cache has `shop`'s code and not `bank`'s, so that a worker is refused and a compiler too.
    let earlier = Wasched::start(scheduler(&plane, json!({}))).ready();
    api.enforce(policy("shop/rule", CODE, require("ssd")));
    drop(earlier);
    let unique = [&puppet(1)[..], &[0, 9, 0], &fastrand::u64(..).to_le_bytes()].concat();
    api.create(config_map("bank/unseen", "p.wasm", &unique));

    let rules = BTreeMap::from([(libc::SYS_seccomp, Vec::new())]);
    let lacking = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, lacking, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    let mut command = scheduler(&plane, json!({}));
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| std::io::Error::last_os_error()))
    };
    let _wasched = Wasched::start(command).ready();

    api.declare(policy("bank/rule", "configmap://unseen/p.wasm", require("ssd")));
    for team in ["shop", "bank"] {
        api.assert_refused(&format!("{team}/rule"), "NotConfined", "it refuses a seccomp filter");
        api.wait_until_refused(&api.pod_of(team, "any"), "the kernel cannot confine");
    }
    api.enforce(policy("cluster", "configmap://bank/unseen/p.wasm", require("hdd")));
    assert_placed_on(api, "default", "any", "hdd");
}

#[test]
fn an_extender_runs_tenants_in_workers_and_turns_away_a_namespace_that_is_over_its_share() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let code = std::fs::read(without_reserve()).unwrap();
    for (team, args) in [("shop", json!({"filter": "remember"})), ("bank", require("ssd"))] {
        api.create(config_map(&format!("{team}/code"), "p.wasm", &code));
        api.create(policy(&format!("{team}/rule"), CODE, args).with(only("judged")));
    }
    let mut command = Wasched::command("extender", &plane.kubeconfig(), &["--no-reuse", "--policy-settings"]);
    command.arg(plane.write(json!({"tenants": {"timeSharePercent": 1}}).to_string()));
    let extender = Wasched::start(command).ready();
    let filter = |team: &str, case: &str| {
        let question =
            json!({"Pod": pod(&format!("{team}/p"), "0").labelled("case", case), "NodeNames": ["hdd", "ssd"]});
        serde_json::from_str::<Value>(&extender.post("/filter", question).1).unwrap()
    };
    wait_until("bank's policy", || filter("bank", "judged")["NodeNames"] == json!(["ssd"]));
    wait_until("shop's policy", || filter("shop", "judged")["NodeNames"] == json!(["hdd", "ssd"]));
    assert_eq!(workers_of(extender.id()).len(), 2);

    let is_turned_away =
        || filter("shop", "judged")["Error"].as_str().is_some_and(|why| why.contains("used up their share"));
    wait_until("shop to be over its share", is_turned_away);
    assert_eq!(filter("shop", "other")["NodeNames"], json!(["hdd", "ssd"]));
    wait_until("an answer for bank", || filter("bank", "judged")["NodeNames"] == json!(["ssd"]));
    wait_until("shop to be within its share again", || !is_turned_away());
}
