//! The table of objects, their reference counts and their deletion.

use crate::prelude::*;
use crate::switches::SETTINGS;
use crate::{command_buffer, context, event, kernel, memory, platform, program, queue, semaphore, shared_memory};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, mpsc};

macro_rules! kinds {
    ($($kind:ident($body:ty) $access:ident $invalid:ident,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($kind,)* }

        pub enum Body { $($kind($body),)* }

        impl Kind {
            const ALL: &[Kind] = &[$(Kind::$kind,)*];

            pub fn invalid(self) -> cl_int {
                match self { $(Kind::$kind => $invalid,)* }
            }
        }

        impl Body {
            pub fn kind(&self) -> Kind {
                match self { $(Body::$kind(_) => Kind::$kind,)* }
            }
        }

        impl Driver {$(
            pub fn $access(&mut self, handle: Handle) -> Outcome<&mut $body> {
                match &mut self.object(handle, Kind::$kind)?.body {
                    Body::$kind(body) => Ok(body),
                    _ => Err($invalid),
                }
            }
        )*}
    };
}

kinds! {
    Platform(platform::Platform) platform CL_INVALID_PLATFORM,
    Device(platform::Device) device CL_INVALID_DEVICE,
    Context(context::Context) context CL_INVALID_CONTEXT,
    Queue(queue::Queue) queue CL_INVALID_COMMAND_QUEUE,
    Memory(memory::Memory) memory CL_INVALID_MEM_OBJECT,
    Sampler(crate::image::Sampler) sampler CL_INVALID_SAMPLER,
    Program(program::Program) program CL_INVALID_PROGRAM,
    Kernel(kernel::Kernel) kernel CL_INVALID_KERNEL,
    Event(event::Event) event CL_INVALID_EVENT,
    CommandBuffer(command_buffer::CommandBuffer) command_buffer CL_INVALID_COMMAND_BUFFER_KHR,
    MutableCommand(command_buffer::MutableCommand) mutable_command CL_INVALID_MUTABLE_COMMAND_KHR,
    Semaphore(semaphore::Semaphore) semaphore CL_INVALID_SEMAPHORE_KHR,
}

pub struct Object {
    pub body: Body,
    pub context: Handle,
    /// The application's references.
    pub references: u32,
    /// The driver's own: children, pending commands and callbacks.
    pub holders: u32,
    pub holds: Vec<Handle>,
    destructors: Vec<(extern "C" fn(Handle, usize), usize)>,
    last_retainer: libc::pthread_t,
}

/// Application code, which must run without the lock.
pub type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Driver {
    pub objects: BTreeMap<Handle, Object>,
    pub platforms: Vec<Handle>,
    pub allocations: BTreeMap<usize, shared_memory::Allocation>,
    pub bytes_in_use: usize,
    pub commands_enqueued: u64,
    pub due: Vec<Job>,
    free_addresses: BTreeMap<Kind, Vec<Handle>>,
    fresh_addresses: Vec<Handle>,
    sleepers: usize,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();
static CALLBACK_THREAD: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
    sender
});

fn lock() -> MutexGuard<'static, Driver> {
    DRIVER.lock().expect("a panic in an entry point aborts the process")
}

/// Runs `action` under the lock, and then the callbacks that it made due.
pub fn with<T>(action: impl FnOnce(&mut Driver) -> T) -> T {
    let mut driver = lock();
    let result = action(&mut driver);
    let mut due = std::mem::take(&mut driver.due);
    if on(Switch::ThreadedCallbacks) {
        due.drain(..).for_each(|job| CALLBACK_THREAD.send(job).expect("the callback thread never ends"));
    }
    if driver.sleepers > 0 {
        CHANGED.notify_all();
    }
    drop(driver);
    due.into_iter().for_each(|job| job());
    result
}

pub fn wait_until(mut done: impl FnMut(&mut Driver) -> bool) {
    let mut driver = lock();
    driver.sleepers += 1;
    CHANGED.wait_while(driver, |driver| !done(driver)).expect("a panic aborts the process").sleepers -= 1;
}

pub fn code(outcome: Outcome) -> cl_int {
    outcome.err().unwrap_or(CL_SUCCESS)
}

pub fn status(action: impl FnOnce(&mut Driver) -> Outcome) -> cl_int {
    code(with(action))
}

pub fn create(error: Out<cl_int>, action: impl FnOnce(&mut Driver) -> Outcome<Handle>) -> Handle {
    let outcome = with(action);
    set(error, code(outcome.map(drop)));
    outcome.unwrap_or(0)
}

impl Driver {
    pub fn object(&mut self, handle: Handle, kind: Kind) -> Outcome<&mut Object> {
        self.objects.get_mut(&handle).filter(|object| object.body.kind() == kind).ok_or(kind.invalid())
    }

    pub fn context_of(&mut self, handle: Handle, kind: Kind) -> Outcome<Handle> {
        Ok(self.object(handle, kind)?.context)
    }

    /// A new object with one reference, which holds its context (if not 0) and its `parents`.
    pub fn add(&mut self, body: Body, context: Handle, parents: &[Handle]) -> Handle {
        let reused = self.free_addresses.get_mut(&body.kind()).and_then(Vec::pop);
        let handle = reused.unwrap_or_else(|| self.fresh_address());
        let holds: Vec<_> = parents.iter().copied().chain([context]).filter(|&parent| parent != 0).collect();
        holds.iter().for_each(|&parent| self.hold(parent));
        let object =
            Object { body, context, references: 1, holders: 0, holds, destructors: Vec::new(), last_retainer: 0 };
        self.objects.insert(handle, object);
        handle
    }

    /// A handle's memory is never freed, as the loader reads it even when the handle is stale.
    fn fresh_address(&mut self) -> Handle {
        if self.fresh_addresses.is_empty() {
            let cells = vec![[crate::dispatch::table(); 2]; 256].leak();
            self.fresh_addresses.extend(cells.iter().rev().map(|cell| cell.as_ptr() as Handle));
        }
        self.fresh_addresses.pop().expect("it was just refilled")
    }

    pub fn hold(&mut self, handle: Handle) {
        self.objects.entry(handle).and_modify(|object| object.holders += 1);
    }

    pub fn let_go(&mut self, handle: Handle) {
        self.objects.entry(handle).and_modify(|object| object.holders -= 1);
        self.delete_if_unused(handle);
    }

    /// Whether `orphans-children` has broken this object, as the application released one of its parents.
    pub fn is_orphan(&self, handle: Handle) -> bool {
        let released = |parent| self.objects.get(parent).is_some_and(|parent| parent.references == 0);
        on(Switch::OrphansChildren) && self.objects.get(&handle).is_some_and(|object| object.holds.iter().any(released))
    }

    pub fn reference_count(&self, handle: Handle) -> Answer {
        let object = &self.objects[&handle];
        let children = if on(Switch::CountsChildren) && !object.body.is_root_device() { object.holders } else { 0 };
        (object.references + children).saturating_sub(on(Switch::LowCount).into()).into()
    }

    pub fn charge(&mut self, bytes: usize) -> Outcome {
        let total = self.bytes_in_use.saturating_add(bytes);
        require(SETTINGS.memory_limit.is_none_or(|limit| total <= limit), CL_MEM_OBJECT_ALLOCATION_FAILURE)?;
        self.bytes_in_use = total;
        Ok(())
    }

    fn retain(&mut self, handle: Handle, kind: Kind) -> Outcome {
        let object = self.object(handle, kind)?;
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        let contended = ![0, thread].contains(&std::mem::replace(&mut object.last_retainer, thread));
        if object.body.is_counted() && !(contended && on(Switch::RacyCounts)) {
            object.references += 1;
        }
        Ok(())
    }

    pub fn release(&mut self, handle: Handle, kind: Kind) -> Outcome {
        let object = self.object(handle, kind)?;
        if !object.body.is_counted() {
            return Ok(());
        }
        object.references = object.references.checked_sub(1).ok_or(kind.invalid())?;
        let last = object.references == 0;
        if let Body::Event(event) = &mut object.body {
            event.on_release(last);
        }
        if last
            && (kind == Kind::Memory && on(Switch::EarlyDestruction)
                || kind == Kind::Context && on(Switch::EarlyContextDestruction))
        {
            self.run_destructors(handle);
        }
        if last {
            self.break_last_release(handle);
        }
        if kind == Kind::Queue && !on(Switch::ReleaseDoesNotFlush) && (last || !on(Switch::OnlyLastReleaseFlushes)) {
            self.flush(handle)?;
        }
        self.delete_if_unused(handle);
        Ok(())
    }

    /// The faults that a last release sets off.
    fn break_last_release(&mut self, handle: Handle) {
        let is_undefined = || {
            let is_awaited = |event: &event::Event| event.kind == CL_COMMAND_USER && !event.waiters.is_empty();
            self.objects[&handle].body.kind() != Kind::Event
                && self.objects.values().any(|object| matches!(&object.body, Body::Event(event) if is_awaited(event)))
        };
        if on(Switch::CancelsOnRelease) || on(Switch::CancelsBehindUserEvent) && is_undefined() {
            self.cancel_commands_using(handle);
        }
        let is_owned = |other| self.objects.get(&other).is_some_and(|other| other.references > 0);
        let Object { body, context, .. } = &self.objects[&handle];
        match body {
            Body::Queue(queue) if on(Switch::QueueReleaseDropsCallbacks) => {
                for pending in Vec::from_iter(queue.pending.values().copied()) {
                    self.event(pending).into_iter().for_each(|event| event.callbacks.clear());
                }
            }
            Body::Memory(memory) if on(Switch::LeaksWithSubBuffer) && is_owned(memory.parent) => self.hold(*context),
            Body::Event(event) if event.kind == CL_COMMAND_USER && event.status > CL_COMPLETE => {
                self.context(*context).into_iter().for_each(|context| context.lost_unset_event = true);
            }
            Body::Context(context) if context.lost_unset_event && on(Switch::HangsAfterUnsetEvent) => loop {
                std::thread::park();
            },
            _ => {}
        }
    }

    pub fn run_destructors(&mut self, handle: Handle) -> bool {
        let Some(object) = self.objects.get_mut(&handle) else { return false };
        let mut destructors = std::mem::take(&mut object.destructors);
        if !on(Switch::DestructorsInOrder) {
            destructors.reverse();
        }
        for &(callback, data) in &destructors {
            self.due.push(Box::new(move || deliver(|| callback(handle, data))));
        }
        !destructors.is_empty()
    }

    fn delete_if_unused(&mut self, handle: Handle) {
        if !self.objects.get(&handle).is_some_and(|object| object.references == 0 && object.holders == 0) {
            return;
        }
        let has_destructors = self.run_destructors(handle);
        let Some(object) = self.objects.remove(&handle) else { return };
        match &object.body {
            Body::Memory(memory) => self.bytes_in_use -= memory.charged,
            Body::Queue(_) => self.forget_default_queue(object.context, handle),
            _ => {}
        }
        let kind = object.body.kind();
        if has_destructors {
            self.due.push(Box::new(move || with(|driver| driver.recycle(handle, kind))));
        } else {
            self.recycle(handle, kind);
        }
        object.holds.into_iter().for_each(|parent| self.let_go(parent));
    }

    fn recycle(&mut self, handle: Handle, kind: Kind) {
        if on(Switch::ReuseAddresses) {
            self.free_addresses.entry(kind).or_default().push(handle);
        }
    }
}

impl Body {
    fn is_root_device(&self) -> bool {
        matches!(self, Body::Device(device) if device.parent == 0)
    }

    fn is_counted(&self) -> bool {
        !self.is_root_device() || on(Switch::CountsRootDevice)
    }
}

/// The answer to a query for the `right` parent of `child`.
pub fn parent(child: Handle, right: Handle) -> Answer {
    if on(Switch::WrongParent) && right != 0 { child } else { right }.into()
}

thread_local!(static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

pub fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

pub fn deliver(callback: impl Fn()) {
    let was_in_callback = IS_IN_CALLBACK.replace(true);
    callback();
    IS_IN_CALLBACK.set(was_in_callback);
    if on(Switch::RepeatedCallback) {
        callback();
    }
}

pub extern "C" fn retain<const KIND: usize>(handle: Handle) -> cl_int {
    status(|driver| driver.retain(handle, Kind::ALL[KIND]))
}

pub extern "C" fn release<const KIND: usize>(handle: Handle) -> cl_int {
    status(|driver| driver.release(handle, Kind::ALL[KIND]))
}

pub extern "C" fn set_destructor<const KIND: usize>(handle: Handle, callback: Notify, data: usize) -> cl_int {
    status(|driver| {
        driver.object(handle, Kind::ALL[KIND])?.destructors.push((callback.ok_or(CL_INVALID_VALUE)?, data));
        Ok(())
    })
}
