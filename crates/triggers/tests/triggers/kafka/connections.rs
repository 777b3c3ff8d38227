//! How many connections triggers hold, and how they follow a cluster that changes.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use shoal_backend::{Backends, ErrorKind, ReadError, Scaler, Settings};
use shoal_testbed::{
    Kafka,
    kafka::{Listener, USER},
    wait::{self, PATIENCE},
};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use super::{counting, fill, heals, plaintext};
use crate::spec::{Spec, backends, settings, value};

/// Two brokers, for one test at a time.
async fn cluster() -> MutexGuard<'static, Kafka> {
    static CLUSTER: OnceCell<Mutex<Kafka>> = OnceCell::const_new();
    let start = async || Mutex::new(Kafka::start(2).await.unwrap());
    let kafka = CLUSTER.get_or_init(start).await.lock().await;
    kafka.resume().await.unwrap();
    holds(&kafka, 0).await;
    kafka
}

fn connections(kafka: &Kafka) -> BTreeSet<u16> {
    kafka.connections(std::process::id()).unwrap()
}

async fn holds(kafka: &Kafka, count: usize) {
    wait::until(format!("{count} connections"), PATIENCE, async || {
        let open = connections(kafka);
        anyhow::ensure!(open.len() == count, "{open:?}");
        Ok(())
    })
    .await
    .unwrap();
}

/// 200 triggers, each with a group of its own.
fn fleet(spec: &Spec, backends: &Backends) -> Vec<Box<dyn Scaler>> {
    let member = |n| spec.clone().with("consumerGroup", &format!("group-{n}"));
    (0..200).map(|n| member(n).scaler_on(backends)).collect()
}

async fn read_all(fleet: &[Box<dyn Scaler>]) -> Vec<Result<f64, ReadError>> {
    join_all(fleet.iter().map(|scaler| value(&**scaler))).await
}

#[tokio::test]
async fn two_hundred_triggers_hold_one_connection_to_each_broker() {
    let (kafka, backends) = (cluster().await, backends());
    fill(&kafka, "fleet", &[200, 200]).await;
    for n in 0..200 {
        kafka
            .commit(&format!("group-{n}"), "fleet", n % 2, n.into())
            .await
            .unwrap();
    }
    let healthy = fleet(&counting(&plaintext(&kafka), "fleet"), &backends);
    let values: Vec<_> = read_all(&healthy)
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(values, Vec::from_iter((0..200).map(|n| f64::from(400 - n))));
    let open = connections(&kafka);
    assert_eq!(open.len(), 2);

    let lost = fleet(&counting(&plaintext(&kafka), "absent"), &backends);
    let refused =
        counting(&kafka.servers(Listener::Sasl), "fleet").login("scram_sha256", USER, "wrong");
    let refused = fleet(&refused, &backends);
    for _ in 0..2 {
        for (fleet, kind) in [(&lost, ErrorKind::Reply), (&refused, ErrorKind::Auth)] {
            for read in read_all(fleet).await {
                assert_eq!(read.unwrap_err().kind(), kind);
            }
        }
    }
    holds(&kafka, 2).await;
    assert_eq!(connections(&kafka), open);

    drop((healthy, lost, refused));
    holds(&kafka, 0).await;
    assert_eq!(backends.open(), 0);
}

#[tokio::test]
async fn idle_connections_close_and_reopen() {
    let kafka = cluster().await;
    fill(&kafka, "idle", &[3, 4]).await;
    let idle_timeout = Duration::from_millis(200);
    let backends = Backends::new(Settings {
        idle_timeout,
        ..settings()
    })
    .unwrap();
    let scaler = counting(&plaintext(&kafka), "idle").scaler_on(&backends);
    for _ in 0..2 {
        assert_eq!(value(&*scaler).await.unwrap(), 7.0);
        holds(&kafka, 0).await;
    }
}

#[tokio::test]
async fn triggers_follow_moves_and_outlast_a_restart() {
    let (kafka, backends) = (cluster().await, backends());
    fill(&kafka, "moving", &[9]).await;
    kafka.commit("moving", "moving", 0, 2).await.unwrap();
    let spec = counting(&plaintext(&kafka), "moving");
    let scaler = spec.scaler_on(&backends);
    for broker in [0, 1, 0] {
        kafka.move_partition("moving", 0, broker).await.unwrap();
        kafka.move_coordinator(broker).await.unwrap();
        assert_eq!(value(&*scaler).await.unwrap(), 7.0);
    }

    // A trigger whose only bootstrap server stops carries on with the broker that it has met.
    let servers = plaintext(&kafka);
    let lonely = counting(servers.split(',').nth(1).unwrap(), "moving").scaler_on(&backends);
    assert_eq!(value(&*lonely).await.unwrap(), 7.0);
    kafka.stop_broker(1).await;
    assert_eq!(value(&*lonely).await.unwrap(), 7.0);

    let fleet = fleet(&spec, &backends);
    kafka.stop().await;
    holds(&kafka, 0).await;
    for read in read_all(&fleet).await {
        assert_eq!(read.unwrap_err().kind(), ErrorKind::Connect);
    }
    assert_eq!(connections(&kafka).len(), 0);

    kafka.resume().await.unwrap();
    heals(&*scaler, 7.0).await;
    for scaler in &fleet {
        heals(&**scaler, 9.0).await;
    }
    assert!(connections(&kafka).len() <= 2);
}
