//! A call's arguments and result as the log and the trace show them.

use super::call::CallState;
use super::types::{Argument, Role, Text, Words};
use crate::graph::Handle;
use crate::rules::Name;
use crate::trace::{Span, Value, Vocabulary};
use smallvec::SmallVec;

impl<'call> CallState<'call> {
    #[inline(never)]
    pub(super) fn begin_span(&mut self) {
        self.span = self.state.guarded(self.thread, || {
            let mut arguments = SmallVec::<[Value; 8]>::new();
            for at in 0..self.row().inputs {
                arguments.push(self.decode(at).unwrap_or(Value::Address(self.argument(at))));
            }
            Some(Span::begin(&self.row().signature, &arguments))
        });
    }

    #[inline(never)]
    pub(super) fn end_span(&mut self) {
        let Some(span) = self.span.take() else { return };
        self.state.guarded(self.thread, || {
            let object = |handle| self.name(handle).map_or(Value::Address(handle), Value::Object);
            let result = match self.row().result {
                Role::Handle(_) => Some(object(self.result as Handle)),
                Role::Address => Some(Value::Address(self.result as usize)),
                _ => (self.event != 0).then(|| object(self.event)),
            };
            span.end(self.status, result);
        });
    }

    fn name(&self, handle: Handle) -> Option<Name> {
        self.state.graph.name(handle, &self.thread.recent_context)
    }

    /// `None` for what is shown as an address.
    fn decode(&self, at: usize) -> Option<Value<'call>> {
        let (entry, word) = (self.row(), self.word(at));
        // SAFETY: the role gives the parameter's type, and the arm its length.
        let numbers = |len: usize| Value::Numbers(unsafe { self.typed::<Words<'call>>(at).slice(len) });
        Some(match entry.roles[at] {
            Role::Blocking => Value::Named(Vocabulary::Bool, word),
            Role::Named(vocabulary) => Value::Named(vocabulary, word),
            Role::Number => Value::Number(word),
            Role::Signed => Value::Signed(word as i64),
            _ if word == 0 => return None,
            Role::Handle(_) => Value::Object(self.name(word as Handle)?),
            Role::Handles(_) | Role::WaitList => {
                Value::Objects(self.handles(entry, at).iter().map(|&handle| self.name(handle)).collect::<Option<_>>()?)
            }
            Role::Argument if self.argument(at - 1) == size_of::<Handle>() => {
                // SAFETY: the parameter before it gives its size.
                Value::Object(self.name(unsafe { self.typed::<Argument>(at).read() }?)?)
            }
            Role::Triple => numbers(3),
            Role::WorkSizes => {
                let work_dim = self.argument(entry.roles[..at].iter().rposition(|&role| role == Role::Number)?);
                // A test that passes too many dimensions on purpose need not have that many sizes.
                numbers(if work_dim <= 3 { work_dim } else { 0 })
            }
            // SAFETY: the role gives the type.
            Role::Text => Value::Text(unsafe { self.typed::<Text<'call>>(at) }.text()?),
            _ => return None,
        })
    }
}
