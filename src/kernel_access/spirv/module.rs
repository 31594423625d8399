//! The types, constants and functions of a module.

use super::op;
use rustc_hash::FxHashMap;

pub type Id = u32;

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub op: u16,
    pub operands: &'a [u32],
}

#[derive(Clone, Copy, Default)]
pub struct Type {
    /// Of a scalar or a vector.
    pub bytes: Option<u32>,
    pub is_integer: bool,
    /// A pointer, an image, a pipe, or a vector of pointers.
    pub is_address: bool,
    pub target: Option<Id>,
}

#[derive(Clone, Copy)]
pub enum Global {
    Constant(i64),
    Undefined,
    Variable,
    /// The built-in variable of a work-item's or a group's id.
    Id {
        is_global: bool,
    },
    OpenClInstructions,
    DebugInstructions,
}

#[derive(Default)]
pub struct Function<'a> {
    /// The type and the id of each.
    pub parameters: Vec<(Id, Id)>,
    /// None if another module defines it.
    pub blocks: Vec<(Id, Vec<Instruction<'a>>)>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub kernels: Vec<(String, Id)>,
    pub functions: FxHashMap<Id, Function<'a>>,
    pub types: FxHashMap<Id, Type>,
    pub globals: FxHashMap<Id, Global>,
}

const BUILT_IN: u32 = 11;
const GLOBAL_INVOCATION_ID: u32 = 28;
/// Of the group, of the work-item in three ways, its linear id, of the sub-group, and within that.
const IDS: [u32; 7] = [26, 27, GLOBAL_INVOCATION_ID, 29, 34, 40, 41];

fn string(words: &[u32]) -> String {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl<'a> Module<'a> {
    pub fn read(mut words: &'a [u32]) -> Option<Module<'a>> {
        let (mut module, mut open) = (Module::default(), None);
        while let Some(&first) = words.first() {
            let operands = words.split_off(..(first >> 16) as usize)?.get(1..)?;
            let instruction = Instruction { op: first as u16, operands };
            match (instruction.op, operands, &mut open) {
                (op::FUNCTION, &[_, id, ..], None) => open = Some((id, Function::default())),
                (op::FUNCTION_END, _, Some(_)) => module.functions.extend(open.take()),
                (op::FUNCTION_PARAMETER, &[of, id], Some((_, function))) => function.parameters.push((of, id)),
                (op::LABEL, &[id], Some((_, function))) => function.blocks.push((id, Vec::new())),
                (_, _, Some((_, function))) => {
                    if let Some((_, block)) = function.blocks.last_mut() {
                        block.push(instruction);
                    }
                }
                (_, _, None) => module.declare(instruction),
            }
        }
        open.is_none().then_some(module)
    }

    pub fn type_of(&self, id: Id) -> Type {
        self.types.get(&id).copied().unwrap_or_default()
    }

    fn declare(&mut self, Instruction { op, operands }: Instruction) {
        let (id, global) = match (op, operands) {
            (op::ENTRY_POINT, &[_, function, ref name @ ..]) => return self.kernels.push((string(name), function)),
            (op::TYPE_VOID..=op::TYPE_PIPE, &[id, ref rest @ ..]) => {
                self.types.insert(id, self.new_type(op, rest));
                return;
            }
            (op::EXT_INST_IMPORT, &[id, ref name @ ..]) => match string(name).to_lowercase() {
                name if name == "opencl.std" => (id, Global::OpenClInstructions),
                name if name.contains("debug") || name.starts_with("nonsemantic.") => (id, Global::DebugInstructions),
                _ => return,
            },
            (op::DECORATE, &[id, BUILT_IN, which]) if IDS.contains(&which) => {
                (id, Global::Id { is_global: which == GLOBAL_INVOCATION_ID })
            }
            (op::VARIABLE, &[_, id, ..]) => (id, Global::Variable),
            (op::UNDEF, &[_, id]) => (id, Global::Undefined),
            (op::CONSTANT_TRUE, &[_, id]) => (id, Global::Constant(1)),
            (op::CONSTANT_FALSE | op::CONSTANT_NULL, &[_, id]) => (id, Global::Constant(0)),
            (op::CONSTANT, &[of, id, low] | &[of, id, low, 0]) if self.type_of(of).is_integer => {
                (id, Global::Constant(i64::from(low)))
            }
            _ => return,
        };
        // A decoration comes before its variable.
        self.globals.entry(id).or_insert(global);
    }

    fn new_type(&self, op: u16, operands: &[u32]) -> Type {
        let plain = Type::default();
        match (op, operands) {
            (op::TYPE_INT | op::TYPE_FLOAT, &[bits, ..]) => {
                Type { bytes: Some(bits / 8), is_integer: op == op::TYPE_INT, ..plain }
            }
            (op::TYPE_VECTOR, &[element, lanes]) => {
                let Type { bytes, is_address, .. } = self.type_of(element);
                let bytes = bytes.and_then(|bytes| bytes.checked_mul(if lanes == 3 { 4 } else { lanes }));
                Type { bytes, is_address, ..plain }
            }
            (op::TYPE_POINTER, &[_, target]) => Type { is_address: true, target: Some(target), ..plain },
            (op::TYPE_IMAGE | op::TYPE_SAMPLED_IMAGE | op::TYPE_PIPE, _) => Type { is_address: true, ..plain },
            _ => plain,
        }
    }
}
