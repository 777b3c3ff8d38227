//! The coordinator's own metrics.

use std::sync::LazyLock;

use prometheus::{IntCounter, IntGauge};
use shoal_service::metrics::{counter, gauge};

pub struct Metrics {
    pub leading: IntGauge,
    pub shards: IntGauge,
    pub unowned_slots: IntGauge,
    pub moving_slots: IntGauge,
    pub handovers: IntCounter,
    pub expired_shards: IntCounter,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    leading: gauge(
        "shoal_coordinator_leading",
        "1 on the coordinator that works, 0 on a standby.",
    ),
    shards: gauge(
        "shoal_shards",
        "Shards that take slots, as the leader sees it.",
    ),
    unowned_slots: gauge(
        "shoal_slots_unowned",
        "Slots with no owner, as the leader sees it.",
    ),
    moving_slots: gauge(
        "shoal_slots_moving",
        "Slots being handed over, as the leader sees it.",
    ),
    handovers: counter("shoal_slot_handovers_total", "Slots given to a new owner."),
    expired_shards: counter(
        "shoal_shards_expired_total",
        "Shards whose Lease ran out and was taken.",
    ),
});

pub fn register() {
    LazyLock::force(&METRICS);
}

impl Metrics {
    /// A standby knows nothing of the table, and must not add to the leader's figures.
    pub fn stand_by(&self) {
        for gauge in [
            &self.leading,
            &self.shards,
            &self.unowned_slots,
            &self.moving_slots,
        ] {
            gauge.set(0);
        }
    }
}
