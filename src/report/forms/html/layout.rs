//! A layered layout: columns by longest path, lanes for edges that skip a column, and rows by barycentre.

use crate::report::graph::Link;
use std::collections::BTreeMap;

pub const NODE_WIDTH: f64 = 176.0;
pub const NODE_HEIGHT: f64 = 62.0;
const COLUMN_GAP: f64 = 48.0;
const ROW_GAP: f64 = 12.0;
const LANE_HEIGHT: f64 = 4.0;

pub struct Layout {
    pub width: f64,
    pub height: f64,
    /// The middle of each node's left side.
    pub nodes: Vec<(f64, f64)>,
    /// For each edge the middle of the left side of every cell that it touches, its two ends included.
    pub routes: Vec<Vec<(f64, f64)>>,
}

/// A node, or a lane through a column.
struct Cell {
    column: usize,
    height: f64,
    y: f64,
    neighbours: Vec<usize>,
}

/// Each edge must lead from a lower node to a higher one, and they must be sorted, which rules out cycles.
pub fn lay_out(node_count: usize, edges: &[(usize, usize, Link)]) -> Layout {
    let cell = |column, height| Cell { column, height, y: 0.0, neighbours: Vec::new() };
    let mut cells: Vec<_> = (0..node_count).map(|_| cell(0, NODE_HEIGHT)).collect();
    for &(from, to, _) in edges {
        cells[to].column = cells[to].column.max(cells[from].column + 1);
    }
    // The edges of one sort that leave one node share their lanes.
    let mut lanes = BTreeMap::new();
    let mut routes = Vec::new();
    for &(from, to, link) in edges {
        let mut route = vec![from];
        for column in cells[from].column + 1..cells[to].column {
            route.push(*lanes.entry((from, link, column)).or_insert_with(|| {
                cells.push(cell(column, LANE_HEIGHT));
                cells.len() - 1
            }));
        }
        route.push(to);
        for pair in route.windows(2) {
            cells[pair[0]].neighbours.push(pair[1]);
            cells[pair[1]].neighbours.push(pair[0]);
        }
        routes.push(route);
    }

    let columns = cells.iter().map(|cell| cell.column + 1).max().unwrap_or(0);
    for _ in 0..3 {
        (0..columns).for_each(|column| arrange(&mut cells, column, column.wrapping_sub(1)));
        (0..columns).rev().for_each(|column| arrange(&mut cells, column, column + 1));
    }
    (0..columns).for_each(|column| arrange(&mut cells, column, column.wrapping_sub(1)));

    let top = cells.iter().map(|cell| cell.y - cell.height / 2.0).fold(f64::INFINITY, f64::min);
    let point = |at: usize| (cells[at].column as f64 * (NODE_WIDTH + COLUMN_GAP), cells[at].y - top);
    Layout {
        width: columns as f64 * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP,
        height: cells.iter().map(|cell| cell.y + cell.height / 2.0 - top).fold(0.0, f64::max),
        nodes: (0..node_count).map(point).collect(),
        routes: routes.into_iter().map(|route| route.into_iter().map(point).collect()).collect(),
    }
}

/// Stacks a column in the order of its neighbours in the column `beside`, and centres it on them.
fn arrange(cells: &mut [Cell], column: usize, beside: usize) {
    let wish = |at: usize| {
        let pulls = cells[at].neighbours.iter().map(|&other| &cells[other]).filter(|other| other.column == beside);
        let (sum, count) = pulls.fold((0.0, 0.0), |(sum, count), other| (sum + other.y, count + 1.0));
        (at, if count > 0.0 { sum / count } else { cells[at].y })
    };
    let mut wishes: Vec<_> = (0..cells.len()).filter(|&at| cells[at].column == column).map(wish).collect();
    wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut floor, mut shift) = (0.0, 0.0);
    for &(at, wish) in &wishes {
        cells[at].y = floor + cells[at].height / 2.0;
        floor += cells[at].height + ROW_GAP;
        shift += (wish - cells[at].y) / wishes.len() as f64;
    }
    wishes.iter().for_each(|&(at, _)| cells[at].y += shift);
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn no_node_covers_another_or_a_lane(pairs in prop::collection::btree_set((0..9usize, 0..9usize), 0..30)) {
            let edges: Vec<_> = pairs.into_iter().filter(|(a, b)| a < b).map(|(a, b)| (a, b, Link::Child)).collect();
            let layout = lay_out(9, &edges);
            for (at, &(x, y)) in layout.nodes.iter().enumerate() {
                prop_assert!(x + NODE_WIDTH <= layout.width && y + NODE_HEIGHT / 2.0 <= layout.height + 0.01);
                prop_assert!(layout.nodes[..at].iter().all(|other| other.0 != x || (other.1 - y).abs() > NODE_HEIGHT));
                let mut lanes = layout.routes.iter().flat_map(|route| &route[1..route.len() - 1]);
                prop_assert!(lanes.all(|lane| lane.0 != x || (lane.1 - y).abs() > NODE_HEIGHT / 2.0));
            }
        }
    }
}
