//! Whether and where a pod that fits nowhere preempts, as kube-scheduler's DefaultPreemption decides it.

use wasched_cluster::device_pools::has_claims_of_departed_pods;
use wasched_cluster::{Cluster, Mark, Object, Row};

use crate::cycle::Cycle;
use crate::decision::Nomination;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::Feasibility;
use crate::rows::Rows;
use crate::spared::Spared;
use crate::victims::{Obstacle, VictimSearch};

/// What preemption found.
pub struct PreemptionResult {
    pub nomination: Nomination,
    /// A sentence for the pod's message.
    pub note: String,
    pub search: SearchExtent,
    /// The running gangs that blocked preemption, because some of their members may not be evicted.
    pub protected_gangs: Vec<Mark>,
}

/// How far preemption looked for room.
pub enum SearchExtent {
    /// The pod may not preempt, whatever the nodes hold.
    NotAllowed,
    /// A policy that takes no part in preemption rejects a node that has room.
    Blocked,
    /// The search covered the nodes where evictions might help. These predicates rejected nodes even with the victims
    /// gone.
    Done(Vec<Obstacle>),
    /// A policy failed or ran out of fuel, so some nodes were not judged.
    CutShort(Vec<Obstacle>),
}

impl PreemptionResult {
    fn nothing(nomination: Nomination, why: &str, search: SearchExtent) -> Self {
        Self { nomination, note: format!("preemption: {why}."), search, protected_gangs: Vec::new() }
    }
}

/// Looks for victims. `curable` are the nodes whose rejection says that preemption may help. `is_known_to_fail` means
/// that trials on those nodes found no room for an equivalent pod, and that nothing they read has changed.
pub fn preempt(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    feasibility: &Feasibility,
    curable: &Rows,
    spared: &Spared,
    is_known_to_fail: bool,
) -> PreemptionResult {
    let Some(settings) = cycle.plan.preemption else {
        return PreemptionResult::nothing(Nomination::Keep, "it is turned off", SearchExtent::NotAllowed);
    };
    if cycle.pod.pod().never_preempts {
        return PreemptionResult::nothing(
            Nomination::Keep,
            "the pod's preemptionPolicy is Never",
            SearchExtent::NotAllowed,
        );
    }
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < cycle.pod.pod().priority);
    let tenants = TenantPredicates::new(cycle, feasibility);
    if let Some(why) = tenants.why_nobody_is_evicted(cycle, cluster) {
        // The pod keeps its nomination unless the node is gone, and must be attempted again when the rejection ends.
        let is_nominated = cycle.nominated_row(cluster).is_some();
        let nomination = if is_nominated { Nomination::Keep } else { Nomination::Clear };
        let search = if has_lower || is_nominated { SearchExtent::Blocked } else { SearchExtent::Done(Vec::new()) };
        return PreemptionResult::nothing(nomination, &why, search);
    }
    if let Some(why) = why_it_waits_for_victims(cycle, cluster, feasibility) {
        return PreemptionResult::nothing(Nomination::Keep, &why, SearchExtent::NotAllowed);
    }
    let no_room = |why: &str| PreemptionResult::nothing(Nomination::Clear, why, SearchExtent::Done(Vec::new()));
    let is_open = |row: &Row| tenants.rejecter_of(cycle, cluster, *row).is_none();
    if !curable.bits().ones().any(|row| is_open(&(row as Row))) {
        return no_room("evicting pods would not help on any node");
    }
    if !has_lower {
        return no_room("no pod has a lower priority");
    }
    let spared_nodes = match spared {
        Spared::Nowhere => &[][..],
        Spared::Nodes(nodes) => nodes,
        Spared::Everywhere(why) => return PreemptionResult::nothing(Nomination::Clear, why, SearchExtent::NotAllowed),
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
    let mut victim_search =
        VictimSearch::new(cycle, feasibility, cycle.pod.pod().priority, DisruptionBudgets::default());
    let best = victim_search.cheapest(cycle, cluster, &rows, settings.candidates_among(rows.len()));
    let protected_gangs = victim_search.gangs.protected();
    let search = if victim_search.is_cut_short {
        SearchExtent::CutShort(victim_search.obstacles)
    } else {
        SearchExtent::Done(victim_search.obstacles)
    };
    let Some(best) = best else {
        return PreemptionResult { protected_gangs, ..PreemptionResult::nothing(Nomination::Clear, &why_not, search) };
    };
    let node = cluster.node(best.row).name().to_owned();
    let note = format!("preemption: it fits on {node} once {} pod(s) of lower priority are gone.", best.victims.len());
    PreemptionResult { nomination: Nomination::Node { node, victims: best.victims }, note, search, protected_gangs }
}

/// Rotates `rows` to start at a random row, and leaves out the spared nodes. `rows` must not be empty.
pub fn in_order_of_search(cycle: &mut Cycle, cluster: &Cluster, mut rows: Vec<Row>, spared: &Spared) -> Vec<Row> {
    let offset = cycle.rng.usize(..rows.len());
    rows.rotate_left(offset);
    if let Spared::Nodes(nodes) = spared {
        rows.retain(|&row| nodes.iter().all(|(name, _)| name != cluster.node(row).name()));
    }
    rows
}

/// Whether a node still has preempted pods whose priority is below `priority`.
pub fn has_leaving_victims(cluster: &Cluster, row: Row, priority: i32) -> bool {
    let is_leaving = |pod: &Object| pod.is_terminating() && pod.pod().preempted && pod.pod().priority < priority;
    cluster.residents(row).iter().any(|&slot| is_leaving(cluster.pod(slot)))
}

fn why_it_waits_for_victims(cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) -> Option<String> {
    let row = cycle.nominated_row(cluster)?;
    let (rejecter, _) = feasibility.rejected_by(row).filter(|(_, cause)| cause.preemption_may_help)?;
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

    /// The name of the first tenant's predicate that rejects the node in its current state.
    fn rejecter_of<'c>(&self, cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        self.first_rejecter(&self.of_tenants, cycle, cluster, row)
    }

    /// Blocks preemption if a tenant's policy rejects a node that has room or that the pod is nominated for. Otherwise
    /// a tenant could turn down such a node and get another one emptied.
    fn why_nobody_is_evicted(&self, cycle: &Cycle, cluster: &Cluster) -> Option<String> {
        if self.of_tenants.is_empty() {
            return None;
        }
        let has_room = |row: &Row| {
            !self.feasibility.rejected_with_nominees.contains_key(row)
                && self.first_rejecter(&self.others, cycle, cluster, *row).is_none()
        };
        let mut offered =
            cycle.nominated_row(cluster).into_iter().chain(cluster.rows().iter().copied().filter(has_room));
        let (row, name) = offered.find_map(|row| Some((row, self.rejecter_of(cycle, cluster, row)?)))?;
        Some(format!("nobody is evicted while {name} refuses node {}", cluster.node(row).name()))
    }

    fn first_rejecter<'c>(&self, among: &[usize], cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        among.iter().find_map(|&index| {
            let (runner, reply) = &self.feasibility.answers[index];
            let name = cycle.policy(*runner).name.as_str();
            reply.answer.rejection_of(name, row, cluster.node(row).name()).map(|_| name)
        })
    }
}
