//! What a program should try to do. Any list of steps is a valid recipe.

use std::fmt;
use std::str::FromStr;

macro_rules! actions {
    ($($(#[$doc:meta])* $action:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
        pub enum Action { $($(#[$doc])* $action,)* }
        const ACTIONS: &[(Action, &str)] = &[$((Action::$action, $name),)*];
    };
}

actions! {
    /// Anywhere in a recipe: the program makes and releases its context, and shares none with other programs.
    OwnContext "context",
    /// Anywhere: host memory becomes inaccessible as soon as the driver must be done with it.
    GiveBack "give-back",
    /// Anywhere: memory objects must be destroyed while the kernels are still alive.
    KeepKernels "keep-kernels",
    NewQueue "queue",
    NewMemory "memory",
    UserEvent "user-event",
    Read "read",
    Write "write",
    Fill "fill",
    Copy "copy",
    Map "map",
    Unmap "unmap",
    Migrate "migrate",
    Launch "launch",
    Slow "slow",
    Native "native",
    Marker "marker",
    Barrier "barrier",
    Record "record",
    Replay "replay",
    QueueFree "queue-free",
    Bind "bind",
    Clone "clone",
    SetEvent "set-event",
    Flush "flush",
    Finish "finish",
    Wait "wait",
    Poll "poll",
    /// Checks that nothing has happened too early.
    Peek "peek",
    Callback "callback",
    Destructor "destructor",
    Retain "retain",
    Release "release",
    Query "query",
    Thread "thread",
    /// A call for which the specification gives an error code.
    Refused "refused",
    /// Sets a user event to an error.
    Cancel "cancel",
    /// Breaks one of clsan's rules.
    Bug "bug",
}

impl Action {
    pub fn enqueues(self) -> bool {
        (Action::Read..=Action::QueueFree).contains(&self) && self != Action::Record
    }
}

/// Steps name objects by slots, so that deleting one leaves the meaning of the others. A step that finds its slot
/// empty makes the plainest object that will do. In every field, 0 is the plainest choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub action: Action,
    /// Which form of the action, or which kind of object it is for.
    pub variant: u8,
    pub queue: u8,
    pub memory: u8,
    /// The source of a copy, the parent of a new object, or a kernel's second argument.
    pub other: u8,
    /// 0 for all of the memory, or the number of one cell.
    pub part: u8,
    pub blocking: u8,
    /// Where the command's event goes, or the event to act on. The slot 0 is always empty.
    pub event: u8,
    pub waits: [u8; 2],
}

impl Step {
    pub const FIELDS: usize = 9;

    pub fn plain(action: Action) -> Step {
        Step { action, variant: 0, queue: 0, memory: 0, other: 0, part: 0, blocking: 0, event: 0, waits: [0; 2] }
    }

    pub fn fields(&mut self) -> [&mut u8; Step::FIELDS] {
        let Step { variant, queue, memory, other, part, blocking, event, waits: [first, second], .. } = self;
        [variant, memory, event, queue, other, first, second, blocking, part]
    }

    /// The choice that `variant` stands for.
    pub fn choose<T: Clone>(&self, choices: &[T]) -> T {
        choices[usize::from(self.variant) % choices.len()].clone()
    }
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Recipe(pub Vec<Step>);

/// Far more than a seed gives. The model's cost grows with the square.
const MOST_STEPS: usize = 500;
const RADIX: u32 = 36;

/// As in `memory.31,fill.011,release`: each action with its fields as digits, without the zeros at the end.
impl fmt::Display for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = self.0.iter().copied().map(|mut step| {
            let name = ACTIONS.iter().find(|row| row.0 == step.action).map_or("", |row| row.1);
            let digits: String =
                step.fields().into_iter().filter_map(|field| char::from_digit((*field).into(), RADIX)).collect();
            format!("{name}.{}", digits.trim_end_matches('0')).trim_end_matches('.').to_owned()
        });
        out.write_str(&words.collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Recipe {
    type Err = String;

    fn from_str(text: &str) -> Result<Recipe, String> {
        let words: Vec<_> = text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
        if words.len() > MOST_STEPS {
            return Err(format!("a recipe has at most {MOST_STEPS} steps"));
        }
        let step = |word: &str| {
            let (name, digits) = word.split_once('.').unwrap_or((word, ""));
            let mut step = Step::plain(ACTIONS.iter().find(|row| row.1 == name)?.0);
            for (field, digit) in step.fields().into_iter().zip(digits.chars()) {
                *field = digit.to_digit(RADIX)? as u8;
            }
            (digits.len() <= Step::FIELDS).then_some(step)
        };
        let steps = words.into_iter().map(|word| {
            step(word).ok_or_else(|| format!("{:?} is not a step", word.chars().take(40).collect::<String>()))
        });
        steps.collect::<Result<_, _>>().map(Recipe)
    }
}

impl TryFrom<String> for Recipe {
    type Error = String;

    fn try_from(text: String) -> Result<Recipe, String> {
        let recipe: Recipe = text.parse()?;
        // A driver must never be blamed for what follows from it.
        recipe.find(Action::Bug).map_or(Ok(recipe), |_| Err("the recipe has a bug on purpose".into()))
    }
}

impl Recipe {
    /// The place of the first step with this action.
    pub fn find(&self, action: Action) -> Option<usize> {
        self.0.iter().position(|step| step.action == action)
    }
}
