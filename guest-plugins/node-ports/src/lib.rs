//! `NodePorts`: no two pods on a node may hold the same host port.

use support::rows::rows_where;
use wasched_sdk::HostPort;
use wasched_sdk::prelude::*;

const ANY_ADDRESS: &str = "0.0.0.0";

support::policy_without_arguments!(NodePorts);

impl Predicate for NodePorts {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let ports = pod.host_ports();
        if ports.is_empty() {
            return Ok(());
        }
        let mut taken = vec![false; nodes.len()];
        for port in &ports {
            holders(port, nodes).zip(&mut taken).for_each(|(held, taken)| *taken |= held);
        }
        let rows = rows_where(taken.into_iter());
        let rejection = Rejection::new("node(s) didn't have free ports for the requested pod ports");
        verdicts.reject(&rows, &rejection.preemption_may_help());
        if wasched_sdk::wants_detail() {
            for port in &ports {
                let address = if port.ip == ANY_ADDRESS { String::new() } else { format!(" on {}", port.ip) };
                let text = format!("host port {}/{}{address} is in use", port.port, port.protocol);
                verdicts.details(&rows_where(holders(port, nodes)), |_| text.clone());
            }
        }
        Ok(())
    }
}

/// For each row, whether a resident holds the port on an address that overlaps with the wanted one.
fn holders(wanted: &HostPort, nodes: &Nodes) -> impl ExactSizeIterator<Item = bool> {
    let count = |address| {
        let query = PodQuery::new(&[]);
        query.with_host_port(&wanted.protocol, wanted.port, address);
        nodes.count_pods(&query)
    };
    let counts = if wanted.ip == ANY_ADDRESS {
        count(None)
    } else {
        count(Some(&wanted.ip)).into_iter().zip(count(Some(ANY_ADDRESS))).map(|(own, any)| own | any).collect()
    };
    counts.into_iter().map(|count| count != 0)
}

export!(NodePorts: Predicate);
