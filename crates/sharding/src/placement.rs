//! Where each slot should be: rendezvous hashing, kept even and kept still.

use std::hash::{Hash, Hasher};

use rendezvous_hash::{IdNode, NodeHasher, RendezvousNodes};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Slot;

/// The crate's own hasher may change between Rust releases.
struct Xxh3;

impl<N: Hash> NodeHasher<N> for Xxh3 {
    fn hash<T: Hash>(&self, node: &N, item: &T) -> u64 {
        let mut hasher = Xxh3Default::new();
        (node, item).hash(&mut hasher);
        hasher.finish()
    }
}

/// How many slots one shard should have.
struct Bounds {
    /// Below this a shard has just joined, and takes slots from the others.
    starved: usize,
    floor: usize,
    cap: usize,
}

impl Bounds {
    fn among(shards: usize) -> Self {
        Self {
            starved: Slot::COUNT * 70 / 100 / shards,
            floor: Slot::COUNT * 97 / 100 / shards,
            cap: (Slot::COUNT * 103 / 100).div_ceil(shards),
        }
    }
}

/// Gives every slot to one of `shards`, as a position in that list, which must not be empty.
///
/// A slot stays where `current` has it unless a shard is over its cap or has just joined, so losing
/// a shard moves only that shard's slots.
pub(crate) fn place(shards: &[&str], current: &[Option<usize>]) -> Vec<usize> {
    let mut nodes = RendezvousNodes::new(Xxh3);
    nodes.extend(shards.iter().copied().map(IdNode::new));
    let preference = |slot: usize| -> Vec<usize> {
        let position = |id: &IdNode<&str>| shards.iter().position(|shard| shard == &**id);
        nodes.calc_candidates(&slot).filter_map(position).collect()
    };

    let bounds = Bounds::among(shards.len());
    let mut load = vec![0; shards.len()];
    for shard in current.iter().flatten() {
        load[*shard] += 1;
    }

    let mut home_for = |slot| {
        let candidates = preference(slot);
        let first_below = |limit| candidates.iter().copied().find(|s| load[*s] < limit);
        let shard = first_below(bounds.floor)
            .or_else(|| first_below(bounds.cap))
            .expect("the caps add up to more than there are slots");
        load[shard] += 1;
        shard
    };
    let mut placed: Vec<usize> = (0..Slot::COUNT)
        .map(|slot| current[slot].unwrap_or_else(|| home_for(slot)))
        .collect();

    if load.iter().any(|n| *n < bounds.starved || *n > bounds.cap) {
        let preferences: Vec<_> = (0..Slot::COUNT).map(preference).collect();
        level(&mut placed, &mut load, &bounds, &preferences);
    }
    placed
}

/// Moves slots from the fullest shard to the emptiest, each time the one that likes it best.
fn level(placed: &mut [usize], load: &mut [usize], bounds: &Bounds, preferences: &[Vec<usize>]) {
    while let Some(from) = (0..load.len()).max_by_key(|shard| load[*shard])
        && let Some(to) = (0..load.len()).min_by_key(|shard| load[*shard])
        && (load[from] > bounds.cap || load[to] < bounds.floor)
        && let Some(slot) = (0..Slot::COUNT)
            .filter(|slot| placed[*slot] == from)
            .min_by_key(|slot| preferences[*slot].iter().position(|shard| *shard == to))
    {
        placed[slot] = to;
        load[from] -= 1;
        load[to] += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Places slots on `shards`, starting from the owners' names.
    fn replace(shards: &[String], owners: &[String]) -> Vec<String> {
        let ids: Vec<&str> = shards.iter().map(String::as_str).collect();
        let position = |slot| shards.iter().position(|id| Some(id) == owners.get(slot));
        let current: Vec<_> = (0..Slot::COUNT).map(position).collect();
        let placed = place(&ids, &current).into_iter();
        placed.map(|shard| shards[shard].clone()).collect()
    }

    fn share(owners: &[String], shard: &str) -> usize {
        owners.iter().filter(|owner| *owner == shard).count()
    }

    #[test]
    fn joins_and_departures_keep_shares_even_and_move_few_slots() {
        for seed in 0..8 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let name = |rng: &mut fastrand::Rng| format!("shard-{:x}", rng.u64(..));
            let mut shards: Vec<_> = (0..=seed * 4).map(|_| name(&mut rng)).collect();
            let mut owners = replace(&shards, &[]);
            for step in 0..16 {
                let context = format!("seed {seed}, step {step}");
                let left = (shards.len() > 1 && rng.bool())
                    .then(|| shards.swap_remove(rng.usize(..shards.len())));
                if left.is_none() {
                    shards.push(name(&mut rng));
                }
                let next = replace(&shards, &owners);
                let mean = Slot::COUNT as f64 / shards.len() as f64;

                let moved: Vec<_> = owners.iter().zip(&next).filter(|(a, b)| a != b).collect();
                match &left {
                    Some(left) => assert!(moved.iter().all(|(from, _)| *from == left), "{context}"),
                    None => assert!(moved.len() as f64 <= mean * 1.1 + 1.0, "{context}"),
                }
                for shard in &shards {
                    let share = share(&next, shard) as f64;
                    assert!(share <= mean * 1.03 + 1.0, "{context}: {share} of {mean}");
                    assert!(share >= mean * 0.97 - 1.0, "{context}: {share} of {mean}");
                }
                assert_eq!(replace(&shards, &next), next, "{context}: not at rest");
                owners = next;
            }
        }
    }

    #[test]
    fn the_order_in_which_shards_are_listed_does_not_matter() {
        let mut shards = ["a", "b", "c", "d"].map(String::from);
        let forward = replace(&shards, &[]);
        shards.reverse();
        assert_eq!(replace(&shards, &[]), forward);
    }
}
