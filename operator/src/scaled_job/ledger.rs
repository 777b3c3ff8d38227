//! The numbers that Jobs are named from, and so the fence around making them.
//!
//! Kubernetes cannot make a POST depend on another object, so an owner that was frozen may still
//! create a Job after its slot has moved. But it can only create numbers that it reserved in the
//! status, and its successor creates those same names: whoever is second gets a conflict.

use std::{collections::BTreeMap, time::Duration};

use shoal_api::JobSequence;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

/// The most Jobs that one poll starts.
pub const MAX_BATCH: u32 = 1000;
/// Leaves room for the rest within the 63 characters of the `job-name` label.
const MAX_BASE: usize = 44;
/// After this long, a Job that the watch has not shown is asked after.
const OVERDUE: Duration = Duration::from_secs(30);

pub struct Ledger {
    /// Begins every name. It holds a hash of the uid, so that a ScaledJob made again starts afresh.
    prefix: String,
    /// Numbers below this are reserved.
    reserved: i64,
    /// Reserved numbers that the watch has not shown.
    unseen: BTreeMap<i64, Fate>,
    /// Jobs that turned up under numbers that were done with, each with its uid.
    strays: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
enum Fate {
    Reserved,
    /// A request to create it had no clear answer.
    InDoubt,
    Created(Instant),
}

impl Ledger {
    pub fn new(name: &str, uid: &str, stored: JobSequence) -> Self {
        let base = name[..name.floor_char_boundary(MAX_BASE)].trim_end_matches(['-', '.']);
        let mut ledger = Self {
            prefix: format!("{base}-{:08x}-", xxh3_64(uid.as_bytes()) as u32),
            reserved: 0,
            unseen: BTreeMap::new(),
            strays: Vec::new(),
        };
        ledger.absorb(stored);
        ledger
    }

    pub fn name(&self, number: i64) -> String {
        format!("{}{number}", self.prefix)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        name.strip_prefix(&self.prefix)?.parse().ok()
    }

    /// Takes on the numbers that the status reserves and this ledger has not heard of.
    pub fn absorb(&mut self, stored: JobSequence) {
        let first = self
            .reserved
            .max(stored.confirmed)
            .max(stored.reserved.saturating_sub(MAX_BATCH.into()));
        self.unseen
            .extend((first..stored.reserved).map(|number| (number, Fate::Reserved)));
        self.reserved = self.reserved.max(stored.reserved);
    }

    /// Squares the ledger with the Jobs that exist.
    pub fn strike_off<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        for name in names {
            if let Some(number) = self.number(name) {
                self.unseen.remove(&number);
                // The status may have been lost, as it is when KEDA's CRD is put back.
                self.reserved = self.reserved.max(number.saturating_add(1));
            }
        }
    }

    /// Notes a Job that the watch shows for the first time. Returns whether it is a stray: made
    /// again by an old owner, after the one of that name had finished and been deleted.
    pub fn notice(&mut self, name: &str, uid: &str, has_started: bool) -> bool {
        let Some(number) = self.number(name) else {
            return false;
        };
        let is_stray =
            self.unseen.remove(&number).is_none() && number < self.reserved && !has_started;
        if is_stray && self.strays.len() < MAX_BATCH as usize {
            self.strays.push((name.into(), uid.into()));
        }
        is_stray
    }

    pub fn take_strays(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.strays)
    }

    /// What the status should say.
    pub fn sequence(&self) -> JobSequence {
        JobSequence {
            reserved: self.reserved,
            confirmed: self.uncreated().next().unwrap_or(self.reserved),
        }
    }

    /// What the status must say before `count` more Jobs may be made.
    pub fn reserving(&self, count: u32) -> JobSequence {
        JobSequence {
            reserved: self.reserved.saturating_add(count.min(MAX_BATCH).into()),
            ..self.sequence()
        }
    }

    /// Jobs that count although the watch has not shown them.
    pub fn on_their_way(&self) -> u32 {
        self.unseen.len() as u32
    }

    pub fn uncreated(&self) -> impl Iterator<Item = i64> {
        self.unseen
            .iter()
            .filter(|(_, fate)| !matches!(fate, Fate::Created(_)))
            .map(|(number, _)| *number)
    }

    /// Notes that the Job exists, or did just now.
    pub fn created(&mut self, number: i64) {
        self.unseen
            .entry(number)
            .and_modify(|fate| *fate = Fate::Created(Instant::now()));
    }

    /// Notes that the Job may exist, or yet come to.
    pub fn doubt(&mut self, number: i64) {
        self.unseen
            .entry(number)
            .and_modify(|fate| *fate = Fate::InDoubt);
    }

    pub fn overdue(&self) -> Vec<i64> {
        self.unseen
            .iter()
            .filter(|(_, fate)| matches!(fate, Fate::Created(at) if at.elapsed() > OVERDUE))
            .map(|(number, _)| *number)
            .collect()
    }

    pub fn forget(&mut self, number: i64) {
        self.unseen.remove(&number);
    }

    /// Gives up creating. A number in doubt counts as a Job until it is seen or asked after, or
    /// another would be started in its place.
    pub fn abandon(&mut self) {
        self.unseen.retain(|_, fate| {
            if let Fate::InDoubt = fate {
                *fate = Fate::Created(Instant::now());
            }
            matches!(fate, Fate::Created(_))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sequence(confirmed: i64, reserved: i64) -> JobSequence {
        JobSequence {
            reserved,
            confirmed,
        }
    }

    #[test]
    fn names_are_a_stored_format_and_fit_in_a_label() {
        let ledger = Ledger::new("mail", "6f1c", sequence(0, 0));
        assert_eq!(ledger.name(7), "mail-4b03a758-7");
        assert_eq!(ledger.number(&ledger.name(7)), Some(7));
        assert_eq!(ledger.number("mail-x7k2p"), None);
        let long = Ledger::new(&"a".repeat(63), "6f1c", sequence(0, 0));
        assert_eq!(long.name(999_999_999).len(), 63);
    }

    #[tokio::test]
    async fn a_successor_creates_only_the_unconfirmed_numbers_that_do_not_exist() {
        let mut ledger = Ledger::new("mail", "6f1c", sequence(2, 7));
        let existing = [0, 2, 4].map(|number| ledger.name(number));
        ledger.strike_off(existing.iter().map(String::as_str));
        assert_eq!(ledger.uncreated().collect::<Vec<_>>(), [3, 5, 6]);
        ledger.created(3);
        assert_eq!(
            (ledger.sequence(), ledger.on_their_way()),
            (sequence(5, 7), 3)
        );
        ledger.absorb(sequence(2, 7));
        assert_eq!(ledger.sequence(), sequence(5, 7));
    }

    #[test]
    fn only_a_new_job_under_a_number_that_is_done_with_is_a_stray() {
        let mut ledger = Ledger::new("mail", "6f1c", sequence(5, 7));
        let mut notice =
            |number, has_started| ledger.notice(&ledger.name(number), "uid", has_started);
        assert_eq!(
            [notice(5, false), notice(7, false), notice(3, true)],
            [false; 3]
        );
        assert!(notice(3, false));
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_whose_answer_was_lost_still_counts_when_the_rest_are_given_up() {
        let mut ledger = Ledger::new("mail", "6f1c", sequence(0, 3));
        ledger.doubt(0);
        ledger.doubt(1);
        assert_eq!(ledger.uncreated().collect::<Vec<_>>(), [0, 1, 2]);
        ledger.abandon();
        assert_eq!((ledger.uncreated().count(), ledger.on_their_way()), (0, 2));
        assert!(!ledger.notice(&ledger.name(0), "uid", false));
        tokio::time::advance(OVERDUE * 2).await;
        assert_eq!(ledger.overdue(), [1]);
    }

    #[test]
    fn a_lost_status_or_a_wild_one_does_no_harm() {
        let mut ledger = Ledger::new("mail", "6f1c", sequence(0, 0));
        let existing = ledger.name(41);
        ledger.strike_off([existing.as_str()].into_iter());
        assert_eq!(ledger.reserving(3), sequence(42, 45));
        ledger.absorb(sequence(-5, i64::MAX));
        assert_eq!(ledger.on_their_way(), MAX_BATCH);
    }
}
