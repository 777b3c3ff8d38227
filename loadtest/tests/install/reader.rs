//! Reads metrics through the API server without pause, as the HPA controller would.

use std::time::Duration;

use anyhow::Result;
use kube::{Client, api::ListParams, core::Request};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::shop;

const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct Readings {
    pub right: usize,
    pub wrong: Vec<String>,
    pub failed: Vec<String>,
}

#[derive(Default)]
pub struct Reader(watch::Sender<Readings>);

impl Reader {
    pub async fn run(&self, client: &Client) -> ! {
        loop {
            for (name, expected) in shop::steady() {
                let answer = read(client, &name).await;
                self.0.send_modify(|readings| match answer {
                    Ok(value) if value == json!(expected.to_string()) => readings.right += 1,
                    Ok(value) => readings.wrong.push(format!("{name}: {value}")),
                    Err(error) => readings.failed.push(format!("{name}: {error}")),
                });
                sleep(PAUSE).await;
            }
        }
    }

    /// What was read since the last call, after one more round of every object.
    pub async fn take(&self) -> Readings {
        let mut changes = self.0.subscribe();
        for _ in shop::steady() {
            changes.changed().await.unwrap();
        }
        self.0.send_replace(Readings::default())
    }
}

async fn read(client: &Client, name: &str) -> Result<Value> {
    let namespace = shop::NAMESPACE;
    let metrics = format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}");
    let selected = ListParams::default().labels(&format!("scaledobject.keda.sh/name={name}"));
    let request = Request::new(format!("{metrics}/s0-prometheus")).list(&selected)?;
    let list: Value = client.request(request).await?;
    Ok(list["items"][0]["value"].clone())
}
