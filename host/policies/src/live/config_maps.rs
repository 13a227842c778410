//! Tells the controller when a ConfigMap changes, since any ConfigMap may hold a component.

use kube::Client;
use tokio::sync::mpsc;
use wasched_kube::watch::{Delivery, ObjectMeta, Resource, Target, Update, Watcher};

use super::event::Event;

/// Beyond this many updates the watcher waits.
const MAX_QUEUED_UPDATES: usize = 512;

/// Watches the metadata of all ConfigMaps, without caching it. Runs until the controller has ended.
pub async fn follow(client: Client, events: mpsc::Sender<Event>) {
    let (outbox, mut updates) = mpsc::channel::<Delivery<ObjectMeta>>(MAX_QUEUED_UPDATES);
    let target = Target { is_optional: false, ..Target::optional(Resource::new("v1", "ConfigMap")) };
    let _watcher = Watcher::start(client, target, outbox);
    let mut is_listing = false;
    let mut last_error = None;
    while let Some(Delivery { update, .. }) = updates.recv().await {
        let changed = match update {
            Update::Listing => {
                is_listing = true;
                continue;
            }
            Update::Applied(_) if is_listing => continue,
            Update::Applied(metadata) | Update::Deleted(metadata) => Some(metadata.key()),
            // Any ConfigMap may have changed while there was no watch.
            Update::Listed { .. } | Update::Absent { .. } => {
                is_listing = false;
                None
            }
            Update::Watching { .. } => {
                last_error = None;
                continue;
            }
            Update::Failed(_, error) => {
                if last_error.replace(error.code) != Some(error.code) {
                    tracing::warn!(kind = "ConfigMap", %error, "cannot watch; trying again");
                }
                continue;
            }
        };
        if events.send(Event::ConfigMap(changed)).await.is_err() {
            return;
        }
    }
}
