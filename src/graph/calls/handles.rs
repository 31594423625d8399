//! What a handle names, before the call that has it goes on.

use super::Graph;
use crate::graph::checks::{Op, Parameter, Purpose, RecentContext, handles};
use crate::graph::store::{Class, ContextId, Handle, Location};
use crate::rules::{Kind, Name};

/// Whether the handles of a call have been vetted. The frequent operations look them up anyway, and so try without.
#[derive(Clone, Copy, PartialEq)]
pub enum Vetting {
    Unvetted,
    Vetted,
}

/// An unvetted handle is not plainly an object of its class and of the call's context that the application owns. The
/// operation has stopped, and must be made again if the call passes its vetting.
pub struct Suspect;

impl Vetting {
    /// Stops an operation at such a handle, unless that has been vetted.
    #[inline(always)]
    pub(super) fn require_vetted(self) -> Result<(), Suspect> {
        if self == Vetting::Vetted { Ok(()) } else { Err(Suspect) }
    }
}

impl Graph {
    /// Takes no lock, and may say no when the answer is yes.
    #[inline]
    pub fn surely_owns(&self, handle: Handle, class: Class) -> bool {
        self.process().owned.has(handle, class)
    }

    /// The context of an object of `class` that the application owns.
    pub fn context_of_owned(&self, handle: Handle, class: Class) -> Option<ContextId> {
        let location = self.process().index.get(handle).filter(|location| class.admits(location.kind()))?;
        (self.surely_owns(handle, class) || self.is_owned_at(handle, location)).then_some(location.context())
    }

    /// The kind of the object, if the application owns it.
    pub fn kind_of_owned(&self, handle: Handle) -> Option<Kind> {
        self.process().index.get(handle).filter(|&location| self.is_owned_at(handle, location)).map(Location::kind)
    }

    fn is_owned_at(&self, handle: Handle, location: Location) -> bool {
        let store = &self.context(location.context()).lock().store;
        store.at(handle, location).is_some_and(|slot| store[slot].is_owned())
    }

    pub fn knows(&self, handle: Handle) -> bool {
        self.process().index.get(handle).is_some()
    }

    pub fn name(&self, handle: Handle, recent: &RecentContext) -> Option<Name> {
        self.locate(handle, recent).map(|(context, slot)| context.store[slot].name())
    }

    /// Judges a handle that is not NULL. Returns its context, unless it names no usable object.
    pub fn vet(&self, op: &mut Op, handle: Handle, class: Class, at: Parameter, purpose: Purpose) -> Option<ContextId> {
        if let Some(context) = self.context_of_owned(handle, class) {
            return Some(context);
        }
        let unseen = &self.process().unseen;
        if !unseen.take_handle(handle) {
            match self.locate(handle, op.recent_context) {
                Some((context, slot)) if !handles::may_name_another(&context, slot, class) => {
                    return self.within(context, op, |context, op| {
                        handles::judge(&context.store, op, slot, class, at, purpose).then_some(context.store.id)
                    });
                }
                None if !unseen.may_exist(Some(class)) => {
                    self.with_context(ContextId::NONE, op, |context, op| {
                        handles::report_unknown(&context.store, op, handle, class, at);
                    });
                    return None;
                }
                _ => {}
            }
        }
        self.adopt(op, handle, class.usual_kind());
        Some(ContextId::NONE)
    }

    /// `arg_value` must point to a handle. Returns whether it is one itself, which is then reported.
    #[cold]
    pub(super) fn judge_missing_ampersand(&self, op: &mut Op, arg_value: Handle) -> bool {
        self.with_object(arg_value, op, |context, op, slot| handles::judge_missing_ampersand(&context.store, op, slot))
            == Some(true)
    }

    /// One call has `first`, and `other` of another context.
    #[cold]
    pub fn report_mismatch(&self, op: &mut Op, first: Handle, other: Handle, at: Parameter) {
        if let Some(first) = self.with_object(first, op, |context, _, slot| handles::describe(&context.store, slot)) {
            self.with_object(other, op, |context, op, slot| {
                handles::report_mismatch(&context.store, op, slot, at, first)
            });
        }
    }
}
