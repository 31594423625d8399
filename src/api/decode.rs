//! A call's arguments and result as the trace shows them.

use super::call::Call;
use super::types::{Ptr, Role, Text, Triple};
use crate::rules::Name;
use crate::trace::{self, CallSpan, Value, Vocabulary};
use smallvec::SmallVec;
use std::borrow::Cow;

const MOST_PARAMETERS: usize = 17;

/// What a value borrows from.
enum Decoded<'call> {
    Objects(SmallVec<[Name; 2]>),
    Text(Cow<'call, str>),
}

/// Ends its span when dropped, also on the way of a C++ exception.
struct Traced<'a, 'call>(&'a mut Call<'call>, Option<CallSpan>);

impl Drop for Traced<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        let (call, Some(span)) = (&*self.0, self.1.take()) else { return };
        call.state.guarded(call.thread, || {
            let made = |handle| call.op.made.map_or_else(|| call.object(handle), Value::Object);
            let result = match call.entry.result {
                Role::Handle(_) => Some(made(call.result as usize)),
                Role::Address => Some(Value::Address(call.result as usize)),
                _ => (call.event != 0).then(|| made(call.event)),
            };
            trace::call_ends(span, call.status, result);
        });
    }
}

impl Call<'_> {
    #[inline(never)]
    pub fn traced(&mut self, handle: &dyn Fn(&mut Call)) {
        let span = self.state.guarded(self.thread, || Some(self.begin_span()));
        let traced = Traced(self, span);
        handle(traced.0);
        traced.0.settle();
    }

    #[inline(always)]
    fn begin_span(&self) -> CallSpan {
        let roles = &self.entry.roles[..self.entry.inputs];
        let mut decoded = SmallVec::<[(usize, Decoded); 2]>::new();
        let mut values = [Value::Number(0); MOST_PARAMETERS];
        for (at, (&role, value)) in roles.iter().zip(&mut values).enumerate() {
            *value = self.value(at, role);
            if matches!(role, Role::Handles(_) | Role::WaitList | Role::Text) {
                decoded.extend(self.decoded(at, role).map(|decoded| (at, decoded)));
            }
        }
        for (at, decoded) in &decoded {
            values[*at] = match decoded {
                Decoded::Objects(names) => Value::Objects(names),
                Decoded::Text(text) => Value::Text(text),
            };
        }
        trace::call_begins(&self.entry.signature, &values[..roles.len()])
    }

    fn object<'call>(&self, handle: usize) -> Value<'call> {
        self.state.graph.name(handle).map_or(Value::Address(handle), Value::Object)
    }

    #[inline(always)]
    fn value<'call>(&self, at: usize, role: Role) -> Value<'call> {
        let word = self.words[at];
        match role {
            Role::Handle(_) => self.object(word as usize),
            Role::Argument => {
                let value =
                    (self.words[at - 1] == size_of::<usize>() as u64).then(|| self.argument::<Ptr<usize>>(at).get());
                value
                    .flatten()
                    .and_then(|handle| self.state.graph.name(handle))
                    .map_or(Value::Address(word as usize), Value::Object)
            }
            Role::Blocking => Value::Named(Vocabulary::Bool, word),
            Role::Named(vocabulary) => Value::Named(vocabulary, word),
            Role::Number => Value::Number(word),
            Role::Signed => Value::Signed(word as i64),
            Role::Triple if word != 0 => Value::Numbers(self.argument::<Triple>(at).cast().slice(3)),
            Role::WorkSizes if word != 0 => {
                let work_dim = self.entry.roles[..at]
                    .iter()
                    .rposition(|&role| role == Role::Number)
                    .map_or(0, |at| self.words[at]);
                // A test that passes too many dimensions on purpose need not have that many sizes.
                Value::Numbers(self.argument::<Ptr<usize>>(at).slice(if work_dim <= 3 { work_dim as usize } else { 0 }))
            }
            _ => Value::Address(word as usize),
        }
    }

    #[inline(always)]
    fn decoded<'call>(&self, at: usize, role: Role) -> Option<Decoded<'call>> {
        match role {
            Role::Handles(_) | Role::WaitList if self.words[at] != 0 => self
                .list(at)
                .iter()
                .map(|&handle| self.state.graph.name(handle))
                .collect::<Option<_>>()
                .map(Decoded::Objects),
            Role::Text => self.argument::<Text>(at).text().map(Decoded::Text),
            _ => None,
        }
    }
}
