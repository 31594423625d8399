//! Turns a seed into a recipe. Most faults need two features together, so each seed dwells on a few of them.

use super::builder::{BUGS, MEMORY_VARIANTS, TARGETS, Target};
use super::model::Kind;
use super::recipe::{Action, Recipe, Step};
use fastrand::Rng;

/// Each action's weight in a recipe that has it, and the percentage of recipes that do.
const ODDS: &[(Action, usize, u32)] = {
    use Action::*;
    &[
        (NewQueue, 1, 30),
        (NewMemory, 2, 60),
        (UserEvent, 2, 35),
        (Read, 3, 70),
        (Write, 3, 60),
        (Fill, 3, 50),
        (Copy, 3, 45),
        (Map, 3, 35),
        (Unmap, 2, 35),
        (Migrate, 2, 20),
        (Native, 2, 15),
        (Marker, 3, 40),
        (Barrier, 4, 35),
        (QueueFree, 1, 30),
        (SetEvent, 1, 20),
        (Flush, 2, 45),
        (Finish, 1, 45),
        (Wait, 1, 45),
        (Poll, 1, 20),
        (Peek, 2, 35),
        (Callback, 3, 45),
        (Destructor, 1, 40),
        (Retain, 1, 20),
        (Release, 5, 85),
        (Query, 3, 25),
        (Thread, 1, 15),
        (Refused, 1, 5),
        (Cancel, 1, 3),
    ]
};

const KERNEL_ODDS: &[(Action, usize, u32)] = {
    use Action::*;
    &[(Launch, 7, 85), (Slow, 2, 70), (Bind, 2, 35), (Clone, 2, 20), (Record, 1, 15), (Replay, 2, 20)]
};

/// For recipes about order alone. They release nothing, as a release would end the wait for a user event.
const ORDER_ODDS: &[(Action, usize, u32)] = {
    use Action::*;
    &[
        (UserEvent, 1, 50),
        (SetEvent, 1, 50),
        (Read, 2, 90),
        (Write, 1, 50),
        (Copy, 1, 40),
        (Map, 1, 20),
        (Migrate, 1, 20),
        (Marker, 3, 70),
        (Barrier, 3, 80),
        (Flush, 1, 60),
        (Peek, 2, 90),
        (Callback, 1, 30),
    ]
};

struct Writer {
    random: Rng,
    steps: Vec<Step>,
    queues: u8,
    memories: u8,
    memory_variants: Vec<u8>,
    /// The variants of other actions, so that a recipe repeats a few and does not have them all.
    variants: Vec<u8>,
    event_percentage: u32,
    blocking_percentage: u32,
    latest_event: u8,
}

const EVENT_SLOTS: u8 = 5;

impl Writer {
    fn percent(&mut self, percentage: u32) -> bool {
        self.random.u32(..100) < percentage
    }

    fn some_event(&mut self) -> u8 {
        if self.percent(55) { self.latest_event } else { self.random.u8(1..=EVENT_SLOTS) }
    }

    fn step(&mut self, action: Action) -> Step {
        let mut step = Step {
            action,
            variant: self.variants[self.random.usize(..self.variants.len())],
            queue: self.random.u8(..self.queues),
            memory: self.random.u8(..self.memories),
            other: self.random.u8(..self.memories),
            part: self.random.u8(..8).saturating_sub(3),
            blocking: self.percent(self.blocking_percentage).into(),
            event: self.some_event(),
            waits: [35, 10].map(|percentage| if self.percent(percentage) { self.some_event() } else { 0 }),
        };
        use Action::*;
        match action {
            NewMemory => step.variant = self.memory_variants[self.random.usize(..self.memory_variants.len())],
            Retain | Release | Query => self.aim(&mut step),
            SetEvent | Wait | Poll | Callback | Thread | Peek | Flush | Finish | NewQueue | Destructor | Bind => {}
            _ if action == UserEvent || self.percent(self.event_percentage) => {
                self.latest_event = self.latest_event % EVENT_SLOTS + 1;
                step.event = self.latest_event;
            }
            _ => step.event = 0,
        }
        step
    }

    /// What the step before has just used is the likeliest to be still in use.
    fn aim(&mut self, step: &mut Step) {
        use Target::*;
        let common = [Memory, Memory, Memory, Queue, Event, Event];
        let target = self.random.choice(common.iter().chain(TARGETS).collect::<Vec<_>>()).expect("there are targets");
        step.variant = TARGETS.iter().position(|listed| listed == target).unwrap_or(0) as u8;
        if let Some(&last) = self.steps.last()
            && self.percent(60)
        {
            step.queue = last.queue;
            step.memory = if self.random.bool() { last.memory } else { last.other };
        }
    }

    fn add(&mut self, action: Action) -> &mut Step {
        let step = self.step(action);
        self.steps.push(step);
        self.steps.last_mut().expect("one has just been added")
    }

    /// Also makes a user event that is already set, for wait lists that hold nothing back.
    fn hold_back_a_fill(&mut self) {
        let gate = self.add(Action::UserEvent).event;
        let fill = self.add(Action::Fill);
        (fill.waits, fill.blocking) = ([gate, 0], 0);
        let set = self.add(Action::UserEvent).event;
        self.add(Action::SetEvent).event = set;
        self.blocking_percentage = 3;
    }

    /// Lets go at once of some of what the last command uses, as few faults of lifetime survive a pause.
    fn abandon_last(&mut self) {
        let Some(&last) = self.steps.last() else { return };
        if self.percent(15) {
            // Only the release flushes the queue, and it is not the last.
            let on_queue = [Action::Retain, Action::Release].map(|action| Step { action, variant: 1, ..last });
            self.steps.extend(on_queue.into_iter().chain([Step { action: Action::Poll, ..last }]));
        }
        if self.random.bool() {
            self.steps.push(Step { action: Action::Callback, variant: 0, ..last });
        }
        for (variant, _) in (0..).zip(TARGETS).filter(|(_, target)| !matches!(target, Target::Latest(Kind::Device))) {
            if self.percent(if variant < 3 { 60 } else { 20 }) {
                self.steps.push(Step { action: Action::Release, variant, ..last });
            }
        }
    }

    fn begin(&mut self, has_kernels: bool, out_of_order_percentage: u32) {
        // A context of its own means a build for each kernel, which takes as long as many programs.
        if self.percent(if has_kernels { 5 } else { 60 }) {
            self.add(Action::OwnContext).variant = self.random.u8(..8).saturating_sub(5);
            for _ in 0..1 + usize::from(self.percent(15)) {
                self.steps.push(Step { variant: 3, ..Step::plain(Action::Destructor) });
            }
        }
        for (action, percentage) in [(Action::GiveBack, 70), (Action::KeepKernels, 30)] {
            if self.percent(percentage) {
                self.steps.push(Step::plain(action));
            }
        }
        for queue in 0..self.queues {
            let variant = u8::from(self.percent(out_of_order_percentage)) + 2 * u8::from(self.percent(25));
            self.steps.push(Step { variant, queue, ..Step::plain(Action::NewQueue) });
        }
        let watched = self.percent(60);
        for memory in 0..self.memories {
            let step = self.add(Action::NewMemory);
            step.memory = memory;
            if memory == 0 && self.random.bool() {
                self.steps.last_mut().expect("it was just added").variant = 0;
            }
            if watched {
                self.steps.push(Step { memory, ..Step::plain(Action::Destructor) });
            }
        }
    }
}

impl Recipe {
    pub fn from_seed(seed: u64) -> Recipe {
        // Neighbouring states of this generator start alike, so the seed goes through it once.
        let mut random = Rng::with_seed(Rng::with_seed(seed).u64(..));
        let mut writer = Writer {
            queues: random.u8(1..=3),
            memories: random.u8(1..=4),
            memory_variants: (0..3).map(|_| random.u8(..MEMORY_VARIANTS.len() as u8)).collect(),
            variants: vec![0, random.u8(..36), random.u8(..36), random.u8(..36)],
            event_percentage: random.u32(30..=100),
            blocking_percentage: 25,
            latest_event: 0,
            steps: Vec::new(),
            random,
        };
        let (has_kernels, is_about_order) = (writer.percent(45), writer.percent(15));
        let (odds, mut actions) = (if is_about_order { ORDER_ODDS } else { ODDS }, vec![Action::Fill]);
        for &(action, weight, percentage) in odds.iter().chain(KERNEL_ODDS.iter().filter(|_| has_kernels)) {
            if writer.percent(percentage) {
                actions.extend(std::iter::repeat_n(action, weight));
            }
        }
        writer.begin(has_kernels, if is_about_order { 85 } else { 45 });
        if is_about_order {
            writer.hold_back_a_fill();
        }
        if actions.contains(&Action::Slow) {
            writer.add(Action::Slow);
        }
        let haste = if !is_about_order && writer.percent(35) { 25 } else { 0 };
        for _ in 0..writer.random.usize(4..32) {
            let action = actions[writer.random.usize(..actions.len())];
            writer.add(action);
            if action.enqueues() && writer.percent(haste) {
                writer.abandon_last();
            }
        }
        if writer.percent(75) {
            let read = |memory| Step { memory, blocking: 1, ..Step::plain(Action::Read) };
            writer.steps.extend((0..writer.memories).map(read));
        }
        Recipe(writer.steps)
    }

    /// The recipe of this seed with one bug, whose kind goes round with the seed. It may find no occasion.
    pub fn faulty_from_seed(seed: u64) -> Recipe {
        let Recipe(mut steps) = Recipe::from_seed(seed);
        let mut random = Rng::with_seed(seed);
        let place = random.usize(steps.len() / 2..steps.len());
        let variant = (seed % BUGS.len() as u64) as u8;
        // Only the first that finds an occasion counts.
        let bug = Step { action: Action::Bug, variant, ..steps[place] };
        steps.insert(place, bug);
        steps.push(bug);
        Recipe(steps)
    }
}
