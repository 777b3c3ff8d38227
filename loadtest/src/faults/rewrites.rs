//! Counts the objects that are written although nothing about them has changed.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::checker::Checker;
use crate::{
    report::{Figure, Unit},
    rig::{Group, Kind, Mirror, Rig, Writes},
};

/// An active object's `lastActiveTime` is stamped anew now and then, but never this soon.
const HEARTBEAT: SignedDuration = SignedDuration::from_mins(5);

pub struct Rewrites<'a> {
    rig: &'a Rig,
    objects: Mirror<Version>,
    before: HashMap<String, Version>,
    writes: Writes,
}

#[derive(Clone)]
struct Version {
    resource_version: Option<String>,
    last_active: Option<Timestamp>,
}

impl<'a> Rewrites<'a> {
    pub async fn watch(rig: &'a Rig, checker: &Checker<'_>) -> Result<Self> {
        let objects = checker
            .workloads
            .group
            .mirror(Kind::ScaledObject, |object| {
                let last_active = object.data["status"]["lastActiveTime"].as_str();
                Version {
                    resource_version: object.metadata.resource_version.clone(),
                    last_active: last_active.and_then(|time| time.parse().ok()),
                }
            });
        let listed = async || Ok(objects.objects().len());
        rig.journal.count_to("Listed", checker.size, listed).await?;
        let writes = rig.writes().await?;
        let mut before = objects.objects().clone();
        before.retain(|name, _| !Group::index(name).is_some_and(|it| checker.is_swinging(it)));
        Ok(Self {
            rig,
            objects,
            before,
            writes,
        })
    }

    pub async fn count(self) -> Result<Figure> {
        let limit = std::time::Duration::from_secs(30);
        let writes = self.rig.writes_once_quiet(limit).await? - &self.writes;
        let now = self.objects.objects();
        let is_rewritten = |(name, then): &(&String, &Version)| {
            now.get(*name).is_none_or(|now| {
                let stamps = now.last_active.zip(then.last_active);
                let is_heartbeat = stamps.is_some_and(|(now, then)| now >= then + HEARTBEAT);
                now.resource_version != then.resource_version && !is_heartbeat
            })
        };
        let objects = self.before.iter().filter(is_rewritten).count() as f64;
        let hpas = writes.to("horizontalpodautoscalers");
        let figure = Figure::new("Objects rewritten", objects + hpas, Unit::Count);
        let note = format!("{objects} ScaledObjects, {hpas} HPAs");
        Ok(figure.at_most(0.0).note(note))
    }
}
