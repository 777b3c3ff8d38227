//! Keeps an observer from writing, whatever its code and its RBAC would allow.

use http::{Method, Request};
use tower::filter::{FilterLayer, Predicate};

/// What an installation keeps in its own namespace: membership, the table and the certificate.
const OWN: [&str; 3] = ["leases", "configmaps", "secrets"];

/// In the error of each write that is refused here.
pub const WRITE_REFUSED: &str = "it is a write, and Shoal only observes";

/// Refuses every write but those to Shoal's own objects in the namespace `home`.
pub fn guard<B>(
    home: &str,
) -> FilterLayer<impl Predicate<Request<B>, Request = Request<B>> + Clone + use<B>> {
    let home = home.to_owned();
    FilterLayer::new(move |request: Request<B>| {
        match allows(&home, request.method(), request.uri().path()) {
            true => Ok(request),
            false => Err(WRITE_REFUSED),
        }
    })
}

fn allows(home: &str, method: &Method, path: &str) -> bool {
    let mut scope = path.split('/').skip_while(|part| *part != "namespaces");
    let is_own = scope.nth(1) == Some(home) && scope.next().is_some_and(|it| OWN.contains(&it));
    method == Method::GET || is_own
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_and_shoals_own_objects_get_through() {
        let writes = |path| allows("shoal", &Method::PUT, path);
        assert!(allows("shoal", &Method::GET, "/api/v1/pods"));
        assert!(writes("/api/v1/namespaces/shoal/configmaps/shoal-table"));
        assert!(!writes("/api/v1/namespaces/shop/configmaps/shoal-table"));
        assert!(!writes("/api/v1/namespaces/shoal/serviceaccounts/a/token"));
        assert!(!writes(
            "/apis/keda.sh/v1alpha1/namespaces/shoal/scaledjobs"
        ));
        assert!(!writes("/apis/apiregistration.k8s.io/v1/apiservices/a"));
    }
}
