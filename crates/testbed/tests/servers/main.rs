//! The testbed against the real servers that it starts.

mod control_plane;
mod prometheus;
mod sandbox;
