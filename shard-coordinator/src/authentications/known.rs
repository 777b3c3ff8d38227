//! The little that is kept of an authentication, and the events that its changes make.

use std::sync::Arc;

use kube::ResourceExt;
use shoal_api::labels::FINALIZER;
use shoal_cluster::{
    Key, Unparsed,
    events::{Notice, Severity, Subject},
    parse,
};

use super::status::Users;
use crate::index::Reference;

#[derive(Clone)]
pub struct Known {
    /// The namespace is empty for a ClusterTriggerAuthentication.
    pub key: Key,
    uid: Arc<str>,
    generation: i64,
    /// The digest of the stored status.
    pub users: u64,
    pub has_kedas_finalizer: bool,
    is_terminating: bool,
}

#[derive(Clone, Copy)]
pub enum EventKind {
    Added,
    Updated,
    Deleted,
}

pub fn reference(key: &Key) -> Reference {
    Reference::authentication(key.namespace(), key.name())
}

impl Known {
    pub fn of<K: kube::Resource>(object: &Unparsed<K>) -> Self {
        let users: Users = parse("status", object.status.as_deref()).unwrap_or_default();
        Self {
            key: Key::of(&object.metadata),
            uid: object.uid().unwrap_or_default().into(),
            generation: object.metadata.generation.unwrap_or_default(),
            users: users.digest(),
            has_kedas_finalizer: object.finalizers().iter().any(|name| name == FINALIZER),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
        }
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.key.namespace().is_empty()
    }

    /// The events that lie between `earlier` and this.
    pub fn news_since(&self, earlier: Option<&Self>) -> Vec<Notice> {
        use EventKind::{Added, Deleted, Updated};
        match earlier {
            None => vec![self.notice(Added)],
            Some(earlier) if earlier.uid != self.uid => {
                vec![earlier.notice(Deleted), self.notice(Added)]
            }
            // The start of a deletion raises the generation too.
            Some(earlier) if earlier.generation < self.generation && !self.is_terminating => {
                vec![self.notice(Updated)]
            }
            Some(_) => Vec::new(),
        }
    }

    pub fn notice(&self, event: EventKind) -> Notice {
        let (reason, verb) = match event {
            EventKind::Added => ("ClusterTriggerAuthenticationAdded", "added"),
            EventKind::Updated => ("ClusterTriggerAuthenticationUpdated", "updated"),
            EventKind::Deleted => ("ClusterTriggerAuthenticationDeleted", "deleted"),
        };
        let for_this_kind = |name: &'static str| match self.is_cluster_wide() {
            true => name,
            false => name.trim_start_matches("Cluster"),
        };
        let kind = for_this_kind("ClusterTriggerAuthentication");
        Notice {
            subject: Subject {
                api_version: "keda.sh/v1alpha1",
                kind,
                key: self.key.clone(),
                uid: self.uid.clone(),
            },
            severity: Severity::Normal,
            reason: for_this_kind(reason),
            message: format!("{kind} {} was {verb}", self.key.name()),
        }
    }
}
