//! The status that lists who uses an authentication.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::index::{IndexState, Reference, ReferenceMap, reference::digest};

const MAX_LIST_BYTES: usize = 4096;
/// Ends a list that was cut. It gives no count, so that changes past the cut need no write.
const MORE: &str = "...";

/// Names, separated by commas. `None` is written as null, which removes the field.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Users {
    scaledobjects: Option<String>,
    scaledjobs: Option<String>,
}

impl Users {
    pub fn of(authentication: Reference, indexed: &IndexState) -> Self {
        Self {
            scaledobjects: list(authentication, &indexed.objects),
            scaledjobs: list(authentication, &indexed.jobs),
        }
    }

    /// The same for an empty list and a missing one.
    pub fn digest(&self) -> u64 {
        digest([&self.scaledobjects, &self.scaledjobs].map(|l| l.as_deref().unwrap_or_default()))
    }
}

/// As in KEDA, names come without their namespace, and each once.
fn list(authentication: Reference, map: &ReferenceMap) -> Option<String> {
    let mut names = BTreeSet::new();
    let mut length = MORE.len();
    let mut more = None;
    for name in map.holders(authentication).map(|user| user.name()) {
        if names.contains(name) {
            continue;
        }
        length += name.len() + 1;
        if length > MAX_LIST_BYTES {
            more = Some(MORE);
            break;
        }
        names.insert(name);
    }
    let names: Vec<_> = names.into_iter().chain(more).collect();
    (!names.is_empty()).then(|| names.join(","))
}

#[cfg(test)]
mod tests {
    use shoal_cluster::Key;

    use super::*;

    #[test]
    fn names_are_sorted_and_given_once_and_a_long_list_stops_changing() {
        let (mut map, shared) = (
            ReferenceMap::default(),
            Reference::authentication("", "shared"),
        );
        assert_eq!(list(shared, &map), None);
        let mut add = |namespace: &str, name: &str| {
            map.set(&Key::new(namespace, name), vec![shared]);
            list(shared, &map).unwrap()
        };
        add("bank", "web");
        add("shop", "web");
        assert_eq!(add("shop", "api"), "api,web");
        let lists: Vec<_> = (0..100).map(|n| add("zoo", &format!("z{n:060}"))).collect();
        assert!(lists[99].len() <= MAX_LIST_BYTES && lists[99].ends_with(",..."));
        assert_eq!(lists[99], lists[98]);
    }
}
