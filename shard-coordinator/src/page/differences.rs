//! The part of the page that only an observer has.

use std::{cmp::Reverse, time::Duration};

use maud::{Markup, html};

use super::units::{count, duration};
use crate::reports::ShardStatus;

const SHOWN: usize = 50;

/// `None` unless the shards only observe.
pub fn section(shards: &[&ShardStatus]) -> Option<Markup> {
    let reports = shards.iter().filter_map(|status| status.current());
    let observations: Vec<_> = reports.flat_map(|report| &report.observation).collect();
    observations.first()?;
    let objects: u64 = observations.iter().map(|it| it.differing_objects).sum();
    let mut differences: Vec<_> = observations.iter().flat_map(|it| &it.differences).collect();
    differences.sort_by_key(|it| (Reverse(it.age_seconds), &it.object));
    Some(html! {
        .heading {
            h2 { "Differences from the cluster" }
            p.legend { "Shoal only observes. Objects that differ: " (count(objects)) }
        }
        @if differences.is_empty() {
            p.empty { "No shard reports a lasting difference." }
        } @else {
            .failing { table {
                thead { tr {
                    th { "Object" } th { "Aspect" } th.number { "For" } th { "Difference" }
                } }
                tbody {
                    @for it in differences.iter().take(SHOWN) {
                        tr {
                            td { (it.object) small { (it.kind) } }
                            td { (it.aspect) }
                            td.number { (duration(Duration::from_secs(it.age_seconds))) }
                            td.cause { (it.detail) }
                        }
                    }
                }
            } }
        }
    })
}
