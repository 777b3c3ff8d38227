//! Which shards are alive, judged on the coordinator's own monotonic clock.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{Member, MemberState, Table};

/// A shard's Lease, as it was read once.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub member: Member,
    pub duration: Duration,
    /// The Lease's resourceVersion. Any change counts as a renewal; its timestamps are not trusted.
    pub version: String,
}

#[derive(Debug)]
struct Entry {
    member: Member,
    duration: Duration,
    /// `None` once the Lease has been deleted.
    version: Option<String>,
    changed_at: Instant,
}

impl Entry {
    fn expires_at(&self) -> Option<Instant> {
        (self.member.state != MemberState::Gone).then(|| self.changed_at + self.duration)
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.expires_at().is_some_and(|at| at <= now)
    }
}

#[derive(Debug)]
pub struct LeaseTracker {
    entries: BTreeMap<String, Entry>,
    /// Assumed for a shard that the table names but whose Lease was never seen.
    default_duration: Duration,
}

impl LeaseTracker {
    pub fn new(default_duration: Duration) -> Self {
        Self {
            entries: BTreeMap::new(),
            default_duration,
        }
    }

    /// Notes a heartbeat, and says whether it shows more than a renewal.
    pub fn record(&mut self, heartbeat: Heartbeat, now: Instant) -> bool {
        let known = self.entries.get(&heartbeat.member.shard.id);
        if known.is_some_and(|entry| entry.version.as_ref() == Some(&heartbeat.version)) {
            return false;
        }
        let is_news = known.is_none_or(|entry| entry.member != heartbeat.member);
        let entry = Entry {
            member: heartbeat.member,
            duration: heartbeat.duration,
            version: Some(heartbeat.version),
            changed_at: now,
        };
        self.entries.insert(entry.member.shard.id.clone(), entry);
        is_news
    }

    /// Takes in a complete list of Leases, read after `table`, and returns the members.
    ///
    /// A shard whose Lease was deleted under it may not have noticed, so it counts as draining for
    /// one more duration. It never makes that Lease again.
    pub fn sync(
        &mut self,
        table: Option<&Table>,
        heartbeats: Vec<Heartbeat>,
        now: Instant,
    ) -> Vec<Member> {
        let named = table.map(Table::shards).unwrap_or_default();
        for shard in &named {
            self.entries.entry(shard.id.clone()).or_insert(Entry {
                member: Member {
                    shard: shard.clone(),
                    state: MemberState::Draining,
                    acknowledged: None,
                    is_preparing: false,
                    predecessors: Vec::new(),
                },
                duration: self.default_duration,
                version: None,
                changed_at: now,
            });
        }
        self.entries.retain(|id, entry| {
            if heartbeats
                .iter()
                .any(|heartbeat| heartbeat.member.shard.id == *id)
            {
                return true;
            }
            if entry.version.take().is_some() && entry.member.state != MemberState::Gone {
                entry.member.state = MemberState::Draining;
                entry.changed_at = now;
            }
            if entry.has_expired(now) {
                entry.member.state = MemberState::Gone;
            }
            entry.member.state != MemberState::Gone || named.iter().any(|shard| shard.id == *id)
        });
        for heartbeat in heartbeats {
            self.record(heartbeat, now);
        }
        let entries = self.entries.values();
        entries.map(|entry| entry.member.clone()).collect()
    }

    /// The id and version of each Lease that went unrenewed for its whole duration. Its shard is
    /// gone only once the Lease has been taken by compare-and-swap on that version.
    pub fn expired(&self, now: Instant) -> impl Iterator<Item = (&str, &str)> {
        let expired = self.entries.iter().filter(move |(_, e)| e.has_expired(now));
        expired.filter_map(|(id, entry)| Some((id.as_str(), entry.version.as_deref()?)))
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.entries.values().filter_map(Entry::expires_at).min()
    }

    /// Gives every shard a whole duration from `now`: while the API server was away, none could renew.
    pub fn restart_timers(&mut self, now: Instant) {
        for entry in self.entries.values_mut() {
            entry.changed_at = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Shard;

    const DURATION: Duration = Duration::from_secs(10);

    fn heartbeat(version: &str) -> Heartbeat {
        let shard = Shard {
            id: "a".into(),
            name: "a".into(),
            address: String::new(),
        };
        Heartbeat {
            member: Member {
                shard: Arc::new(shard),
                state: MemberState::Serving,
                acknowledged: None,
                is_preparing: false,
                predecessors: Vec::new(),
            },
            duration: DURATION,
            version: version.into(),
        }
    }

    #[test]
    fn a_lease_expires_one_duration_after_it_last_changed() {
        let (mut tracker, start) = (LeaseTracker::new(DURATION), Instant::now());
        assert!(tracker.record(heartbeat("1"), start));
        assert!(!tracker.record(heartbeat("2"), start + DURATION / 2));
        tracker.record(heartbeat("2"), start + DURATION);
        assert_eq!(tracker.expired(start + DURATION).count(), 0);
        let expired: Vec<_> = tracker.expired(start + DURATION * 3 / 2).collect();
        assert_eq!(expired, [("a", "2")]);
    }

    #[test]
    fn nobody_is_called_dead_for_a_duration_after_an_outage() {
        let (mut tracker, start) = (LeaseTracker::new(DURATION), Instant::now());
        tracker.record(heartbeat("1"), start);
        tracker.restart_timers(start + DURATION * 6);
        assert_eq!(tracker.next_expiry(), Some(start + DURATION * 7));
    }

    #[test]
    fn a_shard_whose_lease_was_deleted_is_waited_for_and_then_forgotten() {
        let (mut tracker, start) = (LeaseTracker::new(DURATION), Instant::now());
        tracker.record(heartbeat("1"), start);
        let members = tracker.sync(None, vec![], start + DURATION);
        assert_eq!(members[0].state, MemberState::Draining);
        assert_eq!(tracker.sync(None, vec![], start + DURATION * 2), []);
    }
}
