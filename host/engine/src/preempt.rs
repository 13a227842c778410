//! Whether and where a pod that fits nowhere preempts, as kube-scheduler's DefaultPreemption decides it.

use wasched_cluster::device_pools::has_claims_of_departed_pods;
use wasched_cluster::{Cluster, Mark, Object, Row};

use crate::cycle::Cycle;
use crate::decision::Nomination;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::Feasibility;
use crate::rows::Rows;
use crate::spared::Spared;
use crate::victims::{Obstacle, Searcher};

/// What preemption found.
pub struct Finding {
    pub nomination: Nomination,
    /// A sentence for the pod's message.
    pub note: String,
    pub search: Search,
    /// The gangs that stood in the way, as some of their members may not be evicted.
    pub protected_gangs: Vec<Mark>,
}

/// How far preemption looked for room.
pub enum Search {
    /// The pod may not preempt, whatever the nodes hold.
    NotAllowed,
    /// A policy that takes no part in preemption refuses a node that has room.
    Blocked,
    /// It looked wherever evictions might help. These predicates refused nodes even with their victims gone.
    Done(Vec<Obstacle>),
    /// A policy failed or ran out of fuel, so some nodes were not judged.
    CutShort(Vec<Obstacle>),
}

impl Finding {
    fn nothing(nomination: Nomination, why: &str, search: Search) -> Self {
        Self { nomination, note: format!("preemption: {why}."), search, protected_gangs: Vec::new() }
    }
}

/// `curable` are the nodes whose rejection says that preemption may help. With `is_known_to_fail`, trials on just those
/// nodes have found no room for a like pod, and nothing that they read has changed.
pub fn preempt(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    feasibility: &Feasibility,
    curable: &Rows,
    spared: &Spared,
    is_known_to_fail: bool,
) -> Finding {
    let Some(settings) = cycle.plan.preemption else {
        return Finding::nothing(Nomination::Keep, "it is turned off", Search::NotAllowed);
    };
    if cycle.pod.pod().never_preempts {
        return Finding::nothing(Nomination::Keep, "the pod's preemptionPolicy is Never", Search::NotAllowed);
    }
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < cycle.pod.pod().priority);
    let tenants = TenantPredicates::new(cycle, feasibility);
    if let Some(why) = tenants.why_nobody_is_evicted(cycle, cluster) {
        // A nomination outlasts the refusal, unless its node is gone. It must be looked at again when the refusal ends.
        let is_nominated = cycle.nominated_row(cluster).is_some();
        let nomination = if is_nominated { Nomination::Keep } else { Nomination::Clear };
        let search = if has_lower || is_nominated { Search::Blocked } else { Search::Done(Vec::new()) };
        return Finding::nothing(nomination, &why, search);
    }
    if let Some(why) = why_it_waits_for_victims(cycle, cluster, feasibility) {
        return Finding::nothing(Nomination::Keep, &why, Search::NotAllowed);
    }
    let no_room = |why: &str| Finding::nothing(Nomination::Clear, why, Search::Done(Vec::new()));
    let is_open = |row: &Row| tenants.refusing(cycle, cluster, *row).is_none();
    if !curable.bits().ones().any(|row| is_open(&(row as Row))) {
        return no_room("evicting pods would not help on any node");
    }
    if !has_lower {
        return no_room("no pod has a lower priority");
    }
    let spared_nodes = match spared {
        Spared::Nowhere => &[][..],
        Spared::Nodes(nodes) => nodes,
        Spared::Everywhere(why) => return Finding::nothing(Nomination::Clear, why, Search::NotAllowed),
    };
    let why_not = match spared_nodes.last() {
        Some((_, why)) => format!("{why}, and evicting pods would not make room on another node"),
        None => "evicting pods of lower priority would not make room on any node".to_owned(),
    };
    if is_known_to_fail {
        return no_room(&why_not);
    }

    let rows: Vec<Row> = curable.list(cluster).iter().copied().filter(is_open).collect();
    let rows = in_order_of_search(cycle, cluster, rows, spared);
    let mut searcher = Searcher::new(cycle, feasibility, cycle.pod.pod().priority, DisruptionBudgets::default());
    let best = searcher.cheapest(cycle, cluster, &rows, settings.candidates_among(rows.len()));
    let protected_gangs = searcher.gangs.protected();
    let search =
        if searcher.is_cut_short { Search::CutShort(searcher.obstacles) } else { Search::Done(searcher.obstacles) };
    let Some(best) = best else {
        return Finding { protected_gangs, ..Finding::nothing(Nomination::Clear, &why_not, search) };
    };
    let node = cluster.node(best.row).name().to_owned();
    let note = format!("preemption: it fits on {node} once {} pod(s) of lower priority are gone.", best.victims.len());
    Finding { nomination: Nomination::Node { node, victims: best.victims }, note, search, protected_gangs }
}

/// Starts at a random one of `rows`, of which there must be some, and leaves out those that are spared.
pub fn in_order_of_search(cycle: &mut Cycle, cluster: &Cluster, mut rows: Vec<Row>, spared: &Spared) -> Vec<Row> {
    let offset = cycle.rng.usize(..rows.len());
    rows.rotate_left(offset);
    if let Spared::Nodes(nodes) = spared {
        rows.retain(|&row| nodes.iter().all(|(name, _)| name != cluster.node(row).name()));
    }
    rows
}

/// Whether pods of less than this priority have been preempted on a node, and are still there.
pub fn has_leaving_victims(cluster: &Cluster, row: Row, priority: i32) -> bool {
    let is_leaving = |pod: &Object| pod.is_terminating() && pod.pod().preempted && pod.pod().priority < priority;
    cluster.residents(row).iter().any(|&slot| is_leaving(cluster.pod(slot)))
}

fn why_it_waits_for_victims(cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) -> Option<String> {
    let row = cycle.nominated_row(cluster)?;
    let (rejecter, _) = feasibility.objection(row).filter(|(_, cause)| cause.preemption_may_help)?;
    let node = cluster.node(row).name();
    if has_leaving_victims(cluster, row, cycle.pod.pod().priority) {
        return Some(format!("waiting for evicted pods to leave node {node}"));
    }
    // A victim's devices are freed only a while after it is gone.
    let lacks_devices =
        feasibility.answers.iter().any(|(runner, reply)| *runner == rejecter && reply.reads.saw_released_claims());
    (lacks_devices && has_claims_of_departed_pods(cluster, node))
        .then(|| format!("waiting for the devices of evicted pods on node {node} to be freed"))
}

/// The predicates that take no part in preemption, which are tenants'.
struct TenantPredicates<'a> {
    feasibility: &'a Feasibility,
    /// Indexes into the feasibility's answers.
    of_tenants: Vec<usize>,
    others: Vec<usize>,
}

impl<'a> TenantPredicates<'a> {
    fn new(cycle: &Cycle, feasibility: &'a Feasibility) -> Self {
        let takes_part =
            |&index: &usize| cycle.policy(feasibility.answers[index].0).privileges().takes_part_in_preemption;
        let (others, of_tenants) = (0..feasibility.answers.len()).partition(takes_part);
        Self { feasibility, of_tenants, others }
    }

    /// The name of the first of them that refuses a node as it is.
    fn refusing<'c>(&self, cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        self.first_refusing(&self.of_tenants, cycle, cluster, row)
    }

    /// A tenant must not be able to turn down a node that has room, or that was cleared for it, and get another emptied.
    fn why_nobody_is_evicted(&self, cycle: &Cycle, cluster: &Cluster) -> Option<String> {
        self.of_tenants.first()?;
        let has_room = |row: &Row| {
            !self.feasibility.refused_with_nominees.contains_key(row)
                && self.first_refusing(&self.others, cycle, cluster, *row).is_none()
        };
        let mut offered =
            cycle.nominated_row(cluster).into_iter().chain(cluster.rows().iter().copied().filter(has_room));
        let (row, name) = offered.find_map(|row| Some((row, self.refusing(cycle, cluster, row)?)))?;
        Some(format!("nobody is evicted while {name} refuses node {}", cluster.node(row).name()))
    }

    fn first_refusing<'c>(&self, among: &[usize], cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        among.iter().find_map(|&index| {
            let (runner, reply) = &self.feasibility.answers[index];
            let name = cycle.policy(*runner).name.as_str();
            reply.answer.refuses(name, row, cluster.node(row).name()).map(|_| name)
        })
    }
}
