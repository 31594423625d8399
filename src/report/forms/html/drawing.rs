//! The object graph as SVG.

use super::layout::{NODE_HEIGHT, NODE_WIDTH, lay_out};
use crate::report::forms::escape;
use crate::report::graph::{Graph, Group, Link, state_id};
use crate::report::words::{file_name, shortened};
use crate::rules::Kind;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const MOST_OF_A_KIND: usize = 6;
/// Each may need a lane through every column.
const MOST_EDGES: usize = 2000;
const CHARACTERS: usize = 23;
const MARGIN: f64 = 4.0;

/// The arrowhead that every drawing of the page uses.
pub const DEFINITIONS: &str = r#"<svg width="0" height="0" class="definitions" aria-hidden="true"><defs><marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto-start-reverse"><path d="M0 0L8 4L0 8z"/></marker></defs></svg>"#;

pub fn draw(graph: &Graph) -> String {
    let (nodes, places) = fold(graph);
    // An edge against the order of the kinds is laid out reversed, and gets its arrowhead at the start.
    let edges = graph.edges.iter().map(|edge| (places[edge.from], places[edge.to], graph.link(edge)));
    let edges = edges.filter(|(from, to, _)| from != to).map(|(a, b, link)| ((a.min(b), a.max(b), link), a > b));
    let (edges, reversed): (Vec<_>, Vec<_>) = edges.collect::<BTreeSet<_>>().into_iter().unzip();
    if edges.len() > MOST_EDGES {
        return r#"<p class="quiet">This graph has too many edges to draw; --dot and --graph write it.</p>"#.to_owned();
    }
    let layout = lay_out(nodes.len(), &edges);

    let (width, height) = (layout.width + 2.0 * MARGIN, layout.height + 2.0 * MARGIN);
    let mut svg = format!(
        r#"<div class="drawing"><svg role="img" aria-label="Object graph" width="{width:.0}" viewBox="-{MARGIN} -{MARGIN} {width:.0} {height:.0}">"#
    );
    for ((route, (_, _, link)), reversed) in layout.routes.iter().zip(&edges).zip(reversed) {
        let end = if reversed { "start" } else { "end" };
        svg += &format!(r#"<path class="edge {}" marker-{end}="url(#arrow)" d="{}"/>"#, class(*link), path(route));
    }
    for ((node, sites), &(x, y)) in nodes.iter().zip(&layout.nodes) {
        svg += &draw_node(node, *sites, x, y - NODE_HEIGHT / 2.0);
    }
    svg + "</svg></div>" + &legend(graph)
}

/// The nodes in drawing order, each with the number of sites that it stands for, and where each of the
/// graph's nodes went.
fn fold(graph: &Graph) -> (Vec<(Group, usize)>, Vec<usize>) {
    let mut order: Vec<_> = graph.nodes.iter().enumerate().collect();
    order.sort_by_key(|(_, node)| (rank(node.kind), node.kind, node.state, Reverse((node.count, node.bytes))));
    let (mut nodes, mut places) = (Vec::<(Group, usize)>::new(), vec![0; order.len()]);
    for (at, node) in order {
        let alike = nodes.iter().filter(|(other, _)| (other.kind, other.state) == (node.kind, node.state)).count();
        match nodes.last_mut().filter(|_| alike == MOST_OF_A_KIND) {
            Some((rest, sites)) => {
                (rest.count, rest.bytes) =
                    (rest.count.saturating_add(node.count), rest.bytes.saturating_add(node.bytes));
                (rest.label, *sites) = (None, *sites + 1);
            }
            None => nodes.push((node.clone(), 1)),
        }
        places[at] = nodes.len() - 1;
    }
    (nodes, places)
}

fn rank(kind: Kind) -> u8 {
    match kind {
        Kind::Platform | Kind::Device | Kind::SubDevice => 0,
        Kind::Context => 1,
        Kind::Queue | Kind::Program => 2,
        Kind::Kernel | Kind::CommandBuffer => 3,
        Kind::Svm | Kind::Usm | Kind::Sampler | Kind::Pipe | Kind::Semaphore | Kind::Accelerator => 4,
        Kind::Buffer | Kind::SubBuffer | Kind::Image => 5,
        Kind::Event => 6,
    }
}

fn draw_node(node: &Group, sites: usize, x: f64, y: f64) -> String {
    let (place, detail) = match sites {
        1 if node.stack.frames.is_empty() => Default::default(),
        1 => (file_name(&node.stack.place()).to_owned(), format!("{} at {}", node.stack.call, node.stack.route())),
        _ => (format!("from {sites} more sites"), "--dot and --graph show each of them".to_owned()),
    };
    // The line number is at the end, so a long place loses its start.
    let place: String = shortened(&place.chars().rev().collect::<String>(), CHARACTERS).chars().rev().collect();
    format!(
        concat!(
            r#"<g class="node {}" transform="translate({:.0} {:.0})"><title>{}&#10;{}</title>"#,
            r#"<rect width="{}" height="{}" rx="8"/><text class="name" x="10" y="20">{}</text>"#,
            r#"<text x="10" y="37">{}</text><text x="10" y="53">{}</text></g>"#,
        ),
        state_id(node.state),
        x,
        y,
        escape(&node.title()),
        escape(&detail),
        NODE_WIDTH,
        NODE_HEIGHT,
        escape(&shortened(&node.title(), CHARACTERS - 1)),
        escape(&node.condition()),
        escape(&place),
    )
}

/// Curves between the columns, and straight through the lanes.
fn path(route: &[(f64, f64)]) -> String {
    let mut path = String::new();
    for pair in route.windows(2) {
        let ((x0, y0), (x1, y1)) = ((pair[0].0 + NODE_WIDTH, pair[0].1), pair[1]);
        let (middle, start) = ((x0 + x1) / 2.0, if path.is_empty() { 'M' } else { 'L' });
        path += &format!("{start}{x0:.0} {y0:.0}C{middle:.0} {y0:.0} {:.0} {y1:.0} {x1:.0} {y1:.0}", middle - 4.0);
    }
    path
}

fn class(link: Link) -> &'static str {
    match link {
        Link::Child => "child",
        Link::FormerChild => "former",
        Link::Argument => "argument",
        Link::Command => "command",
    }
}

/// Only what the drawing shows.
fn legend(graph: &Graph) -> String {
    let states: BTreeSet<_> = graph.nodes.iter().map(|node| node.state).collect();
    let links: BTreeSet<_> = graph.edges.iter().map(|edge| graph.link(edge)).collect();
    let states = states.into_iter().map(|state| {
        let meaning = ["owned by the application", "released, but held", "deleted"][state as usize];
        format!(r#"<span><i class="swatch {}"></i>{meaning}</span>"#, state_id(state))
    });
    let links = links.into_iter().map(|link| {
        let meaning = link.meaning();
        let line = format!(r#"<path class="edge {}" marker-end="url(#arrow)" d="M0 5H28"/>"#, class(link));
        format!(r#"<span><svg width="30" height="10">{line}</svg>{meaning}</span>"#)
    });
    format!(r#"<p class="legend">{}</p>"#, states.chain(links).collect::<String>())
}
