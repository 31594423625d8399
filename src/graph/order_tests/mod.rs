//! Seeded programs, whose races must be those that a plain reference finds. `CLSAN_ORDER_SEEDS` says how many.

mod program;

use super::calls::{Accepted, Graph, HandleSized, New, Particulars, QueueTraits, Target, Vetting};
use super::checks::Op;
use super::store::{Activation, ArgumentType, Class, ContextTraits, Handle, Host, Region, Settings, Span, WorkItems};
use super::timeline::{Order, Proof, Work};
use crate::rules::live::Cell;
use crate::rules::{Change, Finding, Kind, Rule, SiteId};
use fastrand::Rng;
use program::{Access, BUFFERS, Command, HOST, Job, LENGTH, Program, SUB_BUFFER, Step, USER_EVENTS};
use std::collections::BTreeSet;
use std::ops::Range;

const SOURCE: &str = "kernel void reads(global int *p) { volatile int v = p[get_global_id(0)]; }
                      kernel void writes(global int *p) { p[get_global_id(0)] = 1; }";

struct NoHost;

impl Host for NoHost {
    fn cell(&self) -> &'static Cell {
        Box::leak(Box::default())
    }
    fn free_cell(&self, _: &'static Cell) {}
    fn read(&self, _: &[Range<usize>]) -> Option<Vec<u8>> {
        None
    }
    fn is_unmapped(&self, _: usize) -> bool {
        false
    }
    fn is_on_stack(&self, _: usize) -> bool {
        false
    }
    fn activation_at(&self, _: usize) -> Option<Activation> {
        None
    }
    fn is_whole(&self, _: SiteId) -> bool {
        true
    }
    fn watch_frees(&self) {}
    fn memory_is_gone(&self, _: &Range<usize>) {}
    fn guards_sources(&self) -> bool {
        false
    }
    fn millis(&self) -> u64 {
        0
    }
    fn has_reported(&self, _: Rule, _: Kind, _: SiteId) -> bool {
        false
    }
    fn changed(&self, _: &Change) {}
    fn outdate_pending(&self) {}
}

/// Makes the calls of programs, each in a context of its own.
struct Player {
    graph: Graph,
    op: Op,
    last_handle: Handle,
}

#[derive(Default)]
struct Objects {
    queues: Vec<Handle>,
    memory: Vec<Handle>,
    kernels: Vec<Handle>,
    user_events: Vec<Handle>,
    /// By step.
    events: Vec<Handle>,
}

impl Player {
    fn new() -> Player {
        let settings = Settings {
            growth_objects: u64::MAX,
            growth_bytes: u64::MAX,
            backlog_commands: u32::MAX,
            backlog_bytes: u64::MAX,
            ..Settings::default()
        };
        Player { graph: Graph::new(settings, &NoHost), op: Op::new(1, 0, Box::leak(Box::default())), last_handle: 0 }
    }

    fn new_handle(&mut self) -> Handle {
        self.last_handle += 64;
        self.last_handle
    }

    fn create(&mut self, kind: Kind, source: Handle, elements: usize, particulars: Particulars) -> Handle {
        let handle = self.new_handle();
        let new = New { bytes: 4 * elements as u64, ..New::of(kind, source).with(particulars) };
        self.graph.create(&mut self.op, handle, &new, false);
        handle
    }

    fn set_up(&mut self, in_order: &[bool]) -> Objects {
        let mut made = Objects::default();
        let context =
            self.create(Kind::Context, 0, 0, Particulars::Context { devices: &[], traits: ContextTraits::default() });
        for &in_order in in_order {
            let traits = QueueTraits { in_order, ..QueueTraits::default() };
            made.queues.push(self.create(Kind::Queue, context, 0, Particulars::Queue { device: 0, traits }));
        }
        made.memory.extend((0..BUFFERS).map(|_| self.create(Kind::Buffer, context, LENGTH, Particulars::None)));
        let upper_half = Particulars::SubBuffer { origin: 4 * LENGTH / 2 };
        made.memory.insert(SUB_BUFFER, self.create(Kind::SubBuffer, made.memory[0], LENGTH / 2, upper_half));
        made.user_events.extend((0..USER_EVENTS).map(|_| self.create(Kind::Event, context, 0, Particulars::UserEvent)));
        let program = self.create(Kind::Program, context, 0, Particulars::Program { source_bytes: 0 });
        self.graph.set_code(&mut self.op, program, SOURCE.as_bytes(), false);
        for function in ["reads", "writes"] {
            made.kernels.push(self.create(Kind::Kernel, program, 0, Particulars::Kernel { function }));
        }
        made
    }

    fn enqueue(&mut self, objects: &Objects, command: &Command) -> Handle {
        let (event, Player { graph, op, .. }) = (self.new_handle(), self);
        let after = command.after.iter().map(|&earlier| objects.events[earlier]);
        let waits: Vec<_> = after.chain(command.user_event.map(|event| objects.user_events[event])).collect();
        let (queue, is_blocking) = (objects.queues[command.queue], command.is_blocking);
        let mut work = Work { queue, waits: &waits, is_blocking, ..Work::default() };
        let span = |base, access: &Access| Span::flat(base + 4 * access.elements.start, 4 * access.elements.len());
        let (region, array) = (|access| Region::Bytes(span(0, access)), |access| span(1 << 40, access));
        match &command.job {
            Job::Marker => work.order = Order::Marker,
            Job::Barrier => work.order = Order::Barrier,
            Job::Copy { from, to } => {
                let named = [from, to].map(|access| objects.memory.get(access.memory).copied());
                named.iter().flatten().zip(&mut work.named).for_each(|(&it, place)| *place = Some((it, Class::Memory)));
                match from.memory {
                    HOST => work.uploads("ptr", array(from)),
                    memory => work.reads(objects.memory[memory], region(from)),
                };
                match to.memory {
                    HOST => work.downloads("ptr", array(to)),
                    memory => work.writes(objects.memory[memory], region(to)),
                };
            }
            Job::Launch { on, writes } => {
                let kernel = objects.kernels[usize::from(*writes)];
                work.named[0] = Some((kernel, Class::Kernel));
                let value = HandleSized { address: 0, content: objects.memory[on.memory] };
                let bound =
                    graph.bind(op, Target::kernel(kernel), 0, value, Vetting::Unvetted, |_| ArgumentType::Undisclosed);
                assert!(bound.is_ok());
                work.items = WorkItems { first: on.elements.start, count: on.elements.len(), ..WorkItems::default() };
            }
        }
        let ticket = graph.enqueue(op, &work, Vetting::Vetted).ok().flatten().unwrap();
        graph.accept(op, ticket, Accepted { event, map: None, proof: is_blocking.then_some(Proof::Wait) });
        graph.flush(op, queue);
        event
    }

    /// The site of each step is its index plus one.
    fn play(&mut self, program: &Program) -> Vec<Finding> {
        let (mut objects, mut findings) = (self.set_up(&program.in_order), Vec::new());
        for (site, (thread, step)) in (1..).zip(&program.steps) {
            (self.op.site, self.op.thread) = (SiteId(site), *thread);
            let event = if let Step::Enqueue(command) = step { self.enqueue(&objects, command) } else { 0 };
            objects.events.push(event);
            let Player { graph, op, .. } = self;
            match *step {
                Step::Nothing | Step::Enqueue(_) => {}
                Step::Finish(queue) => {
                    let finish = graph.before_finish(op, objects.queues[queue]).unwrap();
                    graph.after_finish(op, finish, Proof::Wait);
                }
                Step::Wait(command) => {
                    let wait = graph.before_wait(op, objects.events[command]).unwrap();
                    graph.begin_wait(op, &[wait]);
                    graph.after_wait(op, wait, Some(Proof::Wait));
                }
                Step::Notice(command) => graph.event_ended(op, objects.events[command], Proof::Notice),
                Step::Set(event) => graph.set_user_event(op, objects.user_events[event], false),
            }
            findings.extend(op.take_findings());
        }
        findings
    }

    /// Any other finding fails the test.
    fn races(&mut self, program: &Program) -> BTreeSet<(usize, usize)> {
        let pair = |finding: Finding| {
            let [earlier, later] = finding.unordered.expect(&finding.message).map(|command| command.site);
            assert_eq!(finding.blamed.site, later);
            (earlier.0 as usize - 1, later.0 as usize - 1)
        };
        self.play(program).into_iter().map(pair).collect()
    }
}

#[test]
fn races_are_those_of_the_whole_order() {
    let seeds = std::env::var("CLSAN_ORDER_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    let mut single_races = 0;
    for seed in 0..seeds {
        let (mut rng, mut player) = (Rng::with_seed(seed), Player::new());
        let correct = Program::correct(&mut rng);
        assert_eq!(player.races(&correct), BTreeSet::new(), "seed {seed}: {correct:?}");
        for _ in 0..8 {
            let mut program = correct.clone();
            program.remove_dependency(&mut rng);
            let (found, real) = (player.races(&program), program.races());
            // A command with several races is told of one.
            let is_told =
                |&(a, b): &(usize, usize)| found.iter().any(|&(c, d)| [c, d].iter().any(|it| [a, b].contains(it)));
            assert!(
                found.is_subset(&real) && real.iter().all(is_told),
                "seed {seed}: {found:?} for {real:?}: {program:?}"
            );
            single_races += u64::from(real.len() == 1);
        }
    }
    assert!(single_races >= seeds / 2, "only {single_races} programs had exactly one race");
}
