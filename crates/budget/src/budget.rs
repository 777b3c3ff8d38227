//! Permits, of which no namespace can take them all.

use std::{collections::VecDeque, hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, quality::RandomState};
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};

use crate::{
    deadline,
    throttled::{LONG_WAIT, Wait},
};

/// The most items that wait in [`Budget::for_each`]. Each takes a few hundred bytes.
const MAX_WAITING: usize = 8192;

/// A holder may take a permit while it has fewer than twice as many as are free. So one alone gets two
/// thirds of the total, and the next two thirds of the rest. Since permits may be kept for long,
/// a holder that has next to none may go beyond the total, up to twice that for all together.
pub struct Budget {
    /// What the permits are for, if a namespace that keeps waiting for them is to be told.
    name: Option<&'static str>,
    total: usize,
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    held: usize,
    /// Only those that hold or wait.
    holders: HashMap<u64, Holder>,
    /// The holders that wait, in the order of their turns.
    turns: VecDeque<u64>,
}

#[derive(Default)]
struct Holder {
    held: usize,
    waiting: VecDeque<oneshot::Sender<Permit>>,
}

/// Given back when it is dropped.
pub struct Permit {
    budget: Option<Arc<Budget>>,
    holder: u64,
}

impl Budget {
    pub fn new(name: &'static str, total: usize) -> Arc<Self> {
        Self::with(Some(name), total)
    }

    /// For work that holds up no scaling, and so makes no namespace count as throttled.
    pub fn unnamed(total: usize) -> Arc<Self> {
        Self::with(None, total)
    }

    fn with(name: Option<&'static str>, total: usize) -> Arc<Self> {
        Arc::new(Self {
            name,
            total: total.min(usize::MAX / 2),
            hasher: RandomState::default(),
            state: Mutex::default(),
        })
    }

    pub async fn acquire(self: &Arc<Self>, namespace: &str) -> Permit {
        self.acquire_as(namespace, false).await
    }

    /// A namespace's work that is known to be slow is a holder apart, and so does not hold up the rest.
    pub async fn acquire_as(self: &Arc<Self>, namespace: &str, is_slow: bool) -> Permit {
        let holder = self.hasher.hash_one((namespace, is_slow));
        let (receiver, is_over_share) = {
            let mut state = self.state.lock();
            if let Some(permit) = self.take(&mut state, holder) {
                return permit;
            }
            state.enqueue(holder, self.floor())
        };
        // Boxed, since it is rare and would otherwise enlarge the future of every caller.
        Box::pin(self.wait(holder, receiver, is_over_share.then_some(namespace))).await
    }

    pub fn try_acquire(self: &Arc<Self>, namespace: &str) -> Option<Permit> {
        let holder = self.hasher.hash_one((namespace, false));
        self.take(&mut self.state.lock(), holder)
    }

    /// Works on several items at once, each under a permit of its namespace.
    pub async fn for_each<T, F: Future<Output = ()>>(
        self: &Arc<Self>,
        items: impl Stream<Item = T>,
        namespace: fn(&T) -> &str,
        work: impl Fn(T) -> F,
    ) {
        let work = &work;
        let in_turn = |item| async move {
            let _permit = self.acquire(namespace(&item)).await;
            Box::pin(work(item)).await;
        };
        items.for_each_concurrent(MAX_WAITING, in_turn).await;
    }

    pub fn held(&self) -> usize {
        self.state.lock().held
    }

    fn floor(&self) -> usize {
        (self.total / 32).max(1)
    }

    fn admits(&self, own: usize, all: usize) -> bool {
        own < 2 * self.total.saturating_sub(all) || own < self.floor() && all < 2 * self.total
    }

    /// A holder that waits is never admitted here, since [`Self::release`] would have served it.
    fn take(self: &Arc<Self>, state: &mut State, holder: u64) -> Option<Permit> {
        let own = state.held_by(holder);
        self.admits(own, state.held).then(|| {
            state.held += 1;
            state.holders.entry(holder).or_default().held += 1;
            let budget = Some(self.clone());
            Permit { budget, holder }
        })
    }

    async fn wait(
        &self,
        holder: u64,
        mut receiver: oneshot::Receiver<Permit>,
        blamed: Option<&str>,
    ) -> Permit {
        let _waiting = deadline::waiting();
        let permit = match timeout(LONG_WAIT, &mut receiver).await {
            Ok(permit) => permit,
            Err(_) => {
                // Whoever comes first in a crowd gets several permits, but does not keep them.
                let held = self.state.lock().held_by(holder);
                let blamed = blamed.filter(|_| held > self.floor());
                let _wait =
                    (blamed.zip(self.name)).map(|(namespace, name)| Wait::begin(namespace, name));
                receiver.await
            }
        };
        permit.expect("the budget outlives those who wait for it")
    }

    fn release(self: &Arc<Self>, holder: u64) {
        let mut state = self.state.lock();
        state.give_back(holder);
        let mut position = 0;
        while let Some(&next) = (state.turns.get(position)).filter(|_| state.held < 2 * self.total)
        {
            let Some(permit) = self.take(&mut state, next) else {
                position += 1;
                continue;
            };
            state.turns.remove(position);
            if let Err(mut unwanted) = state.dequeue(next).send(permit) {
                unwanted.budget = None;
                state.give_back(next);
            }
        }
    }
}

impl State {
    fn held_by(&self, id: u64) -> usize {
        self.holders.get(&id).map_or(0, |it| it.held)
    }

    /// Also says whether the holder waits because of what it holds itself.
    fn enqueue(&mut self, id: u64, floor: usize) -> (oneshot::Receiver<Permit>, bool) {
        let (holder, (sender, receiver)) =
            (self.holders.entry(id).or_default(), oneshot::channel());
        if holder.waiting.is_empty() {
            self.turns.push_back(id);
        }
        if holder.waiting.len() == holder.waiting.capacity() {
            holder.waiting.retain(|it| !it.is_closed());
        }
        holder.waiting.push_back(sender);
        (receiver, holder.held > floor)
    }

    /// For a holder that has just lost its place in the turns.
    fn dequeue(&mut self, id: u64) -> oneshot::Sender<Permit> {
        let waiting = &mut self.holders.entry(id).or_default().waiting;
        if waiting.len() > 1 {
            self.turns.push_back(id);
        }
        waiting.pop_front().expect("it had a turn")
    }

    fn give_back(&mut self, id: u64) {
        let holder = self.holders.entry(id).or_default();
        (self.held, holder.held) = (self.held - 1, holder.held - 1);
        if holder.held == 0 && holder.waiting.is_empty() {
            self.holders.remove(&id);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(budget) = self.budget.take() {
            budget.release(self.holder);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        iter::{from_fn, repeat_n},
        task::Poll,
        time::Duration,
    };

    use futures::{FutureExt, future::join_all, poll};

    use super::*;
    use crate::throttled;

    fn take_all(budget: &Arc<Budget>, namespace: &str) -> Vec<Permit> {
        from_fn(|| budget.try_acquire(namespace)).collect()
    }

    #[test]
    fn each_greedy_namespace_gets_less_and_all_together_twice_the_total() {
        let budget = Budget::new("tests", 64);
        let held: Vec<_> = (0..40).map(|n| take_all(&budget, &n.to_string())).collect();
        let counts: Vec<_> = held.iter().map(Vec::len).collect();
        assert_eq!(counts[..5], [43, 14, 5, 2, 2]);
        assert_eq!((counts[39], budget.held()), (0, 128));
    }

    #[tokio::test]
    async fn a_namespaces_slow_work_does_not_hold_up_the_rest_of_it() {
        let budget = Budget::new("tests", 8);
        let slow: Vec<_> = from_fn(|| budget.acquire_as("shop", true).now_or_never()).collect();
        assert_eq!((slow.len(), take_all(&budget, "shop").len()), (6, 2));
    }

    #[tokio::test]
    async fn a_newcomer_does_not_wait_behind_a_long_queue() {
        let budget = Budget::new("tests", 1);
        let held = [take_all(&budget, "a"), take_all(&budget, "b")];
        let mut crowd: Vec<_> = (0..100).map(|_| budget.acquire("a").boxed()).collect();
        let mut newcomer = budget.acquire("c").boxed();
        for waiter in crowd.iter_mut().chain([&mut newcomer]) {
            assert!(poll!(waiter).is_pending());
        }
        drop(held);
        assert!(poll!(newcomer).is_ready());
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_namespace_that_keeps_more_than_its_share_is_throttled() {
        let crowd = async |prefix, namespaces, calls_each| {
            let budget = Budget::new("tests", 12);
            let names = Vec::from_iter((0..namespaces).map(|it| format!("{prefix}-{it}")));
            let call = async |name: &String| {
                let _permit = budget.acquire(name).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            };
            join_all(
                names
                    .iter()
                    .flat_map(|it| repeat_n(it, calls_each))
                    .map(call),
            )
            .await;
            names.iter().filter_map(|it| throttled::by(it)).count()
        };
        assert_eq!(crowd("alone", 1, 2000).await, 1);
        assert_eq!(crowd("alike", 500, 20).await, 0);
    }

    #[tokio::test]
    async fn no_order_of_waiting_giving_up_and_releasing_loses_a_permit_or_a_waiter() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let budget = Budget::new("tests", random.usize(1..8));
            let (mut waiting, mut held) = (Vec::new(), Vec::new());
            for step in 0..1000 {
                match random.u8(..4) {
                    0 | 1 if step < 200 => {
                        let acquire = budget.acquire(["a", "b", "c", "d"][random.usize(..4)]);
                        waiting.push(tokio::task::unconstrained(acquire).boxed());
                    }
                    2 if step < 200 && !waiting.is_empty() => {
                        drop(waiting.swap_remove(random.usize(..waiting.len())));
                    }
                    _ if !held.is_empty() => drop(held.swap_remove(random.usize(..held.len()))),
                    _ => {}
                }
                let next = random.usize(..waiting.len().max(1));
                for position in (next..waiting.len()).rev() {
                    if let Poll::Ready(permit) = poll!(&mut waiting[position]) {
                        held.push(permit);
                        drop(waiting.swap_remove(position));
                    }
                }
                assert!(budget.held() <= 2 * budget.total, "seed {seed}");
            }
            drop(held);
            let state = budget.state.lock();
            let left = (
                waiting.len(),
                state.held,
                state.holders.len(),
                state.turns.len(),
            );
            drop(state);
            assert_eq!(left, (0, 0, 0, 0), "seed {seed}");
        }
    }
}
