//! Certificates from a Secret and from a folder, and what is said when something is missing.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret,
};
use kube::{Api, api::Patch};
use serde_json::json;
use shoal_testbed::{
    Authority, ControlPlane,
    wait::{self, PATIENCE},
    workload::Namespace,
};

use crate::bed::{self, Bed, Coordinator};

fn coordinator(bed: &Bed, name: &str, args: &[&str]) -> Result<Coordinator> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shoal-coordinator"));
    let kubeconfig = bed.plane.kubeconfig_for(name)?;
    bed.spawn(name, command.arg("--kubeconfig").arg(kubeconfig).args(args))
}

/// The certificate that a new connection is shown, if these authorities vouch for it.
async fn handshake(with: &Coordinator, authorities: &[u8]) -> Result<Vec<u8>> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_info(true)
        .resolve("shoal-peer", with.webhook)
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(authorities)?);
    let url = format!("https://shoal-peer:{}/", with.webhook.port());
    let answer = client.build()?.get(url).send().await?;
    let info = answer.extensions().get::<reqwest::tls::TlsInfo>();
    let shown = info.and_then(|info| info.peer_certificate());
    Ok(shown.context("no certificate")?.into())
}

async fn logs(coordinator: &Coordinator, text: &str) -> Result<()> {
    wait::until(format!("{text:?} in the log"), PATIENCE, async || {
        let log = fs::read_to_string(coordinator.process.log_path())?;
        ensure!(log.contains(text), log);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn whoever_trusts_the_published_bundle_never_fails_during_a_rotation() -> Result<()> {
    // Its own, since this coordinator leads.
    let bed = Bed {
        plane: ControlPlane::start(Default::default()).await?,
        authority: Authority::new("unused")?,
    };
    let namespace = Namespace::create(bed.plane.client()?, "shoal").await?;
    let webhooks = Api::<ValidatingWebhookConfiguration>::all(bed.plane.client()?);
    let configuration = json!({"metadata": {"name": "shoal"}, "webhooks": [{
        "name": "idle.shoal.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": "https://localhost/"},
        "sideEffects": "None",
    }]});
    let configuration = serde_json::from_value(configuration)?;
    webhooks.create(&Default::default(), &configuration).await?;
    let bundle = async || {
        let mut stored = webhooks.get("shoal").await?.webhooks.unwrap();
        let bundle = stored.remove(0).client_config.ca_bundle;
        anyhow::Ok(bundle.context("no bundle")?.0)
    };

    let args = [
        "--cert-secret=certs",
        "--issue-cert-for=shoal-coordinator.shoal.svc",
        "--cert-overlap=3s",
        "--webhook-configuration=shoal",
    ];
    let leader = coordinator(&bed, "issuer", &args)?;
    logs(&leader, "not ready: cannot read the Secret certs").await?;
    let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "certs"}});
    namespace.apply(empty).await?;
    leader.wait_for("/readyz", "ok").await?;
    let first = wait::until("a bundle", PATIENCE, bundle).await?;

    let secrets = namespace.api::<Secret>();
    let annotate = async |key: &str, value: &str| {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        secrets.patch("certs", &Default::default(), &patch).await
    };
    let mut shown = BTreeSet::from([handshake(&leader, &first).await?]);
    annotate("shoal.dev/rotate", "now").await?;
    let last = wait::until("the old authority to be retired", PATIENCE, async || {
        let bundle = bundle().await?;
        shown.insert(handshake(&leader, &bundle).await.unwrap());
        let old = String::from_utf8_lossy(&first);
        ensure!(!String::from_utf8_lossy(&bundle).contains(&*old), "trusted");
        Ok(bundle)
    });
    let last = last.await?;
    assert_eq!(shown.len(), 2);
    assert!(handshake(&leader, &first).await.is_err());

    annotate("shoal.dev/format", "2").await?;
    annotate("shoal.dev/rotate", "now").await?;
    logs(&leader, "only a later release can rotate").await?;
    assert_eq!(bundle().await?, last);
    Ok(())
}

#[tokio::test]
async fn a_folder_is_waited_for_and_followed_and_damage_to_it_changes_nothing() -> Result<()> {
    let bed = &bed::shared().await.0;
    let sandbox = bed.plane.sandbox();
    let folder = format!("--cert-dir={}", sandbox.state("late").display());
    let standby = coordinator(bed, "late", &[&folder, "--namespace", bed::STANDBYS])?;
    logs(&standby, "late: tls.crt is missing").await?;

    let mut trusted = String::new();
    for name in ["first", "second"] {
        let authority = Authority::new(name)?;
        let identity = authority.server("shoal", &["shoal-peer"])?;
        trusted = authority.certificate();
        sandbox.write("late/ca.crt", &trusted)?;
        sandbox.write("late/tls.crt", identity.certificate)?;
        sandbox.write("late/tls.key", identity.key)?;
        let shown = async || handshake(&standby, trusted.as_bytes()).await;
        wait::until(format!("the {name} certificate"), PATIENCE, shown).await?;
    }
    sandbox.write("late/tls.key", "damaged")?;
    logs(&standby, "tls.key is not valid PEM").await?;
    handshake(&standby, trusted.as_bytes()).await?;
    standby.wait_for("/readyz", "ok").await
}
