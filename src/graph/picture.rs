//! Folds objects into a [`Picture`]: one node for each kind, state and creation site.

use super::domain::Domain;
use super::object::{Detail, NO_SLOT, Slot, flag};
use crate::rules::{Edge, Kind, Node, Picture, Relation, SiteId, State};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Default)]
pub struct Folder {
    nodes: Vec<Node>,
    places: FxHashMap<(Kind, State, SiteId), usize>,
    edges: FxHashSet<Edge>,
}

/// The objects that `slot` points at, and how.
pub fn neighbours(d: &Domain, slot: Slot) -> SmallVec<[(Slot, Relation); 4]> {
    let object = &d[slot];
    let mut found = SmallVec::new();
    found.extend((object.parent != NO_SLOT).then_some((object.parent, Relation::Child)));
    let subject = if object.kind == Kind::Event { Relation::Command } else { Relation::Child };
    found.extend(d.resolve(object.subject).map(|other| (other, subject)));
    match object.detail.as_deref() {
        Some(Detail::Kernel(kernel)) => {
            let bound = kernel.arguments.bindings().filter_map(|(_, binding)| d.resolve(binding.object));
            found.extend(bound.map(|argument| (argument, Relation::Argument)));
        }
        Some(Detail::CommandBuffer(recording)) => {
            found.extend(recording.holds.iter().map(|&held| (held, Relation::Child)))
        }
        _ => {}
    }
    found
}

impl Folder {
    /// Adds `slots`, which must be distinct, and the edges among the objects that `is_shown`.
    pub fn add(&mut self, d: &Domain, slots: impl Iterator<Item = Slot>, is_shown: impl Fn(Slot) -> bool) {
        for slot in slots.filter(|&slot| !d[slot].has(flag::UNCOUNTED)) {
            let own = self.place(d, slot);
            let node = &mut self.nodes[own];
            (node.count, node.bytes, node.first) =
                (node.count + 1, node.bytes + d[slot].bytes, node.first.min(d[slot].name()));
            for (other, relation) in neighbours(d, slot) {
                if is_shown(other) && !d[other].has(flag::UNCOUNTED) {
                    let other = self.place(d, other);
                    let (from, to) = if relation == Relation::Argument { (own, other) } else { (other, own) };
                    self.edges.insert(Edge { from, to, relation });
                }
            }
        }
    }

    fn place(&mut self, d: &Domain, slot: Slot) -> usize {
        let (object, state) = (&d[slot], d[slot].state());
        *self.places.entry((object.kind, state, object.created)).or_insert_with(|| {
            let label = object.label().map(str::to_owned);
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
pub fn reach(d: &Domain, slots: &[Slot]) -> Vec<Slot> {
    let mut seen = FxHashSet::default();
    let mut order: Vec<Slot> = slots.iter().copied().filter(|&slot| seen.insert(slot)).collect();
    let mut next = 0;
    while let Some(&slot) = order.get(next) {
        order.extend(neighbours(d, slot).into_iter().map(|(other, _)| other).filter(|&other| seen.insert(other)));
        next += 1;
    }
    order
}

pub fn around(d: &Domain, slots: &[Slot]) -> Picture {
    let mut folder = Folder::default();
    folder.add(d, reach(d, slots).into_iter(), |_| true);
    folder.finish()
}
