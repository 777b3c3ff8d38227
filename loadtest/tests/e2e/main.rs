//! Shoal's three programs on a real control plane, seen from outside.

mod migration;
mod scaling;
mod scene;
