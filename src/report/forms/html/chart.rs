//! Live objects over time as SVG. A leak is a rising line.

use crate::report::forms::escape;
use crate::report::timeline::{Line, Plot};

/// As many as the style sheet has colours.
pub const MOST_LINES: usize = 8;

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 200.0;

pub fn draw(plot: &Plot) -> String {
    let peak = plot.lines.iter().map(|line| line.peak).max().unwrap_or(1) as f64;
    let step = round_step(peak / 5.0);
    let steps = (peak / step).ceil();
    let mut svg = format!(
        r#"<svg class="chart" role="img" aria-label="Live objects over time" viewBox="-70 -12 {} {}">"#,
        WIDTH + 100.0,
        HEIGHT + 42.0
    );
    for tick in 0..=steps as u32 {
        let (y, count) = (HEIGHT * (1.0 - f64::from(tick) / steps), f64::from(tick) * step);
        svg +=
            &format!(r#"<path class="grid" d="M0 {y:.1}H{WIDTH}"/><text class="y" x="-10" y="{y:.1}">{count}</text>"#);
    }
    let label = |x: f64, text: &str| format!(r#"<text class="x" x="{x:.0}" y="{}">{text}</text>"#, HEIGHT + 22.0);
    match plot.millis.map(|millis| millis as f64) {
        Some(length) => {
            let step = round_step(length / 8.0);
            for time in (0..=(length / step) as u32).map(|tick| f64::from(tick) * step) {
                let text = if length < 2000.0 { format!("{time} ms") } else { format!("{} s", time / 1000.0) };
                svg += &label(WIDTH * time / length, &text);
            }
        }
        None => svg += &label(WIDTH / 2.0, "samples in order, as the changes came too quickly for a time axis"),
    }
    // The highest line is drawn last, on top.
    for (number, line) in plot.lines.iter().enumerate().rev() {
        let (title, points) =
            (escape(&format!("{} at {}", line.kind.noun(), line.stack.place())), points(line, steps * step));
        svg += &format!(r#"<polyline class="series s{number}" points="{points}"><title>{title}</title></polyline>"#);
    }
    svg + "</svg>" + &legend(plot)
}

/// The least of 1, 2, 5, 10, 20, … that is not below `least`.
fn round_step(least: f64) -> f64 {
    let decade = 10f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].iter().map(|factor| factor * decade).find(|&step| step >= least).unwrap_or(10.0 * decade)
}

/// Of the points on one pixel column it keeps the highest and the last, so that the page stays small.
fn points(line: &Line, top: f64) -> String {
    let mut kept = Vec::new();
    for column in line.points.chunk_by(|a, b| (a.0 * WIDTH) as u32 == (b.0 * WIDTH) as u32) {
        let (x, last) = column[column.len() - 1];
        let highest = column.iter().map(|point| point.1).fold(last, f64::max);
        kept.extend([highest, last].map(|count| format!("{:.0},{:.1}", x * WIDTH, HEIGHT * (1.0 - count / top))));
    }
    kept.dedup();
    kept.join(" ")
}

fn legend(plot: &Plot) -> String {
    let mut html = String::from(concat!(
        r#"<table><thead><tr><th>Kind</th><th>Created by</th><th>Location</th>"#,
        r#"<th class="number">Peak</th><th class="number">At the end</th></tr></thead><tbody>"#,
    ));
    for (number, Line { kind, stack, peak, last, .. }) in plot.lines.iter().enumerate() {
        html += &format!(
            r#"<tr><td><i class="swatch s{number}"></i>{}</td><td><code>{}</code></td><td><code>{}</code></td>"#,
            kind.noun(),
            escape(&stack.call),
            escape(&stack.route()),
        );
        html += &format!(r#"<td class="number">{peak}</td><td class="number">{last}</td></tr>"#);
    }
    html += "</tbody></table>";
    if plot.left_out > 0 {
        html += &format!(r#"<p class="quiet">Sites with fewer objects, not drawn: {}.</p>"#, plot.left_out);
    }
    html
}
