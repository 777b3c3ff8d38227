//! The slots that a controller follows, and how far it has got with each.

use std::collections::BTreeMap;

use shoal_sharding::{Epoch, Slot, SlotSet};

use crate::fence::FenceToken;

#[derive(Default)]
pub struct Slots {
    /// Their objects are watched.
    followed: SlotSet,
    /// Those of `followed` whose objects are all known.
    listed: SlotSet,
    /// Those of `followed` whose objects are run, and not on standby.
    held: BTreeMap<Slot, Epoch>,
}

impl Slots {
    pub fn followed(&self) -> &SlotSet {
        &self.followed
    }

    pub fn listed(&self) -> &SlotSet {
        &self.listed
    }

    pub(super) fn is_all_listed(&self) -> bool {
        self.listed == self.followed
    }

    /// Those that are both held and listed.
    pub(super) fn complete(&self) -> SlotSet {
        let held = self.held.keys().copied();
        held.filter(|slot| self.listed.contains(*slot)).collect()
    }

    pub(super) fn token(&self, slot: Slot) -> Option<FenceToken> {
        let epoch = *self.held.get(&slot)?;
        Some(FenceToken { slot, epoch })
    }

    /// Lets go of whatever is not held under one of `tokens`, which are in the order of their slots.
    /// Returns whether other watches are needed.
    pub(super) fn follow(&mut self, followed: SlotSet, tokens: &[FenceToken]) -> bool {
        let is_void = |slot: &Slot, epoch: &mut Epoch| {
            let found = tokens.binary_search_by_key(slot, |token| token.slot);
            !found.is_ok_and(|position| tokens[position].epoch == *epoch)
        };
        // A slot that has been away loses its objects, and so is listed again even if it is back already.
        let lost: SlotSet = self.held.extract_if(.., is_void).map(|it| it.0).collect();
        let left = std::mem::replace(&mut self.followed, followed);
        self.listed = (self.listed.without(&lost)).without(&left.without(&followed));
        left != followed || !lost.is_empty()
    }

    /// Of the slots in `tokens` that are not held yet, has those listed afresh that are unlisted or `behind`,
    /// since what is known of them may be older than their last owner's writes. Returns which those are.
    pub(super) fn relist_stale(&mut self, tokens: &[FenceToken], behind: &SlotSet) -> SlotSet {
        let current = self.listed.without(behind);
        let mut stale = Vec::new();
        for token in tokens {
            if !current.contains(token.slot) && self.hold(*token) {
                stale.push(token.slot);
            }
        }
        let stale = SlotSet::from_iter(stale);
        self.set_listed(&stale, false);
        stale
    }

    /// Returns whether that is news.
    pub(super) fn hold(&mut self, token: FenceToken) -> bool {
        self.held.insert(token.slot, token.epoch).is_none()
    }

    pub(super) fn set_listed(&mut self, slots: &SlotSet, is_listed: bool) {
        self.listed = match is_listed {
            true => self.listed.union(slots),
            false => self.listed.without(slots),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_stays_listed_when_it_arrives_but_not_when_it_has_been_away() {
        let slot: Slot = "7".parse().unwrap();
        let one = SlotSet::from_iter([slot]);
        let [first, second] = [1, 3].map(|it| FenceToken {
            slot,
            epoch: Epoch(it),
        });
        let mut slots = Slots::default();
        assert!(slots.follow(one, &[]));
        slots.set_listed(&one, true);
        assert!(slots.complete().is_empty());

        assert!(!slots.follow(one, &[first]));
        slots.hold(first);
        assert_eq!(slots.complete(), one);

        assert!(slots.follow(one, &[second]));
        assert_eq!((slots.token(slot), slots.listed().len()), (None, 0));

        slots.set_listed(&one, true);
        assert!(slots.follow(SlotSet::default(), &[]));
        assert!(slots.listed().is_empty());
    }

    #[test]
    fn a_slot_that_arrives_during_its_list_or_while_its_watch_fails_is_listed_afresh_once() {
        let [current, failing, unlisted] = ["1", "2", "3"].map(|it| it.parse::<Slot>().unwrap());
        let set = |slots: &[Slot]| SlotSet::from_iter(slots.iter().copied());
        let (all, epoch) = ([current, failing, unlisted], Epoch(1));
        let tokens = all.map(|slot| FenceToken { slot, epoch });
        let mut slots = Slots::default();
        slots.follow(set(&all), &[]);
        slots.set_listed(&set(&[current, failing]), true);
        assert!(slots.relist_stale(&[], &set(&all)).is_empty());

        let stale = slots.relist_stale(&tokens, &set(&[failing]));
        assert_eq!(stale, set(&[failing, unlisted]));
        assert_eq!(*slots.listed(), set(&[current]));

        slots.hold(tokens[0]);
        assert!(slots.relist_stale(&tokens, &set(&all)).is_empty());
    }
}
