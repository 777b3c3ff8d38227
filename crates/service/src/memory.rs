//! How much memory this process holds, and how much it may.

use std::{fs, path::PathBuf, sync::OnceLock};

use prometheus::{IntGaugeVec, Opts, core::Collector, process_collector::ProcessCollector};
use tikv_jemalloc_ctl::{epoch, stats};

use crate::metrics::{collected, sampled};

static LIMIT_FILE: OnceLock<PathBuf> = OnceLock::new();

/// Bytes of heap in use.
pub fn allocated() -> usize {
    fresh(stats::allocated::read)
}

/// The same figure as `process_resident_memory_bytes`.
pub fn resident() -> Option<u64> {
    let families = ProcessCollector::for_self().collect();
    let mut families = families.iter();
    let family = families.find(|family| family.name() == "process_resident_memory_bytes")?;
    Some(family.get_metric().first()?.get_gauge().get_value() as u64)
}

/// The container's limit in bytes, if it has one. Read each time, as a pod can be resized in place.
pub fn limit() -> Option<u64> {
    let text = fs::read_to_string(LIMIT_FILE.get()?).ok()?;
    text.trim().parse().ok()
}

/// jemalloc refreshes its statistics only when asked to.
fn fresh(read: fn() -> tikv_jemalloc_ctl::Result<usize>) -> usize {
    let value = epoch::advance().and_then(|_| read());
    value.expect("jemalloc is built with statistics")
}

pub(crate) fn register(limit_file: PathBuf) {
    LIMIT_FILE.get_or_init(|| limit_file);
    let opts = Opts::new(
        "shoal_memory_limit_bytes",
        "The container's memory limit. Absent if it has none.",
    );
    collected(
        move || IntGaugeVec::new(opts.clone(), &[]),
        |gauge| {
            if let Some(limit) = limit() {
                gauge.with_label_values::<&str>(&[]).set(limit as i64);
            }
        },
    );
    sampled(
        "shoal_allocator_allocated_bytes",
        "Heap memory in use.",
        allocated,
    );
    sampled(
        "shoal_allocator_active_bytes",
        "Memory in pages that hold something in use.",
        || fresh(stats::active::read),
    );
    sampled(
        "shoal_allocator_resident_bytes",
        "Memory that the allocator holds, in use or not.",
        || fresh(stats::resident::read),
    );
}
