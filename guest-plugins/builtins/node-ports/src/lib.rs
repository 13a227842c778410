//! `NodePorts`: no two pods on a node may hold the same host port.

use serde::Deserialize;
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

const ANY_ADDRESS: &str = "0.0.0.0";

/// The JSON Pointers to the ports of one list of containers.
struct Containers {
    /// This is read first, since most pods have no host port and can then share an answer.
    host_ports: &'static str,
    ports: &'static str,
    /// Of init containers only sidecars count, since the others do not keep running.
    restart_policies: Option<&'static str>,
}

const CONTAINERS: [Containers; 2] = [
    Containers {
        host_ports: "/spec/initContainers/*/ports/*/hostPort",
        ports: "/spec/initContainers/*/ports",
        restart_policies: Some("/spec/initContainers/*/restartPolicy"),
    },
    Containers {
        host_ports: "/spec/containers/*/ports/*/hostPort",
        ports: "/spec/containers/*/ports",
        restart_policies: None,
    },
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    #[serde(rename = "hostPort")]
    number: u16,
    #[serde(rename = "hostIP")]
    address: String,
    protocol: String,
}

/// The ports of each container.
type Ports = Vec<Option<Vec<Port>>>;
/// The restart policy of each container.
type Policies = Vec<Option<String>>;

support::policy_without_arguments!(NodePorts);

impl Describer for NodePorts {
    fn describe(&self, description: &Description) {
        description.name("NodePorts");
    }
}

impl Predicate for NodePorts {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let wanted = wanted_by(pod)?;
        if wanted.is_empty() {
            return Ok(());
        }
        let mut conflicts = Vec::new();
        for containers in &CONTAINERS {
            conflicts.extend(containers.conflicts(&wanted, nodes)?);
        }
        conflicts.sort_unstable();
        conflicts.dedup();

        let mut rows: Vec<u32> = conflicts.iter().map(|&(row, _)| row).collect();
        rows.dedup();
        let rejection = Rejection::new("node(s) didn't have free ports for the requested pod ports");
        verdicts.reject(&rows, &rejection.preemption_may_help());
        for (row, port) in conflicts {
            verdicts.details(&[row], |_| wanted[port].in_use());
        }
        Ok(())
    }
}

fn wanted_by(pod: &Pod) -> Result<Vec<Port>> {
    let mut wanted = Vec::new();
    for containers in CONTAINERS.iter().filter(|containers| pod.field(containers.host_ports).is_some()) {
        let policies = containers.restart_policies.map(|pointer| pod.json::<Policies>(pointer)).transpose()?;
        for (container, ports) in pod.json::<Ports>(containers.ports)?.into_iter().flatten().enumerate() {
            if policies.as_ref().is_none_or(|policies| is_sidecar(policies.as_ref(), container)) {
                wanted.extend(ports.into_iter().flatten().filter(|port| port.number != 0));
            }
        }
    }
    Ok(wanted)
}

fn is_sidecar(policies: Option<&Policies>, container: usize) -> bool {
    policies.and_then(|policies| policies.get(container)?.as_deref()) == Some("Always")
}

impl Containers {
    /// Each row on which a resident holds a wanted port, with that port's index.
    fn conflicts(&self, wanted: &[Port], nodes: &Nodes) -> Result<Vec<(u32, usize)>> {
        let query = PodQuery::new(&[]);
        query.with_field(self.host_ports, true);
        let residents = nodes.residents(&query);
        let ports = residents.text(self.ports);
        // For each distinct list of ports: pairs of a container's index and the index of a wanted port that it holds.
        let mut clashes = vec![Vec::new(); ports.values().len()];
        for (clashes, json) in clashes.iter_mut().zip(ports.values()) {
            let ports: Ports = serde_json::from_str(json.as_deref().unwrap_or("[]"))
                .map_err(|error| format!("a resident's {}: {error}", self.ports))?;
            for (container, held) in ports.iter().enumerate() {
                let is_held = |&port: &usize| held.iter().flatten().any(|held| held.overlaps(&wanted[port]));
                clashes.extend((0..wanted.len()).filter(is_held).map(|port| (container, port)));
            }
        }
        if clashes.iter().all(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let policies = self.restart_policies.map(|pointer| residents.text(pointer).json::<Policies>());
        let mut conflicts = Vec::new();
        for (resident, (row, &list)) in residents.parents().into_iter().zip(ports.index()).enumerate() {
            let policies = policies.as_ref().map(|column| column.get(resident).iter().flatten().next());
            let runs = |container| policies.is_none_or(|policies| is_sidecar(policies, container));
            for &(container, port) in &clashes[list as usize] {
                if runs(container) {
                    conflicts.push((row, port));
                }
            }
        }
        Ok(conflicts)
    }
}

impl Port {
    fn protocol(&self) -> &str {
        if self.protocol.is_empty() { "TCP" } else { &self.protocol }
    }

    /// `None` for every address of the node.
    fn address(&self) -> Option<&str> {
        Some(self.address.as_str()).filter(|&address| !address.is_empty() && address != ANY_ADDRESS)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol() == other.protocol()
            && self.address().zip(other.address()).is_none_or(|(own, other)| own == other)
    }

    fn in_use(&self) -> String {
        let address = self.address().map(|address| format!(" on {address}")).unwrap_or_default();
        format!("host port {}/{}{address} is in use", self.number, self.protocol())
    }
}

export!(NodePorts: Predicate, Describer);
