//! Nest: a guest that runs virtual machines itself needs a host that passes on its virtualization extensions.

use crate::case::Case;
use crate::hosts::{Cure, Hosts, rows_where};
use crate::{keys, values};

const LABELS: [&str; 3] = [keys::VMX, keys::SVM, keys::NESTED];

pub fn check(case: &Case, hosts: &mut Hosts) {
    if !case.guest.nested {
        return;
    }
    let flags = LABELS.map(|key| {
        let flags = case.nodes.label(key).map(|text| text.as_deref().map_or(Ok(false), values::flag));
        hosts.fail_malformed(key, &flags);
        flags
    });
    let rows = rows_where(case.nodes.len(), |row| !flags.iter().any(|flags| matches!(flags.get(row), Ok(true))));
    hosts.fail(rows, "no nested virtualization", Cure::Never, |_| format!("none of {} is \"true\"", LABELS.join(", ")));
}
