//! Seeded damage to a worker's messages, and requests with any arguments for every function.

use fastrand::Rng;
use wasched_cluster::{Object, Scene, View};

use super::{cluster, tenant};
use crate::host_state::HostState;
use crate::job::{Ending, Job};
use crate::protocol::{self, FromWorker, Request};
use crate::text::Log;
use crate::workers::request_server::RequestServer;
use crate::{Budget, FailureKind, Hook, imports};

/// The functions that a tenant is refused whatever it sends.
const CLUSTER_ONLY: [&str; 16] = [
    "::abort",
    "::allocate_claim",
    "::create_claim",
    "::domain",
    "::join",
    "::local_claims",
    "::local_slices",
    "::needed",
    "::network_claims",
    "::network_slices",
    "::pending",
    "::published",
    "::reject_group",
    "::released_claims",
    "::require_members",
    "::suggest_deallocation",
];

/// Values of the types that arguments have, some of them sensible, in any order.
fn any_arguments(rng: &mut Rng) -> Vec<u8> {
    let texts =
        ["", "Service", "Pod", "cpu", "a", "shop", "/metadata/name", "/spec/*/~", "\x1b", "{}", "a.io/b", "score"];
    let mut bytes = Vec::new();
    for _ in 0..rng.usize(0..5) {
        bytes.extend(match rng.u8(0..8) {
            0..3 => protocol::encode(&rng.u32(0..2)),
            3..6 => protocol::encode(&rng.choice(texts).unwrap()),
            6 => protocol::encode(&vec![rng.choice([0, 1, u32::MAX]).unwrap(); rng.usize(0..3)]),
            _ => protocol::encode(&rng.choice([u64::MAX, u32::MAX.into(), 1 << 31]).unwrap()),
        });
    }
    bytes
}

fn any_message(rng: &mut Rng) -> Vec<u8> {
    let functions: Vec<_> = imports::functions().collect();
    let function = rng.choice(&functions).unwrap().name.to_owned();
    let mut requests = vec![Request { function, fuel: rng.u64(..), arguments: any_arguments(rng) }];
    // Chance seldom makes a set of objects, which a tenth of the functions need.
    if rng.u8(0..64) == 0 {
        let arguments = protocol::encode(&("Service", None::<&str>, Vec::<u8>::new()));
        requests = vec![Request { function: "HostObjectsWithStore::list".into(), fuel: u64::MAX, arguments }];
    }
    let result =
        if rng.bool() { Ok(Some(vec![rng.u8(..); rng.usize(0..3)])) } else { Err(FailureKind::Trapped("\n".into())) };
    let mut log = Log::default();
    log.write(&any_arguments(rng));
    let ending = Ending {
        running: vec!["\u{1b}[2J".into()],
        result,
        log,
        fuel_left: rng.u64(..),
        memory: rng.usize(..),
        independent: rng.bool(),
        has_read_clock: rng.bool(),
    };
    let message = match rng.u8(0..8) {
        0 => FromWorker::Ended(requests, ending),
        1 => FromWorker::Ended(Vec::new(), ending),
        _ => FromWorker::Requests(requests),
    };
    let mut frame = Vec::new();
    protocol::send(&mut frame, &message).unwrap();
    while rng.u8(0..4) == 0 && !frame.is_empty() {
        let at = rng.usize(..frame.len());
        match rng.u8(0..4) {
            0 => frame[at] = rng.u8(..),
            1 => frame[at] ^= 1 << rng.u8(0..8),
            2 => drop(frame.splice(at..at, [0xff; 9])),
            _ => frame.truncate(at),
        }
    }
    frame
}

#[test]
fn no_message_from_a_worker_makes_the_scheduler_panic_or_tells_of_another_namespace() {
    let cluster = cluster();
    let access = tenant();
    let pod = Object::placeholder_pod();
    let scene = Scene { capacity: Some(&[]), ..Scene::new(&cluster, &pod, cluster.rows(), 0) };
    let budget = Budget { fuel: 1_000_000, memory: 1 << 20 };
    let mut answered = std::collections::BTreeSet::new();
    let mut undecodable = 0;
    for seed in 0..800 {
        let mut rng = Rng::with_seed(seed);
        let hook = rng.choice(Hook::ALL).unwrap();
        // An open derivation takes the batch's handle away, and with it most functions.
        let may_derive = seed % 8 == 0;
        let job = Job { hook, args: "{}", budget, wants_detail: true, now: 0, max_argument_bytes: 0, may_derive };
        let mut view = View::new(scene, &access);
        let mut host_state = HostState::new(&view, &job, "");
        for _ in 0..500 {
            // The handles stay from one message to the next, and a refusal does not.
            let mut server = RequestServer::new(budget.fuel);
            let received = protocol::receive(&mut &any_message(&mut rng)[..], 1 << 20).ok();
            match received.and_then(|bytes| protocol::decode(&bytes).ok()) {
                Some(FromWorker::Requests(requests)) => {
                    let Ok(served) = server.serve(&mut view, &mut host_state, &requests) else { continue };
                    assert!(served.fuel_left <= budget.fuel, "seed {seed}");
                    assert!(!served.answer.windows(4).any(|bytes| bytes == b"bank"), "seed {seed}");
                    answered.extend(requests.into_iter().map(|request| request.function));
                }
                Some(FromWorker::Ended(posted, ending)) => {
                    let ending = server.end(&mut view, &mut host_state, Ok((posted, ending)));
                    match host_state.finish(&mut view, ending) {
                        Ok(called) => assert!(called.answer.scores.is_none_or(|scores| matches!(scores[..], [..=100]))),
                        Err(failure) => assert!(!failure.to_string().contains(char::is_control), "seed {seed}"),
                    }
                }
                _ => undecodable += 1,
            }
        }
    }
    let is_for_tenants = |name: &&str| !CLUSTER_ONLY.iter().any(|refused| name.ends_with(refused));
    let names = imports::functions().map(|function| function.name).filter(is_for_tenants);
    let unanswered = Vec::from_iter(names.filter(|name| !answered.contains(*name)));
    assert!(undecodable > 10_000 && answered.len() > unanswered.len() * 3, "never answered: {unanswered:?}");
}
