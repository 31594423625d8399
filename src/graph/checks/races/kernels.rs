//! What a kernel does with an argument, by its program's source or SPIR-V. That is read when a race is first suspected.

use super::uses::{Parameter, User};
use crate::graph::store::{Code, Intent, Slot, Store};
use crate::kernel_access::{self, Access, Argument};
use rustc_hash::FxHashMap;

/// By program. A linked one has several parts.
#[derive(Default)]
pub struct Kernels(FxHashMap<Slot, Vec<kernel_access::Program>>);

fn read(code: &Code) -> kernel_access::Program {
    kernel_access::Program::read(match code.is_il {
        true => kernel_access::Code::SpirV(&code.bytes),
        false => kernel_access::Code::Source { text: &code.bytes, options: &code.options },
    })
}

/// What is known without a look at the code.
pub fn declared(user: User) -> Argument {
    let access = match user {
        User::Reads | User::Kernel(_, Intent::ReadOnly) => Access::Reads,
        User::Writes => Access::Writes,
        User::Kernel(..) => Access::Unknown,
    };
    Argument { access, ..Argument::default() }
}

impl Kernels {
    #[cold]
    pub fn effect(&mut self, store: &Store, user: User) -> Argument {
        let User::Kernel(parameter, intent) = user else { return declared(user) };
        let seen = self.look_up(store, parameter);
        let access = match (seen.map(|seen| seen.access), intent) {
            (Some(access @ (Access::Unused | Access::MayRead)), _) => access,
            (Some(Access::Writes), Intent::Const) => Access::Writes,
            (_, Intent::ReadOnly | Intent::Const) => Access::Reads,
            (None, Intent::WriteOnly) => Access::Writes,
            (access, _) => access.unwrap_or_default(),
        };
        Argument { access, ..seen.unwrap_or_default() }
    }

    pub fn takes_number(&mut self, store: &Store, kernel: Slot, index: u16) -> bool {
        let program = store[kernel].parent.map(|program| store.id_of(program));
        let parameter = Parameter { program, function: store[kernel].function, index };
        self.look_up(store, parameter).is_some_and(|argument| argument.is_number)
    }

    /// `None` if we have no code.
    fn look_up(&mut self, store: &Store, parameter: Parameter) -> Option<Argument> {
        let (program, name) = (store.resolve(parameter.program?)?, store.function_name(parameter.function?));
        let code = &store[program].program()?.code;
        let parts = self.0.entry(program).or_insert_with(|| code.iter().map(read).collect());
        let answers = parts.iter().map(|part| part.argument(name, parameter.index.into()));
        answers.max_by_key(|&answer| answer != Argument::default())
    }

    /// Returns whether the program had been read.
    pub fn forget(&mut self, program: Slot) -> bool {
        self.0.remove(&program).is_some()
    }
}
