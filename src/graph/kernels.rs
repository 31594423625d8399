//! Kernel arguments. Setting one takes no reference, so each launch checks them: `dangling-kernel-arg`,
//! and `use-after-free` for SVM and USM.

use super::allocations::{Pointee, Pointer};
use super::enqueue::{Access, Footprint};
use super::object::{Detail, Id, NO_SLOT, Slot, flag};
use super::region::Region;
use super::validity::{Class, Parameter, Purpose};
use super::{Graph, Handle, Op, Refusal, Tx, story};
use crate::rules::{Kind, Rule, SiteId};

/// More than any device takes. Tests pass absurd indices on purpose.
const MOST_ARGUMENTS: u32 = 8192;

/// What a pointer-sized argument is, by the driver's account.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArgumentType {
    Object(Class),
    Scalar,
    /// The driver does not say, so bytes that equal a known handle are that handle.
    Undisclosed,
}

/// Whose arguments are being set.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Kernel(Handle),
    Recorded { command_buffer: Handle, command: Handle },
}

pub enum ExecInfo<'a> {
    /// Replaces the SVM list (0) or the USM list (1).
    Pointers(usize, &'a [usize]),
    /// One of the switches that let a kernel follow pointers that it was not given.
    Indirect { switch: u8, on: bool },
}

#[derive(Clone)]
pub struct Kernel {
    pub name: Box<str>,
    types: Vec<Option<ArgumentType>>,
    pub arguments: Arguments,
}

#[derive(Clone, Default)]
pub struct Arguments {
    /// Each with what it replaced, for when the driver refuses the new value.
    by_index: Vec<[Bound; 2]>,
    by_exec_info: [Vec<Bound>; 2],
    indirect: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Bound {
    #[default]
    Nothing,
    Object(Binding),
    HostMemory,
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub object: Id,
    kind: Kind,
    site: SiteId,
    /// The fault was reported when the argument was set.
    reported: bool,
}

impl Kernel {
    pub fn named(name: &str) -> Kernel {
        Kernel { name: name.into(), types: Vec::new(), arguments: Arguments::default() }
    }

    /// Whether the argument is not known to take an object, and has none now.
    pub(super) fn may_be_number(&self, index: u32) -> bool {
        matches!(self.types.get(index as usize), Some(Some(ArgumentType::Scalar | ArgumentType::Undisclosed)))
            && matches!(self.arguments.by_index.get(index as usize), Some([Bound::Nothing, _]))
    }

    /// Binds an owned memory object, if the argument is known to take one.
    #[inline(always)]
    pub(super) fn bind_memory(&mut self, index: u32, object: Id, kind: Kind, site: SiteId) -> bool {
        let (declared, bound) = (self.types.get(index as usize), self.arguments.by_index.get_mut(index as usize));
        let (Some(Some(ArgumentType::Object(Class::Memory) | ArgumentType::Undisclosed)), Some([now, before])) =
            (declared, bound)
        else {
            return false;
        };
        *before = std::mem::replace(now, Bound::Object(Binding { object, kind, site, reported: false }));
        true
    }
}

impl Arguments {
    /// Each bound object, with its index if it is an argument proper.
    #[inline(always)]
    pub fn bindings(&self) -> impl Iterator<Item = (Option<usize>, &Binding)> {
        self.all()
            .filter_map(|(index, bound)| if let Bound::Object(binding) = bound { Some((index, binding)) } else { None })
    }

    #[inline(always)]
    fn all(&self) -> impl Iterator<Item = (Option<usize>, &Bound)> {
        let proper = self.by_index.iter().enumerate().map(|(index, [bound, _])| (Some(index), bound));
        proper.chain(self.by_exec_info.iter().flatten().map(|bound| (None, bound)))
    }

    /// The arguments proper, unless the kernel can reach memory in any other way.
    #[inline(always)]
    pub(super) fn if_plain(&self) -> Option<impl Iterator<Item = &Bound>> {
        let is_plain = self.indirect == 0 && self.by_exec_info.iter().all(Vec::is_empty);
        is_plain.then(|| self.by_index.iter().map(|[bound, _]| bound))
    }

    pub fn mark_reported(&mut self, is_faulty: impl Fn(Id) -> bool) {
        for bound in self.by_index.iter_mut().flatten().chain(self.by_exec_info.iter_mut().flatten()) {
            if let Bound::Object(binding) = bound {
                binding.reported |= is_faulty(binding.object);
            }
        }
    }

    #[inline(always)]
    fn replace(&mut self, index: u32, bound: Bound) {
        let [now, before] = grown_to(&mut self.by_index, index);
        *before = std::mem::replace(now, bound);
    }
}

#[inline(always)]
fn grown_to<T: Clone + Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    if list.len() <= index as usize {
        list.resize(index as usize + 1, T::default());
    }
    &mut list[index as usize]
}

impl Target {
    #[inline(always)]
    fn handle(self) -> Handle {
        let (Target::Kernel(handle) | Target::Recorded { command_buffer: handle, .. }) = self;
        handle
    }
}

enum Attempt {
    /// Whether the argument has changed.
    Done(bool),
    /// The kernel's handle, if the driver can be asked.
    NeedsType(Option<Handle>),
    Suspect(Class),
}

impl Graph {
    /// Binds the pointer-sized `value`. `describe` asks the driver about the argument of a kernel; it runs
    /// without a lock, and at most once per argument. Returns whether there is anything to `unbind`.
    pub fn bind(
        &self,
        op: &mut Op,
        target: Target,
        index: u32,
        value: Handle,
        describe: impl Fn(Handle) -> ArgumentType,
    ) -> bool {
        let mut learnt = None;
        loop {
            match self.attempt_bind(op, target, index, value, learnt) {
                Attempt::Done(changed) => return changed,
                Attempt::Suspect(class) => return self.bind_suspect(op, target, index, value, class),
                Attempt::NeedsType(kernel) => learnt = Some(kernel.map_or(ArgumentType::Undisclosed, &describe)),
            }
        }
    }

    fn attempt_bind(
        &self,
        op: &mut Op,
        target: Target,
        index: u32,
        value: Handle,
        learnt: Option<ArgumentType>,
    ) -> Attempt {
        let entry = self.index.get(value);
        let attempt = self.with_target(op, target, |tx, owner, kernel| {
            let askable = tx.d.traits.describes_arguments.then_some(tx.d[kernel].handle);
            let Some(Detail::Kernel(Kernel { types, .. })) =
                tx.d[kernel].detail.as_deref_mut().filter(|_| index < MOST_ARGUMENTS)
            else {
                return Attempt::Done(false);
            };
            let known = grown_to(types, index);
            *known = known.or(learnt);
            let is_one = |class: &Class| entry.is_some_and(|entry| entry.kind_bit() & class.kind_bits() != 0);
            let class = match *known {
                _ if value == 0 => None,
                None => return Attempt::NeedsType(askable),
                Some(ArgumentType::Scalar) => None,
                Some(ArgumentType::Object(class)) => Some(class),
                Some(ArgumentType::Undisclosed) => {
                    [Class::Memory, Class::Sampler, Class::Queue].into_iter().find(is_one)
                }
            };
            let bound = match (class, entry.and_then(|entry| tx.d.slot_of(value, entry))) {
                (None, _) => Bound::Nothing,
                (Some(class), Some(slot)) if is_one(&class) && tx.d[slot].refs > 0 => tx.binding(kernel, slot, false),
                (Some(class), _) => return Attempt::Suspect(class),
            };
            Attempt::Done(tx.rebind(target, owner, index, bound))
        });
        attempt.unwrap_or(Attempt::Done(false))
    }

    #[cold]
    fn bind_suspect(&self, op: &mut Op, target: Target, index: u32, value: Handle, class: Class) -> bool {
        let at = Parameter::kernel_argument(index);
        let vetted = self.owned(value, class).or_else(|| self.vet(op, value, class, at, Purpose::Use));
        let own =
            self.owned(target.handle(), Class::Kernel).or_else(|| self.owned(target.handle(), Class::CommandBuffer));
        if vetted.zip(own).is_some_and(|(vetted, own)| vetted.clashes_with(own)) {
            self.report_mismatch(op, target.handle(), value, at);
        }
        self.with_target(op, target, |tx, owner, kernel| {
            if tx.op.refusal.is_some() {
                tx.excuse(target, owner, index);
                return false;
            }
            let slot = tx.find(value).filter(|&slot| class.admits(tx.d[slot].kind));
            let bound = slot.map_or(Bound::Nothing, |slot| tx.binding(kernel, slot, true));
            tx.rebind(target, owner, index, bound)
        }) == Some(true)
    }

    pub fn bind_pointer(&self, op: &mut Op, target: Target, index: u32, address: usize) -> bool {
        self.with_target(op, target, |tx, owner, kernel| {
            let bound = tx.pointer_binding(kernel, Pointer { name: "arg_value", address, may_be_host: false });
            if tx.op.refusal.is_some() {
                tx.excuse(target, owner, index);
                return false;
            }
            index < MOST_ARGUMENTS && tx.rebind(target, owner, index, bound)
        }) == Some(true)
    }

    /// The driver refused the new value.
    #[cold]
    pub fn unbind(&self, op: &mut Op, target: Target, index: u32) {
        self.with_target(op, target, |tx, owner, _| {
            tx.arguments(target, owner).map(|all| grown_to(&mut all.by_index, index).reverse())
        });
    }

    /// Before the driver sees them: reports the freed ones among `pointers`.
    pub fn vet_pointers(&self, op: &mut Op, target: Target, pointers: &[usize]) {
        self.with_target(op, target, |tx, _, _| {
            for &address in pointers {
                tx.pointee(Pointer { name: "param_value", address, may_be_host: false }, NO_SLOT);
            }
        });
    }

    /// After the driver accepted it.
    pub fn set_exec_info(&self, op: &mut Op, target: Target, info: ExecInfo) {
        self.with_target(op, target, |tx, owner, kernel| match info {
            ExecInfo::Pointers(list, pointers) => {
                let bind = |&address: &usize| match tx.live_allocation_at(address) {
                    Some(slot) => tx.binding(kernel, slot, false),
                    None => Bound::HostMemory,
                };
                let bound = pointers.iter().filter(|&&address| address != 0).map(bind).collect();
                tx.arguments(target, owner).map(|arguments| arguments.by_exec_info[list] = bound)
            }
            ExecInfo::Indirect { switch, on } => tx.arguments(target, owner).map(|arguments| {
                arguments.indirect = arguments.indirect & !(1 << switch) | u8::from(on) << switch;
            }),
        });
    }

    /// Runs `work` with the object that has the arguments, and the kernel.
    #[inline(always)]
    fn with_target<T>(&self, op: &mut Op, target: Target, work: impl FnOnce(&mut Tx, Slot, Slot) -> T) -> Option<T> {
        self.with_object(target.handle(), op, |tx, owner| {
            let kernel = match target {
                Target::Kernel(_) => owner,
                Target::Recorded { command, .. } => tx.recorded_launch(owner, command)?.kernel,
            };
            (!tx.d[owner].is_deleted()).then(|| work(tx, owner, kernel))
        })?
    }
}

impl Tx<'_> {
    #[inline(always)]
    fn arguments(&mut self, target: Target, owner: Slot) -> Option<&mut Arguments> {
        match target {
            Target::Recorded { command, .. } => {
                self.recorded_launch(owner, command).map(|launch| &mut launch.arguments)
            }
            Target::Kernel(_) => match self.d[owner].detail.as_deref_mut() {
                Some(Detail::Kernel(kernel)) => Some(&mut kernel.arguments),
                _ => None,
            },
        }
    }

    #[inline(always)]
    fn rebind(&mut self, target: Target, owner: Slot, index: u32, bound: Bound) -> bool {
        self.arguments(target, owner).map(|arguments| arguments.replace(index, bound)).is_some()
    }

    /// The call that should have replaced an argument was refused, so a stale old one is no second bug.
    fn excuse(&mut self, target: Target, owner: Slot, index: u32) {
        if let Some([Bound::Object(old), _]) =
            self.arguments(target, owner).and_then(|all| all.by_index.get_mut(index as usize))
        {
            old.reported = true;
        }
    }

    #[inline(always)]
    fn binding(&mut self, kernel: Slot, slot: Slot, reported: bool) -> Bound {
        self.d[slot].flags |= flag::WAS_BOUND;
        // Some drivers let a kernel hold its arguments.
        self.d[kernel].flags |= self.d[slot].flags & flag::PINNED;
        Bound::Object(Binding { object: self.d.id_of(slot), kind: self.d[slot].kind, site: self.op.site, reported })
    }

    fn pointer_binding(&mut self, kernel: Slot, pointer: Pointer) -> Bound {
        match self.pointee(pointer, NO_SLOT) {
            Pointee::Live(slot) => self.binding(kernel, slot, false),
            Pointee::Freed(slot) => self.binding(kernel, slot, true),
            Pointee::Host if pointer.address != 0 => Bound::HostMemory,
            Pointee::Host => Bound::Nothing,
        }
    }

    #[inline(always)]
    pub(super) fn gather_launch(&mut self, kernel: Slot, print: &mut Footprint) {
        if let Some(Detail::Kernel(Kernel { arguments, .. })) = self.d[kernel].detail.as_deref() {
            let faulty = self.gather_arguments(arguments, print);
            self.judge_arguments(kernel, faulty, "launched");
        }
    }

    /// Returns the arguments that the application no longer owns.
    #[inline(always)]
    pub(super) fn gather_arguments(
        &self,
        arguments: &Arguments,
        print: &mut Footprint,
    ) -> Vec<(Option<usize>, Binding)> {
        let mut faulty = Vec::new();
        print.host.reaches_everything |= arguments.indirect != 0;
        for (index, bound) in arguments.all() {
            let Bound::Object(binding) = bound else {
                print.host.reaches_everything |= matches!(bound, Bound::HostMemory);
                continue;
            };
            let slot = self.d.resolve(binding.object);
            if slot.is_none_or(|slot| self.d[slot].refs == 0 && !self.may_overtake_free(slot, print.queue)) {
                faulty.push((index, *binding));
            }
            if let Some(slot) = slot.filter(|&slot| !self.d[slot].is_deleted()) {
                self.gather(slot, print);
                if self.d[slot].is_memory() {
                    self.gather_access(Access { memory: slot, region: Region::Whole, writes: false }, true, print);
                }
            }
        }
        faulty
    }

    #[inline(always)]
    pub(super) fn judge_arguments(&mut self, kernel: Slot, faulty: Vec<(Option<usize>, Binding)>, verb: &str) {
        faulty.into_iter().for_each(|(index, binding)| self.judge_argument(kernel, index, binding, verb));
    }

    #[cold]
    fn judge_argument(&mut self, kernel: Slot, index: Option<usize>, binding: Binding, verb: &str) {
        let (kind, slot) = (binding.kind, self.d.resolve(binding.object));
        let is_deleted = slot.is_none_or(|slot| self.d[slot].is_deleted());
        let has_children = slot.is_some_and(|slot| self.d[slot].children > 0);
        if is_deleted || kind.is_allocation() {
            self.refuse(Refusal::KernelArguments);
        }
        if binding.reported {
            return;
        }
        let noun = kind.noun();
        let (rule, what) = match kind {
            Kind::Svm | Kind::Usm => (Rule::UseAfterFree, format!("a freed {noun}")),
            _ if is_deleted => (Rule::DanglingKernelArg, format!("a deleted {noun}")),
            _ if has_children => {
                (Rule::UseOfHeldObject, format!("a released {noun}, which only its children keep alive,"))
            }
            _ => (Rule::DanglingKernelArg, format!("a released {noun}, which only pending work may still hold,")),
        };
        let place = index.map_or("among its execution information".to_owned(), |index| format!("as argument {index}"));
        let message = format!("{} is {verb} with {what} {place}", self.title(kernel));
        let draft = self.finding(rule, kernel, message, verb).edit(|finding| finding.kind = kind);
        match slot {
            Some(slot) => draft.story_with(slot, Some(story::step("bound", binding.site))),
            None => draft.step(story::step(format!("the {noun}, released long ago, was bound"), binding.site)),
        }
        .report();
    }
}
