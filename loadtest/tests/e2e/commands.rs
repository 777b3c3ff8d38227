//! `shoal-loadtest up` and `demo`, run as people run them, and the examples.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use shoal_testbed::{CountingBackend, Sandbox, Signal, tools, wait::PATIENCE, workload::Namespace};

use crate::scene::{assert_says, until};

const LOADTEST: &str = env!("CARGO_BIN_EXE_shoal-loadtest");

#[tokio::test]
async fn up_serves_every_example_and_leaves_no_process_behind() -> Result<()> {
    let sandbox = Sandbox::temporary()?;
    let dir = sandbox.state("cluster");
    let up = sandbox.spawn(
        "up",
        Command::new(LOADTEST)
            .args(["up", "--shards", "2", "--dir"])
            .arg(&dir),
    )?;
    sandbox
        .supervise(until("the cluster to be ready", async || {
            Ok(fs::metadata(dir.join("ready"))?)
        }))
        .await?;
    let kubeconfig = Kubeconfig::read_from(dir.join("kubeconfig"))?;
    let client = Client::try_from(
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?,
    )?;
    apply_examples(&Namespace::create(client, "examples").await?).await?;

    let mut pids = Vec::new();
    for name in [
        "operator-0",
        "operator-1",
        "adapter",
        "coordinator",
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
    ] {
        pids.push(Path::new("/proc").join(fs::read_to_string(dir.join("pids").join(name))?.trim()));
    }
    assert!(pids.iter().all(|pid| pid.exists()));
    up.signal(Signal::TERM)?;
    assert!(up.exited(PATIENCE).await?.success());
    assert_eq!(pids.iter().find(|pid| pid.exists()), None);
    Ok(())
}

const HOSTED: [&str; 4] = [
    "type: aws-",
    "type: azure-",
    "type: gcp-storage",
    "type: datadog",
];

async fn apply_examples(namespace: &Namespace) -> Result<()> {
    // No pod runs, so the Services of the examples lead here instead.
    let backend = CountingBackend::start()?;
    let local = backend.url().replace("http://", "");
    let mut kinds = Vec::new();
    for file in Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../examples")
        .read_dir()?
    {
        let text = fs::read_to_string(file?.path())?;
        // A running operator would call the real services. The plugin's tests check these files.
        let is_hosted = HOSTED.iter().any(|kind| text.contains(kind));
        let hosts = text
            .split([' ', '/', '"', '\n'])
            .filter(|word| word.contains(".default.svc") || word.ends_with(".invalid"));
        let text = hosts.fold(text.clone(), |text, host| text.replace(host, &local));
        for manifest in serde_saphyr::from_multiple::<Value>(&text)? {
            let triggers = manifest["spec"]["triggers"]
                .as_array()
                .into_iter()
                .flatten();
            kinds.extend(triggers.filter_map(|trigger| trigger["type"].as_str().map(String::from)));
            if !is_hosted {
                namespace.apply(manifest).await?;
            }
        }
    }
    let reference = include_str!("../../../docs/triggers/tested.md");
    let documented: Vec<_> = reference
        .lines()
        .filter_map(|line| line.strip_prefix("| [`")?.split('`').next())
        .collect();
    assert!(documented.len() >= 12, "{documented:?}");
    for kind in documented {
        assert!(
            kinds.iter().any(|used| used == kind),
            "no example has {kind}"
        );
    }

    for object in namespace.scaled_objects().list(&Default::default()).await? {
        let name = object.metadata.name.unwrap_or_default();
        until(format!("{name} to pass its checks"), async || {
            let ready = namespace.condition(&name, "Ready").await?;
            ensure!(
                ["ScaledObjectReady", "TriggerError", "PartialTriggerError"]
                    .contains(&&*ready.reason),
                "{ready:?}"
            );
            Ok(())
        })
        .await?;
    }
    for (name, replicas) in [("reports", 2), ("frontend-cache", 2), ("web", 0)] {
        namespace.wait_for_replicas(name, replicas).await?;
    }
    until("the encoder's Jobs", async || {
        let jobs = namespace
            .api::<k8s_openapi::api::batch::v1::Job>()
            .list(&Default::default())
            .await?;
        ensure!(jobs.items.len() == 3, "{} Jobs", jobs.items.len());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_demo_runs_to_its_end() -> Result<()> {
    tools::PROMETHEUS.path().await?;
    let sandbox = Sandbox::temporary()?;
    let demo = sandbox.spawn("demo", Command::new(LOADTEST).arg("demo"))?;
    let status = demo.exited(Duration::from_secs(600)).await?;
    let story = fs::read_to_string(demo.log_path())?;
    assert!(status.success(), "{story}");
    assert_says(&story, &["operator-", "MiB"]);
    Ok(())
}
