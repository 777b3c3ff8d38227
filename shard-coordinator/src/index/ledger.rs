//! The claims of one kind of object, found by holder or by claim.

use std::collections::{BTreeSet, HashMap};

use shoal_cluster::Key;

use super::Claim;

#[derive(Default)]
pub struct Ledger {
    /// Each list is sorted, and none is empty.
    by_holder: HashMap<Key, Box<[Claim]>>,
    /// Shares its keys' text with `by_holder`.
    by_claim: BTreeSet<(Claim, Key)>,
}

impl Ledger {
    /// Replaces what `holder` claims, and returns what it gained or lost.
    pub fn set(&mut self, holder: &Key, claims: Vec<Claim>) -> Vec<Claim> {
        let new = BTreeSet::from_iter(claims);
        if new.iter().eq(self.claims(holder)) {
            return Vec::new();
        }
        let entry = self.by_holder.remove_entry(holder);
        let (holder, old) = entry.unwrap_or_else(|| (holder.clone(), Box::default()));
        let old = BTreeSet::from_iter(old);
        for lost in old.difference(&new) {
            self.by_claim.remove(&(*lost, holder.clone()));
        }
        for gained in new.difference(&old) {
            self.by_claim.insert((*gained, holder.clone()));
        }
        if !new.is_empty() {
            self.by_holder.insert(holder, new.iter().copied().collect());
        } else if self.by_holder.len() < self.by_holder.capacity() / 4 {
            self.by_holder.shrink_to_fit();
        }
        old.symmetric_difference(&new).copied().collect()
    }

    pub fn claims(&self, holder: &Key) -> &[Claim] {
        self.by_holder.get(holder).map_or(&[], |claims| claims)
    }

    /// In the order of their keys.
    pub fn holders(&self, claim: Claim) -> impl Iterator<Item = &Key> {
        let from_first = self.by_claim.range((claim, Key::new("", ""))..);
        from_first.map_while(move |(held, holder)| (*held == claim).then_some(holder))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.by_holder.keys()
    }
}

#[cfg(test)]
mod tests {
    use tikv_jemalloc_ctl::thread::{allocatedp, deallocatedp};

    use super::*;

    fn claim(name: &str) -> Claim {
        Claim::authentication("shop", name)
    }

    #[test]
    fn a_change_reports_only_what_differs() {
        let (mut ledger, web, api) = (
            Ledger::default(),
            Key::new("n", "web"),
            Key::new("n", "api"),
        );
        assert_eq!(ledger.set(&web, vec![claim("a"), claim("a")]), [claim("a")]);
        assert_eq!(ledger.set(&web, vec![claim("a")]), []);
        assert_eq!(ledger.set(&web, vec![claim("b"), claim("a")]), [claim("b")]);
        ledger.set(&api, vec![claim("a")]);
        assert!(ledger.holders(claim("a")).eq([&api, &web]));
        assert_eq!(ledger.set(&web, vec![]).len(), 2);
        assert!(ledger.holders(claim("a")).eq([&api]));
        assert_eq!(ledger.holders(claim("b")).next(), None);
    }

    #[test]
    fn an_object_costs_under_256_bytes_and_gives_them_back() {
        const OBJECTS: i64 = 50_000;
        let (allocated, freed) = (allocatedp::read().unwrap(), deallocatedp::read().unwrap());
        let in_use = || allocated.get() as i64 - freed.get() as i64;
        let key = |n| Key::new(&format!("team-{}", n % 500), &format!("order-worker-{n}"));
        let (mut ledger, before) = (Ledger::default(), in_use());
        for n in 0..OBJECTS {
            let claims = vec![
                claim(&format!("target-{n}")),
                claim(&format!("{}", n % 500)),
            ];
            ledger.set(&key(n), claims);
        }
        let each = (in_use() - before) / OBJECTS;
        assert!((64..256).contains(&each), "{each} bytes each");
        for n in 0..OBJECTS {
            ledger.set(&key(n), Vec::new());
        }
        assert!(in_use() - before < 4096, "{} bytes left", in_use() - before);
    }
}
