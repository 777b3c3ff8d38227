//! Each process's memory over time, as SVG.

use maud::{Markup, html};

use super::Report;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 360.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const COLOURS: [&str; 10] = [
    "#4269d0", "#e69f00", "#d55e00", "#009e73", "#a463f2", "#56b4e9", "#cc79a7", "#9c6b4e",
    "#59636e", "#8a9a00",
];

/// The plot and its legends, if any memory was measured.
pub fn plot(report: &Report) -> Option<Markup> {
    let points = || report.memory.values().flatten();
    let end = points().map(|point| point.0).reduce(f64::max)?.max(1.0);
    let peak = points().map(|point| point.1).reduce(f64::max)?.max(1.0) * 1.05;
    let tenths = |place: f64| (place * 10.0).round() / 10.0;
    let x = |seconds: f64| tenths(LEFT + (RIGHT - LEFT) * seconds / end);
    let y = |mib: f64| tenths(BOTTOM - (BOTTOM - TOP) * mib / peak);
    let line = |points: &[(f64, f64)]| {
        let point = |&(seconds, mib): &_| format!("{},{} ", x(seconds), y(mib));
        points.iter().map(point).collect::<String>()
    };
    let processes = || report.memory.iter().zip(COLOURS.iter().cycle());
    let sections = || (1..).zip(&report.sections);

    Some(html! {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Memory over time" {
            @for mib in ticks(peak) {
                path.grid d={ "M" (LEFT) " " (y(mib)) "H" (RIGHT) } {}
                text x=(LEFT - 6.0) y=(y(mib)) dy="4" text-anchor="end" { (mib as u64) " MiB" }
            }
            @for seconds in ticks(end) {
                text x=(x(seconds)) y=(HEIGHT - 8.0) text-anchor="middle" { (seconds as u64) " s" }
            }
            @for (number, section) in sections() {
                @let x = x(section.began.min(end));
                path.section d={ "M" (x) " " (TOP) "V" (BOTTOM) } {}
                text x=(x) y=(TOP - 6.0) text-anchor="middle" { (number) }
            }
            @for ((name, points), colour) in processes() {
                polyline points=(line(points)) stroke=(colour) { title { (name) } }
            }
        }
        p.legend {
            @for ((name, _), colour) in processes() {
                span { b style={ "color:" (colour) } { "━━" } " " (name) }
            }
        }
        p.legend {
            @for (number, section) in sections() { span { b { (number) } " " (section.title) } }
        }
    })
}

/// Round numbers from 0 up to `end`, at most eight of them.
fn ticks(end: f64) -> impl Iterator<Item = f64> {
    let magnitude = 10_f64.powf((end / 7.0).log10().floor()).max(1.0);
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * magnitude);
    let step = steps.find(|step| end / step < 8.0);
    let step = step.unwrap_or(10.0 * magnitude);
    let ticks = (0..8).map(move |tick| f64::from(tick) * step);
    ticks.filter(move |tick| *tick <= end)
}
