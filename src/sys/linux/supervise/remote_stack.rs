//! Unwinds a stopped thread of another process, from any instruction and through signal handlers.

use crate::sys::memory::{Backing, Mapping, mappings_of};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EndianSlice, EvaluationResult, Location, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection, Value,
};
use object::{Object, ObjectSection, ObjectSegment};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const MOST_FRAMES: usize = 128;

pub struct CodeAddress {
    pub file: PathBuf,
    pub build_id: Option<Vec<u8>>,
    /// A virtual address of that file, just past the start of the instruction as a return address would be.
    pub address: u64,
}

/// By their DWARF numbers.
type Registers = [Option<u64>; 33];
type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

#[derive(Clone, Copy)]
struct Frame {
    registers: Registers,
    program_counter: u64,
    /// A signal has stopped it, so the counter is at an instruction, and not after a call.
    is_interrupted: bool,
}

#[cfg(target_arch = "x86_64")]
mod cpu {
    use super::{Frame, Memory};

    pub type SavedRegisters = libc::user_regs_struct;
    pub const STACK_POINTER: usize = 7;
    pub const ADDRESS_BITS: u64 = u64::MAX;

    pub fn registers(r: &SavedRegisters) -> (Vec<u64>, u64) {
        let low = [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp];
        ([low, [r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]].concat(), r.rip)
    }

    /// The caller of a function that has not begun.
    pub fn undo_call(mut frame: Frame, memory: &Memory) -> Option<Frame> {
        let top = frame.registers[STACK_POINTER]?;
        frame.registers[STACK_POINTER] = top.checked_add(8);
        Some(Frame { program_counter: memory.word(top)?, is_interrupted: false, ..frame })
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use super::{Frame, Memory};

    pub type SavedRegisters = libc::user_regs_struct;
    pub const STACK_POINTER: usize = 31;
    /// The others hold the signature of a return address.
    pub const ADDRESS_BITS: u64 = (1 << 48) - 1;

    pub fn registers(r: &SavedRegisters) -> (Vec<u64>, u64) {
        ([&r.regs[..], &[r.sp]].concat(), r.pc)
    }

    /// The caller of a function that has not begun.
    pub fn undo_call(frame: Frame, _: &Memory) -> Option<Frame> {
        Some(Frame { program_counter: frame.registers[30]? & ADDRESS_BITS, is_interrupted: false, ..frame })
    }
}

/// No stack is unwound on other processors.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod cpu {
    pub type SavedRegisters = [u64; 1];
    pub const STACK_POINTER: usize = 0;
    pub const ADDRESS_BITS: u64 = 0;

    pub fn registers(_: &SavedRegisters) -> (Vec<u64>, u64) {
        (Vec::new(), 0)
    }

    pub fn undo_call(_: super::Frame, _: &super::Memory) -> Option<super::Frame> {
        None
    }
}

pub use cpu::SavedRegisters;

struct Memory(File);

impl Memory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
    }
}

/// It ends early at code that is in no file, or on a damaged stack.
pub fn unwind(thread: libc::pid_t, registers: &SavedRegisters) -> Vec<CodeAddress> {
    let (Ok(memory), Some(mappings)) = (File::open(format!("/proc/{thread}/mem")), mappings_of(thread)) else {
        return Vec::new();
    };
    let (memory, (values, program_counter)) = (Memory(memory), cpu::registers(registers));
    let registers = std::array::from_fn(|number| values.get(number).copied());
    let (mut next, mut stack) = (Some(Frame { registers, program_counter, is_interrupted: true }), Vec::new());
    for _ in 0..MOST_FRAMES {
        let Some(frame) = next.take() else { break };
        let instruction = frame.program_counter.wrapping_sub((!frame.is_interrupted).into());
        match mappings.iter().find(|mapping| mapping.range.contains(&(instruction as usize))) {
            Some(Mapping { backing: Backing::File(path), range, offset, .. }) => {
                let offset = instruction - range.start as u64 + offset;
                let Some((code, caller)) = step(path, offset, &frame, &memory) else { break };
                stack.push(code);
                // A handler, such as LLVM's in a driver, has raised the signal again. The crash is what it interrupted.
                let is_in_libc = |code: &CodeAddress| code.file.ends_with("libc.so.6");
                if caller.is_some_and(|caller| caller.is_interrupted) && is_in_libc(&stack[0]) {
                    stack.clear();
                }
                next = caller;
            }
            // A call through a bad pointer.
            None if frame.is_interrupted => next = cpu::undo_call(frame, &memory),
            _ => {}
        }
    }
    stack
}

/// The address of the instruction at `offset` in a file, and the frame that called it.
fn step(path: &Path, offset: u64, frame: &Frame, memory: &Memory) -> Option<(CodeAddress, Option<Frame>)> {
    // Opening a device could block.
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    // SAFETY: the system does not let anybody write to a running program, and linkers replace a library.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let address = elf.segments().find_map(|segment| {
        let (start, length) = segment.file_range();
        Some(segment.address() + offset.checked_sub(start).filter(|&inside| inside < length)?)
    })?;
    let build_id = elf.build_id().ok().flatten().map(Vec::from);
    Some((CodeAddress { file: path.to_owned(), build_id, address: address + 1 }, caller(&elf, address, frame, memory)))
}

fn caller(elf: &object::File, address: u64, frame: &Frame, memory: &Memory) -> Option<Frame> {
    let table = elf.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(table.address());
    let section = EhFrame::new(table.data().ok()?, NativeEndian);
    let function = section.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = function.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;

    let register = |number: Register| *frame.registers.get(usize::from(number.0))?;
    let value_of = |expression, start| evaluate(&section, expression, start, &register, memory);
    let base = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: number, offset } => register(number)?.checked_add_signed(offset)?,
        CfaRule::Expression(expression) => value_of(expression, None)?,
    };
    let restored = |number: Register| match row.register(number) {
        None if usize::from(number.0) == cpu::STACK_POINTER => Some(base),
        None | Some(RegisterRule::SameValue) => register(number),
        Some(RegisterRule::Offset(offset)) => memory.word(base.checked_add_signed(offset)?),
        Some(RegisterRule::ValOffset(offset)) => base.checked_add_signed(offset),
        Some(RegisterRule::Register(other)) => register(other),
        Some(RegisterRule::Expression(expression)) => memory.word(value_of(expression, Some(base))?),
        Some(RegisterRule::ValExpression(expression)) => value_of(expression, Some(base)),
        Some(_) => None,
    };
    Some(Frame {
        registers: std::array::from_fn(|number| restored(Register(number as u16))),
        program_counter: restored(function.cie().return_address_register())? & cpu::ADDRESS_BITS,
        is_interrupted: function.is_signal_trampoline(),
    })
}

fn evaluate(
    section: &Section,
    expression: UnwindExpression<usize>,
    start: Option<u64>,
    register: &impl Fn(Register) -> Option<u64>,
    memory: &Memory,
) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = expression.get(section).ok()?.evaluation(encoding);
    evaluation.set_max_iterations(100);
    start.inspect(|&start| evaluation.set_initial_value(start));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
            }
            EvaluationResult::RequiresRegister { register: number, .. } => {
                evaluation.resume_with_register(Value::Generic(register(number)?))
            }
            EvaluationResult::Complete => {
                let Location::Address { address } = evaluation.as_result().first()?.location else { return None };
                return Some(address);
            }
            _ => return None,
        };
    }
}
