//! The coordinator's one decision: the table that follows the current one.
//!
//! A slot gets a new owner only when the old one is gone, has acknowledged the request to stop,
//! or is vouched for as dead by its successor. The request waits until the new owner has listed the
//! slot's objects, which keeps them looked after, but is not needed for safety.
//! Each table is written by compare-and-swap on the one that it was derived from, so this holds
//! however many coordinators believe that they lead.

use std::sync::Arc;

use crate::{
    Epoch, Grant, Handover, Member, MemberState, Revision, Shard, Slot, Standby, Table,
    placement::place,
};

/// The table to publish, or `None` if `current` needs no change.
///
/// `members` must come from Leases that were read after `current`. `fresh` names the table, should
/// one have to be made from nothing: a random origin, and the wall clock in milliseconds, which is
/// above any earlier epoch even when nobody is left to remember one.
pub fn next_table(current: Option<&Table>, members: &[Member], fresh: Revision) -> Option<Table> {
    let present = || members.iter().filter(|m| m.state != MemberState::Gone);
    let acknowledgements = || present().filter_map(|member| member.acknowledged);

    let is_newest = |table: &&Table| {
        acknowledgements().all(|ack| ack == table.revision || ack.epoch < table.revision.epoch)
    };
    let Some(table) = current.filter(is_newest) else {
        let floor = acknowledgements().map(|ack| ack.epoch.next());
        return Some(Table {
            revision: Revision {
                epoch: floor.fold(fresh.epoch, Epoch::max),
                ..fresh
            },
            barrier: true,
            grants: vec![None; Slot::COUNT],
        });
    };
    if table.barrier && present().any(|member| member.acknowledged != Some(table.revision)) {
        return None;
    }

    let step = Step {
        members,
        successors: serving(members)
            .filter(|it| !it.predecessors.is_empty())
            .collect(),
        revision: Revision {
            epoch: table.revision.epoch.next(),
            ..table.revision
        },
    };
    // First and by itself, so that a restart moves no slot between the other shards.
    let mut grants: Vec<_> = table.grants.iter().map(|it| step.inherit(it)).collect();
    if grants == table.grants {
        let moves = table.grants.iter().zip(destinations(table, members));
        grants = moves.map(|(grant, to)| step.advance(grant, to)).collect();
    }
    (grants != table.grants).then_some(Table {
        revision: step.revision,
        barrier: false,
        grants,
    })
}

fn serving(members: &[Member]) -> impl Iterator<Item = &Member> {
    let dead: Vec<_> = members.iter().flat_map(|it| &it.predecessors).collect();
    (members.iter())
        .filter(move |it| it.state == MemberState::Serving && !dead.contains(&&it.shard.id))
}

/// Where each slot should end up. Nowhere, if no shard is serving.
fn destinations(table: &Table, members: &[Member]) -> Vec<Option<Arc<Shard>>> {
    let serving: Vec<_> = serving(members).map(|member| &member.shard).collect();
    if serving.is_empty() {
        return vec![None; Slot::COUNT];
    }
    let ids: Vec<&str> = serving.iter().map(|shard| &*shard.id).collect();
    let position = |shard: &Arc<Shard>| ids.iter().position(|id| *id == shard.id);
    let headed_for = |grant: &Option<Grant>| {
        let grant = grant.as_ref()?;
        (grant.next_owner().and_then(position)).or_else(|| position(&grant.owner))
    };
    let current: Vec<_> = table.grants.iter().map(headed_for).collect();
    let placed = place(&ids, &current).into_iter();
    placed.map(|shard| Some(serving[shard].clone())).collect()
}

struct Step<'a> {
    members: &'a [Member],
    successors: Vec<&'a Member>,
    /// Of the table being made.
    revision: Revision,
}

impl Step<'_> {
    /// Gives a slot to its dead owner's successor, if there is one.
    fn inherit(&self, grant: &Option<Grant>) -> Option<Grant> {
        let grant = grant.as_ref()?;
        let successor =
            (self.successors.iter()).find(|it| it.predecessors.contains(&grant.owner.id));
        Some(match successor {
            Some(successor) => Grant::new(successor.shard.clone(), self.revision.epoch),
            None => grant.clone(),
        })
    }

    /// Takes one slot as far toward `to` as is safe now.
    fn advance(&self, grant: &Option<Grant>, to: Option<Arc<Shard>>) -> Option<Grant> {
        let epoch = self.revision.epoch;
        let stays = |grant: &Grant| to.as_ref().is_some_and(|to| to.id == grant.owner.id);
        let Some(grant) = (grant.as_ref()).filter(|it| stays(it) || !self.is_released(it)) else {
            return to.map(|owner| Grant::new(owner, epoch));
        };
        let mut next = Grant::new(grant.owner.clone(), grant.epoch);
        if !stays(grant) {
            next.standby = to.as_ref().and_then(|to| self.unready_standby(grant, to));
            let since = grant.handover.as_ref().map_or(epoch, |it| it.since);
            next.handover = next.standby.is_none().then_some(Handover { to, since });
        }
        Some(next)
    }

    /// `to` as the slot's standby, unless it is ready or the owner has been asked to stop already.
    fn unready_standby(&self, grant: &Grant, to: &Arc<Shard>) -> Option<Standby> {
        let named = grant.standby.as_ref().filter(|it| it.shard.id == to.id);
        let since = named.map_or(self.revision.epoch, |it| it.since);
        let is_ready = (self.member(to))
            .is_some_and(|it| self.has_acknowledged(it, since) && !it.is_preparing);
        (grant.handover.is_none() && !is_ready).then(|| Standby {
            shard: to.clone(),
            since,
        })
    }

    fn is_released(&self, grant: &Grant) -> bool {
        self.member(&grant.owner).is_some_and(|owner| {
            owner.state == MemberState::Gone
                || (grant.handover.as_ref())
                    .is_some_and(|it| self.has_acknowledged(owner, it.since))
        })
    }

    fn member(&self, shard: &Shard) -> Option<&Member> {
        self.members.iter().find(|it| it.shard.id == shard.id)
    }

    fn has_acknowledged(&self, member: &Member, since: Epoch) -> bool {
        (member.acknowledged)
            .is_some_and(|it| it.origin == self.revision.origin && it.epoch >= since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRESH: Revision = Revision {
        origin: 1,
        epoch: Epoch(100),
    };

    fn member(id: &str) -> Member {
        Member {
            shard: Arc::new(Shard {
                id: id.into(),
                name: id.into(),
                address: String::new(),
            }),
            state: MemberState::Serving,
            acknowledged: None,
            is_preparing: false,
            predecessors: Vec::new(),
        }
    }

    fn settled(members: &mut [Member]) -> Table {
        let barrier = next_table(None, members, FRESH).unwrap();
        assert_eq!(next_table(Some(&barrier), members, FRESH), None);
        for member in &mut *members {
            member.acknowledged = Some(barrier.revision);
        }
        let table = next_table(Some(&barrier), members, FRESH).unwrap();
        assert!(table.is_settled());
        table
    }

    #[test]
    fn a_draining_shard_works_until_the_next_owner_is_ready_and_keeps_its_slots_until_it_acknowledges()
     {
        let mut members = [member("a"), member("b")];
        let before = settled(&mut members);
        let of_a = before.slots_where(|grant| grant.owner.id == "a");

        members[0].state = MemberState::Draining;
        let naming = next_table(Some(&before), &members, FRESH).unwrap();
        assert_eq!(naming.slots_where(|grant| grant.standby.is_some()), of_a);
        assert!(naming.slots_where(|it| it.handover.is_some()).is_empty());
        members[0].acknowledged = Some(naming.revision);
        assert_eq!(next_table(Some(&naming), &members, FRESH), None);
        (members[1].acknowledged, members[1].is_preparing) = (Some(naming.revision), true);
        assert_eq!(next_table(Some(&naming), &members, FRESH), None);

        members[1].is_preparing = false;
        let asking = next_table(Some(&naming), &members, FRESH).unwrap();
        assert_eq!(asking.slots_where(|grant| grant.handover.is_some()), of_a);
        assert_eq!(next_table(Some(&asking), &members, FRESH), None);

        members[0].acknowledged = Some(asking.revision);
        let after = next_table(Some(&asking), &members, FRESH).unwrap();
        assert_eq!(after.shards(), [members[1].shard.clone()]);
        assert_eq!(after.slots_where(|g| g.epoch == after.revision.epoch), of_a);
    }

    #[test]
    fn a_standby_that_leaves_costs_the_owner_nothing_and_one_that_outlives_it_waits_no_longer() {
        let mut members = vec![member("a")];
        let before = settled(&mut members);
        members.push(member("b"));
        let naming = next_table(Some(&before), &members, FRESH).unwrap();
        assert!(!naming.is_settled());

        let without = |gone: usize| {
            let mut members = members.clone();
            members[gone].state = MemberState::Gone;
            next_table(Some(&naming), &members, FRESH).unwrap()
        };
        assert_eq!(without(1).grants, before.grants);
        assert!(without(0).is_settled());
        assert_eq!(without(0).shards(), [members[1].shard.clone()]);
    }

    #[test]
    fn the_slots_of_a_shard_that_is_gone_move_at_once_and_no_others() {
        let mut members = [member("a"), member("b"), member("c")];
        let before = settled(&mut members);
        members[2].state = MemberState::Gone;
        let after = next_table(Some(&before), &members, FRESH).unwrap();
        assert!(after.is_settled());
        assert_eq!(
            after.slots_where(|grant| grant.epoch == after.revision.epoch),
            before.slots_where(|grant| grant.owner.id == "c")
        );
    }

    #[test]
    fn a_restarted_shard_gets_its_predecessors_slots_at_once_unless_it_cannot_vouch_for_it() {
        let mut members = vec![member("a"), member("b")];
        let before = settled(&mut members);
        members.push(member("a2"));
        let unsure = next_table(Some(&before), &members, FRESH).unwrap();
        assert!(
            unsure
                .slots_where(|grant| grant.owner.id == "a2")
                .is_empty()
        );

        members[2].predecessors.push("a".into());
        let after = next_table(Some(&before), &members, FRESH).unwrap();
        assert_eq!(
            after.slots_where(|grant| grant.owner.id == "a2"),
            before.slots_where(|grant| grant.owner.id == "a")
        );
        assert_eq!(next_table(Some(&after), &members, FRESH), None);
    }

    #[test]
    fn epochs_rise_past_a_deleted_or_restored_table_even_on_a_slow_clock() {
        let mut members = [member("a")];
        let backup = settled(&mut members);
        members[0].acknowledged = Some(Revision {
            epoch: Epoch(500),
            ..FRESH
        });
        for current in [None, Some(&backup)] {
            let remade = next_table(current, &members, FRESH).unwrap();
            assert_eq!(remade.revision.epoch, Epoch(501));
            assert_eq!(remade.shards(), []);
        }
    }
}
