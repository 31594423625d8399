//! A call's arguments and result as the trace shows them.

use super::call::Call;
use super::types::{Ptr, Role, Text, Triple};
use crate::rules::Name;
use crate::trace::{self, Arguments, CallSpan, Value, Vocabulary};
use smallvec::SmallVec;

/// What a value borrows from.
#[derive(Default)]
struct Borrowed {
    names: SmallVec<[Name; 2]>,
    text: String,
}

/// Ends its span when dropped, also on the way of a C++ exception.
struct Traced<'a, 'call>(&'a mut Call<'call>, Option<CallSpan>);

impl Drop for Traced<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        let (call, Some(span)) = (&*self.0, self.1.take()) else { return };
        call.state.guarded(
            call.thread,
            #[inline(always)]
            || {
                let made = |handle| call.op.made.map_or_else(|| call.object(handle), Value::Object);
                let result = match call.entry.result {
                    Role::Handle(_) => Some(made(call.result as usize)),
                    Role::Address => Some(Value::Address(call.result as usize)),
                    _ => (call.event != 0).then(|| made(call.event)),
                };
                trace::call_ends(span, call.status, result);
            },
        );
    }
}

impl Call<'_> {
    #[inline(never)]
    pub fn traced(&mut self, handle: &dyn Fn(&mut Call)) {
        let span = self.state.guarded(
            self.thread,
            #[inline(always)]
            || Some(trace::call_begins(&self.entry.signature, self)),
        );
        let traced = Traced(self, span);
        handle(traced.0);
        traced.0.settle();
    }

    #[inline(always)]
    fn object<'call>(&self, handle: usize) -> Value<'call> {
        self.state.graph.name(handle).map_or(Value::Address(handle), Value::Object)
    }

    /// For the roles that point to their values.
    #[inline(never)]
    fn pointee<'a>(&self, at: usize, borrowed: &'a mut Borrowed) -> Option<Value<'a>> {
        match self.entry.roles[at] {
            Role::Argument if self.words[at - 1] == size_of::<usize>() as u64 => {
                self.state.graph.name(self.argument::<Ptr<usize>>(at).get()?).map(Value::Object)
            }
            Role::Triple => Some(Value::Numbers(self.argument::<Triple>(at).cast().slice(3))),
            Role::WorkSizes => {
                let work_dim = self.entry.roles[..at]
                    .iter()
                    .rposition(|&role| role == Role::Number)
                    .map_or(0, |at| self.words[at]);
                // A test that passes too many dimensions on purpose need not have that many sizes.
                let count = if work_dim <= 3 { work_dim as usize } else { 0 };
                Some(Value::Numbers(self.argument::<Ptr<usize>>(at).slice(count)))
            }
            Role::Handles(_) | Role::WaitList => {
                for &handle in self.list(at) {
                    borrowed.names.push(self.state.graph.name(handle)?);
                }
                Some(Value::Objects(&borrowed.names))
            }
            Role::Text => {
                borrowed.text = self.argument::<Text>(at).text()?.into_owned();
                Some(Value::Text(&borrowed.text))
            }
            _ => None,
        }
    }
}

impl Arguments for Call<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.entry.inputs
    }

    /// Each arm calls the listener itself, which once inlined need not look at the kind of value again.
    #[inline(always)]
    fn decode(&self, at: usize, listener: impl FnOnce(Value)) {
        let word = self.words[at];
        match self.entry.roles[at] {
            Role::Handle(_) => match self.state.graph.name(word as usize) {
                Some(name) => listener(Value::Object(name)),
                None => listener(Value::Address(word as usize)),
            },
            Role::Blocking => listener(Value::Named(Vocabulary::Bool, word)),
            Role::Named(vocabulary) => listener(Value::Named(vocabulary, word)),
            Role::Number => listener(Value::Number(word)),
            Role::Signed => listener(Value::Signed(word as i64)),
            Role::Argument | Role::Triple | Role::WorkSizes | Role::Handles(_) | Role::WaitList | Role::Text
                if word != 0 =>
            {
                let mut borrowed = Borrowed::default();
                listener(self.pointee(at, &mut borrowed).unwrap_or(Value::Address(word as usize)));
            }
            _ => listener(Value::Address(word as usize)),
        }
    }
}
