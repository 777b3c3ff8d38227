//! Finds the ready endpoints of the Service that a URL names.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, api::ListParams};
use shoal_backend::{ConfigError, ErrorKind, ReadError};
use url::Url;

const MAX_ENDPOINTS: usize = 1000;
/// Slices are rarely full, and a dual-stack Service has two for every one.
const MAX_SLICES: u32 = 200;

pub(super) struct Service {
    name: String,
    namespace: String,
    port: u16,
    /// The scheme's, for endpoints that do not have `port`.
    default_port: u16,
}

impl Service {
    pub fn of(url: &Url) -> Result<Self, ConfigError> {
        // These go into a path and a label selector.
        let is_label = |text: &&str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
            (1..=63).contains(&text.len()) && text.chars().all(allowed)
        };
        let mut labels = url.domain().unwrap_or_default().split('.');
        let mut next = || labels.next().filter(is_label);
        let (name, namespace) = next().zip(next()).ok_or_else(|| {
            ConfigError::new(
                "with `aggregateFromKubeServiceEndpoints`, the host of `url` must start with \
                 service.namespace",
            )
        })?;
        let default_port = if url.scheme() == "https" { 443 } else { 80 };
        Ok(Self {
            name: name.into(),
            namespace: namespace.into(),
            port: url.port().unwrap_or(default_port),
            default_port,
        })
    }

    /// The Service's name in DNS, if `url` only begins like it, as `api.example.com` does.
    pub fn other_name(&self, url: &Url) -> Option<String> {
        let own = format!("{}.{}", self.name, self.namespace);
        let rest = url
            .domain()
            .unwrap_or_default()
            .trim_end_matches('.')
            .strip_prefix(&own);
        let is_own = matches!(rest, Some("" | ".svc" | ".svc.cluster.local"));
        (!is_own).then(|| format!("{own}.svc"))
    }

    /// At least one address, and one for each pod.
    pub async fn endpoints(&self, kube: &kube::Client) -> Result<Vec<SocketAddr>, ReadError> {
        let selector = format!("kubernetes.io/service-name={}", self.name);
        let slices = Api::<EndpointSlice>::namespaced(kube.clone(), &self.namespace)
            .list(&ListParams::default().labels(&selector).limit(MAX_SLICES))
            .await
            .map_err(|error| match error {
                kube::Error::Api(status) => ReadError::new(
                    ErrorKind::Status(status.code),
                    format!("cannot list the endpoints of {self}: {}", status.message),
                ),
                other => ReadError::transport("the Kubernetes API", &other),
            })?;

        // An endpoint may be in two slices for a moment, and in a dual-stack Service it always is.
        let mut ready: BTreeMap<_, _> = slices.iter().flat_map(|slice| self.ready(slice)).collect();
        if ready.keys().any(IpAddr::is_ipv4) {
            ready.retain(|address, _| address.is_ipv4());
        }
        let has_more = slices
            .metadata
            .continue_
            .is_some_and(|token| !token.is_empty());
        if has_more || ready.len() > MAX_ENDPOINTS {
            let message =
                format!("{self} has over {MAX_ENDPOINTS} endpoints or {MAX_SLICES} slices");
            return Err(ReadError::new(ErrorKind::TooLarge, message));
        }
        if ready.is_empty() {
            let message = format!("{self} has no ready endpoints");
            return Err(ReadError::new(ErrorKind::Empty, message));
        }
        Ok(ready.into_iter().map(SocketAddr::from).collect())
    }

    fn ready(&self, slice: &EndpointSlice) -> impl Iterator<Item = (IpAddr, u16)> {
        let mut ports = slice.ports.iter().flatten();
        let has_port = ports.any(|port| port.port == Some(self.port.into()));
        let port = if has_port {
            self.port
        } else {
            self.default_port
        };
        slice
            .endpoints
            .iter()
            .filter(|endpoint| {
                endpoint.conditions.as_ref().and_then(|all| all.ready) != Some(false)
            })
            .filter_map(move |endpoint| Some((endpoint.addresses.first()?.parse().ok()?, port)))
    }
}

impl std::fmt::Display for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the Service {}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use shoal_testbed::{ControlPlane, workload::Namespace};

    use super::*;

    /// Addresses are only listed here, never called: a real API server takes no loopback ones.
    #[tokio::test]
    async fn each_ready_pod_of_the_named_service_is_selected_once() {
        let plane = ControlPlane::start(Default::default()).await.unwrap();
        let kube = plane.client().unwrap();
        let shop = Namespace::create(kube.clone(), "shop").await.unwrap();
        let slice = async |name: &str, service: &str, family: &str, endpoints: Value| {
            let manifest = json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
                "addressType": family,
                "ports": [{"port": 8080}],
                "endpoints": endpoints,
            });
            shop.apply(manifest).await.unwrap();
        };
        let pod = |address: &str, ready: Option<bool>| json!({"addresses": [address], "conditions": {"ready": ready}});
        let (one, two) = (pod("192.0.2.1", Some(true)), pod("192.0.2.2", None));
        let (unready, six) = (
            pod("192.0.2.3", Some(false)),
            pod("2001:db8::1", Some(true)),
        );
        slice("a", "api", "IPv4", json!([one, unready])).await;
        slice("b", "api", "IPv4", json!([one, two])).await;
        slice("c", "api", "IPv6", json!([six])).await;
        slice("d", "modern", "IPv6", json!([six])).await;
        slice("e", "starting", "IPv4", json!([unready])).await;
        let crowd = |from: u32| {
            (from..from + 600)
                .map(|n| pod(&format!("2001:db8::{n}"), None))
                .collect()
        };
        slice("f", "huge", "IPv6", crowd(1000)).await;
        slice("g", "huge", "IPv6", crowd(2000)).await;

        for (url, expected) in [
            (
                "http://api.shop.svc.cluster.local:8080",
                "[192.0.2.1:8080, 192.0.2.2:8080]",
            ),
            ("https://api.shop:9000", "[192.0.2.1:443, 192.0.2.2:443]"),
            ("http://modern.shop:8080", "[[2001:db8::1]:8080]"),
            (
                "http://starting.shop",
                "the Service shop/starting has no ready endpoints",
            ),
            (
                "http://api.default",
                "the Service default/api has no ready endpoints",
            ),
            (
                "http://huge.shop",
                "the Service shop/huge has over 1000 endpoints or 200 slices",
            ),
        ] {
            let service = Service::of(&url.parse().unwrap()).unwrap();
            let found = match service.endpoints(&kube).await {
                Ok(addresses) => format!("{addresses:?}"),
                Err(error) => error.to_string(),
            };
            assert_eq!(found, expected);
        }
    }
}
