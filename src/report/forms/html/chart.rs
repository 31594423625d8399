//! Live objects and their bytes over time, as SVG. A leak is a rising line.

use crate::report::timeline::{Line, Plot, Series, Timeline};
use crate::rules::Bytes;
use askama::Template;

/// As many as the style sheet has colours.
const MOST_LINES: usize = 8;

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 160.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    plot: Plot,
    x_ticks: Vec<Tick>,
    /// The counts, and then the bytes if any object has a size.
    panels: Vec<Panel>,
}

struct Panel {
    title: &'static str,
    y_ticks: Vec<Tick>,
    curves: Vec<Curve>,
}

struct Tick {
    at: f64,
    label: String,
}

struct Curve {
    /// Of the line in the plot, which gives a site one colour in both panels.
    number: usize,
    title: String,
    points: String,
}

struct Quantity {
    title: &'static str,
    series: fn(&Line) -> &Series,
    round_step: fn(f64) -> f64,
    label: fn(f64) -> String,
}

const COUNT: Quantity = Quantity {
    title: "Objects",
    series: |line| &line.count,
    round_step: decimal_step,
    label: |count| count.to_string(),
};
const BYTES: Quantity = Quantity {
    title: "Bytes",
    series: |line| &line.bytes,
    round_step: |least| least.max(1.0).log2().ceil().exp2(),
    label: |bytes| Bytes(bytes as u64).to_string(),
};

impl Chart {
    /// None if there never was an object.
    pub fn new(timeline: &mut Timeline) -> Option<Chart> {
        let plot = timeline.plot(MOST_LINES);
        let mut panels = vec![Panel::new(&plot, &COUNT)?];
        panels.extend(Panel::new(&plot, &BYTES));
        Some(Chart { x_ticks: x_ticks(&plot), panels, plot })
    }
}

impl Panel {
    fn new(plot: &Plot, quantity: &Quantity) -> Option<Panel> {
        let drawn = || plot.lines.iter().enumerate().filter(|(_, line)| (quantity.series)(line).peak > 0);
        let peak = drawn().map(|(_, line)| (quantity.series)(line).peak).max()? as f64;
        let step = (quantity.round_step)(peak / 5.0);
        let steps = (peak / step).ceil();
        let tick =
            |tick: f64| Tick { at: (HEIGHT * (1.0 - tick / steps)).round(), label: (quantity.label)(tick * step) };
        let curve = |(number, line): (usize, &Line)| Curve {
            number,
            title: format!("{} at {}", line.kind.noun(), line.stack.place()),
            points: points(&plot.xs, (quantity.series)(line), steps * step),
        };
        Some(Panel {
            title: quantity.title,
            y_ticks: (0..=steps as u32).map(f64::from).map(tick).collect(),
            curves: drawn().map(curve).collect(),
        })
    }
}

fn x_ticks(plot: &Plot) -> Vec<Tick> {
    let Some(length) = plot.millis.map(|millis| millis as f64) else {
        let label = "samples in order, as the changes came too quickly for a time axis".to_owned();
        return vec![Tick { at: WIDTH / 2.0, label }];
    };
    let step = decimal_step(length / 8.0);
    let tick = |time: f64| Tick {
        at: (WIDTH * time / length).round(),
        label: if length < 2000.0 { format!("{time} ms") } else { format!("{} s", time / 1000.0) },
    };
    (0..=(length / step) as u32).map(|number| tick(f64::from(number) * step)).collect()
}

/// The least of 1, 2, 5, 10, 20, … that is not below `least`.
fn decimal_step(least: f64) -> f64 {
    let decade = 10f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].iter().map(|factor| factor * decade).find(|&step| step >= least).unwrap_or(10.0 * decade)
}

/// Of the points on one pixel column it keeps the highest and the last, so that the page stays small.
fn points(xs: &[f64], series: &Series, top: f64) -> String {
    let points: Vec<_> = xs.iter().map(|x| x * WIDTH).zip(series.values.iter().copied()).collect();
    let mut kept = Vec::new();
    for column in points.chunk_by(|a, b| a.0 as u32 == b.0 as u32) {
        let (x, last) = column[column.len() - 1];
        let highest = column.iter().map(|point| point.1).fold(last, f64::max);
        kept.extend([highest, last].map(|value| format!("{x:.0},{:.1}", HEIGHT * (1.0 - value / top))));
    }
    kept.dedup();
    kept.join(" ")
}
