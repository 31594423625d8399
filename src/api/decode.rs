//! A call's arguments and result as the trace shows them.

use super::call::Call;
use super::entry::Entry;
use super::types::{Ptr, Role, Text, Triple, Word};
use crate::graph::{Class, Handle};
use crate::process::State;
use crate::process::thread::Thread;
use crate::rules::Name;
use crate::trace::{Arguments, CallSpan, Listener, Outcome, Value, Vocabulary};
use opencl_sys as cl;
use smallvec::SmallVec;
use std::mem::ManuallyDrop;

struct Decoder<'a> {
    entry: &'static Entry,
    state: &'static State,
    thread: &'static Thread,
    words: &'a [u64],
}

/// What a value borrows from.
#[derive(Default)]
struct Borrowed {
    names: SmallVec<[Name; 2]>,
    text: String,
}

/// A call's span. It also ends on the way of a C++ exception.
pub struct Span {
    state: &'static State,
    thread: &'static Thread,
    span: ManuallyDrop<CallSpan>,
}

/// Each caller passes closures of its own, and so gets a copy of the code that the compiler is willing to inline.
impl Span {
    /// There is none if there are no `arguments`.
    #[inline(always)]
    pub fn begin<A: Arguments>(
        entry: &'static Entry,
        state: &'static State,
        thread: &'static Thread,
        arguments: impl FnOnce() -> Option<A>,
    ) -> Option<Span> {
        let span = state.guarded(
            thread,
            #[inline(always)]
            move || Some(CallSpan::begin(&entry.signature, &arguments()?)),
        )?;
        Some(Span { state, thread, span: ManuallyDrop::new(span) })
    }

    #[inline(always)]
    pub fn end(self, status: i32, outcome: impl FnOnce() -> Outcome) {
        let mut this = ManuallyDrop::new(self);
        let span = std::mem::take(&mut *this.span);
        this.state.guarded(
            this.thread,
            #[inline(always)]
            move || span.end(status, outcome()),
        );
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn unwound(state: &'static State, thread: &'static Thread, span: CallSpan) {
            Span { state, thread, span: ManuallyDrop::new(span) }.end(cl::CL_SUCCESS, || Outcome::None);
        }
        unwound(self.state, self.thread, std::mem::take(&mut self.span));
    }
}

/// The one argument of a retain or a release.
impl Arguments for Name {
    #[inline(always)]
    fn each(&self, listener: &mut impl Listener) {
        listener.take(0, Value::Object(*self));
    }

    #[inline(always)]
    fn sole_object(&self) -> Option<Name> {
        Some(*self)
    }
}

/// The arguments of a call that makes a buffer, with the name of its context. Knowing their roles is quicker.
pub struct BufferArguments<const N: usize>(pub Name, pub [u64; N]);

impl<const N: usize> Arguments for BufferArguments<N> {
    #[inline(always)]
    fn each(&self, listener: &mut impl Listener) {
        let BufferArguments(context, words) = self;
        listener.take(0, Value::Object(*context));
        let has_properties = N == 6;
        if has_properties {
            listener.take(1, Value::Address(words[1] as usize));
        }
        listener.take(N - 4, Value::Named(Vocabulary::MemFlags, words[N - 4]));
        listener.take(N - 3, Value::Number(words[N - 3]));
        listener.take(N - 2, Value::Address(words[N - 2] as usize));
    }
}

impl Call<'_> {
    #[inline(never)]
    pub fn traced(&mut self, handle: &dyn Fn(&mut Call)) {
        let Call { entry, state, thread, .. } = *self;
        let span = Span::begin(entry, state, thread, || Some(Decoder { entry, state, thread, words: self.words }));
        handle(self);
        self.settle();
        let made = |handle| Outcome::of(self.op.made.or_else(|| state.graph.name(handle)), handle);
        let outcome = || match (entry.result, self.event) {
            (Role::Handle(_), _) => made(self.result as Handle),
            (Role::Address, _) => Outcome::Address(self.result as usize),
            (_, 0) => Outcome::None,
            (_, event) => made(event),
        };
        if let Some(span) = span {
            span.end(self.status, outcome);
        }
    }
}

impl Decoder<'_> {
    #[inline(always)]
    fn argument<T: Word>(&self, at: usize) -> T {
        T::from_word(self.words[at])
    }

    #[inline(always)]
    fn name(&self, handle: Handle, class: Class) -> Option<Name> {
        let graph = &self.state.graph;
        graph.name_if_owned(&self.thread.home, handle, class).or_else(|| graph.name(handle))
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
                for &handle in self.argument::<Ptr<Handle>>(at).slice(self.argument::<u32>(at - 1) as usize) {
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

impl Arguments for Decoder<'_> {
    #[inline(always)]
    fn each(&self, listener: &mut impl Listener) {
        for at in 0..self.entry.inputs {
            self.decode(at, listener);
        }
    }
}

impl Decoder<'_> {
    /// Each arm calls the listener itself, which once inlined need not look at the kind of value again.
    #[inline(always)]
    fn decode(&self, at: usize, listener: &mut impl Listener) {
        let word = self.words[at];
        match self.entry.roles[at] {
            Role::Handle(class) => match self.name(word as usize, class) {
                Some(name) => listener.take(at, Value::Object(name)),
                None => listener.take(at, Value::Address(word as usize)),
            },
            Role::Blocking => listener.take(at, Value::Named(Vocabulary::Bool, word)),
            Role::Named(vocabulary) => listener.take(at, Value::Named(vocabulary, word)),
            Role::Number => listener.take(at, Value::Number(word)),
            Role::Signed => listener.take(at, Value::Signed(word as i64)),
            Role::Argument | Role::Triple | Role::WorkSizes | Role::Handles(_) | Role::WaitList | Role::Text
                if word != 0 =>
            {
                let mut borrowed = Borrowed::default();
                listener.take(at, self.pointee(at, &mut borrowed).unwrap_or(Value::Address(word as usize)));
            }
            _ => listener.take(at, Value::Address(word as usize)),
        }
    }
}
