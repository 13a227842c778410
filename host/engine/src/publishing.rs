//! Calls a policy that reads what other policies publish.
//!
//! Published values are never kept. The publisher is called again for each reader, about the same batch in the same
//! state, and its reads count as the reader's. So reuse, waking and preemption trials need to know nothing about
//! publishing.

use std::sync::Arc;

use wasched_cluster::{Publication, Published, Scene};
use wasched_sandbox::{Called, Failure, FailureKind, Hook, Output};

use crate::policy::Policy;

/// Calls `hook` of `policy`. `publishers` are the pod's predicates that publish anything, in order.
pub fn call(
    policy: &Policy,
    hook: Hook,
    scene: Scene,
    wants_detail: bool,
    publishers: &[Arc<Policy>],
) -> Result<Called<Output>, Failure> {
    let mut publications = Vec::new();
    let mut sources = Vec::new();
    for key in &policy.plugin.description().needs_published {
        let mut column = None;
        if let Some(publisher) = publishers.iter().find(|other| other.plugin.description().publishes.contains(key)) {
            let wanted = Scene { capacity: None, published: Published::Wanted, ..scene };
            let mut source = publisher.plugin.filter(&publisher.setup, wanted, false).map_err(|failure| {
                FailureKind::Host(format!("{}, which publishes {key}, {}", publisher.name, failure.redacted()))
            })?;
            let given = source.answer.publications.drain(..).find(|given| given.key == *key);
            column = given.and_then(|given| given.column);
            sources.push(source);
        }
        publications.push(Publication { key: key.clone(), column });
    }
    let scene = Scene { published: Published::Given(&publications), ..scene };
    let mut called = policy.plugin.call(hook, &policy.setup, scene, wants_detail)?;
    for source in sources {
        called.reads.join(&source.reads);
        called.independent &= source.independent || !source.reads.saw_batch();
    }
    Ok(called)
}
