//! Setting the arguments of a kernel, or of a launch in a command buffer.

use super::{Context, Graph, Suspect, Vetting};
use crate::graph::checks::allocations::{self, Pointee};
use crate::graph::checks::{Op, Parameter, Purpose, Refusal};
use crate::graph::store::{
    ArgumentType, Arguments, Binding, Class, Flags, Handle, IndirectAccess, KernelParameter, Setting, Slot, Store,
    Value,
};
use crate::graph::timeline::Pointer;
use crate::rules::Kind;

/// More than any device takes. Tests pass absurd indices on purpose.
const MOST_ARGUMENTS: u32 = 8192;

/// Whose arguments are being set.
#[derive(Clone, Copy)]
pub struct Target {
    /// A kernel or a command buffer.
    object: Handle,
    /// The mutable command, if it is a command buffer.
    command: Option<Handle>,
}

/// An `arg_value` that may hold a handle, or that is NULL.
#[derive(Clone, Copy)]
pub struct HandleSized {
    pub address: usize,
    pub content: Handle,
}

/// The family of the call that passes a pointer to a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum PointerType {
    Svm,
    /// Any value will do if the kernel does not use it.
    Usm,
    /// The same holds for the address of a buffer on a device.
    DeviceAddress,
}

pub enum ExecInfo<'a> {
    /// Replaces the list of this type.
    Pointers(PointerType, &'a [usize]),
    Indirect {
        access: IndirectAccess,
        is_on: bool,
    },
}

/// A target in a locked context.
#[derive(Clone, Copy)]
struct Resolved {
    kernel: Slot,
    /// The command buffer, and the place in it of the launch.
    launch: Option<(Slot, usize)>,
}

/// Why a value cannot be bound yet.
enum Obstacle {
    /// The kernel's handle, if the driver can be asked.
    NeedsType(Option<Handle>),
    /// It should be an owned object of this class in the kernel's context.
    NotOwned(Class),
}

impl Target {
    pub fn kernel(kernel: Handle) -> Target {
        Target { object: kernel, command: None }
    }

    pub fn recorded(command_buffer: Handle, command: Handle) -> Target {
        Target { object: command_buffer, command: Some(command) }
    }
}

#[inline(always)]
fn grown_to<T: Clone + Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Clone + Default>(list: &mut Vec<T>, index: usize) -> &mut T {
        list.resize(index + 1, T::default());
        &mut list[index]
    }
    if (index as usize) < list.len() { &mut list[index as usize] } else { grow(list, index as usize) }
}

/// Of an object of any context, living or not.
#[inline(never)]
fn class_of_any(store: &Store, handle: Handle) -> Option<Class> {
    Class::of(store.process.index.get(handle)?.kind())
}

impl Graph {
    /// `describe` asks the driver about the argument of a kernel; it runs without a lock, and at most once per
    /// argument. Returns whether there is anything to `unbind`.
    #[inline(always)]
    pub fn bind(
        &self,
        op: &mut Op,
        target: Target,
        index: u32,
        HandleSized { address, content }: HandleSized,
        vetting: Vetting,
        describe: impl Fn(Handle) -> ArgumentType,
    ) -> Result<bool, Suspect> {
        if self.process().owned.may_have(address) {
            vetting.require_vetted()?;
            if self.judge_missing_ampersand(op, address) {
                return Ok(false);
            }
        }
        let attempt = self.with_handle(
            (target.object, Class::Kernel),
            vetting,
            op,
            #[inline(always)]
            move |context, op, slot| {
                let target = context.resolve(target, slot)?;
                let declared = context.note_setting(op, target, index, content)?;
                Some(context.value(op, target, content, declared).map(
                    #[inline(always)]
                    |value| context.replace(target, index, value),
                ))
            },
        );
        Ok(attempt?.flatten().is_some_and(|attempt| match attempt {
            Ok(has_changed) => has_changed,
            Err(Obstacle::NotOwned(class)) => self.bind_suspect(op, target, index, content, class),
            Err(Obstacle::NeedsType(kernel)) => {
                self.bind_first(op, target, index, content, kernel.map_or(ArgumentType::Undisclosed, describe))
            }
        }))
    }

    /// For an argument whose type has just been learnt.
    #[cold]
    fn bind_first(&self, op: &mut Op, target: Target, index: u32, value: Handle, learnt: ArgumentType) -> bool {
        let attempt = self.with_target(op, target, |context, op, target| {
            grown_to(&mut context.store[target.kernel].kernel_mut()?.parameters, index).declared = Some(learnt);
            Some(context.value(op, target, value, Some(learnt)).map(|value| context.replace(target, index, value)))
        });
        match attempt.flatten() {
            Some(Err(Obstacle::NotOwned(class))) => self.bind_suspect(op, target, index, value, class),
            attempt => matches!(attempt, Some(Ok(true))),
        }
    }

    /// `value` is no owned object of `class` in the kernel's context.
    #[cold]
    fn bind_suspect(&self, op: &mut Op, target: Target, index: u32, value: Handle, class: Class) -> bool {
        // A number, such as an address from malloc, may equal a handle that the driver has freed.
        let is_number = self.with_target(op, target, |context, _, target| {
            context.checks.takes_number(&context.shadow, target.kernel, index)
        });
        if is_number == Some(true) {
            return self.bind_first(op, target, index, value, ArgumentType::Scalar);
        }
        let at = Parameter::KernelArgument(index);
        let own = [Class::Kernel, Class::CommandBuffer]
            .into_iter()
            .find_map(|class| self.context_of_owned(target.object, class));
        if self.vet(op, value, class, at, Purpose::Use).zip(own).is_some_and(|(other, own)| other.differs_from(own)) {
            self.report_mismatch(op, target.object, value, at);
        }
        let has_changed = self.with_target(op, target, |context, op, target| {
            let slot = context.store.find(value).filter(|&slot| class.admits(context.store[slot].kind));
            let value = slot.map_or(Value::Other, |slot| {
                Value::Object(Binding { is_reported: true, ..context.binding(op, target, slot) })
            });
            context.replace_unless_refused(op, target, index, value)
        });
        has_changed == Some(true)
    }

    /// Returns whether there is anything to `unbind`.
    pub fn bind_pointer(&self, op: &mut Op, target: Target, index: u32, address: usize, of_type: PointerType) -> bool {
        let has_changed = self.with_target(op, target, |context, op, target| {
            let pointee = context.judge_pointer(op, "arg_value", address, of_type, Refusal::ArgumentValue);
            let value = context.pointer_value(op, target, address, pointee, of_type);
            context.note_setting(op, target, index, address).is_some()
                && context.replace_unless_refused(op, target, index, value)
        });
        has_changed == Some(true)
    }

    /// Whether `set_scalar` must be told.
    #[inline]
    pub fn follows_scalars(&self) -> bool {
        self.shared.checks.kernel_sharing.has_begun()
    }

    /// After the driver accepted a value that cannot be a handle.
    pub fn set_scalar(&self, op: &mut Op, kernel: Handle, index: u32, hash: usize) {
        self.with_target(op, Target::kernel(kernel), |context, op, target| {
            context.note_setting(op, target, index, hash);
        });
    }

    /// The driver refused the new value.
    #[cold]
    pub fn unbind(&self, op: &mut Op, target: Target, index: u32) {
        self.with_target(op, target, |context, _, target| {
            if let Some(argument) = context.arguments(target).map(|all| grown_to(&mut all.by_index, index)) {
                std::mem::swap(&mut argument.value, &mut argument.previous);
            }
        });
    }

    /// Before the driver sees it: reports the freed ones among its pointers.
    pub fn vet_exec_info(&self, op: &mut Op, target: Target, info: &ExecInfo) {
        let &ExecInfo::Pointers(of_type, pointers) = info else { return };
        self.with_target(op, target, |context, op, _| {
            for &address in pointers {
                context.judge_pointer(op, "param_value", address, of_type, Refusal::Pointer);
            }
        });
    }

    /// After the driver accepted it.
    pub fn set_exec_info(&self, op: &mut Op, target: Target, info: &ExecInfo) {
        self.with_target(op, target, |context, op, target| match *info {
            ExecInfo::Indirect { access, is_on } => {
                context.arguments(target).map(|all| all.indirect.set(access, is_on))
            }
            ExecInfo::Pointers(of_type, pointers) => {
                let value_of = |&address: &usize| {
                    let pointee = context.store.live_allocation_at(address).map_or(Pointee::Host, Pointee::Live);
                    (of_type as u32, context.pointer_value(op, target, address, pointee, of_type))
                };
                let values: Vec<_> = pointers.iter().map(value_of).collect();
                context.arguments(target).map(|all| {
                    all.by_exec_info.retain(|&(list, _)| list != of_type as u32);
                    all.by_exec_info.extend(values);
                })
            }
        });
    }

    fn with_target<T>(
        &self,
        op: &mut Op,
        target: Target,
        work: impl FnOnce(&mut Context, &mut Op, Resolved) -> T,
    ) -> Option<T> {
        self.with_object(target.object, op, |context, op, slot| {
            context.resolve(target, slot).map(|it| work(context, op, it))
        })?
    }
}

impl Context {
    /// `slot` is the target's object.
    #[inline(always)]
    fn resolve(&self, target: Target, slot: Slot) -> Option<Resolved> {
        let object = Some(&self.store[slot]).filter(|object| !object.is_deleted())?;
        let Some(command) = target.command else { return Some(Resolved { kernel: slot, launch: None }) };
        let recording = object.recording()?;
        let &at = recording.mutable_commands.get(&command)?;
        Some(Resolved { kernel: recording.launches[at].kernel, launch: Some((slot, at)) })
    }

    /// What the bytes of `handle` mean to a parameter.
    #[inline(always)]
    fn value(
        &mut self,
        op: &Op,
        target: Resolved,
        handle: Handle,
        declared: Option<ArgumentType>,
    ) -> Result<Value, Obstacle> {
        let store = &self.store;
        match declared {
            _ if handle == 0 => Ok(Value::Other),
            None => Err(Obstacle::NeedsType(store.traits.describes_arguments.then_some(store[target.kernel].handle))),
            Some(ArgumentType::Scalar) => Ok(Value::Other),
            Some(declared) => match store.find_owned(handle) {
                Some((slot, object)) if declared.takes(object) => Ok(Value::Object(self.binding(op, target, slot))),
                _ => declared
                    .expects(class_of_any(store, handle))
                    .map_or(Ok(Value::Other), |class| Err(Obstacle::NotOwned(class))),
            },
        }
    }

    /// Returns what is known of the parameter's type, or `None` if no kernel can have it.
    #[inline(always)]
    fn note_setting(&mut self, op: &Op, target: Resolved, index: u32, value: usize) -> Option<Option<ArgumentType>> {
        let kernel = self.shadow.store[target.kernel].kernel_mut().filter(|_| index < MOST_ARGUMENTS)?;
        let KernelParameter { declared, latest } = grown_to(&mut kernel.parameters, index);
        let (declared, new) =
            (*declared, Setting { thread: op.thread, site: op.site, after_launches: kernel.launches, value });
        match target.launch {
            Some(_) => {}
            None if latest.thread == op.thread || latest.thread == 0 => *latest = new,
            None => {
                let old = std::mem::replace(latest, new);
                self.checks.argument_taken(&self.shadow, op, target.kernel, index, old);
            }
        }
        Some(declared)
    }

    /// `runs` is about to be launched or recorded, if it is a kernel.
    #[inline(always)]
    pub(super) fn note_launch(&mut self, op: &mut Op, runs: Option<Slot>) {
        let Some((slot, kernel)) = runs.and_then(|slot| Some((slot, self.shadow.store[slot].kernel_mut()?))) else {
            return;
        };
        kernel.launches = kernel.launches.wrapping_add(1);
        let last = std::mem::replace(&mut kernel.launcher, op.thread);
        self.checks.launched(&self.shadow, op, slot, last);
    }

    #[inline(always)]
    fn arguments(&mut self, target: Resolved) -> Option<&mut Arguments> {
        match target.launch {
            None => self.store[target.kernel].kernel_mut().map(|kernel| &mut kernel.arguments),
            Some((slot, at)) => self.store[slot].recording_mut().map(|recording| &mut recording.launches[at].arguments),
        }
    }

    #[inline(always)]
    fn replace(&mut self, target: Resolved, index: u32, value: Value) -> bool {
        let Some(arguments) = self.arguments(target) else { return false };
        let argument = grown_to(&mut arguments.by_index, index);
        argument.previous = std::mem::replace(&mut argument.value, value);
        true
    }

    fn replace_unless_refused(&mut self, op: &Op, target: Resolved, index: u32, value: Value) -> bool {
        if op.refusal.is_none() {
            return self.replace(target, index, value);
        }
        // The call should have replaced the old value, so if that is stale it is no second bug.
        let old = self.arguments(target).and_then(|all| all.by_index.get_mut(index as usize));
        if let Some(Value::Object(old)) = old.map(|argument| &mut argument.value) {
            old.is_reported = true;
        }
        false
    }

    #[inline(always)]
    fn binding(&mut self, op: &Op, target: Resolved, slot: Slot) -> Binding {
        let object = &mut self.store[slot];
        object.flags |= Flags::WAS_BOUND;
        let (id, kind) = (object.id(slot), object.kind);
        // Some drivers let a kernel hold its arguments.
        if object.has(Flags::SHARED) {
            self.store[target.kernel].flags |= Flags::SHARED;
        }
        Binding { object: id, kind, site: op.site, offset: 0, may_dangle: false, is_reported: false }
    }

    fn judge_pointer(
        &self,
        op: &mut Op,
        name: &'static str,
        address: usize,
        of_type: PointerType,
        refusal: Refusal,
    ) -> Pointee {
        if of_type == PointerType::DeviceAddress {
            return Pointee::Host;
        }
        let is_usm = self.store.allocation_at(address).is_some_and(|slot| self.store[slot].kind == Kind::Usm);
        let refusal = (of_type == PointerType::Svm && !is_usm).then_some(refusal);
        allocations::judge_pointer(self, op, Pointer { name, address, may_be_host: false }, None, refusal)
    }

    fn pointer_value(
        &mut self,
        op: &Op,
        target: Resolved,
        address: usize,
        pointee: Pointee,
        of_type: PointerType,
    ) -> Value {
        let (slot, is_reported) = match pointee {
            _ if of_type == PointerType::DeviceAddress => (self.store.buffer_at_device_address(address as u64), false),
            Pointee::Live(slot) => (Some(slot), false),
            Pointee::Freed(slot) => (Some(slot), true),
            Pointee::Host if address != 0 => return Value::HostMemory,
            Pointee::Host => (None, false),
        };
        let Some(slot) = slot else { return Value::Other };
        let may_dangle = of_type != PointerType::Svm || self.store[slot].kind == Kind::Usm;
        let offset = address.checked_sub(self.store[slot].handle).filter(|_| of_type != PointerType::DeviceAddress);
        let offset = offset.and_then(|offset| offset.try_into().ok()).unwrap_or(u32::MAX);
        Value::Object(Binding { offset, may_dangle, is_reported, ..self.binding(op, target, slot) })
    }
}
