//! The fixed partition of all objects into 1,024 slots.

use std::{fmt, str::FromStr};

use xxhash_rust::xxh3::xxh3_64;

/// The unit of ownership. An object's slot never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    pub const COUNT: usize = 1024;

    /// The slot of an object. Objects store it in a label, so this hash must never change.
    pub fn of(namespace: &str, name: &str) -> Self {
        let hash = xxh3_64([namespace, "/", name].concat().as_bytes());
        Self((hash % Self::COUNT as u64) as u16)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a slot is a number from 0 to 1023, without sign or leading zeros")]
pub struct InvalidSlot;

impl FromStr for Slot {
    type Err = InvalidSlot;

    /// Accepts only the spelling that a label selector would match.
    fn from_str(text: &str) -> Result<Self, InvalidSlot> {
        let slot = text.parse().map(Self).map_err(|_| InvalidSlot)?;
        (slot.index() < Self::COUNT && slot.to_string() == text)
            .then_some(slot)
            .ok_or(InvalidSlot)
    }
}

/// A set of slots. It displays as the comma-separated list that a label selector takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotSet([u64; Slot::COUNT / 64]);

impl SlotSet {
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64] & (1 << (slot.0 % 64)) != 0
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        Slot::all().filter(|slot| self.contains(*slot))
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        for slot in slots {
            set.0[slot.index() / 64] |= 1 << (slot.0 % 64);
        }
        set
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for slot in self.iter() {
            write!(f, "{separator}{slot}")?;
            separator = ",";
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values come from the reference C implementation of XXH3.
    #[test]
    fn the_stored_hash_never_changes() {
        let long = "n".repeat(253);
        for (namespace, name, slot) in [
            ("default", "web", 19),
            ("default", "worker", 102),
            ("payments", "checkout-consumer", 740),
            ("a", "b", 516),
            ("default", &long, 921),
        ] {
            assert_eq!(Slot::of(namespace, name), Slot(slot), "{namespace}/{name}");
        }
    }

    #[test]
    fn only_the_canonical_spelling_parses() {
        assert_eq!("0".parse(), Ok(Slot(0)));
        assert_eq!("1023".parse(), Ok(Slot(1023)));
        for text in ["", "1024", "007", "+7", "-1", "7 ", "seven"] {
            assert_eq!(text.parse::<Slot>(), Err(InvalidSlot), "{text:?}");
        }
    }

    #[test]
    fn a_set_displays_as_a_selector_list() {
        let set = SlotSet::from_iter([Slot(1023), Slot(0), Slot(64)]);
        assert_eq!(set.to_string(), "0,64,1023");
        assert_eq!(set.len(), 3);
    }
}
