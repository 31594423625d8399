//! Random programs of several queues and threads, and a plain reference that computes their whole order.

use fastrand::Rng;
use std::collections::BTreeSet;
use std::ops::Range;

pub const BUFFERS: usize = 3;
/// In elements of four bytes.
pub const LENGTH: usize = 16;
pub const USER_EVENTS: usize = 3;
/// What an `Access` names after the buffers: the upper half of the first, and a host array.
pub const SUB_BUFFER: usize = BUFFERS;
pub const HOST: usize = BUFFERS + 1;

/// The threads take turns under a lock, so the steps have one order. A command is known by the index of its step.
#[derive(Clone, Debug)]
pub struct Program {
    pub in_order: Vec<bool>,
    pub steps: Vec<(u32, Step)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Nothing,
    Enqueue(Command),
    Finish(usize),
    Wait(usize),
    /// A callback or a query shows that the command has ended.
    Notice(usize),
    Set(usize),
}

#[derive(Clone, Debug)]
pub struct Command {
    pub queue: usize,
    pub job: Job,
    pub after: Vec<usize>,
    pub user_event: Option<usize>,
    pub is_blocking: bool,
}

#[derive(Clone, Debug)]
pub enum Job {
    Marker,
    Barrier,
    Copy { from: Access, to: Access },
    Launch { on: Access, writes: bool },
}

#[derive(Clone, Debug)]
pub struct Access {
    pub memory: usize,
    pub elements: Range<usize>,
}

impl Access {
    fn random(rng: &mut Rng, memory: usize) -> Access {
        let length = if memory == SUB_BUFFER { LENGTH / 2 } else { LENGTH };
        let start = rng.usize(..length);
        Access { memory, elements: if rng.bool() { 0..length } else { start..rng.usize(start + 1..=length) } }
    }

    fn elements(&self) -> impl Iterator<Item = (usize, usize)> {
        let place =
            |element| if self.memory == SUB_BUFFER { (0, LENGTH / 2 + element) } else { (self.memory, element) };
        self.elements.clone().map(place)
    }
}

impl Job {
    fn random(rng: &mut Rng) -> Job {
        let (memory, other) = (rng.usize(..HOST), rng.usize(..=HOST));
        let (one, other) = (Access::random(rng, memory), Access::random(rng, other));
        match rng.u32(..12) {
            0 => Job::Marker,
            1 => Job::Barrier,
            2..5 => Job::Copy { from: one, to: other },
            5..7 => Job::Copy { from: other, to: one },
            _ => Job::Launch { on: one, writes: rng.u32(..3) == 0 },
        }
    }

    /// Each with whether it is written.
    fn accesses(&self) -> Vec<(&Access, bool)> {
        match self {
            Job::Marker | Job::Barrier => Vec::new(),
            Job::Copy { from, to } => vec![(from, false), (to, true)],
            Job::Launch { on, writes } => vec![(on, *writes)],
        }
    }

    fn conflicts_with(&self, other: &Job) -> bool {
        self.accesses().into_iter().any(|(own, writes)| {
            other.accesses().into_iter().any(|(others, also_writes)| {
                (writes || also_writes) && own.elements().any(|element| others.elements().any(|it| it == element))
            })
        })
    }
}

impl Program {
    /// One without a race or a deadlock.
    pub fn correct(rng: &mut Rng) -> Program {
        let in_order: Vec<_> = (0..rng.usize(1..=5)).map(|_| rng.bool()).collect();
        let (queues, threads, waits) = (in_order.len(), rng.u32(1..=3), rng.u32(0..6));
        let mut program = Program { in_order, steps: Vec::new() };
        for _ in 0..rng.usize(5..60) {
            let commands: Vec<_> = program.commands().map(|(at, _)| at).collect();
            let step = match (rng.u32(..20) < waits, rng.u32(..4), rng.choice(&commands)) {
                (true, 0, _) => Step::Finish(rng.usize(..queues)),
                (true, 1, Some(&command)) => Step::Wait(command),
                (true, 2, Some(&command)) => Step::Notice(command),
                (true, ..) => Step::Set(rng.usize(..USER_EVENTS)),
                (false, ..) => Step::Enqueue(Command {
                    queue: rng.usize(..queues),
                    job: Job::random(rng),
                    after: (0..rng.usize(..2)).filter_map(|_| rng.choice(&commands).copied()).collect(),
                    user_event: (rng.u32(..10) == 0).then(|| rng.usize(..USER_EVENTS)),
                    is_blocking: rng.u32(..40) < waits,
                }),
            };
            program.steps.push((rng.u32(1..=threads), step));
        }
        program
            .steps
            .extend((0..USER_EVENTS).map(Step::Set).chain((0..queues).map(Step::Finish)).map(|step| (1, step)));
        loop {
            program.drop_waits_that_hang();
            // The nearest partner first, as the wait for it may cover the others.
            let Some((earlier, later)) = program.races().into_iter().min_by_key(|&(a, b)| (b, b - a)) else {
                return program;
            };
            if let Step::Enqueue(command) = &mut program.steps[later].1 {
                command.after.push(earlier);
            }
        }
    }

    /// Takes away one event of a wait list, a user event, a barrier or a wait.
    pub fn remove_dependency(&mut self, rng: &mut Rng) {
        let at = rng.usize(..self.steps.len() - USER_EVENTS - self.in_order.len());
        match &mut self.steps[at].1 {
            Step::Enqueue(command) if !command.after.is_empty() => {
                command.after.remove(rng.usize(..command.after.len()));
            }
            Step::Enqueue(Command { job: job @ Job::Barrier, .. }) => *job = Job::Marker,
            Step::Enqueue(command) if command.is_blocking => command.is_blocking = false,
            Step::Enqueue(command) => command.user_event = None,
            step => *step = Step::Nothing,
        }
        self.drop_waits_that_hang();
    }

    pub fn commands(&self) -> impl Iterator<Item = (usize, &Command)> {
        let steps = self.steps.iter().enumerate();
        steps.filter_map(|(at, (_, step))| if let Step::Enqueue(command) = step { Some((at, command)) } else { None })
    }

    /// The unordered pairs of commands that conflict, the earlier enqueue first.
    pub fn races(&self) -> BTreeSet<(usize, usize)> {
        let before = self.whole_order();
        let pairs = self.commands().flat_map(|b| self.commands().take_while(move |a| a.0 < b.0).map(move |a| (a, b)));
        pairs
            .filter(|&((a, _), (b, _))| before[b] >> a & 1 == 0 && before[a] >> b & 1 == 0)
            .filter(|((_, a), (_, b))| a.job.conflicts_with(&b.job))
            .map(|((a, _), (b, _))| (a, b))
            .collect()
    }

    fn drop_waits_that_hang(&mut self) {
        let mut needs = vec![0u8; self.steps.len()];
        let mut set = 0;
        for at in 0..self.steps.len() {
            let own = if let Step::Enqueue(command) = &self.steps[at].1 { command.user_event } else { None };
            let own = own.map_or(0, |event| 1 << event);
            needs[at] = self.awaited_at(at).into_iter().fold(own, |events, earlier| events | needs[earlier]);
            match &mut self.steps[at].1 {
                Step::Set(event) => set |= 1 << *event,
                _ if needs[at] & !set == 0 => {}
                Step::Enqueue(command) => command.is_blocking = false,
                step => *step = Step::Nothing,
            }
        }
    }

    /// The commands that a command or a wait waits for directly.
    fn awaited_at(&self, at: usize) -> Vec<usize> {
        let earlier_on = |queue| self.commands().filter(move |&(other, command)| other < at && command.queue == queue);
        match &self.steps[at].1 {
            Step::Nothing | Step::Set(_) => Vec::new(),
            &Step::Wait(command) | &Step::Notice(command) => vec![command],
            &Step::Finish(queue) => earlier_on(queue).map(|(other, _)| other).collect(),
            Step::Enqueue(Command { queue, job, after, user_event, .. }) => {
                let has_no_list = after.is_empty() && user_event.is_none();
                let follows_all = self.in_order[*queue] || matches!(job, Job::Marker | Job::Barrier) && has_no_list;
                let implied = earlier_on(*queue).filter(|(_, other)| follows_all || matches!(other.job, Job::Barrier));
                implied.map(|(other, _)| other).chain(after.iter().copied()).collect()
            }
        }
    }

    /// A bit for each command that has ended when a command starts, or when another step returns.
    /// It passes what is known along every edge until nothing changes.
    fn whole_order(&self) -> Vec<u128> {
        let awaited: Vec<_> = (0..self.steps.len()).map(|at| self.awaited_at(at)).collect();
        let mut before = vec![0u128; self.steps.len()];
        loop {
            let (old, mut host) = (before.clone(), 0);
            for (at, (_, step)) in self.steps.iter().enumerate() {
                let mut commands = awaited[at].iter().fold(host, |all, &other| all | before[other] | 1 << other);
                match step {
                    Step::Enqueue(command) => {
                        let is_set =
                            |(_, step): &(u32, Step)| matches!(step, Step::Set(it) if Some(*it) == command.user_event);
                        commands |= self.steps.iter().position(is_set).map_or(0, |set| before[set]);
                        host |= if command.is_blocking { commands | 1 << at } else { 0 };
                    }
                    _ => host = commands,
                }
                before[at] = commands;
            }
            if before == old {
                return before;
            }
        }
    }
}
