//! The one control plane that the tests of this binary share.

use kube::Client;
use shoal_backend::{Backends, Settings};
use shoal_testbed::{ControlPlane, control_plane::Options, workload::Namespace};
use tokio::sync::OnceCell;

use crate::spec;

pub async fn plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = || ControlPlane::start(Options::default());
    PLANE.get_or_try_init(start).await.unwrap()
}

/// A new namespace. Each test takes names of its own.
pub async fn namespace(name: &str) -> Namespace {
    let client = plane().await.client().unwrap();
    Namespace::create(client, name).await.unwrap()
}

/// Backends that read the cluster as its administrator.
pub async fn backends() -> Backends {
    backends_with(plane().await.client().unwrap())
}

pub fn backends_with(client: Client) -> Backends {
    let settings = Settings {
        kube: Some(client),
        ..spec::settings()
    };
    Backends::new(settings).unwrap()
}
