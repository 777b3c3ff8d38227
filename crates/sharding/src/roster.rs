//! Which shards are alive, judged on the coordinator's own monotonic clock.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{Member, Standing, Table};

/// One sighting of a shard's Lease.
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
        (self.member.standing != Standing::Gone).then(|| self.changed_at + self.duration)
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.expires_at().is_some_and(|at| at <= now)
    }
}

#[derive(Debug)]
pub struct Roster {
    entries: BTreeMap<String, Entry>,
    /// Assumed for a shard that the table names but whose Lease was never seen.
    default_duration: Duration,
}

impl Roster {
    pub fn new(default_duration: Duration) -> Self {
        Self {
            entries: BTreeMap::new(),
            default_duration,
        }
    }

    /// Notes a sighting, and says whether it shows more than a renewal.
    pub fn observe(&mut self, beat: Heartbeat, now: Instant) -> bool {
        let known = self.entries.get(&beat.member.shard.id);
        if known.is_some_and(|entry| entry.version.as_ref() == Some(&beat.version)) {
            return false;
        }
        let is_news = known.is_none_or(|entry| entry.member != beat.member);
        let entry = Entry {
            member: beat.member,
            duration: beat.duration,
            version: Some(beat.version),
            changed_at: now,
        };
        self.entries.insert(entry.member.shard.id.clone(), entry);
        is_news
    }

    /// Takes in a complete list of Leases, read after `table`, and returns the members.
    ///
    /// A shard whose Lease was deleted under it may not have noticed, so it counts as draining for
    /// one more duration. It never makes that Lease again.
    pub fn call(
        &mut self,
        table: Option<&Table>,
        beats: Vec<Heartbeat>,
        now: Instant,
    ) -> Vec<Member> {
        let named = table.map(Table::shards).unwrap_or_default();
        for shard in &named {
            self.entries.entry(shard.id.clone()).or_insert(Entry {
                member: Member {
                    shard: shard.clone(),
                    standing: Standing::Draining,
                    acknowledged: None,
                },
                duration: self.default_duration,
                version: None,
                changed_at: now,
            });
        }
        self.entries.retain(|id, entry| {
            if beats.iter().any(|beat| beat.member.shard.id == *id) {
                return true;
            }
            if entry.version.take().is_some() && entry.member.standing != Standing::Gone {
                entry.member.standing = Standing::Draining;
                entry.changed_at = now;
            }
            if entry.has_expired(now) {
                entry.member.standing = Standing::Gone;
            }
            entry.member.standing != Standing::Gone || named.iter().any(|shard| shard.id == *id)
        });
        for beat in beats {
            self.observe(beat, now);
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
    pub fn forgive(&mut self, now: Instant) {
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

    fn beat(version: &str) -> Heartbeat {
        let shard = Shard {
            id: "a".into(),
            name: "a".into(),
            address: String::new(),
        };
        Heartbeat {
            member: Member {
                shard: Arc::new(shard),
                standing: Standing::Serving,
                acknowledged: None,
            },
            duration: DURATION,
            version: version.into(),
        }
    }

    #[test]
    fn a_lease_expires_one_duration_after_it_last_changed() {
        let (mut roster, start) = (Roster::new(DURATION), Instant::now());
        assert!(roster.observe(beat("1"), start));
        assert!(!roster.observe(beat("2"), start + DURATION / 2));
        roster.observe(beat("2"), start + DURATION);
        assert_eq!(roster.expired(start + DURATION).count(), 0);
        let expired: Vec<_> = roster.expired(start + DURATION * 3 / 2).collect();
        assert_eq!(expired, [("a", "2")]);
    }

    #[test]
    fn nobody_is_called_dead_for_a_duration_after_an_outage() {
        let (mut roster, start) = (Roster::new(DURATION), Instant::now());
        roster.observe(beat("1"), start);
        roster.forgive(start + DURATION * 6);
        assert_eq!(roster.next_expiry(), Some(start + DURATION * 7));
    }

    #[test]
    fn a_shard_whose_lease_was_deleted_is_waited_for_and_then_forgotten() {
        let (mut roster, start) = (Roster::new(DURATION), Instant::now());
        roster.observe(beat("1"), start);
        let members = roster.call(None, vec![], start + DURATION);
        assert_eq!(members[0].standing, Standing::Draining);
        assert_eq!(roster.call(None, vec![], start + DURATION * 2), []);
    }
}
