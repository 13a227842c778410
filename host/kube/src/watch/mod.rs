//! Lists and watches one kind of object, like client-go's reflector.
//!
//! The cluster's mirror, the policy objects and the ConfigMaps that hold components are all followed by a [`Watcher`].
//! They differ in how an object's JSON is decoded, which is [`Decode`]. Nothing is stored here: the caller receives
//! each [`Update`] and keeps what it needs.

mod decode;
mod discovery_poller;
mod list;
mod page;
mod resource;
mod stream;
#[cfg(test)]
mod tests;
mod update;
mod watcher;

pub use self::decode::{Decode, ObjectMeta};
pub use self::discovery_poller::DiscoveryPoller;
pub(crate) use self::list::for_each_page;
pub use self::list::{List, list, list_if_served, list_kind};
pub use self::resource::Resource;
pub use self::update::{Delivery, Update, Verb};
pub use self::watcher::{Target, Watcher};
