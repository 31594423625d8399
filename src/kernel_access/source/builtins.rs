//! The names that the compiler brings.

use super::operands::Operand;
use super::parser::Parser;
use super::types::Type;
use crate::kernel_access::body::{Operator, Step, Touch, Value};

/// Whether a compiler may have such a macro or constant. Any other name that the program has not defined is not one.
pub fn may_be_predefined(name: &str) -> bool {
    const STARTS: [&str; 16] = [
        "_", "cl_", "cles_", "CL_", "CLK_", "FP_", "M_", "FLT_", "DBL_", "HALF_", "HUGE_VAL", "ATOMIC_", "memory_",
        "POCL_", "LLVM_", "CLANG_",
    ];
    const NAMES: [&str; 13] = [
        "NULL",
        "NAN",
        "INFINITY",
        "MAXFLOAT",
        "CHAR_BIT",
        "MAX_WORK_DIM",
        "true",
        "false",
        "linux",
        "unix",
        "min",
        "max",
        "printf",
    ];
    let limited = name.strip_suffix("_MAX").or(name.strip_suffix("_MIN")).map(|of| of.trim_start_matches('U'));
    STARTS.iter().any(|start| name.starts_with(start))
        || NAMES.contains(&name)
        || matches!(limited, Some("CHAR" | "SCHAR" | "SHRT" | "INT" | "LONG"))
}

/// The bytes from one index of `vloadn` or `vstoren` to the next. `form` is what follows the verb: `4`, `a_half8_rte`.
fn vector_bytes(form: &str, element: Option<u32>) -> Option<u32> {
    let lanes = form.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<u8>().unwrap_or(1);
    let lanes = if lanes == 3 && form.starts_with('a') { 4 } else { lanes };
    Some(element? * u32::from(lanes))
}

impl Parser<'_> {
    /// A call of a function that the program does not declare.
    pub fn built_in(&mut self, name: &str, arguments: &[(Value, Type)]) -> Option<Operand> {
        let starts = |start: &str| name.starts_with(start);
        let value = match (name, arguments) {
            ("asm" | "__asm" | "__asm__" | "enqueue_kernel" | "__builtin_choose_expr" | "_Generic", _) => return None,
            ("get_global_id", &[(dimension, _)]) if self.body.is_zero(dimension) => {
                return Some(Operand::value(Value::GLOBAL_ID_0, Type::SIZE));
            }
            ("get_global_id" | "get_local_id" | "get_group_id" | "get_sub_group_id" | "get_sub_group_local_id", _)
            | ("get_global_linear_id" | "get_local_linear_id", _) => Value::OTHER_ID,
            ("to_global" | "to_local" | "to_private", &[(value, of)]) => return Some(Operand::value(value, of)),
            ("get_fence" | "prefetch" | "printf" | "wait_group_events" | "barrier", _) => Value::UNKNOWN,
            ("mul24" | "mad24", &[(left, _), (right, _), ref rest @ ..]) => {
                let product = self.body.add(Step::Binary(Operator::Multiply, left, right));
                self.body.add(Step::Binary(Operator::Add, product, rest.first().map_or(Value::ZERO, |rest| rest.0)))
            }
            (_, &[(index, _), pointer]) if starts("vload") => self.vector(Touch::Read, &name[5..], index, pointer)?,
            (_, &[_, (index, _), pointer]) if starts("vstore") => {
                self.vector(Touch::Write, &name[6..], index, pointer)?
            }
            (_, &[(image, Type::Image), ref rest @ ..]) if starts("read_image") => {
                let place = rest.get(usize::from(rest.len() > 1))?.0;
                self.pixel(Touch::Read, image, place)
            }
            (_, &[(image, Type::Image), (place, _), ..]) if starts("write_image") => {
                self.pixel(Touch::Write, image, place)
            }
            _ if starts("get_image_") || starts("get_pipe_") => Value::UNKNOWN,
            ("async_work_group_copy" | "async_work_group_strided_copy", &[(to, _), (from, _), ..]) => {
                self.body.access(Touch::Read, from, None);
                self.body.access(Touch::Write, to, None)
            }
            ("fract" | "frexp" | "lgamma_r" | "modf" | "remquo" | "sincos", &[ref values @ .., result]) => {
                let bytes = self.dereference(result)?.of.bytes();
                self.body.access(Touch::Write, result.0, bytes);
                self.body.mix(values.iter().map(|&(value, _)| value))
            }
            ("atomic_init", &[(pointer, _), _]) => self.body.access(Touch::Write, pointer, None),
            (_, &[(pointer, Type::Pointer(target)), ref rest @ ..]) if starts("atomic_") || starts("atom_") => {
                self.unlisted(rest);
                let touch = if starts("atomic_load") { Touch::AtomicLoad } else { Touch::Atomic };
                self.body.access(touch, pointer, self.types.get(target).bytes());
                // Each work-item gets a result of its own.
                self.body.mix([Value::OTHER_ID])
            }
            _ => self.unlisted(arguments),
        };
        Some(Operand::number(value))
    }

    fn vector(&mut self, touch: Touch, form: &str, index: Value, pointer: (Value, Type)) -> Option<Value> {
        let bytes = vector_bytes(form, self.dereference(pointer)?.of.bytes());
        let address = self.body.offset(pointer.0, index, bytes);
        Some(self.body.access(touch, address, bytes))
    }

    fn pixel(&mut self, touch: Touch, image: Value, place: Value) -> Value {
        let address = self.body.offset(image, place, None);
        self.body.access(touch, address, None)
    }

    /// A built-in function touches only what it is given. A header's function or macro can do anything.
    fn unlisted(&mut self, arguments: &[(Value, Type)]) -> Value {
        if self.has_header {
            self.body.unknown_code();
        }
        for &(value, _) in arguments.iter().filter(|(_, of)| of.is_address()) {
            self.body.access(Touch::Unknown, value, None);
        }
        self.body.mix(arguments.iter().map(|&(value, _)| value))
    }
}
