//! Sends what Shoal records about KEDA's objects to the sinks of CloudEventSources.
//!
//! Each process follows the sources and sends its own events, so none passes through another. A
//! source has its own queue and one request in flight: its events keep their order, and a slow sink
//! delays no other.

mod delivery;
mod emitter;
mod event;
mod event_grid;
mod metrics;
mod sink;
mod source;
mod sources;

pub use emitter::{CloudEventArgs, CloudEvents};
pub use source::{Attempt, SourceState};
