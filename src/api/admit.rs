//! Checks the handles among a call's arguments.

use super::call::{Call, CallState, Row};
use super::driver::{self, Valid};
use super::entry::{ABSENT, Entry};
use super::types::Role;
use crate::graph::{Class, ContextId, Graph, Handle, Op, Parameter, Purpose, Refusal, Suspect, Vetting};

impl<R: Row> Call<'_, R> {
    /// Returns whether the call goes on.
    #[inline(always)]
    pub fn admit(&mut self, purpose: Purpose) -> bool {
        self.entry().surely_owns_all(&self.state.graph, |at| self.argument(at)) || self.vet_all(purpose)
    }

    /// As `admit` and then `graph`, for an operation that looks up every handle but those of a list of objects.
    #[inline(always)]
    pub fn graph_vetting<T: Default>(
        &mut self,
        purpose: Purpose,
        operation: impl Fn(&Graph, &mut Op, Vetting) -> Result<T, Suspect> + Copy,
    ) -> T {
        if self.entry().has_object_list {
            return self.graph_after_vetting(purpose, operation);
        }
        match self.graph(
            #[inline(always)]
            move |graph, op| Some(operation(graph, op, Vetting::Unvetted)),
        ) {
            Some(Ok(result)) => result,
            Some(Err(Suspect)) => self.graph_after_vetting(purpose, operation),
            // It has panicked.
            None => T::default(),
        }
    }
}

impl Entry {
    /// Whether the call's handles are plainly owned, and cannot be of different contexts. It takes no lock.
    #[inline(always)]
    pub fn surely_owns_all(&self, graph: &Graph, argument: impl Fn(usize) -> Handle) -> bool {
        let is_owned = |at| matches!(self.roles[at], Role::Handle(class) if graph.surely_owns(argument(at), class));
        self.has_one_context && self.handle_positions().all(is_owned)
    }
}

impl CallState<'_> {
    #[cold]
    #[inline(never)]
    fn graph_after_vetting<T: Default>(
        &mut self,
        purpose: Purpose,
        operation: impl Fn(&Graph, &mut Op, Vetting) -> Result<T, Suspect>,
    ) -> T {
        if !self.vet_all(purpose) {
            return T::default();
        }
        self.graph(|graph, op| operation(graph, op, Vetting::Vetted).unwrap_or_default())
    }

    /// Judges each handle, and whether they are all of one context.
    #[inline(never)]
    pub fn vet_all(&mut self, purpose: Purpose) -> bool {
        let entry = self.row();
        let mut first: Option<(Handle, ContextId)> = None;
        for at in entry.handle_positions() {
            let (name, role, single) = (entry.signature.parameters[at], entry.roles[at], [self.argument(at)]);
            let (class, handles) = match role {
                Role::Handle(class) => (class, &single[..]),
                Role::Handles(class) => (class, self.handles(entry, at)),
                _ => (Class::Event, self.handles(entry, at)),
            };
            let was_refused = self.op.refusal.is_some();
            for (nth, &handle) in handles.iter().enumerate() {
                let parameter =
                    if role == Role::Handle(class) { Parameter::Named(name) } else { Parameter::Element(name, nth) };
                match (self.vet(handle, class, parameter, purpose), first) {
                    (None | Some(ContextId::NONE), _) => {}
                    (Some(context), None) => first = Some((handle, context)),
                    (Some(context), Some((first, its_context))) if context != its_context => {
                        self.graph(|graph, op| graph.report_mismatch(op, first, handle, parameter));
                    }
                    _ => {}
                }
            }
            if role == Role::WaitList && entry.event != ABSENT && !was_refused && self.op.refusal.is_some() {
                self.op.refusal = Some(Refusal::WaitList);
            }
        }
        self.op.refusal.is_none()
    }

    /// Checks one handle, and returns its context if it is usable. NULL has a defined error code, so it passes.
    pub fn vet(&mut self, handle: Handle, class: Class, parameter: Parameter, purpose: Purpose) -> Option<ContextId> {
        if handle == 0 {
            return None;
        }
        if matches!(class, Class::Platform | Class::Device) && !self.graph(|graph, _| graph.knows(handle)) {
            // Another loader in the process, or a query that we do not know, may have handed it out.
            let (platforms, devices) = driver::all_platforms_and_devices();
            self.borrow(&platforms, Class::Platform);
            self.borrow(&devices, Class::Device);
        }
        self.graph(|graph, op| graph.vet(op, handle, class, parameter, purpose))
    }

    pub fn borrow(&mut self, handles: &[Handle], class: Class) {
        self.graph(|graph, op| handles.iter().for_each(|&handle| graph.borrow(op, handle, class)));
    }

    /// The handle as one that we may ask the driver about, if the application owns it.
    pub fn if_owned(&mut self, handle: Handle, class: Class) -> Option<Valid> {
        // SAFETY: the application's reference keeps it valid.
        self.graph(|graph, _| graph.context_of_owned(handle, class)).map(|_| unsafe { Valid::new(handle) })
    }
}
