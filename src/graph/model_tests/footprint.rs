//! What the graph keeps must follow the live objects, not the number of calls.

use super::host::{Listener, new_graph};
use crate::graph::{Class, Free, Graph, Handle, Map, New, Op, Proof, Region, Work};
use crate::rules::{Kind, Rule, SiteId};
use std::sync::atomic::Ordering::Relaxed;

/// A program on a driver that never reuses an address, so that nothing is forgotten for that reason.
struct Churn {
    graph: Graph,
    listener: &'static Listener,
    last_handle: Handle,
    rules: Vec<Rule>,
    /// How many deferred releases the driver has got.
    released: usize,
}

impl Churn {
    fn new() -> Churn {
        let (graph, listener) = new_graph(256, false);
        Churn { graph, listener, last_handle: 0, rules: Vec::new(), released: 0 }
    }

    fn call<T>(&mut self, operation: impl FnOnce(&Graph, &mut Op) -> T) -> T {
        let mut op = Op::new(1, 0);
        op.site = SiteId(1);
        let result = operation(&self.graph, &mut op);
        self.rules.extend(op.findings.iter().map(|finding| finding.rule));
        op.due.take_each(|deferred| {
            self.released += 1;
            self.graph.settled(deferred);
        });
        result
    }

    fn address(&mut self) -> Handle {
        self.last_handle += 64;
        self.last_handle
    }

    fn create(&mut self, kind: Kind, parent: Handle) -> Handle {
        let handle = self.address();
        self.call(|graph, op| graph.create(op, handle, &New::of(kind, parent), false));
        handle
    }

    fn release(&mut self, handle: Handle, class: Class) {
        self.call(|graph, op| graph.release(op, handle, class));
    }

    /// Makes, maps, unmaps and releases a buffer, with an event and an allocation.
    fn round(&mut self, context: Handle, queue: Handle, proof: Option<Proof>) {
        let (memory, event, address) = (self.create(Kind::Buffer, context), self.address(), self.address());
        self.call(|graph, op| {
            let mut work = Work { queue, objects: [memory].into_iter().collect(), ..Work::default() };
            let map = Map { memory, region: Region::Whole, for_writing: true, host: 8..16 };
            let ticket = graph.enqueue(op, &work).unwrap();
            graph.enqueued(op, ticket, event, Some(&map), None);
            let ticket = graph.enqueue(op, work.unmaps(memory, 8)).unwrap();
            graph.enqueued(op, ticket, 0, None, proof);
            graph.allocate(op, context, Kind::Svm, address..address + 64, false);
            graph.free(op, Free { kind: Kind::Svm, context, address, function: 1, blocks: false });
        });
        self.release(memory, Class::Memory);
        self.release(event, Class::Event);
    }

    /// The objects, handles, commands, allocations, mappings, domains and cells that are kept.
    fn kept(&self) -> [usize; 7] {
        let known = (0..=self.last_handle).step_by(64).filter(|&handle| self.graph.knows(handle)).count();
        let mut kept = [0, known, 0, 0, 0, 0, self.listener.cells_in_use.load(Relaxed)];
        for domain in self.graph.all_domains() {
            let d = self.graph.shelf(domain).domain.lock();
            let own = [d.slots().count(), 0, d.timeline.pending().count(), d.allocations.len(), d.mappings.len(), 1];
            kept.iter_mut().zip(own).for_each(|(total, own)| *total += own);
        }
        kept
    }

    /// `warm_up` rounds fill every bounded history. More must add nothing.
    fn assert_levels_off(&mut self, warm_up: usize, round: impl Fn(&mut Churn)) {
        (0..warm_up).for_each(|_| round(self));
        let level = self.kept();
        (0..warm_up / 4).for_each(|_| round(self));
        assert_eq!(self.kept(), level);
    }
}

#[test]
fn rounds_in_one_context_level_off() {
    let mut churn = Churn::new();
    let context = churn.create(Kind::Context, 0);
    let queue = churn.create(Kind::Queue, context);
    churn.assert_levels_off(20_000, |churn| churn.round(context, queue, Some(Proof::Wait)));
    assert_eq!(churn.rules, []);
}

#[test]
fn a_program_that_never_waits_levels_off() {
    let mut churn = Churn::new();
    let context = churn.create(Kind::Context, 0);
    let queue = churn.create(Kind::Queue, context);
    churn.assert_levels_off(40_000, |churn| churn.round(context, queue, None));
    assert_eq!(churn.rules, [Rule::Backlog]);
}

#[test]
fn surplus_events_leave_the_quarantine_at_a_wait_or_at_twice_its_size() {
    let mut churn = Churn::new();
    let context = churn.create(Kind::Context, 0);
    let queue = churn.create(Kind::Queue, context);
    for _ in 0..600 {
        let event = churn.create(Kind::Event, context);
        churn.release(event, Class::Event);
    }
    assert_eq!(churn.released, 600 - 2 * 256);
    churn.call(|graph, op| graph.before_finish(op, queue));
    assert_eq!(churn.released, 600 - 256);
}

#[test]
fn a_context_for_each_round_levels_off() {
    let mut churn = Churn::new();
    churn.assert_levels_off(400, |churn| {
        let context = churn.create(Kind::Context, 0);
        let queue = churn.create(Kind::Queue, context);
        churn.round(context, queue, Some(Proof::Wait));
        churn.release(context, Class::Context);
        churn.release(queue, Class::Queue);
    });
    assert_eq!(churn.rules, []);
}
