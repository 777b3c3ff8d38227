//! Who sees whose Secrets, and what happens when the API server says no.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    core::v1::Secret,
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::Api;
use serde_json::json;
use shoal_testbed::{
    wait::{self, PATIENCE},
    workload::Namespace,
};

use crate::fixture::*;

/// A namespace with a Secret `db` whose password is the namespace's name, and `auth` to use it.
async fn tenant(name: &str) -> Result<Namespace> {
    let ns = namespace(name).await?;
    let db = secret("db", json!({"password": name}));
    apply(&ns, [db, authentication("auth", password_from("db"))]).await?;
    Ok(ns)
}

#[tokio::test]
async fn a_namespace_sees_only_its_own_secrets() -> Result<()> {
    let (red, blue) = (tenant("red").await?, tenant("blue").await?);
    let shard = Shard::start(&[]).await?;
    let [mut one, mut two] = [&red, &blue].map(|ns| shard.object(ns).auth("auth"));
    assert_eq!(one.values().await?, password("red"));
    assert_eq!(two.values().await?, password("blue"));

    for (at, name) in ["../../red/secrets/db", "db?x", "%2e%2e", ""]
        .iter()
        .enumerate()
    {
        let auth = format!("path-{at}");
        blue.apply(authentication(&auth, password_from(name)))
            .await?;
        let resolved = shard.object(&blue).auth(&auth).resolve().await?;
        assert!(resolved.credentials.auth.is_empty());
        let gap = format!("Secret {name:?} is not a valid name");
        assert_eq!(resolved.gaps, [gap]);
    }
    Ok(())
}

#[tokio::test]
async fn restricted_access_gives_a_namespace_no_secret_of_its_own_or_shoals() -> Result<()> {
    let (home, ns) = (
        tenant("restricted-home").await?,
        tenant("restricted").await?,
    );
    let env = json!({"envFrom": [{"secretRef": {"name": "db"}}]});
    ns.apply(deployment([env])).await?;
    apply_cluster_authentication("restricted", password_from("db")).await?;
    let shard = Shard::start(&["--restrict-secret-access", "--namespace", home.name()]).await?;

    let mut shared = shard.object(&ns).cluster_auth("restricted");
    assert_eq!(shared.values().await?, password("restricted-home"));
    let mut own = shard.object(&ns).auth("auth").env(&["password"]);
    assert_eq!(own.values().await?, json!({}));
    let gaps = [
        r#"Secret "db" is not read, since Secret access is restricted to the namespace "restricted-home" by the chart value permissions.operator.restrict.secret"#,
        r#"container "c0" has no variable "password""#,
    ];
    assert_eq!(own.resolve().await?.gaps, gaps);

    home.apply(secret("db", password("new"))).await?;
    assert_eq!(shared.told().await?.values().await?, password("new"));
    for call in shard.line.calls() {
        let elsewhere = !call.path.contains("/restricted-home/");
        assert!(!(elsewhere && call.path.contains("/secrets")), "{call:?}");
    }
    Ok(())
}

#[tokio::test]
async fn only_watched_namespaces_and_that_of_cluster_objects_are_watched() -> Result<()> {
    let (home, ns) = (tenant("watched-home").await?, tenant("watched").await?);
    apply_cluster_authentication("watched", password_from("db")).await?;
    let flags = [
        "--watch-namespace=watched",
        "--cluster-object-namespace=watched-home",
    ];
    let shard = Shard::start(&flags).await?;
    let shared = shard.object(&ns).cluster_auth("watched");
    for (mut object, owner) in [(shared, &home), (shard.object(&ns).auth("auth"), &ns)] {
        assert_eq!(object.values().await?, password(owner.name()));
        owner.apply(secret("db", password("new"))).await?;
        assert_eq!(object.told().await?.values().await?, password("new"));
    }
    for call in shard.line.calls() {
        let allowed = ["/namespaces/watched", "/clustertriggerauthentications"];
        assert!(allowed.iter().any(|p| call.path.contains(p)), "{call:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_forbidden_read_is_an_error_and_a_forbidden_watch_only_delays_changes() -> Result<()> {
    let ns = tenant("forbidden").await?;
    let rbac = "rbac.authorization.k8s.io";
    let version = format!("{rbac}/v1");
    let rules = json!([
        {"apiGroups": ["keda.sh"], "resources": ["triggerauthentications"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["db"], "verbs": ["get"]},
    ]);
    let subjects = json!([{"kind": "User", "name": "getter", "apiGroup": rbac}]);
    let mut binding = manifest(&version, "RoleBinding", "get", "subjects", subjects);
    binding["roleRef"] = json!({"kind": "Role", "name": "get", "apiGroup": rbac});
    let optional = json!({"envFrom": [{"secretRef": {"name": "hidden", "optional": true}}]});
    let role = manifest(&version, "Role", "get", "rules", rules);
    apply(&ns, [role, binding]).await?;
    let plane = plane().await?;
    let getter = plane.authorities().cluster.client("getter", None)?;
    let shard = Shard::new(plane.client_as(&getter).await?, &[])?;
    shard.run();

    let mut object = shard.object(&ns).auth("auth");
    wait::until("the role to take effect", PATIENCE, async || {
        ensure!(object.values().await? == password("forbidden"));
        Ok(())
    })
    .await?;
    ns.apply(secret("db", password("new"))).await?;
    skip(Duration::from_secs(30)).await;
    assert_eq!(object.values().await?, password("new"));

    let pod = serde_json::from_value(json!({"containers": [optional]}))?;
    let mut job = shard.object(&ns).env(&["X"]);
    let error = job.resolve_in(shoal_credentials::Pod::Template(&pod)).await;
    let error = error.unwrap_err();
    let expected = r#"cannot read Secret "hidden": secrets "hidden" is forbidden"#;
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(!error.is_transient());
    Ok(())
}

#[tokio::test]
async fn only_secrets_with_allowed_names_are_read_and_they_are_followed_by_name() -> Result<()> {
    let (home, ns) = (tenant("named-home").await?, tenant("named").await?);
    apply_cluster_authentication("named", password_from("db")).await?;
    let manifests = [
        secret("private", password("private")),
        authentication("private", password_from("private")),
        authentication("later", password_from("later")),
    ];
    apply(&ns, manifests).await?;

    // The chart's rules, under which a watch of all Secrets is refused.
    let (plane, rbac) = (plane().await?, "rbac.authorization.k8s.io");
    let (version, reads) = (format!("{rbac}/v1"), ["get", "list", "watch"]);
    let rules = json!([
        {"apiGroups": ["keda.sh"], "resources": ["*"], "verbs": reads},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["db", "later"], "verbs": reads},
    ]);
    let role = manifest(&version, "ClusterRole", "named", "rules", rules);
    let subjects = json!([{"kind": "User", "name": "named", "apiGroup": rbac}]);
    let mut binding = manifest(
        &version,
        "ClusterRoleBinding",
        "named",
        "subjects",
        subjects,
    );
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "named", "apiGroup": rbac});
    let params = Default::default();
    Api::<ClusterRole>::all(plane.client()?)
        .create(&params, &serde_json::from_value(role)?)
        .await?;
    Api::<ClusterRoleBinding>::all(plane.client()?)
        .create(&params, &serde_json::from_value(binding)?)
        .await?;
    let user = plane.authorities().cluster.client("named", None)?;
    let client = plane.client_as(&user).await?;
    let secrets = Api::<Secret>::namespaced(client.clone(), ns.name());
    wait::until("the role to take effect", PATIENCE, async || {
        Ok(secrets.get("db").await?)
    })
    .await?;
    let flags = ["--secret-names=db,later", "--namespace", home.name()];
    let shard = Shard::new(client, &flags)?;
    shard.run();

    let gaps = shard.object(&ns).auth("private").resolve().await?.gaps;
    assert!(gaps[0].contains("namesAllowList (--secret-names) lacks it"));
    assert_eq!(shard.line.count("secrets/private"), 0);

    let mut later = shard.object(&ns).auth("later");
    assert_eq!(later.values().await?, json!({}));
    let shared = shard.object(&ns).cluster_auth("named");
    for (mut object, owner) in [(shared, &home), (shard.object(&ns).auth("auth"), &ns)] {
        assert_eq!(object.values().await?, password(owner.name()));
        owner.apply(secret("db", password("new"))).await?;
        assert_eq!(object.told().await?.values().await?, password("new"));
    }
    ns.apply(secret("later", password("made"))).await?;
    assert_eq!(later.told().await?.values().await?, password("made"));
    Ok(())
}

#[tokio::test]
async fn an_outage_is_an_error_and_its_end_is_announced() -> Result<()> {
    let (ns, shard) = (tenant("outage").await?, Shard::start(&[]).await?);
    shard.line.set_down(true);
    let mut object = shard.object(&ns).auth("auth");
    let error = object.resolve().await.unwrap_err();
    let expected = r#"cannot read TriggerAuthentication "auth": out of order"#;
    assert_eq!(error.to_string(), expected);
    assert!(error.is_transient());

    shard.line.set_down(false);
    assert_eq!(object.told().await?.values().await?, password("outage"));
    Ok(())
}
