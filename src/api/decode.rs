//! A call's arguments and result as the trace shows them.

use super::call::Call;
use super::types::{Ptr, Role, Text, Triple};
use crate::rules::Name;
use crate::trace::{self, CallSpan, Value, Vocabulary};
use smallvec::SmallVec;
use std::borrow::Cow;

const MOST_PARAMETERS: usize = 18;

/// What a value borrows from.
enum Decoded<'call> {
    Objects(SmallVec<[Name; 2]>),
    Text(Cow<'call, str>),
}

impl Call<'_> {
    #[inline(never)]
    pub fn begin_span(&mut self) -> Option<CallSpan> {
        self.state.guarded(self.thread, || {
            let roles = self.entry.roles;
            let mut decoded = SmallVec::<[(usize, Decoded); 2]>::new();
            let mut values = SmallVec::<[Value; MOST_PARAMETERS]>::new();
            for (at, &role) in roles.iter().enumerate() {
                values.push(self.value(at, role));
                decoded.extend(self.decoded(at, role).map(|decoded| (at, decoded)));
            }
            for (at, decoded) in &decoded {
                values[*at] = match decoded {
                    Decoded::Objects(names) => Value::Objects(names),
                    Decoded::Text(text) => Value::Text(text),
                };
            }
            Some(trace::call_begins(&self.entry.signature, &values))
        })
    }

    #[inline(never)]
    pub fn end_span(&mut self, span: CallSpan) {
        self.state.guarded(self.thread, || {
            let result = match self.entry.result {
                Role::Handle(_) => Some(self.object(self.result as usize)),
                Role::Address => Some(Value::Address(self.result as usize)),
                _ => (self.event != 0).then(|| self.object(self.event)),
            };
            trace::call_ends(span, self.status, result);
        });
    }

    fn object<'call>(&self, handle: usize) -> Value<'call> {
        self.state.graph.name(handle).map_or(Value::Address(handle), Value::Object)
    }

    #[inline(always)]
    fn value<'call>(&self, at: usize, role: Role) -> Value<'call> {
        let word = self.words[at];
        match role {
            Role::Handle(_) => self.object(word as usize),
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
