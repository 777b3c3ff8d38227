//! What is wrong with an object, as far as the object alone can tell. The webhook and
//! `kubectl shoal check` both go by these rules.
//!
//! What KEDA refuses is a [`Refusal`]. All else is let in, with [`remarks`].

pub mod authentication;
pub mod event_source;
mod refusal;
pub mod remarks;
pub mod scaled;

pub use refusal::Refusal;
