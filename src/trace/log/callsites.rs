//! Metadata for spans and events. `tracing`'s macros need names and targets at compile time, and here they
//! come from the table of entry points and from an object's kind.

use crate::lock::{Lock, rank};
use crate::rules::Kind;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use tracing::callsite::{Callsite, Identifier};
use tracing::field::FieldSet;
use tracing::subscriber::Interest;
use tracing::{Level, Metadata, metadata};

pub fn target(kind: Kind) -> String {
    format!("clsan::{}", kind.id().replace('-', "_"))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub name: &'static str,
    pub level: Level,
    pub fields: &'static [&'static str],
}

struct Site(OnceLock<Metadata<'static>>);

impl Callsite for Site {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.get().expect("a site is filled as it is made")
    }
}

/// There are only so many names, so leaking one site for each is bounded.
#[derive(Default)]
pub struct Callsites(Lock<FxHashMap<(&'static str, Kind, Level), &'static Site>, { rank::LEAF }>);

impl Callsites {
    pub fn get(&self, shape: Shape, kind: Kind, role: metadata::Kind) -> &'static Metadata<'static> {
        let mut sites = self.0.lock();
        let site: &'static Site =
            sites.entry((shape.name, kind, shape.level)).or_insert_with(|| Box::leak(Box::new(Site(OnceLock::new()))));
        site.0.get_or_init(|| {
            let fields = FieldSet::new(shape.fields, Identifier(site));
            Metadata::new(shape.name, target(kind).leak(), shape.level, None, None, None, fields, role)
        })
    }
}
