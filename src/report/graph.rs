//! The object graph, with the objects from one source line folded into one node across pictures and processes.

use super::process::Process;
use super::stacks::{Resolver, Stack};
use super::unfinished::Alive;
use super::words::shortened;
use crate::rules::{Bytes, Edge, Kind, Name, Picture, Relation, State};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Group>,
    pub edges: BTreeSet<Edge>,
    index: FxHashMap<(Kind, State, usize, Option<String>), usize>,
    /// Two pictures of one process may show the same context, which must not count twice.
    seen: FxHashSet<(usize, Name)>,
}

#[derive(Clone)]
pub struct Group {
    pub kind: Kind,
    pub state: State,
    /// A census has no names.
    pub first: Option<Name>,
    pub label: Option<String>,
    pub count: u64,
    pub bytes: u64,
    pub stack: Arc<Stack>,
}

/// How an edge is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Child,
    FormerChild,
    Argument,
    Command,
}

impl Link {
    /// The words between the edge's `from` and its `to`.
    pub fn meaning(self) -> &'static str {
        match self {
            Link::Child => "is kept alive by",
            Link::FormerChild => "was the parent of",
            Link::Argument => "has the argument",
            Link::Command => "is used by the command of",
        }
    }
}

impl Graph {
    pub fn add(&mut self, picture: &Picture, process: &mut Process, resolver: &mut Resolver) {
        let mut places = Vec::new();
        for node in &picture.nodes {
            let is_new = self.seen.insert((process.number, node.first));
            let (count, bytes) = if is_new { (node.count, node.bytes) } else { (0, 0) };
            let (first, label, stack) = (Some(node.first), node.label.clone(), process.stack(node.site, resolver));
            places.push(self.merge(Group {
                kind: node.first.kind,
                state: node.state,
                first,
                label,
                count,
                bytes,
                stack,
            }));
        }
        for edge in &picture.edges {
            if let (Some(&from), Some(&to)) = (places.get(edge.from), places.get(edge.to))
                && from != to
            {
                self.edges.insert(Edge { from, to, relation: edge.relation });
            }
        }
    }

    /// Without the objects that are gone, which play no part in a leak.
    pub fn add_living(&mut self, picture: &Picture, process: &mut Process, resolver: &mut Resolver) {
        let (mut living, mut places) = (Picture::default(), Vec::new());
        for node in &picture.nodes {
            places.push((node.state != State::Deleted).then_some(living.nodes.len()));
            living.nodes.extend((node.state != State::Deleted).then(|| node.clone()));
        }
        let moved =
            |edge: &Edge| Some(Edge { from: (*places.get(edge.from)?)?, to: (*places.get(edge.to)?)?, ..*edge });
        living.edges = picture.edges.iter().filter_map(moved).collect();
        self.add(&living, process, resolver);
    }

    pub fn link(&self, edge: &Edge) -> Link {
        match edge.relation {
            Relation::Child if self.nodes[edge.to].state == State::Deleted => Link::FormerChild,
            Relation::Child => Link::Child,
            Relation::Argument => Link::Argument,
            Relation::Command => Link::Command,
        }
    }

    pub fn add_census(&mut self, census: &[Alive]) {
        for &Alive { kind, count, bytes, ref stack } in census {
            self.merge(Group {
                kind,
                state: State::Owned,
                first: None,
                label: None,
                count,
                bytes,
                stack: stack.clone(),
            });
        }
    }

    fn merge(&mut self, group: Group) -> usize {
        let key = (group.kind, group.state, group.stack.id, group.label.clone());
        let at = *self.index.entry(key).or_insert(self.nodes.len());
        match self.nodes.get_mut(at) {
            Some(node) => {
                node.count = node.count.saturating_add(group.count);
                node.bytes = node.bytes.saturating_add(group.bytes);
            }
            None => self.nodes.push(group),
        }
        at
    }
}

impl Group {
    /// `kernel#1 "bump"`, `50 events`.
    pub fn title(&self) -> String {
        let who =
            self.first.filter(|_| self.count <= 1).map_or_else(|| self.kind.counted(self.count), |n| n.to_string());
        self.label.as_ref().map_or_else(|| who.clone(), |label| format!("{who} \"{}\"", shortened(label, 40)))
    }

    /// `owned, 4 KiB`.
    pub fn condition(&self) -> String {
        let state = state_id(self.state);
        if self.bytes == 0 { state.to_owned() } else { format!("{state}, {}", Bytes(self.bytes)) }
    }
}

pub fn state_id(state: State) -> &'static str {
    match state {
        State::Owned => "owned",
        State::Held => "held",
        State::Deleted => "deleted",
    }
}
