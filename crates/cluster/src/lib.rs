//! Shoal's way of talking to the Kubernetes API server: every call is rate-limited and has a
//! deadline, and watches keep nothing.

mod client;
mod connections;
mod error;
pub mod events;
pub mod identity;
pub mod keda;
mod key;
mod labeller;
pub mod lease;
mod observer;
mod pages;
mod permissions;
mod scope;
mod slot_watches;
mod streamed;
mod stuck;
pub mod table;
mod throttle;
mod unparsed;
mod watch;

pub use client::{CALL_LIMIT, Cluster, ClusterArgs, within};
pub use error::{Error, OrMissing};
pub use key::{Key, digest, is_name};
pub use labeller::{Labeller, Sharded};
pub use observer::WRITE_REFUSED;
pub use pages::paged;
pub use permissions::{Need, Permissions};
pub use slot_watches::{SlotWatches, Unlabelled};
pub use streamed::Collector;
pub use stuck::watch_health;
pub use throttle::Priority;
pub use unparsed::{Metadata, ParseError, Unparsed, parse};
pub use watch::{Change, Cursor, Listing, Watchable, watch, watch_named};
