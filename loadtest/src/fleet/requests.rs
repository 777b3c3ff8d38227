//! The tool plays the HPA: it asks for each active object's metric twice in a polling interval.
//! Then it asks for all at once, since a process that never sleeps spends less on each request.

use std::{cell::RefCell, time::Duration};

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::Fleet;
use crate::{
    report::{Figure, Unit},
    rig::{PROMETHEUS_METRIC, Workloads, quantile},
};

const MICROSECONDS_PER_REQUEST: f64 = 350.0;

impl Fleet<'_> {
    /// `cpu_per_poll` is taken off for each poll that goes on meanwhile, if it is known.
    pub(super) async fn requests(&self, cpu_per_poll: Option<f64>) -> Result<()> {
        let journal = &self.rig.journal;
        journal.section(format!("Metric requests at {} objects", self.size));
        let (sweeps, period) = (2 * self.rounds as usize, self.interval / 2);
        let bar = self.bar(MICROSECONDS_PER_REQUEST);
        self.sweep(sweeps, period, cpu_per_poll, bar).await?;

        // So that the last answers are no fresher than they would be for the HPA.
        sleep(period).await;
        journal.section(format!("All requests at once, at {} objects", self.size));
        self.sweep(1, Duration::ZERO, cpu_per_poll, None).await
    }

    /// Asks for every active object's metric once in each `period`.
    async fn sweep(
        &self,
        sweeps: usize,
        period: Duration,
        cpu_per_poll: Option<f64>,
        bar: Option<f64>,
    ) -> Result<()> {
        let (journal, workloads) = (&self.rig.journal, &self.workloads);
        let active = self.size.div_ceil(2);
        let (total, spacing) = (active * sweeps, period.div_f64(active as f64));
        let (latencies, failures) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));

        let (cpu, reads) = (self.cpu().await?, workloads.reads(0..self.size));
        let start = Instant::now();
        let ask = async |number: usize| {
            sleep_until(start + spacing.mul_f64(number as f64)).await;
            let (index, asked) = (number % active * 2, Instant::now());
            match workloads.group.metric(index, PROMETHEUS_METRIC).await {
                Ok(value) if value == Workloads::value(index) => {
                    latencies.borrow_mut().push(asked.elapsed().as_secs_f64());
                }
                Ok(value) => failures.borrow_mut().push(format!("{index} is {value}")),
                Err(error) => failures.borrow_mut().push(error.to_string()),
            }
            Ok(())
        };
        journal.each("Requests", 0..total, ask).await?;
        let cpu = self.cpu().await?.zip(cpu).map(|(now, then)| now - then);
        let reads = workloads.reads(0..self.size) - reads;

        let rate = total as f64 / start.elapsed().as_secs_f64();
        journal.record(Figure::new("Requests", rate, Unit::PerSecond));
        let failures = failures.into_inner();
        journal.record(
            Figure::count("Failed or wrong answers", failures.len())
                .at_most(0.0)
                .note(failures.into_iter().next().unwrap_or_default()),
        );
        let p99 = quantile(latencies.into_inner(), 0.99);
        journal.record(Figure::new("Latency, 99th percentile", p99, Unit::Seconds));
        if let Some(cpu) = cpu {
            // Each request is charged with one read of the backend. The other reads were polls.
            let polls = reads.saturating_sub(total as u64) as f64;
            let each = (cpu - polls * cpu_per_poll.unwrap_or(0.0)) / total as f64;
            let note = match cpu_per_poll {
                Some(_) => format!("without {polls} polls"),
                None => format!("with {polls} polls, since the steady phase was skipped"),
            };
            journal.record(
                Figure::new("CPU per HPA metric request", each * 1e6, Unit::Microseconds)
                    .at_most(bar)
                    .note(note),
            );
        }
        Ok(())
    }
}
