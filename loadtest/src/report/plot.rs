//! Each process's memory over time, as SVG.

use super::{Report, html::escape};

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
pub fn plot(report: &Report) -> Option<String> {
    let points = || report.memory.values().flatten();
    let end = points().map(|point| point.0).reduce(f64::max)?.max(1.0);
    let peak = points().map(|point| point.1).reduce(f64::max)?.max(1.0) * 1.05;
    let x = |seconds: f64| LEFT + (RIGHT - LEFT) * seconds / end;
    let y = |mib: f64| BOTTOM - (BOTTOM - TOP) * mib / peak;

    let mut svg = String::new();
    for mib in ticks(peak) {
        let y = y(mib);
        svg += &format!(
            r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e6e9ed"/>
<text x="{}" y="{y:.1}" dy="4" text-anchor="end">{mib} MiB</text>"##,
            LEFT - 6.0
        );
    }
    for seconds in ticks(end) {
        let (x, y) = (x(seconds), HEIGHT - 8.0);
        svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{seconds} s</text>"#);
    }

    let mut phases = String::new();
    for (number, section) in (1..).zip(&report.sections) {
        let x = x(section.began.min(end));
        svg += &format!(
            r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#afb8c1" stroke-dasharray="3 4"/>
<text x="{x:.1}" y="{}" text-anchor="middle" fill="#59636e">{number}</text>"##,
            TOP - 6.0
        );
        phases += &format!("<span><b>{number}</b> {}</span>", escape(&section.title));
    }

    let mut processes = String::new();
    for ((name, points), colour) in report.memory.iter().zip(COLOURS.iter().cycle()) {
        let name = escape(name);
        let point = |&(seconds, mib): &_| format!("{:.1},{:.1} ", x(seconds), y(mib));
        let points: String = points.iter().map(point).collect();
        svg += &format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6">
<title>{name}</title></polyline>"#
        );
        processes += &format!(r#"<span><b style="color:{colour}">━</b> {name}</span>"#);
    }
    Some(format!(
        r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Memory over time">{svg}</svg>
<p class="legend">{processes}</p><p class="legend">{phases}</p>"#
    ))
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
