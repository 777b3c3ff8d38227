//! What a caller asks the resolver for.

use k8s_openapi::api::core::v1::PodSpec;
use kube::core::ApiResource;
use shoal_api::AuthenticationRef;

/// Whose variables a trigger sees.
#[derive(Clone, Copy)]
pub enum Pod<'a> {
    /// A ScaledObject's target, which is read only if a variable is needed.
    Workload {
        resource: &'a ApiResource,
        name: &'a str,
    },
    /// A ScaledJob's pod.
    Template(&'a PodSpec),
}

/// What one trigger refers to.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub namespace: &'a str,
    pub pod: Pod<'a>,
    /// `envSourceContainerName`.
    pub container: Option<&'a str>,
    pub authentication: Option<&'a AuthenticationRef>,
    /// The container's variables that the trigger reads.
    pub env_names: &'a [&'a str],
}
