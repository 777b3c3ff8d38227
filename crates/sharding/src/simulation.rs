//! The whole protocol under seeded chaos: two coordinators that both lead, shards that join, drain,
//! crash and freeze, late messages, and deleted tables and Leases.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::*;

const LEASE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);

/// The API server: versioned objects with compare-and-swap.
#[derive(Default)]
struct Store {
    clock: u64,
    table: Option<(u64, Arc<Table>)>,
    leases: BTreeMap<String, Heartbeat>,
}

impl Store {
    fn put_lease(&mut self, member: Member) {
        self.clock += 1;
        let heartbeat = Heartbeat {
            member,
            duration: LEASE,
            version: self.clock.to_string(),
        };
        self.leases
            .insert(heartbeat.member.shard.id.clone(), heartbeat);
    }
}

struct Operator {
    member: Member,
    ownership: Ownership,
    /// Tables that its watch has not delivered yet.
    inbox: VecDeque<Arc<Table>>,
    /// The slots of the writes under way, and their deadline.
    writing: Option<(SlotSet, Instant)>,
    frozen_until: Instant,
}

impl Operator {
    /// Does some of what it could do now. Returns false once it has left.
    fn step(&mut self, store: &mut Store, rng: &mut Rng, now: Instant) -> bool {
        if rng.bool()
            && let Some(table) = self.inbox.pop_front()
        {
            self.ownership.follow(table);
        }
        if rng.u8(..4) == 0 {
            self.member.acknowledged = self.ownership.revision();
            self.member.is_preparing = !self.ownership.incoming().is_empty() && rng.bool();
            let deadline = self.ownership.write_deadline(now);
            self.writing = deadline.map(|until| (*self.ownership.writable(), until));
        }
        if rng.u8(..3) == 0 {
            let lease = store.leases.get(&self.member.shard.id);
            if lease.is_none_or(|lease| lease.member.state == MemberState::Gone) {
                return false;
            }
            let drained = self.member.state == MemberState::Draining;
            if drained && self.ownership.held().is_empty() {
                self.member.state = MemberState::Gone;
            }
            store.put_lease(self.member.clone());
            self.ownership.renewed(now, LEASE);
        }
        self.member.state != MemberState::Gone
    }

    /// Every slot that it is writing to, or could start to.
    fn reach(&self, now: Instant) -> impl Iterator<Item = SlotSet> {
        let allowed = self.ownership.write_deadline(now);
        let writing = self.writing.filter(|(_, until)| now < *until);
        let allowed = allowed.map(|_| *self.ownership.writable());
        allowed.into_iter().chain(writing.map(|(slots, _)| slots))
    }
}

/// Where a coordinator is in its round. It may stall for any time between two phases.
enum Phase {
    ReadTable,
    ReadLeases(Option<(u64, Arc<Table>)>),
    Write {
        over: Option<u64>,
        table: Option<Table>,
        expired: Vec<(String, String)>,
    },
}

struct Coordinator {
    tracker: LeaseTracker,
    phase: Phase,
    frozen_until: Instant,
}

struct World {
    rng: Rng,
    start: Instant,
    now: Instant,
    store: Store,
    operators: Vec<Operator>,
    coordinators: Vec<Coordinator>,
    /// Losing the table and a Lease at once, unseen, is the one fault that the protocol leaves to
    /// the objects' own compare-and-swap. Each run deletes one of the two kinds.
    deletes_tables: bool,
    published: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let now = Instant::now();
        let coordinator = |_| Coordinator {
            tracker: LeaseTracker::new(LEASE),
            phase: Phase::ReadTable,
            frozen_until: now,
        };
        Self {
            rng: Rng::with_seed(seed),
            start: now,
            now,
            store: Store::default(),
            operators: Vec::new(),
            coordinators: (0..2).map(coordinator).collect(),
            deletes_tables: seed.is_multiple_of(2),
            published: 0,
        }
    }

    fn join(&mut self) {
        self.succeed(Vec::new());
    }

    /// Kills a shard, and starts another that knows so.
    fn restart(&mut self, victim: usize) {
        let Member {
            shard,
            mut predecessors,
            ..
        } = self.operators.swap_remove(victim).member;
        predecessors.push(shard.id.clone());
        self.succeed(predecessors);
    }

    fn succeed(&mut self, predecessors: Vec<String>) {
        let id = format!("shard-{:x}", self.rng.u64(..));
        let member = Member {
            shard: Arc::new(Shard {
                id: id.clone(),
                name: id.clone(),
                address: String::new(),
            }),
            state: MemberState::Serving,
            acknowledged: None,
            is_preparing: false,
            predecessors,
        };
        self.store.put_lease(member.clone());
        self.operators.push(Operator {
            member,
            ownership: Ownership::new(id),
            inbox: self.store.table.iter().map(|t| t.1.clone()).collect(),
            writing: None,
            frozen_until: self.now,
        });
    }

    fn disturb(&mut self) {
        if self.operators.is_empty() {
            return self.join();
        }
        let victim = self.rng.usize(..self.operators.len());
        let coordinator = &mut self.coordinators[self.rng.usize(..2)];
        let thaw = self.now + TICK * self.rng.u32(..80);
        match self.rng.u8(..10) {
            0..3 if self.operators.len() < 6 => self.join(),
            3 => self.operators[victim].member.state = MemberState::Draining,
            4 => drop(self.operators.swap_remove(victim)),
            5 => self.operators[victim].frozen_until = thaw,
            6 => coordinator.frozen_until = thaw,
            7 if self.deletes_tables => self.store.table = None,
            7 => drop(self.store.leases.pop_first()),
            8 => self.restart(victim),
            _ => {
                coordinator.tracker = LeaseTracker::new(LEASE);
                coordinator.phase = Phase::ReadTable;
            }
        }
    }

    fn coordinate(&mut self, which: usize) {
        let coordinator = &mut self.coordinators[which];
        let phase = std::mem::replace(&mut coordinator.phase, Phase::ReadTable);
        match phase {
            Phase::ReadTable => coordinator.phase = Phase::ReadLeases(self.store.table.clone()),
            Phase::ReadLeases(read) => {
                let current = read.as_ref().map(|(_, table)| &**table);
                let heartbeats = self.store.leases.values().cloned().collect();
                let members = coordinator.tracker.sync(current, heartbeats, self.now);
                // The second coordinator's wall clock is stuck in the past.
                let millis = (self.now - self.start).as_millis() as u64;
                let fresh = Revision {
                    origin: self.rng.u32(..),
                    epoch: Epoch(if which == 0 { millis } else { 0 }),
                };
                let expired = coordinator.tracker.expired(self.now);
                coordinator.phase = Phase::Write {
                    over: read.as_ref().map(|(version, _)| *version),
                    table: next_table(current, &members, fresh),
                    expired: expired.map(|(id, v)| (id.into(), v.into())).collect(),
                };
            }
            Phase::Write {
                over,
                table,
                expired,
            } => {
                for (id, version) in expired {
                    if let Some(heartbeat) = self.store.leases.get(&id)
                        && heartbeat.version == version
                    {
                        let mut member = heartbeat.member.clone();
                        member.state = MemberState::Gone;
                        self.store.put_lease(member);
                    }
                }
                if let Some(table) = table.map(Arc::new)
                    && over == self.store.table.as_ref().map(|(version, _)| *version)
                {
                    self.store.clock += 1;
                    self.published += 1;
                    for operator in &mut self.operators {
                        operator.inbox.push_back(table.clone());
                    }
                    self.store.table = Some((self.store.clock, table));
                }
            }
        }
    }

    fn tick(&mut self, seed: u64) {
        self.now += TICK;
        let now = self.now;
        for which in 0..self.coordinators.len() {
            if self.coordinators[which].frozen_until <= now && self.rng.bool() {
                self.coordinate(which);
            }
        }
        let (store, rng) = (&mut self.store, &mut self.rng);
        self.operators
            .retain_mut(|operator| operator.frozen_until > now || operator.step(store, rng, now));

        for (index, a) in self.operators.iter().enumerate() {
            for b in &self.operators[..index] {
                let is_disjoint = |x: SlotSet| b.reach(now).all(|y| x.without(&y) == x);
                let elapsed = now - self.start;
                assert!(
                    a.reach(now).all(is_disjoint),
                    "seed {seed}: two writers for a slot after {elapsed:?}"
                );
            }
        }
    }
}

#[test]
fn a_slot_never_has_two_writers_and_every_slot_ends_with_one() {
    for seed in 0..24 {
        let mut world = World::new(seed);
        for _ in 0..800 {
            if world.rng.u8(..16) == 0 {
                world.disturb();
            }
            world.tick(seed);
        }
        world.join();
        for _ in 0..300 {
            world.tick(seed);
        }

        assert!(world.published > 5, "seed {seed}: the run was too calm");
        let writable = world.operators.iter().map(|o| o.ownership.writable().len());
        assert_eq!(writable.sum::<usize>(), Slot::COUNT, "seed {seed}");
        let (_, table) = world.store.table.unwrap();
        assert_eq!(table.shards().len(), world.operators.len(), "seed {seed}");
    }
}
