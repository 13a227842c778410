//! A semaphore that is fair between named parties, such as namespaces.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

/// Each party holds or queues for one permit at a time, so parties take turns however many requests each of them makes.
pub struct FairSemaphore {
    permits: Arc<Semaphore>,
    parties: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

/// A permit, which is released when it is dropped.
pub struct Permit {
    _permit: OwnedSemaphorePermit,
    _party: OwnedMutexGuard<()>,
}

impl FairSemaphore {
    pub fn new(permits: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(permits)), parties: Mutex::default() }
    }

    pub async fn enter(&self, party: &str) -> Permit {
        let mut parties = self.parties.lock().await;
        parties.retain(|_, queue| queue.strong_count() > 0);
        let queue = parties.get(party).and_then(Weak::upgrade).unwrap_or_default();
        parties.insert(party.to_owned(), Arc::downgrade(&queue));
        drop(parties);
        let party = queue.lock_owned().await;
        Permit {
            _permit: self.permits.clone().acquire_owned().await.expect("the semaphore is never closed"),
            _party: party,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_party_that_asks_much_delays_another_by_one_turn() {
        let semaphore = FairSemaphore::new(1);
        let order = Mutex::new(String::new());
        let work = async |party: &str| {
            let _permit = semaphore.enter(party).await;
            order.lock().await.push_str(party);
            tokio::task::yield_now().await;
        };
        futures::future::join_all(["a", "a", "a", "a", "b", "c", "b"].map(work)).await;
        assert_eq!(*order.lock().await, "abcabaa");
    }
}
