//! Members that are unlike each other, and the order in which gangs and their members are served.

use serde_json::{Value, json};

use super::{GPU, gang, member, pod_group, rack, schedule, worker};
use crate::scene::{annotated, controlled_by, labelled, on, requesting};

/// A gang whose members take so many GPUs, in the order in which they are tried first.
fn of_sizes(sizes: &[u32]) -> Vec<Value> {
    let sized = |(index, gpus): (usize, &u32)| {
        member(requesting(worker(&format!("train-{index}")), GPU, &gpus.to_string()), "train")
    };
    [pod_group("train", sizes.len() as u32)].into_iter().chain(sizes.iter().enumerate().map(sized)).collect()
}

#[test]
fn large_members_go_first_when_small_ones_have_taken_their_room() {
    assert_eq!(schedule(&[rack("r1", &[4, 4]), of_sizes(&[1, 1, 2, 4])]).nodes("train").len(), 4);
}

#[test]
fn members_are_packed_when_spreading_them_leaves_no_room() {
    assert_eq!(schedule(&[rack("r1", &[6, 6]), of_sizes(&[2, 2, 2, 3, 3])]).nodes("train").len(), 5);
}

#[test]
fn the_member_with_the_fewest_nodes_gets_its_node_whichever_that_is() {
    for index in 0..3 {
        let mut nodes = rack("r1", &[1, 1, 1]);
        nodes[index] = labelled(nodes[index].take(), "disk", "ssd");
        let mut train = of_sizes(&[1, 1, 1]);
        train[3]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
        assert_eq!(schedule(&[nodes, train]).nodes("train-2"), [format!("r1-{index}")]);
    }
}

#[test]
fn a_member_that_must_be_near_a_later_one_is_tried_again() {
    let mut train = of_sizes(&[1, 1]);
    let term = json!({"labelSelector": {"matchLabels": {"role": "leader"}}, "topologyKey": super::RACK});
    train[1]["spec"]["affinity"] = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    train[2] = labelled(train[2].take(), "role", "leader");
    assert_eq!(schedule(&[rack("r1", &[1, 1]), rack("r2", &[1, 1]), train]).racks("train").len(), 1);
}

#[test]
fn a_partly_bound_gang_goes_before_an_older_pod() {
    let mut train = gang("train", 2);
    train[1] = on(train[1].take(), "r1-0");
    let results = schedule(&[rack("r1", &[1, 1]), vec![worker("older")], train]);
    assert_eq!((results.nodes("train"), results.nodes("older")), (vec!["r1-1"], vec![]));
}

#[test]
fn pods_that_an_earlier_run_has_left_behind_do_not_count() {
    let of_job = |pod: Value, job: &str| {
        let pod = controlled_by(pod, "batch/v1", "Job", job);
        member(annotated(pod, "run", job), "nightly")
    };
    let mut done = on(of_job(worker("done"), "monday"), "r1-0");
    done["status"] = json!({"phase": "Succeeded"});
    let next =
        |job| schedule(&[rack("r1", &[1]), vec![pod_group("nightly", 2), done.clone(), of_job(worker("next"), job)]]);
    assert_eq!(next("monday").nodes("next"), ["r1-0"]);
    assert_eq!(next("tuesday").message("next"), "gang t1/nightly: waiting for members: 1 of 2 exist");
}
