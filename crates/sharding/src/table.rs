//! The table of slot owners, and its stored form.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Slot, SlotSet};

/// One life of an operator process. A process that loses its Lease comes back as another shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Never used twice. Also the name of the shard's Lease.
    pub id: String,
    /// What people call it: the pod's name.
    pub name: String,
    /// The `host:port` of its gRPC service.
    pub address: String,
}

/// The version of a table. It only rises, also when the table is deleted and made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

impl Epoch {
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one table among all that were ever published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Drawn at random whenever a table is made from nothing, and kept by its successors.
    pub origin: u32,
    pub epoch: Epoch,
}

/// A shard's title to a slot. `S` is how the shard is named: by position in the stored form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant<S = Arc<Shard>> {
    pub owner: S,
    /// When the owner received the slot.
    pub epoch: Epoch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby<S>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover<S>>,
}

/// The step before a handover: the next owner lists the slot's objects, while the owner works on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standby<S = Arc<Shard>> {
    pub shard: S,
    /// The first table that named it, which it must acknowledge.
    pub since: Epoch,
}

/// The owner has been asked to stop writing. It answers reads until the slot passes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover<S = Arc<Shard>> {
    /// `None` when no shard is left to take the slot.
    pub to: Option<S>,
    /// The first table that asked, which the owner must acknowledge.
    pub since: Epoch,
}

impl<S> Grant<S> {
    pub(crate) fn new(owner: S, epoch: Epoch) -> Self {
        Self {
            owner,
            epoch,
            standby: None,
            handover: None,
        }
    }

    pub fn is_moving(&self) -> bool {
        self.standby.is_some() || self.handover.is_some()
    }

    pub(crate) fn next_owner(&self) -> Option<&S> {
        let standby = self.standby.as_ref().map(|it| &it.shard);
        standby.or_else(|| self.handover.as_ref()?.to.as_ref())
    }

    fn try_map<T>(&self, mut name: impl FnMut(&S) -> Option<T>) -> Option<Grant<T>> {
        let standby = match &self.standby {
            None => None,
            Some(Standby { shard, since }) => Some(Standby {
                shard: name(shard)?,
                since: *since,
            }),
        };
        let handover = match &self.handover {
            None => None,
            Some(Handover { to, since }) => Some(Handover {
                to: match to {
                    None => None,
                    Some(shard) => Some(name(shard)?),
                },
                since: *since,
            }),
        };
        Some(Grant {
            owner: name(&self.owner)?,
            epoch: self.epoch,
            standby,
            handover,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) revision: Revision,
    /// Made from nothing, so shards may still hold slots under a table that was lost. It grants
    /// no slot until every shard has acknowledged it.
    pub(crate) barrier: bool,
    /// One entry for each slot.
    pub(crate) grants: Vec<Option<Grant>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the table has format {0}, which only a newer Shoal can read")]
    NewerFormat(u32),
    #[error("the table is damaged: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the table is damaged: it must list 1,024 slots, and every shard that they name")]
    Incomplete,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    revision: Revision,
    barrier: bool,
    shards: Vec<Arc<Shard>>,
    slots: Vec<Option<Grant<usize>>>,
}

impl Table {
    /// The ConfigMap that holds the table, and its key there.
    pub const NAME: &str = "shoal-table";
    pub const KEY: &str = "table.json";
    const FORMAT: u32 = 1;

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn grant(&self, slot: Slot) -> Option<&Grant> {
        self.grants[slot.index()].as_ref()
    }

    pub fn owner(&self, slot: Slot) -> Option<&Shard> {
        self.grant(slot).map(|grant| &*grant.owner)
    }

    pub fn slots_where(&self, test: impl Fn(&Grant) -> bool) -> SlotSet {
        Slot::all()
            .filter(|slot| self.grant(*slot).is_some_and(&test))
            .collect()
    }

    /// Whether every slot has an owner and none is moving.
    pub fn is_settled(&self) -> bool {
        self.slots_where(|grant| !grant.is_moving()).len() == Slot::COUNT
    }

    /// Every shard that owns a slot or is about to, ordered by id.
    pub fn shards(&self) -> Vec<Arc<Shard>> {
        let mut shards: Vec<Arc<Shard>> = Vec::new();
        for grant in self.grants.iter().flatten() {
            for shard in grant.next_owner().into_iter().chain([&grant.owner]) {
                if let Err(at) = shards.binary_search_by(|known| known.id.cmp(&shard.id)) {
                    shards.insert(at, shard.clone());
                }
            }
        }
        shards
    }

    pub fn encode(&self) -> String {
        let shards = self.shards();
        let position = |shard: &Arc<Shard>| shards.iter().position(|known| known.id == shard.id);
        let slots = self.grants.iter();
        let stored = Stored {
            format: Self::FORMAT,
            revision: self.revision,
            barrier: self.barrier,
            slots: slots.map(|g| g.as_ref()?.try_map(position)).collect(),
            shards,
        };
        serde_json::to_string(&stored).expect("the table has only numbers and strings")
    }

    pub fn decode(text: &str) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let Header { format } = serde_json::from_str(text)?;
        if format > Self::FORMAT {
            return Err(DecodeError::NewerFormat(format));
        }
        let stored: Stored = serde_json::from_str(text)?;
        let resolve = |grant: &Grant<usize>| {
            let shard = |position: &usize| stored.shards.get(*position).cloned();
            grant.try_map(shard).ok_or(DecodeError::Incomplete)
        };
        let grants = stored.slots.iter();
        let grants = grants.map(|grant| grant.as_ref().map(resolve).transpose());
        let grants = grants.collect::<Result<Vec<_>, _>>()?;
        if grants.len() != Slot::COUNT {
            return Err(DecodeError::Incomplete);
        }
        Ok(Self {
            revision: stored.revision,
            barrier: stored.barrier,
            grants,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_1(second_owner: usize) -> String {
        format!(
            concat!(
                r#"{{"format":1,"origin":7,"epoch":12,"barrier":false,"shards":["#,
                r#"{{"id":"a-1","name":"a","address":"10.0.0.1:9666"}},"#,
                r#"{{"id":"b-1","name":"b","address":"10.0.0.2:9666"}}],"slots":["#,
                r#"{{"owner":0,"epoch":10,"handover":{{"to":1,"since":12}}}},"#,
                r#"{{"owner":{},"epoch":11}}{}]}}"#
            ),
            second_owner,
            ",null".repeat(1022)
        )
    }

    #[test]
    fn format_1_is_read_and_written_unchanged() {
        let table = Table::decode(&format_1(1)).unwrap();
        let owners: Vec<_> = Slot::all().filter_map(|slot| table.owner(slot)).collect();
        assert_eq!([&owners[0].name, &owners[1].name], ["a", "b"]);
        assert_eq!(table.revision().epoch, Epoch(12));
        assert_eq!(table.encode(), format_1(1));
    }

    #[test]
    fn a_standby_is_one_more_field_of_format_1() {
        let text = format_1(1).replace(r#""handover":{"to""#, r#""standby":{"shard""#);
        let table = Table::decode(&text).unwrap();
        let grant = table.grant(Slot::all().next().unwrap()).unwrap();
        assert_eq!(grant.next_owner().unwrap().name, "b");
        assert_eq!(grant.handover, None);
        assert_eq!(table.encode(), text);
    }

    #[test]
    fn damage_is_told_apart_from_a_newer_format() {
        let decode = |text: &str| Table::decode(text).unwrap_err();
        assert!(matches!(decode(&format_1(2)), DecodeError::Incomplete));
        let short = format_1(1).replacen(",null", "", 1);
        assert!(matches!(decode(&short), DecodeError::Incomplete));
        assert!(matches!(decode("{"), DecodeError::Json(_)));
        let newer = r#"{"format":2,"slots":"anything"}"#;
        assert!(matches!(decode(newer), DecodeError::NewerFormat(2)));
    }
}
