//! The references of one kind of object, found by the object that holds them or by what they name.

use std::collections::{BTreeSet, HashMap};

use shoal_cluster::Key;

use super::Reference;

#[derive(Default)]
pub struct ReferenceMap {
    /// Each list is sorted, and none is empty.
    by_holder: HashMap<Key, Box<[Reference]>>,
    /// Shares its keys' text with `by_holder`.
    by_reference: BTreeSet<(Reference, Key)>,
}

impl ReferenceMap {
    /// Replaces what `holder` refers to, and returns what it gained or lost.
    pub fn set(&mut self, holder: &Key, references: Vec<Reference>) -> Vec<Reference> {
        let new = BTreeSet::from_iter(references);
        if new.iter().eq(self.references(holder)) {
            return Vec::new();
        }
        let entry = self.by_holder.remove_entry(holder);
        let (holder, old) = entry.unwrap_or_else(|| (holder.clone(), Box::default()));
        let old = BTreeSet::from_iter(old);
        for lost in old.difference(&new) {
            self.by_reference.remove(&(*lost, holder.clone()));
        }
        for gained in new.difference(&old) {
            self.by_reference.insert((*gained, holder.clone()));
        }
        if !new.is_empty() {
            self.by_holder.insert(holder, new.iter().copied().collect());
        } else if self.by_holder.len() < self.by_holder.capacity() / 4 {
            self.by_holder.shrink_to_fit();
        }
        old.symmetric_difference(&new).copied().collect()
    }

    pub fn references(&self, holder: &Key) -> &[Reference] {
        self.by_holder
            .get(holder)
            .map_or(&[], |references| references)
    }

    /// In the order of their keys.
    pub fn holders(&self, reference: Reference) -> impl Iterator<Item = &Key> {
        let from_first = self.by_reference.range((reference, Key::new("", ""))..);
        from_first.map_while(move |(held, holder)| (*held == reference).then_some(holder))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.by_holder.keys()
    }
}

#[cfg(test)]
mod tests {
    use tikv_jemalloc_ctl::thread::{allocatedp, deallocatedp};

    use super::*;

    fn reference(name: &str) -> Reference {
        Reference::authentication("shop", name)
    }

    #[test]
    fn a_change_reports_only_what_differs() {
        let (mut map, web, api) = (
            ReferenceMap::default(),
            Key::new("n", "web"),
            Key::new("n", "api"),
        );
        assert_eq!(
            map.set(&web, vec![reference("a"), reference("a")]),
            [reference("a")]
        );
        assert_eq!(map.set(&web, vec![reference("a")]), []);
        assert_eq!(
            map.set(&web, vec![reference("b"), reference("a")]),
            [reference("b")]
        );
        map.set(&api, vec![reference("a")]);
        assert!(map.holders(reference("a")).eq([&api, &web]));
        assert_eq!(map.set(&web, vec![]).len(), 2);
        assert!(map.holders(reference("a")).eq([&api]));
        assert_eq!(map.holders(reference("b")).next(), None);
    }

    #[test]
    fn an_object_costs_under_256_bytes_and_gives_them_back() {
        const OBJECTS: i64 = 50_000;
        let (allocated, freed) = (allocatedp::read().unwrap(), deallocatedp::read().unwrap());
        let in_use = || allocated.get() as i64 - freed.get() as i64;
        let key = |n| Key::new(&format!("team-{}", n % 500), &format!("order-worker-{n}"));
        let (mut map, before) = (ReferenceMap::default(), in_use());
        for n in 0..OBJECTS {
            let references = vec![
                reference(&format!("target-{n}")),
                reference(&format!("{}", n % 500)),
            ];
            map.set(&key(n), references);
        }
        let each = (in_use() - before) / OBJECTS;
        assert!((64..256).contains(&each), "{each} bytes each");
        for n in 0..OBJECTS {
            map.set(&key(n), Vec::new());
        }
        assert!(in_use() - before < 4096, "{} bytes left", in_use() - before);
    }
}
