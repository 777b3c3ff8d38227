//! One shard's memory over time. All the charts share their axes, so that shards can be compared.

use std::time::Duration;

use maud::{Markup, html};
use tokio::time::Instant;

use super::units::{self, MIB};
use crate::reports::{
    self,
    history::{History, Point},
};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
const SHORTEST_SPAN: Duration = Duration::from_secs(60);

pub struct Axes {
    now: Instant,
    span: Duration,
    /// The bytes at the upper edge. The lower one is zero.
    top: u64,
}

impl Axes {
    pub fn around<'a>(histories: impl Iterator<Item = &'a History> + Clone, now: Instant) -> Self {
        let points = histories.flat_map(History::points);
        let oldest = points.clone().map(|point| now - point.at).max();
        let highest = points.map(|point| point.resident.max(point.heap)).max();
        // A round figure, with some room above the line.
        let needed = (highest.unwrap_or_default() / 10)
            .saturating_mul(11)
            .max(8 * MIB);
        Self {
            now,
            span: oldest.unwrap_or_default().max(SHORTEST_SPAN),
            top: needed.next_multiple_of(1 << (needed.ilog2() - 1)),
        }
    }

    pub fn chart(&self, name: &str, history: &History, limit: Option<u64>) -> Markup {
        let points: Vec<_> = history.points().collect();
        // No line is drawn through a time in which the shard did not answer.
        let longest_step = history.step().max(reports::EVERY) * 5 / 2;
        let runs: Vec<_> = points
            .chunk_by(|a, b| b.at - a.at <= longest_step)
            .collect();
        let span = units::duration(self.span);
        html! {
            figure.chart {
                .scale { span { (units::bytes(self.top)) } span { (units::bytes(self.top / 2)) } span { "0" } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                    aria-label={ "Memory of " (name) " over the last " (span) } {
                    @for bytes in [self.top, self.top / 2, 0] {
                        path.rule d=(self.level(bytes)) {}
                    }
                    @for run in runs {
                        (self.series("resident", run, |point| point.resident))
                        (self.series("heap", run, |point| point.heap))
                    }
                    @if let Some(limit) = limit.filter(|limit| *limit <= self.top) {
                        path.limit d=(self.level(limit)) {}
                    }
                }
                .times { span { (span) " ago" } span { "now" } }
            }
        }
    }

    fn series(&self, class: &str, run: &[&Point], bytes: fn(&Point) -> u64) -> Markup {
        let corner = |p: &&Point| format!("L{:.1} {:.1}", self.x(p.at), self.y(bytes(p)));
        let line: String = run.iter().map(corner).collect();
        let (start, first) = (self.x(run[0].at), self.y(bytes(run[0])));
        html! {
            g class=(class) {
                path.area d=(format!("M{start:.1} {HEIGHT}{line}V{HEIGHT}Z")) {}
                path.line d=(format!("M{start:.1} {first:.1}{line}")) {}
            }
        }
    }

    fn level(&self, bytes: u64) -> String {
        format!("M0 {:.1}H{WIDTH}", self.y(bytes))
    }

    fn x(&self, at: Instant) -> f64 {
        WIDTH * (1.0 - (self.now - at).div_duration_f64(self.span))
    }

    fn y(&self, bytes: u64) -> f64 {
        HEIGHT * (1.0 - bytes as f64 / self.top as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_breaks_the_line() {
        let (mut history, start) = (History::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        for seconds in [0, 5, 95, 100] {
            history.add(Point {
                at: after(seconds),
                resident: 48 * MIB,
                heap: 16 * MIB,
            });
        }
        let axes = Axes::around([&history].into_iter(), after(100));
        let chart = axes.chart("a", &history, None).into_string();
        for line in [
            "M0.0 25.0L0.0 25.0L50.0 25.0\"",
            "M950.0 75.0L950.0 75.0L1000.0 75.0\"",
        ] {
            assert!(chart.contains(line), "{chart}");
        }
    }
}
