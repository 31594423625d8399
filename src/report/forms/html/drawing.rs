//! The object graph as SVG.

use super::layout::{NODE_HEIGHT, NODE_WIDTH, lay_out};
use crate::report::graph::{Graph, Group, Link, state_id};
use crate::report::words::{file_name, shortened};
use crate::rules::{Kind, State};
use askama::Template;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const MOST_OF_A_KIND: usize = 6;
/// Each may need a lane through every column.
const MOST_EDGES: usize = 2000;
const CHARACTERS: usize = 23;
const MARGIN: f64 = 4.0;

#[derive(Template)]
#[template(path = "drawing.html")]
pub struct Drawing {
    /// None if there are too many.
    shapes: Option<Shapes>,
    /// The legend: the class and the meaning of each state and each link that the graph has.
    states: Vec<(&'static str, &'static str)>,
    links: Vec<(&'static str, &'static str)>,
}

struct Shapes {
    width: f64,
    height: f64,
    edges: Vec<Edge>,
    nodes: Vec<Node>,
}

struct Edge {
    class: &'static str,
    arrowhead_at: &'static str,
    path: String,
}

struct Node {
    class: &'static str,
    x: f64,
    y: f64,
    /// These two are its tooltip.
    title: String,
    detail: String,
    short_title: String,
    condition: String,
    place: String,
}

impl Drawing {
    pub fn new(graph: &Graph) -> Drawing {
        let states: BTreeSet<_> = graph.nodes.iter().map(|node| node.state).collect();
        let links: BTreeSet<_> = graph.edges.iter().map(|edge| graph.link(edge)).collect();
        Drawing {
            shapes: shapes(graph),
            states: states.into_iter().map(|state| (state_id(state), meaning(state))).collect(),
            links: links.into_iter().map(|link| (class(link), link.meaning())).collect(),
        }
    }
}

fn shapes(graph: &Graph) -> Option<Shapes> {
    let (nodes, places) = fold(graph);
    // An edge against the order of the kinds is laid out reversed, and gets its arrowhead at the start.
    let edges = graph.edges.iter().map(|edge| (places[edge.from], places[edge.to], graph.link(edge)));
    let edges = edges.filter(|(from, to, _)| from != to).map(|(a, b, link)| ((a.min(b), a.max(b), link), a > b));
    let (edges, reversed): (Vec<_>, Vec<_>) = edges.collect::<BTreeSet<_>>().into_iter().unzip();
    if edges.len() > MOST_EDGES {
        return None;
    }
    let layout = lay_out(nodes.len(), &edges);
    let edges = layout.routes.iter().zip(edges).zip(reversed).map(|((route, (_, _, link)), reversed)| Edge {
        class: class(link),
        arrowhead_at: if reversed { "start" } else { "end" },
        path: path(route),
    });
    let nodes = nodes.iter().zip(&layout.nodes).map(|((group, sites), &(x, y))| node(group, *sites, x, y));
    Some(Shapes {
        width: (layout.width + 2.0 * MARGIN).round(),
        height: (layout.height + 2.0 * MARGIN).round(),
        edges: edges.collect(),
        nodes: nodes.collect(),
    })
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

/// `x` and `y` are the middle of its left side.
fn node(node: &Group, sites: usize, x: f64, y: f64) -> Node {
    let (place, detail) = match sites {
        1 if node.stack.frames.is_empty() => Default::default(),
        1 => (file_name(&node.stack.place()).to_owned(), format!("{} at {}", node.stack.call, node.stack.route())),
        _ => (format!("from {sites} more sites"), "--dot and --graph show each of them".to_owned()),
    };
    // The line number is at the end, so a long place loses its start.
    let place: String = shortened(&place.chars().rev().collect::<String>(), CHARACTERS).chars().rev().collect();
    Node {
        class: state_id(node.state),
        x: x.round(),
        y: (y - NODE_HEIGHT / 2.0).round(),
        title: node.title(),
        detail,
        short_title: shortened(&node.title(), CHARACTERS - 1),
        condition: node.condition(),
        place,
    }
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

fn meaning(state: State) -> &'static str {
    match state {
        State::Owned => "owned by the application",
        State::Held => "released, but held",
        State::Deleted => "deleted",
    }
}
