//! Tenants' policies in real worker processes: the same answers as in this one, and no cycle that waits for them.

use std::sync::{Arc, LazyLock};
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, Object, Scene, kind};
use wasched_engine::{Decision, Options, Outcome, Policy, PolicySet, Scheduler, Spared, Wait};
use wasched_sandbox::{
    Called, CompileLimits, Failure, FailureKind, Hook, LoadError, Output, Plugin, Progress, Sandbox, Settings,
};

use super::reuse::{World, gist};
use super::{cluster, node_of, object, pending, puppet, random, scheduler, sized, tenant};
use crate::guests::PUPPET;
use crate::scene::{NAMESPACE, SANDBOX, annotated, labelled, node, on};
use crate::support::{Files, assert_contains};

fn load(sandbox: &Sandbox, namespace: &str) -> Result<Plugin, LoadError> {
    sandbox.load_for_tenant(namespace, &std::fs::read(&*PUPPET).unwrap(), CompileLimits::default())
}

/// The puppet as a tenant's policy, in a worker.
pub fn in_worker(args: Value, namespace: &str) -> Policy {
    static PLUGIN: LazyLock<Plugin> = LazyLock::new(|| load(&SANDBOX, NAMESPACE).unwrap());
    let mut policy = Policy { plugin: PLUGIN.clone(), ..tenant(puppet(args), namespace) };
    policy.setup.access.node_fields = None;
    policy.plugin.validate(&policy.setup).unwrap();
    policy
}

fn in_process(policy: &Policy) -> Policy {
    Policy { plugin: puppet(json!({})).plugin, ..policy.clone() }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub fn waker() -> Waker {
    Arc::new(Unpark(std::thread::current())).into()
}

pub fn not_waiting(policies: impl IntoIterator<Item = Policy>) -> Scheduler {
    let mut scheduler = scheduler(policies, Options::default());
    scheduler.stop_waiting_for_workers(waker());
    scheduler
}

/// Decides as the driver does. `meanwhile` runs after each read and each call. Also returns the number of calls.
pub fn decide(
    scheduler: &mut Scheduler,
    cluster: &mut Cluster,
    pod: &Object,
    mut meanwhile: impl FnMut(&mut Cluster),
) -> (Decision, usize) {
    for calls in 0.. {
        let decision = scheduler.try_decide(cluster, pod, 0, &Spared::default());
        if decision.outcome.is_some() {
            return (decision.map(Option::unwrap), calls);
        }
        loop {
            let Some(served) = scheduler.serve_workers(cluster) else {
                std::thread::park();
                continue;
            };
            meanwhile(cluster);
            if served.has_ended {
                break;
            }
        }
    }
    unreachable!()
}

pub fn elsewhere(name: &str, cores: u32, node: &str) -> Object {
    let mut pod = on(sized(name, cores, 0), node);
    pod["metadata"]["namespace"] = "elsewhere".into();
    object(pod)
}

/// All of a call that does not depend on where it ran.
fn essence(called: &Result<Called<Output>, Failure>) -> String {
    match called {
        Ok(Called { answer, reads, independent, log, fuel, .. }) => {
            format!("{answer:?} {reads:?} {independent} {log:?} {fuel}")
        }
        // Unoptimised and on a busy machine, the host's part of a call can reach the backstop before the fuel ends.
        Err(Failure { kind: FailureKind::OutOfFuel(_) | FailureKind::OutOfTime(_), .. }) => "ran for too long".into(),
        Err(failure) => failure.kind.to_string(),
    }
}

#[test]
fn a_call_gives_the_same_answer_reads_and_fuel_in_a_worker_as_in_this_process() {
    let mischief = ["loop", "recurse", "allocate", "panic", "error", "floodLog", "hoard", "hugeArgument", "remember"];
    let of_answers = ["rejectMissingRow", "floodReasons", "shortCapacity", "shortScores", "highScore"];
    let mut world = World::new(1);
    let mut all_args =
        Vec::from_iter(mischief.iter().chain(&of_answers).map(|act| json!({"filter": act, "score": act})));
    all_args.push(json!({"reserve": {"annotate": ["example.com/a", "b"]}, "filter": {"say": "no"}}));
    let keys = [json!(["bytes 9", "spin 1000", "bytes 9"]), json!(["nested"]), json!(["spin 99999999"]), json!(["no"])];
    all_args.extend(keys.map(|keys| json!({"filter": {"derive": keys}})));
    all_args.extend((0..40).map(|_| random::survey(&mut world.rng)));
    for args in all_args {
        (0..5).for_each(|_| world.change());
        let pod = object(random::pod(&mut world.rng, "p"));
        let policy = in_worker(args.clone(), pod.namespace());
        for hook in [Hook::Filter, Hook::Score, Hook::Reserve] {
            let cluster = &world.cluster;
            let scene = Scene { capacity: Some(&[]), ..Scene::new(cluster, &pod, cluster.rows(), 30) };
            let call = |policy: &Policy| essence(&policy.plugin.call(hook, &policy.setup, scene, true));
            assert_eq!(call(&policy), call(&in_process(&policy)), "{hook} with {args}");
        }
    }
}

/// The surveys hash all that they read, so an answer that mixed two states would match neither.
#[test]
fn a_call_sees_one_state_while_the_cluster_moves_or_else_is_outdated() {
    let mut ended = 0;
    let mut outdated = 0;
    for seed in 0..6 {
        let mut world = World::new(seed);
        (0..60).for_each(|_| world.change());
        for _ in 0..40 {
            let pod = object(random::pod(&mut world.rng, "p"));
            let args = random::survey(&mut world.rng);
            // Totals may be older than the rest, as the next test shows.
            let reads = ["batch", "all"].into_iter().flat_map(|of| args["filter"]["survey"][of].as_array().unwrap());
            let reads_totals = reads.map(|read| read.as_u64().unwrap() % 16).any(|read| [3, 4, 15].contains(&read));
            let mut other_reads =
                ["derived", "byPart"].into_iter().flat_map(|of| args["filter"]["survey"][of].as_array().unwrap());
            let reads_totals = reads_totals || other_reads.any(|read| read == 0);
            let policy = in_worker(args.clone(), pod.namespace());
            let batch = world.cluster.rows().clone();
            let names =
                |cluster: &Cluster| Vec::from_iter(batch.iter().map(|&row| cluster.node(row).name().to_owned()));
            let batch_names = names(&world.cluster);
            let exact = |cluster: &Cluster| {
                let batch = batch_names.iter().map(|name| cluster.row_of(name)).collect::<Option<_>>()?;
                let scene = Scene::new(cluster, &pod, &batch, 0);
                Some(format!("{:?}", in_process(&policy).plugin.filter(&policy.setup, scene, false).unwrap().answer))
            };
            let scene = Scene::new(&world.cluster, &pod, &batch, 0);
            let mut call = policy.plugin.begin(Hook::Filter, &policy.setup, scene, &waker()).unwrap();
            let mut answers_on_the_way = vec![exact(&world.cluster)];
            loop {
                match call.serve(&mut world.cluster, |_| {}) {
                    Progress::Running => std::thread::park(),
                    Progress::Served if world.rng.u8(..3) == 0 => {
                        world.change();
                        answers_on_the_way.push(exact(&world.cluster));
                    }
                    Progress::Served => {}
                    Progress::Outdated => break outdated += 1,
                    Progress::Ended(called, _) => {
                        let answer = Some(format!("{:?}", called.unwrap().answer.verdicts));
                        assert!(
                            reads_totals || answers_on_the_way.last() == Some(&answer),
                            "seed {seed}: {}",
                            policy.setup.args
                        );
                        break ended += usize::from(answers_on_the_way.len() > 1);
                    }
                }
            }
        }
    }
    assert!(ended > 30 && outdated > 10, "{ended} ended after changes, and {outdated} were outdated");
}

#[test]
fn totals_stay_as_they_were_at_their_first_read_however_other_namespaces_move_them() {
    // It reads the requests of cpu and of memory, and the number of pods.
    let reads =
        json!({"batch": [3, 4, 15, 3], "all": [3], "others": [], "derived": [0], "byPart": [0], "independent": true});
    let survey = json!({"survey": reads});
    let policy = in_worker(json!({"filter": survey}), NAMESPACE);
    let mut cluster = cluster((0..20).map(|index| node(&format!("n{index}"))));
    cluster.apply(elsewhere("leaves", 3, "n1"));
    let pod = object(sized("p", 1, 0));
    let batch = cluster.rows().clone();
    let scene = Scene::new(&cluster, &pod, &batch, 0);
    let before = in_process(&policy).plugin.filter(&policy.setup, scene, false).unwrap().answer;
    let mut call = policy.plugin.begin(Hook::Filter, &policy.setup, scene, &waker()).unwrap();
    let mut reads = 0;
    let during = loop {
        match call.serve(&mut cluster, |_| {}) {
            Progress::Running => std::thread::park(),
            Progress::Served => reads += 1,
            Progress::Outdated => panic!("other namespaces outdate no call"),
            Progress::Ended(called, _) => break called.unwrap().answer.verdicts,
        }
        // By then it has a handle to all nodes, and their totals.
        if reads >= 2 {
            cluster.remove(kind::POD, &Key::new("elsewhere", "leaves"));
            cluster.apply(elsewhere(&format!("arrives-{reads}"), 1, &format!("n{reads}")));
        }
    };
    assert!(reads > 5);
    assert_eq!(format!("{during:?}"), format!("{before:?}"));

    // A value that was derived from the old totals is not kept for later calls.
    let scene = Scene::new(&cluster, &pod, &batch, 0);
    let [reused, afresh] =
        [false, true].map(|afresh| policy.plugin.filter(&policy.setup, scene, afresh).unwrap().answer);
    assert_eq!(reused.capacity, afresh.capacity);
}

#[test]
fn decisions_are_the_same_whether_or_not_cycles_wait_for_workers() {
    let mut calls = 0;
    for seed in 0..4 {
        let mut world = World::new(seed);
        let namespace = object(random::pod(&mut world.rng, "p")).namespace().to_owned();
        let policies = [(); 2].map(|()| in_worker(random::survey(&mut world.rng), &namespace));
        let mut waiting = scheduler(policies.iter().map(in_process), Options { reuse: false, ..Options::default() });
        let mut going_on = not_waiting(policies);
        for number in 0..60 {
            (0..world.rng.u8(..3)).for_each(|_| world.change());
            let pod = object(random::pod(&mut world.rng, &format!("p{number}")));
            let (decision, more_calls) = decide(&mut going_on, &mut world.cluster, &pod, |_| {});
            assert_eq!(
                gist(&decision),
                gist(&waiting.decide(&mut world.rebuilt(), &pod, 0)),
                "seed {seed}, pod {number}"
            );
            assert!(decision.broken_promises.is_empty());
            if let Outcome::Placed(placement) = decision.outcome {
                placement.commit(&mut world.cluster, &pod).unwrap();
            }
            calls += more_calls;
        }
    }
    assert!(calls > 100, "{calls}");
}

#[test]
fn a_pod_is_placed_after_one_call_of_each_hook_on_a_cluster_that_never_stands_still() {
    let survey = json!({"survey": {"batch": [3], "all": [4], "others": [], "independent": false}});
    let annotate = json!({"annotate": [format!("puppet.{NAMESPACE}.tenant.wasched.io/a"), "b"]});
    let mut scheduler =
        not_waiting([in_worker(json!({"filter": survey, "score": survey, "reserve": annotate}), NAMESPACE)]);
    let mut cluster = cluster((0..40).map(|index| node(&format!("n{index}"))));
    let mut rng = fastrand::Rng::with_seed(0);
    for number in 0..10 {
        // Four nodes at a time are filled by another namespace, so the feasible nodes keep changing too.
        let churn = |cluster: &mut Cluster| {
            cluster.apply(elsewhere(&format!("big-{}", rng.u8(..4)), 16, &format!("n{}", rng.u8(..40))));
        };
        let (decision, calls) =
            decide(&mut scheduler, &mut cluster, &object(sized(&format!("p{number}"), 1, 0)), churn);
        let row = cluster.row_of(node_of(&decision)).unwrap();
        assert_eq!(cluster.residents(row), [0; 0], "the cluster's own predicates are exact");
        // A kept answer may save one. If the chosen node is filled during `reserve`, that is called once more.
        assert!((2..=4).contains(&calls), "{calls} calls");
    }
}

#[test]
fn a_kept_answer_needs_no_worker_and_a_change_in_the_tenants_own_namespace_is_never_missed() {
    let mut scheduler = not_waiting([in_worker(json!({"filter": {"quota": ["counted", 1]}}), NAMESPACE)]);
    let mut cluster = cluster([node("a"), labelled(node("b"), "disk", "ssd")]);
    let pod = |name| object(sized(name, 1, 0));
    let rival = || object(annotated(on(sized("rival", 1, 0), "a"), "counted", "yes"));
    let (first, calls) = decide(&mut scheduler, &mut cluster, &pod("first"), |_| {});
    assert_eq!((node_of(&first).len(), calls), (1, 3));
    let is_kept = (0..20).any(|_| decide(&mut scheduler, &mut cluster, &pod("second"), |_| {}).1 == 0);
    assert!(is_kept);

    // The rival arrives at each moment of the decision in turn: between two reads, and between two calls.
    for moment in 0.. {
        scheduler.set_policies(PolicySet {
            policies: vec![Arc::new(in_worker(json!({"filter": {"quota": ["counted", 1]}}), NAMESPACE))],
            ..PolicySet::default()
        });
        cluster.remove(kind::POD, rival().key());
        let mut moments = 0..;
        let arrive = |cluster: &mut Cluster| {
            if moments.next() == Some(moment) {
                cluster.apply(rival());
            }
        };
        let (decision, _) = decide(&mut scheduler, &mut cluster, &pod("third"), arrive);
        if cluster.get(kind::POD, rival().key()).is_none() {
            assert!(moment > 5, "{moment}");
            break;
        }
        assert_contains(&pending(decision).message, "the quota was used up");
    }
}

#[test]
fn a_policy_whose_own_namespace_never_stands_still_fails_and_says_so() {
    let mut scheduler = not_waiting([in_worker(json!({"filter": {"quota": ["counted", 1000]}}), NAMESPACE)]);
    let mut cluster = cluster([node("a")]);
    let mut numbers = 0..;
    let churn = |cluster: &mut Cluster| {
        let name = format!("own-{}", numbers.next().unwrap());
        cluster.apply(object(annotated(on(sized(&name, 0, 0), "a"), "counted", "yes")));
    };
    let (decision, calls) = decide(&mut scheduler, &mut cluster, &object(sized("p", 0, 0)), churn);
    assert_eq!(calls, 10);
    assert_contains(&pending(decision).message, "changed what it reads during each of 10 calls");
}

#[test]
fn a_pod_refused_on_totals_that_have_moved_since_does_not_wait_for_another_change() {
    let refuse = json!({"filter": {"script": ["promise", {"reject": [[0], "too full", false]}]}});
    for is_moving in [false, true] {
        let mut scheduler = not_waiting([in_worker(refuse.clone(), NAMESPACE)]);
        let mut cluster = cluster([node("a")]);
        let mut numbers = 0..;
        let churn = |cluster: &mut Cluster| {
            if is_moving {
                cluster.apply(elsewhere(&format!("p{}", numbers.next().unwrap()), 1, "a"));
            }
        };
        let (decision, _) = decide(&mut scheduler, &mut cluster, &object(sized("p", 1, 0)), churn);
        assert_eq!(matches!(pending(decision).wait, Wait::Backoff), is_moving);
    }
}

fn own_sandbox(files: &Files, settings: Settings) -> Sandbox {
    let cache_dir = Some(files.path("cache"));
    Sandbox::new(Settings { cache_dir, ..settings }).unwrap()
}

fn settings() -> Settings {
    Settings { program: env!("CARGO_BIN_EXE_wasched").into(), ..Settings::default() }
}

/// The live processes that have mapped a file of this cache, which only workers do.
fn workers_of(files: &Files) -> usize {
    let cache = files.path("cache");
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let maps = processes.filter_map(|process| std::fs::read_to_string(process.path().join("maps")).ok());
    maps.filter(|maps| maps.contains(cache.to_str().unwrap())).count()
}

fn filter_with(plugin: &Plugin, namespace: &str) -> Result<(), Failure> {
    let cluster = cluster([node("a")]);
    let pod = object(sized("p", 1, 0));
    let scene = Scene::new(&cluster, &pod, cluster.rows(), 0);
    let setup = tenant(puppet(json!({})), namespace).setup;
    plugin.validate(&setup).and_then(|plugin| plugin.filter(&setup, scene, false)).map(drop)
}

#[test]
fn what_was_compiled_for_one_namespace_is_given_to_no_other_and_idle_workers_end() {
    let files = Files::new();
    let sandbox = own_sandbox(&files, Settings { worker_idle_time: Duration::from_secs(1), ..settings() });
    let cached = || std::fs::read_dir(files.path("cache")).unwrap().count();
    let plugin = load(&sandbox, "shop").unwrap();
    load(&sandbox, "shop").unwrap();
    assert_eq!((cached(), workers_of(&files)), (1, 0));
    load(&sandbox, "bank").unwrap();
    sandbox.load(&std::fs::read(&*PUPPET).unwrap(), CompileLimits::default()).unwrap();
    assert_eq!(cached(), 3);

    for _ in 0..2 {
        filter_with(&plugin, "shop").unwrap();
        assert_eq!(workers_of(&files), 1);
        let has_ended = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            workers_of(&files) == 0
        });
        assert!(has_ended);
    }

    std::fs::remove_dir_all(files.path("cache")).unwrap();
    assert!(
        matches!(filter_with(&plugin, "shop").unwrap_err().kind, FailureKind::Host(_)) && plugin.has_lost_its_code()
    );
    load(&sandbox, "shop").unwrap();
    filter_with(&plugin, "shop").unwrap();
}

#[test]
fn a_worker_needs_no_cache() {
    let sandbox = Sandbox::new(Settings { cache_dir: None, ..settings() }).unwrap();
    filter_with(&load(&sandbox, "shop").unwrap(), "shop").unwrap();
}

#[test]
fn a_memory_limit_that_leaves_no_room_is_named_and_starts_no_child() {
    let files = Files::new();
    load(&own_sandbox(&files, settings()), "shop").unwrap();
    let cramped = own_sandbox(&files, Settings { memory_limit: Some(64 << 20), ..settings() });
    assert_contains(&load(&cramped, "shop").unwrap_err().to_string(), "memory limit leaves no room for the");
    assert_contains(&load(&cramped, "bank").unwrap_err().to_string(), "memory limit leaves no room to compile");
}
