//! The resolver against one real control plane. Each test has a namespace and a resolver of its own.

mod access;
mod authentication;
mod changes;
mod cloud;
mod environment;
mod fixture;
mod lending;
mod line;
mod vault;
