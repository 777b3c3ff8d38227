//! Asks every shard how it is, for the live page and the condition of CloudEventSources.
//!
//! Every replica does, so that each has a page to show.

pub mod history;

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, future::join_all};
use parking_lot::{Mutex, MutexGuard};
use rustls::ClientConfig;
use shoal_api::scope::Scope;
use shoal_cloudevents::Attempt;
use shoal_cluster::{Cluster, table};
use shoal_proto::{Client, Report, ReportRequest};
use shoal_sharding::{Shard, Table};
use tokio::time::{Instant, timeout};

use self::history::{History, Point};

pub const EVERY: Duration = Duration::from_secs(5);
const ANSWER_LIMIT: Duration = Duration::from_secs(4);
/// A shard that has left stays in view for a while, since its chart may show why.
const KEEP_DEPARTED: Duration = Duration::from_secs(10 * 60);
const MAX_DEPARTED: usize = 8;

pub struct ReportCollector {
    tls: Arc<ClientConfig>,
    reports: Mutex<ShardReports>,
    /// By shard id.
    clients: Mutex<HashMap<String, Client>>,
}

#[derive(Default)]
pub struct ShardReports {
    /// `None` until one has been seen.
    pub table: Option<Arc<Table>>,
    pub scope: Arc<Scope>,
    /// By id, so a restarted process is another shard.
    pub shards: BTreeMap<String, ShardStatus>,
}

pub struct ShardStatus {
    pub shard: Arc<Shard>,
    pub contact: Contact,
    /// The last that it gave, and when.
    pub report: Option<(Instant, Report)>,
    /// Trigger reads a second, between the last two reports.
    pub read_rate: Option<f64>,
    pub history: History,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    NotAskedYet,
    Answering,
    Silent(String),
    Departed(Instant),
}

impl ReportCollector {
    pub fn new(tls: ClientConfig) -> Self {
        Self {
            tls: tls.into(),
            reports: Mutex::default(),
            clients: Mutex::default(),
        }
    }

    pub fn reports(&self) -> MutexGuard<'_, ShardReports> {
        self.reports.lock()
    }

    pub async fn run(&self, cluster: &Cluster) {
        let follow = async {
            let mut tables = pin!(table::published(cluster));
            while let Some((table, _)) = tables.next().await {
                self.reports().set_table(table, Instant::now());
            }
        };
        let ask = async {
            loop {
                self.reports().scope = cluster.scope();
                tokio::join!(self.round(), shoal_service::clock::next_tick(EVERY));
            }
        };
        tokio::join!(follow, ask);
    }

    /// The shards of the table, and the connection to each.
    pub fn clients(&self) -> Vec<(Arc<Shard>, Client)> {
        let shards = self
            .reports()
            .table
            .as_ref()
            .map_or_else(Vec::new, |t| t.shards());
        let mut clients = self.clients.lock();
        clients.retain(|id, _| shards.iter().any(|shard| shard.id == *id));
        let with_client = |shard: Arc<Shard>| {
            let dial = || shoal_proto::dial(&shard.address, self.tls.clone());
            let client = clients.entry(shard.id.clone()).or_insert_with(dial).clone();
            (shard, client)
        };
        shards.into_iter().map(with_client).collect()
    }

    async fn round(&self) {
        self.reports().forget(Instant::now());
        join_all(
            self.clients()
                .iter_mut()
                .map(|(shard, client)| self.ask(&shard.id, client)),
        )
        .await;
    }

    async fn ask(&self, id: &str, client: &mut Client) {
        let answer = match timeout(ANSWER_LIMIT, client.get_report(ReportRequest {})).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => Err(anyhow::Error::from(status).root_cause().to_string()),
            Err(_) => Err(format!("no answer within {ANSWER_LIMIT:?}")),
        };
        if let Some(status) = self.reports().shards.get_mut(id) {
            status.note(answer, Instant::now());
        }
    }
}

impl ShardReports {
    pub fn set_table(&mut self, table: Arc<Table>, now: Instant) {
        let live = table.shards();
        for (id, status) in &mut self.shards {
            let is_live = live.iter().any(|shard| shard.id == *id);
            if is_live == status.has_departed() {
                status.contact = match is_live {
                    true => Contact::NotAskedYet,
                    false => Contact::Departed(now),
                };
            }
        }
        for shard in live {
            let entry = self.shards.entry(shard.id.clone());
            entry.or_insert_with(|| ShardStatus::new(shard));
        }
        self.table = Some(table);
    }

    fn forget(&mut self, now: Instant) {
        let departure = |(id, status): (&String, &ShardStatus)| match status.contact {
            Contact::Departed(at) => Some((now - at, id.clone())),
            _ => None,
        };
        let mut departed: Vec<_> = self.shards.iter().filter_map(departure).collect();
        departed.sort();
        for (rank, (age, id)) in departed.into_iter().enumerate() {
            if rank >= MAX_DEPARTED || age > KEEP_DEPARTED {
                self.shards.remove(&id);
            }
        }
    }

    /// Whether each shard has had the chance to report.
    pub fn is_complete(&self) -> bool {
        let is_asked = |status: &ShardStatus| status.contact != Contact::NotAskedYet;
        self.table.is_some() && self.shards.values().all(is_asked)
    }

    /// How many objects each policy matches, by the digest of its key. `None` unless every shard has said.
    pub fn policy_matches(&self) -> Option<HashMap<u64, u64>> {
        self.table.as_ref().filter(|it| it.is_settled())?;
        let mut all = HashMap::new();
        for status in self.shards.values().filter(|it| !it.has_departed()) {
            for (policy, count) in &status.current()?.policy_matches.as_ref()?.objects {
                *all.entry(*policy).or_default() += count;
            }
        }
        Some(all)
    }

    /// The latest attempt of any shard to send to each source, by its uid and generation.
    pub fn attempts(&self) -> HashMap<(String, i64), Attempt> {
        let mut latest = HashMap::<_, Attempt>::new();
        for (reported, report) in self.shards.values().flat_map(|it| &it.report) {
            for sent in &report.sink_attempts {
                let Some(at) = reported.checked_sub(Duration::from_millis(sent.age_millis)) else {
                    continue;
                };
                let source = (sent.uid.clone(), sent.generation);
                if latest.get(&source).is_none_or(|other| other.at < at) {
                    let failure = sent.failure.clone();
                    latest.insert(source, Attempt { at, failure });
                }
            }
        }
        latest
    }
}

impl ShardStatus {
    pub fn new(shard: Arc<Shard>) -> Self {
        Self {
            shard,
            contact: Contact::NotAskedYet,
            report: None,
            read_rate: None,
            history: History::default(),
        }
    }

    pub fn has_departed(&self) -> bool {
        matches!(self.contact, Contact::Departed(_))
    }

    /// The last report, unless it is out of date.
    pub fn current(&self) -> Option<&Report> {
        let (_, report) = self.report.as_ref()?;
        (self.contact == Contact::Answering).then_some(report)
    }

    pub fn note(&mut self, answer: Result<Report, String>, now: Instant) {
        if self.has_departed() {
            return;
        }
        let report = match answer {
            Ok(report) => report,
            Err(cause) => {
                self.contact = Contact::Silent(cause);
                return;
            }
        };
        self.contact = Contact::Answering;
        self.read_rate = self.report.as_ref().map(|(then, earlier)| {
            report.reads.saturating_sub(earlier.reads) as f64 / (now - *then).as_secs_f64()
        });
        if let Some(resident) = report.resident_bytes {
            self.history.add(Point {
                at: now,
                resident,
                heap: report.heap_bytes,
            });
        }
        self.report = Some((now, report));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_departures_are_kept_and_not_for_long() {
        let (mut reports, start) = (ShardReports::default(), Instant::now());
        for index in 10..40 {
            let mut status = ShardStatus::new(Arc::new(Shard {
                id: index.to_string(),
                name: "operator".into(),
                address: String::new(),
            }));
            status.contact = Contact::Departed(start + Duration::from_secs(index));
            reports.shards.insert(index.to_string(), status);
        }
        reports.forget(start + Duration::from_secs(60));
        assert_eq!(reports.shards.len(), MAX_DEPARTED);
        assert!(reports.shards.contains_key("39"));
        reports.forget(start + KEEP_DEPARTED * 2);
        assert!(reports.shards.is_empty());
    }
}
