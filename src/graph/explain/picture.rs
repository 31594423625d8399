//! Folds objects into a [`Picture`]: one node for each kind, state and creation site.

use crate::graph::store::{Flags, Slot, Store};
use crate::rules::{Edge, Kind, Node, Picture, Relation, SiteId, State};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Default)]
pub struct PictureBuilder {
    nodes: Vec<Node>,
    node_indices: FxHashMap<(Kind, State, SiteId), usize>,
    edges: FxHashSet<Edge>,
}

/// The objects that `slot` points at, and how.
pub fn neighbours(store: &Store, slot: Slot) -> SmallVec<[(Slot, Relation); 4]> {
    let object = &store[slot];
    let mut found = SmallVec::new();
    found.extend(object.parent.map(|parent| (parent, Relation::Child)));
    let relation = if object.kind == Kind::Event { Relation::Command } else { Relation::Child };
    found.extend(object.related.and_then(|id| store.resolve(id)).map(|other| (other, relation)));
    if let Some(kernel) = object.kernel() {
        let arguments = kernel.arguments.bindings().filter_map(|(_, binding)| store.resolve(binding.object));
        found.extend(arguments.map(|argument| (argument, Relation::Argument)));
    }
    if let Some(recording) = object.recording() {
        found.extend(recording.holds.iter().map(|&held| (held, Relation::Child)));
    }
    found
}

impl PictureBuilder {
    /// Adds `slots`, which must be distinct, and the edges among the objects that `is_shown`.
    pub fn add(&mut self, store: &Store, slots: impl Iterator<Item = Slot>, is_shown: impl Fn(Slot) -> bool) {
        for slot in slots.filter(|&slot| !store[slot].has(Flags::UNCOUNTED)) {
            let own = self.node_of(store, slot);
            let node = &mut self.nodes[own];
            (node.count, node.bytes, node.first) =
                (node.count + 1, node.bytes + store[slot].bytes, node.first.min(store[slot].name()));
            for (other, relation) in neighbours(store, slot) {
                if is_shown(other) && !store[other].has(Flags::UNCOUNTED) {
                    let other = self.node_of(store, other);
                    let (from, to) = if relation == Relation::Argument { (own, other) } else { (other, own) };
                    self.edges.insert(Edge { from, to, relation });
                }
            }
        }
    }

    fn node_of(&mut self, store: &Store, slot: Slot) -> usize {
        let (object, state) = (&store[slot], store[slot].state());
        *self.node_indices.entry((object.kind, state, object.created)).or_insert_with(|| {
            let label = store.label(slot).map(str::to_owned);
            self.nodes.push(Node { first: object.name(), label, state, site: object.created, count: 0, bytes: 0 });
            self.nodes.len() - 1
        })
    }

    pub fn finish(self) -> Picture {
        let mut edges: Vec<_> = self.edges.into_iter().collect();
        edges.sort_unstable();
        Picture { nodes: self.nodes, edges }
    }
}

/// `slots` and everything that they point at, directly or not.
pub fn reach(store: &Store, slots: &[Slot]) -> Vec<Slot> {
    let mut seen = FxHashSet::default();
    let mut order: Vec<Slot> = slots.iter().copied().filter(|&slot| seen.insert(slot)).collect();
    let mut next = 0;
    while let Some(&slot) = order.get(next) {
        order.extend(neighbours(store, slot).into_iter().map(|(other, _)| other).filter(|&other| seen.insert(other)));
        next += 1;
    }
    order
}

pub fn around(store: &Store, slots: &[Slot]) -> Picture {
    let mut builder = PictureBuilder::default();
    builder.add(store, reach(store, slots).into_iter(), |_| true);
    builder.finish()
}
