//! Calls that we cannot follow: those of unknown extension functions, and those of the parent before a fork.

use super::{Context, Graph};
use crate::graph::checks::Op;
use crate::graph::store::{Class, Flags, Handle};
use crate::graph::timeline::Proof;

bitflags::bitflags! {
    /// What an unknown function may do.
    #[derive(Clone, Copy, PartialEq)]
    pub struct UnknownEffects: u8 {
        /// It makes an object: the one that it returns, or if it returns a status, any.
        const CREATES = 1;
        const ALLOCATES = 1 << 1;
        /// It enqueues a command, which may have an event, or waits for commands.
        const ENQUEUES = 1 << 2;
        /// It retains, releases or frees what it is given.
        const CHANGES_COUNTS = 1 << 3;
        /// It sets arguments of a kernel that it is given.
        const SETS = 1 << 4;
    }
}

impl Graph {
    /// From now on any unknown handle or pointer may be valid.
    pub fn allow_anything_unseen(&self) {
        self.process().unseen.allow_anything();
    }

    /// `arguments` are the call's first words, whatever they mean. Its callbacks may run before it returns.
    pub fn before_unknown_call(&self, op: &mut Op, effects: UnknownEffects, arguments: &[usize]) {
        self.drain_all(op);
        let unseen = &self.process().unseen;
        if effects.contains(UnknownEffects::ENQUEUES) {
            unseen.allow(Some(Class::Event));
        }
        if effects.contains(UnknownEffects::ALLOCATES) {
            unseen.allow(None);
        }
        for &argument in arguments {
            self.with_object(argument, op, |context, _, slot| {
                let object = &mut context.store[slot];
                if effects.contains(UnknownEffects::SETS) {
                    object.kernel_mut().into_iter().for_each(|kernel| kernel.arguments = Default::default());
                    let launches = object.recording_mut().into_iter().flat_map(|recording| &mut recording.launches);
                    launches.for_each(|launch| launch.arguments = Default::default());
                }
                // A function that frees memory takes the context too.
                let is_only_a_scope =
                    Class::Context.admits(object.kind) && arguments.iter().any(|&other| other != argument);
                if effects.contains(UnknownEffects::CHANGES_COUNTS) && object.is_owned() {
                    object.flags |= Flags::NO_LEAK;
                    if !is_only_a_scope {
                        object.flags |= Flags::UNCOUNTED;
                    }
                    context.excuse_from_leak(arguments, true);
                }
            });
        }
    }

    /// `returned` is the result, unless that looks like a status.
    pub fn after_unknown_call(
        &self,
        op: &mut Op,
        effects: UnknownEffects,
        first_argument: usize,
        returned: Option<Handle>,
    ) {
        match returned {
            _ if !effects.contains(UnknownEffects::CREATES) => {}
            Some(handle) => self.process().unseen.allow_handle(handle),
            None => self.process().unseen.allow_any_object(),
        }
        if effects.contains(UnknownEffects::ENQUEUES)
            && self.with_object(first_argument, op, |context, op, _| context.lose_track_of_unblocked(op)).is_none()
        {
            self.with_each_context(op, Context::lose_track_of_unblocked);
        }
    }
}

impl Context {
    /// No call can have waited for a command that an unset user event still holds back.
    fn lose_track_of_unblocked(&mut self, op: &mut Op) {
        let unblocked = self.timeline.pending().filter(|&id| !self.timeline.is_blocked(id)).collect();
        self.complete_each(op, unblocked, Proof::Lost);
    }
}
