//! The process, as far as the graph needs one.

use crate::graph::{Graph, Host, Settings, lock};
use crate::record::cells::Cell;
use crate::rules::{Kind, Name, Rule, SiteId, State};
use crate::trace::Change;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Listener {
    pub cells_in_use: AtomicUsize,
    /// In the order of creation.
    pub names: Mutex<Vec<Name>>,
    pub states: Mutex<HashMap<Name, State>>,
}

pub fn new_graph(quarantine_objects: usize, observed: bool) -> (Graph, &'static Listener) {
    let settings = Settings {
        skips: true,
        audits: false,
        observed,
        quarantine_objects,
        quarantine_bytes: 64 << 10,
        growth_objects: 4096,
        growth_bytes: 256 << 20,
        backlog_commands: 10_000,
        backlog_bytes: 128 << 20,
    };
    let listener: &Listener = Box::leak(Box::default());
    (Graph::new(settings, listener), listener)
}

impl Host for Listener {
    fn cell(&self) -> &'static Cell {
        // Nobody reads it, so one serves for all.
        static CELL: std::sync::LazyLock<Cell> = std::sync::LazyLock::new(Cell::default);
        self.cells_in_use.fetch_add(1, Relaxed);
        &CELL
    }

    fn free_cell(&self, _: &'static Cell) {
        assert!(self.cells_in_use.fetch_sub(1, Relaxed) > 0, "a cell is freed twice");
    }

    fn read(&self, _: &[Range<usize>]) -> Option<Vec<u8>> {
        None
    }

    fn is_unmapped(&self, _: usize) -> bool {
        false
    }

    fn millis(&self) -> u64 {
        0
    }

    fn has_reported(&self, _: Rule, _: Kind, _: SiteId) -> bool {
        false
    }

    fn outdate_pending(&self) {
        unreachable!("no model test begins to exit");
    }

    fn changed(&self, change: &Change) {
        let (object, state) = match *change {
            Change::Created { object, .. } => {
                lock(&self.names).push(object);
                (object, State::Owned)
            }
            Change::Revived { object } => (object, State::Owned),
            Change::Held { object } => (object, State::Held),
            Change::Deleted { object, .. } => (object, State::Deleted),
            _ => return,
        };
        let before = lock(&self.states).insert(object, state);
        assert_ne!(before, Some(State::Deleted), "{object} changes after its deletion");
    }
}
