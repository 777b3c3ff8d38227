//! Shoal's three programs on a real control plane, seen from outside.

mod access;
mod backends;
mod bad_input;
mod commands;
mod credentials;
mod differential;
mod direct;
mod fallback;
mod handover;
mod hpa;
mod job_fence;
mod job_scene;
mod jobs;
mod load;
mod migration;
mod observability;
mod pauses;
mod refusals;
mod scaling;
mod scene;
mod series;
mod settings;
