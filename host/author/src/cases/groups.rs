//! Groups in a case: as they are written, and the calls of `assign` and `propose`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::{Cluster, Group, Mark, Object, Scene, Transaction};
use wasched_manifests::Problem;
use wasched_sandbox::{Delay, Failure, Hook, Membership, Output, Plugin, ProposedDomain, Setup};

use super::expect::{WrittenDomain, WrittenGroup};
use super::outcome::{HookTrace, Outcome};
use crate::group_attempt::GroupAttempt;

/// A domain for this many members or more has no limit. JavaScript's bindings can give no greater number.
const NO_LIMIT: u32 = (1 << 31) - 1;

/// Converts a case's `group`. Its members are the pods whose `mark` field has the same value as in `pod`.
pub fn given_group(written: WrittenGroup, pod: &Object) -> Result<Arc<Group>, Problem> {
    let WrittenGroup { name, kind, minimum, mark, evicted_together } = written;
    if minimum == 0 {
        return Err(Problem::at("group.minimum", "must be at least 1"));
    }
    let invalid = |why: &str| Problem::invalid("group.mark", mark.as_str(), why.to_owned());
    let manifest = pod.to_json();
    let value = manifest.pointer(&mark).and_then(Value::as_str);
    let value = value.ok_or_else(|| invalid("must be the JSON Pointer of a string in the case's last pod"))?;
    let mark = Mark::new(pod.namespace(), &mark, value).map_err(|why| invalid(&why))?;
    Ok(Arc::new(Group { mark, name, kind, minimum, is_evicted_together: evicted_together }))
}

/// Calls a policy's hooks for groups, and records what they say of a case's last pod and its group.
pub struct GroupCalls<'a> {
    pub plugin: &'a Plugin,
    pub setup: &'a Setup,
    pub now: i64,
    pub outcome: &'a mut Outcome,
}

impl GroupCalls<'_> {
    /// Returns each pod in its group, or `None` for a pod that `assign` holds or refuses. A group from `assign`
    /// takes the place of `given`.
    pub fn assign(
        &mut self,
        cluster: &Cluster,
        pods: &[Arc<Object>],
        given: Option<&Arc<Group>>,
    ) -> Result<Vec<Option<Object>>, (Hook, Failure)> {
        let mut assigned = Vec::new();
        for (index, pod) in pods.iter().enumerate() {
            let mut membership = Membership::default();
            if self.plugin.has(Hook::Assign) {
                self.outcome.trace.clear();
                membership = self.call(Hook::Assign, Scene::new(cluster, pod, cluster.rows(), self.now))?.membership;
            }
            if index + 1 == pods.len() {
                self.record_membership(&membership);
            }
            let group = membership.group.as_ref().or(given.filter(|group| group.mark.is_on(pod)));
            let grouped = group.map_or_else(|| Object::clone(pod), |group| pod.in_group(group));
            assigned.push(membership.delay.is_none().then_some(grouped));
        }
        Ok(assigned)
    }

    /// Calls `propose` about those of `pods` that are in `group`. The cluster is left as it was.
    pub fn propose(
        &mut self,
        cluster: &mut Cluster,
        pods: &[Option<Object>],
        group: &Arc<Group>,
    ) -> Result<(), (Hook, Failure)> {
        let is_member = |pod: &&Object| pod.group().is_some_and(|own| own.mark == group.mark);
        let members: Vec<&Object> = pods.iter().flatten().filter(is_member).collect();
        let mut cluster = Transaction::begin(cluster);
        for member in &members {
            cluster.apply(member.on_node(None));
        }
        let pending = members.iter().filter_map(|member| cluster.slot_of_pod(member.key())).collect();
        let attempt = GroupAttempt::new(&cluster, group, pending);
        let proposals = self.call(Hook::Propose, attempt.scene(&cluster, self.now))?.proposals;

        let domains: Vec<_> = proposals.domains.into_iter().map(|domain| written_domain(domain, &cluster)).collect();
        let required: BTreeSet<_> =
            proposals.required_members.iter().map(|&row| members[row as usize].name()).collect();
        self.outcome.found.set("domains", domains);
        self.outcome.found.set("requiredMembers", required);
        self.outcome.found.set("groupRejected", proposals.rejection);
        Ok(())
    }

    fn call(&mut self, hook: Hook, scene: Scene) -> Result<Output, (Hook, Failure)> {
        match self.plugin.call(hook, self.setup, scene, true) {
            Ok(called) => {
                self.outcome.log.extend(called.log);
                self.outcome.trace.push(HookTrace { hook: hook.name(), reads: called.trace });
                Ok(called.answer)
            }
            Err(failure) => {
                self.outcome.trace.push(HookTrace { hook: hook.name(), reads: failure.trace.clone() });
                Err((hook, failure))
            }
        }
    }

    fn record_membership(&mut self, membership: &Membership) {
        let found = &mut self.outcome.found;
        found.set("group", membership.group.as_deref().map(written_group));
        match &membership.delay {
            Some(Delay::Held(reason)) => found.set("held", reason),
            Some(Delay::Refused(reason)) => found.set("refused", reason),
            None => {}
        }
    }
}

fn written_group(group: &Group) -> WrittenGroup {
    WrittenGroup {
        name: group.name.clone(),
        kind: group.kind.clone(),
        minimum: group.minimum,
        mark: group.mark.pointer.to_string(),
        evicted_together: group.is_evicted_together,
    }
}

fn written_domain(domain: ProposedDomain, cluster: &Cluster) -> WrittenDomain {
    let name_of = |row: &u32| cluster.node(cluster.rows()[*row as usize]).name().to_owned();
    WrittenDomain {
        nodes: domain.rows.iter().map(name_of).collect(),
        name: domain.name,
        at_most: Some(domain.at_most).filter(|&most| most < NO_LIMIT),
    }
}
