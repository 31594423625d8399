//! Whether a handle may be passed: `invalid-handle`, `wrong-type`, `use-after-release`, `double-release`,
//! `use-of-held-object` and `context-mismatch`.

use super::domain::{DomainId, ROOT};
use super::index::Entry;
use super::object::{Slot, flag};
use super::{Graph, Handle, Op, Refusal, Tx, story};
use crate::rules::{Kind, Rule};
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

/// A handle type of the C API. Some cover several kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Platform,
    Device,
    Context,
    Queue,
    Memory,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
    Semaphore,
}

impl Class {
    /// An allocation is no handle, and has no class to speak of.
    #[inline(always)]
    pub const fn of(kind: Kind) -> Class {
        match kind {
            Kind::Platform | Kind::Svm | Kind::Usm => Class::Platform,
            Kind::Device | Kind::SubDevice => Class::Device,
            Kind::Context => Class::Context,
            Kind::Queue => Class::Queue,
            Kind::Buffer | Kind::SubBuffer | Kind::Image | Kind::Pipe => Class::Memory,
            Kind::Sampler => Class::Sampler,
            Kind::Program => Class::Program,
            Kind::Kernel => Class::Kernel,
            Kind::Event => Class::Event,
            Kind::CommandBuffer => Class::CommandBuffer,
            Kind::Semaphore => Class::Semaphore,
        }
    }

    pub const fn usual_kind(self) -> Kind {
        match self {
            Class::Platform => Kind::Platform,
            Class::Device => Kind::Device,
            Class::Context => Kind::Context,
            Class::Queue => Kind::Queue,
            Class::Memory => Kind::Buffer,
            Class::Sampler => Kind::Sampler,
            Class::Program => Kind::Program,
            Class::Kernel => Kind::Kernel,
            Class::Event => Kind::Event,
            Class::CommandBuffer => Kind::CommandBuffer,
            Class::Semaphore => Kind::Semaphore,
        }
    }

    #[inline(always)]
    pub(super) const fn kind_bits(self) -> u32 {
        const BITS: [u32; 11] = {
            let (mut bits, mut at) = ([0; 11], 0);
            while at < Kind::ALL.len() {
                bits[Class::of(Kind::ALL[at]) as usize] |= (!Kind::ALL[at].is_allocation() as u32) << at;
                at += 1;
            }
            bits
        };
        BITS[self as usize]
    }

    #[inline(always)]
    pub(super) fn admits(self, kind: Kind) -> bool {
        self.kind_bits() & 1 << kind as u32 != 0
    }

    fn noun(self) -> &'static str {
        if self == Class::Memory { "memory object" } else { self.usual_kind().noun() }
    }
}

/// Where in a call a handle stands, as in `event_wait_list[2]` or `argument 0`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parameter {
    pub name: &'static str,
    pub element: Option<usize>,
}

impl Parameter {
    const KERNEL_ARGUMENT: &'static str = "kernel argument";

    pub fn kernel_argument(index: u32) -> Parameter {
        Parameter { name: Self::KERNEL_ARGUMENT, element: Some(index as usize) }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Some(index) if self.name == Self::KERNEL_ARGUMENT => write!(f, "{} {index}", self.name),
            Some(index) => write!(f, "`{}[{index}]`", self.name),
            None => write!(f, "`{}`", self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Use,
    Retain,
    Release,
}

/// A handle that may go to the driver, and the context that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vetted(DomainId);

impl Vetted {
    pub const ANY_CONTEXT: Vetted = Vetted(ROOT);

    #[inline(always)]
    pub fn or(self, other: Vetted) -> Vetted {
        if self.0 == ROOT { other } else { self }
    }

    #[inline(always)]
    pub fn clashes_with(self, other: Vetted) -> bool {
        self != other && self.0 != ROOT && other.0 != ROOT
    }
}

impl Graph {
    /// Faster than `owned`, but may say no when the answer is yes.
    #[inline(always)]
    pub fn surely_owns(&self, handle: Handle, class: Class) -> bool {
        self.owned.has(handle, class)
    }

    /// The application owns an object of the right class. If so, that seldom takes a lock.
    #[inline(always)]
    pub fn owned(&self, handle: Handle, class: Class) -> Option<Vetted> {
        let entry = self.index.get(handle).filter(|entry| entry.kind_bit() & class.kind_bits() != 0)?;
        (self.surely_owns(handle, class) || self.has_references(handle, entry)).then(|| Vetted(entry.domain()))
    }

    /// Whatever its kind.
    pub(super) fn is_owned(&self, handle: Handle) -> bool {
        self.index.get(handle).is_some_and(|entry| self.has_references(handle, entry))
    }

    pub fn is_owned_image(&self, handle: Handle) -> bool {
        let image = self.index.get(handle).filter(|entry| entry.kind_bit() == 1 << Kind::Image as u32);
        image.is_some_and(|entry| self.has_references(handle, entry))
    }

    #[inline(never)]
    fn has_references(&self, handle: Handle, entry: Entry) -> bool {
        let d = self.shelf(entry.domain()).domain.lock();
        d.slot_of(handle, entry).is_some_and(|slot| d[slot].refs > 0)
    }

    pub fn knows(&self, handle: Handle) -> bool {
        self.index.get(handle).is_some()
    }

    /// Judges a non-NULL handle that `owned` turned down. `None` means that it names no usable object.
    #[cold]
    pub fn vet(&self, op: &mut Op, handle: Handle, class: Class, at: Parameter, purpose: Purpose) -> Option<Vetted> {
        let adopting = self.adopting.load(Relaxed);
        let judged = self.with_object(handle, op, |tx, slot| {
            let object = &tx.d[slot];
            let was_adopted = object.has(flag::UNCOUNTED) && !matches!(object.kind, Kind::Platform | Kind::Device);
            let driver_may_have_freed = object.refs == 0 && object.children == 0 && !tx.d.quarantine.keeps(handle);
            // A function that we do not know may have made an object at this address, but hardly one of these.
            let is_basic = class.admits(object.kind) && matches!(class, Class::Context | Class::Queue | Class::Kernel);
            let may_be_another = was_adopted || adopting && driver_may_have_freed && !is_basic;
            (!may_be_another).then(|| tx.judge(slot, class, at, purpose).then_some(Vetted(tx.d.id)))
        });
        match judged {
            Some(Some(verdict)) => return verdict,
            None if !adopting => {}
            _ => {
                self.adopt(op, handle, class.usual_kind());
                return Some(Vetted::ANY_CONTEXT);
            }
        }
        let message = format!("{at} is {handle:#x}, which is not {}", story::indefinite(class.noun()));
        let mut finding = story::bare_finding(Rule::InvalidHandle, class.usual_kind(), message, "passed", op.site);
        finding.story.push(story::remark("no call has returned this handle, or its object was released very long ago"));
        story::report(op, finding);
        if self.settings.skips {
            op.refusal.get_or_insert(Refusal::Handle(class));
        }
        None
    }

    /// `arg_value` must point to a handle, and is one itself. Returns whether that is certain.
    #[cold]
    pub fn report_missing_ampersand(&self, op: &mut Op, arg_value: Handle, class: Class) -> bool {
        let reported = self.with_object(arg_value, op, |tx, slot| {
            // The driver may have freed such an object unseen, and the variable taken its place.
            if tx.d[slot].has(flag::NO_LEAK) {
                return false;
            }
            let message =
                format!("`arg_value` is {} itself, and not the address of a variable that holds it", tx.title(slot));
            tx.finding(Rule::InvalidHandle, slot, message, "passed").story_of(slot).report();
            tx.refuse(Refusal::Handle(class));
            true
        });
        reported == Some(true)
    }

    #[cold]
    pub fn report_mismatch(&self, op: &mut Op, first: Handle, stranger: Handle, at: Parameter) {
        let describe = |tx: &mut Tx, slot: Slot| {
            let context = tx.d.lineage(slot).last().filter(|&context| context != slot);
            let of_context = context.map_or(String::new(), |context| format!(" of {}", tx.title(context)));
            (tx.title(slot) + &of_context, tx.creation(slot))
        };
        let Some((first, creation)) = self.with_object(first, op, describe) else { return };
        self.with_object(stranger, op, |tx, slot| {
            let (stranger, strangers_creation) = describe(tx, slot);
            let message = format!("{stranger} is passed as {at} together with {first}");
            tx.finding(Rule::ContextMismatch, slot, message, "passed").step(strangers_creation).step(creation).report();
        });
    }
}

impl Tx<'_> {
    fn judge(&mut self, slot: Slot, class: Class, at: Parameter, purpose: Purpose) -> bool {
        if class.admits(self.d[slot].kind) {
            return self.d[slot].refs > 0 || self.judge_released(slot, class, at, purpose);
        }
        let (title, wanted) = (self.title(slot), story::indefinite(class.noun()));
        // If the address's present owner is released too, the stale handle is more likely the earlier one's.
        let object = &self.d[slot];
        let earlier = object.earlier.and_then(|entry| self.d.slot_of(object.handle, entry));
        if let Some(earlier) =
            earlier.filter(|&earlier| class.admits(self.d[earlier].kind) && self.d[earlier].is_deleted())
            && object.refs == 0
        {
            return self.judge_released(earlier, class, at, purpose);
        }
        // The wrong release stands for the right one, so that the object is no leak as well.
        self.d[slot].flags |= if purpose == Purpose::Release { flag::NO_LEAK } else { 0 };
        let message = format!("{at} must be {wanted}, but is {title}");
        self.finding(Rule::WrongType, slot, message, "passed").story_of(slot).report();
        self.refuse(Refusal::Handle(class));
        false
    }

    /// Judges a call on an object that the application does not own. Returns whether it may go on.
    #[cold]
    pub(super) fn judge_released(&mut self, slot: Slot, class: Class, at: Parameter, purpose: Purpose) -> bool {
        let object = &self.d[slot];
        let (title, is_deleted) = (self.title(slot), object.is_deleted());
        let in_own_callback = self.op.calling_back == object.handle;
        if purpose == Purpose::Release {
            let message = format!("{title} is released, but the application has no reference left");
            self.finding(Rule::DoubleRelease, slot, message, "released again").story_of(slot).report();
            self.refuse(Refusal::Handle(class));
            return false;
        }
        if in_own_callback && !is_deleted && matches!(object.kind, Kind::Event | Kind::Program | Kind::Queue) {
            return true;
        }
        let (done, verb) = match purpose {
            Purpose::Retain => ("retained".to_owned(), "retained"),
            _ => (format!("passed as {at}"), "used"),
        };
        if object.children > 0 && object.kind != Kind::Event {
            let message = format!("{title} is {done} after its last release; only its children keep it alive");
            self.finding(Rule::UseOfHeldObject, slot, message, verb).story_of(slot).report();
            // Drivers differ on this, and the program should get its driver's answer.
            self.drain();
            return true;
        }
        let remark = match (is_deleted, in_own_callback) {
            (true, true) => ", inside its destructor callback",
            (true, false) => "",
            (false, _) => "; only pending work may still hold it",
        };
        let message = format!("{title} is {done} after its last release{remark}");
        self.finding(Rule::UseAfterRelease, slot, message, verb).story_of(slot).report();
        let usable = !is_deleted || in_own_callback;
        if !usable {
            self.refuse(Refusal::Handle(class));
        }
        usable
    }
}
