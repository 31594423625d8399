//! The code of programs, from which `race` learns what their kernels do.

use super::Graph;
use crate::graph::checks::Op;
use crate::graph::store::{Code, Handle};

impl Graph {
    pub fn set_code(&self, op: &mut Op, program: Handle, bytes: &[u8], is_il: bool) {
        let code = Code { bytes: bytes.into(), is_il, options: Box::default() };
        self.with_object(program, op, |context, _, slot| {
            context.store[slot].program_mut().map(|it| it.code = vec![code])
        });
    }

    /// Before a build or a compilation, which fails if the program has kernels.
    pub fn set_build_options(&self, op: &mut Op, program: Handle, options: &[u8]) {
        self.with_object(program, op, |context, _, slot| {
            if context.store[slot].children == 0
                && let Some([code]) = context.store[slot].program_mut().map(|program| &mut program.code[..])
            {
                code.options = options.into();
                context.checks.rebuilt(&context.shadow, slot);
            }
        });
    }

    pub fn link_code(&self, op: &mut Op, program: Handle, inputs: &[Handle]) {
        self.with_object(program, op, |context, _, slot| {
            let store = &mut context.store;
            let inputs = inputs.iter().filter_map(|&input| store[store.find_alive(input)?].program());
            let code = inputs.flat_map(|input| input.code.iter().cloned()).collect();
            store[slot].program_mut().map(|program| program.code = code)
        });
    }
}
