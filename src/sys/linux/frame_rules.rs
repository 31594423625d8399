//! How to get from a frame to its caller's, boiled down from the `.eh_frame` tables. `bp` is the frame pointer:
//! `rbp` on x86-64, and `x29` on AArch64.

use super::modules::Image;
use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Vendor, X86_64,
};

const IS_AARCH64: bool = cfg!(target_arch = "aarch64");
const SP: Register = if IS_AARCH64 { AArch64::SP } else { X86_64::RSP };
const BP: Register = if IS_AARCH64 { AArch64::X29 } else { X86_64::RBP };
const RETURN_ADDRESS: Register = if IS_AARCH64 { AArch64::X30 } else { X86_64::RA };
/// How many registers a function may save.
const MOST_SAVED: usize = if IS_AARCH64 { 24 } else { 12 };
/// `mov x8, #139` and `svc #0`, where a signal handler returns to. On AArch64 it has no table.
const AARCH64_SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

#[derive(Clone, Copy)]
pub enum Rule {
    /// The return address is stored `return_offset` bytes from the caller's stack pointer.
    Step { caller_sp: CallerSp, caller_bp: CallerBp, return_offset: isize },
    /// The outermost frame, or one without a table.
    Last,
    /// Left to the system's unwinder: signal frames and hand-written code.
    Unusual,
}

#[derive(Clone, Copy)]
pub enum CallerSp {
    SpPlus(isize),
    BpPlus(isize),
    /// GCC stores it in a frame that it realigns.
    StoredAtBp(isize),
}

#[derive(Clone, Copy)]
pub enum CallerBp {
    Unchanged,
    StoredAtCallerSp(isize),
    StoredAtBp(isize),
}

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

/// gimli's default would take a third of a 64 KiB stack.
struct Small;

impl UnwindContextStorage<usize> for Small {
    type Rules = [(Register, RegisterRule<usize>); MOST_SAVED];
    type Stack = [UnwindTableRow<usize, Small>; 3];
}

pub fn rule_at(image: &Image, address: usize) -> Rule {
    let is_sigreturn = || image.bytes_from(address + 1).is_some_and(|code| code.starts_with(&AARCH64_SIGRETURN));
    if !super::cpu::ANCHOR_HAS_REGISTERS || IS_AARCH64 && is_sigreturn() {
        return Rule::Unusual;
    }
    let Some(header) = image.segments(libc::PT_GNU_EH_FRAME).next() else { return Rule::Last };
    look_up(image, header, address as u64).unwrap_or(Rule::Unusual)
}

fn look_up(image: &Image, header: &[u8], address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let mut section = EhFrame::new(image.bytes_from(start as usize)?, NativeEndian);
    section.set_vendor(if IS_AARCH64 { Vendor::AArch64 } else { Vendor::Default });
    let bases = bases.set_eh_frame(start);
    let function = match header.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset) {
        Err(gimli::Error::NoUnwindInfoForAddress) => return Some(Rule::Last),
        found => found.ok().filter(|function| !function.is_signal_trampoline())?,
    };
    let mut context = UnwindContext::<usize, Small>::new_in();
    let row = function.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    let return_offset = match row.register(RETURN_ADDRESS) {
        None | Some(RegisterRule::Undefined) => return Some(Rule::Last),
        Some(RegisterRule::Offset(offset)) if row.register(SP).is_none() => offset as isize,
        _ => return None,
    };
    let caller_sp = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: SP, offset } => CallerSp::SpPlus(offset as isize),
        CfaRule::RegisterAndOffset { register: BP, offset } => CallerSp::BpPlus(offset as isize),
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(expression) => {
            CallerSp::StoredAtBp(offset_from_bp(&section, expression, &[gimli::DW_OP_deref.0])?)
        }
    };
    let caller_bp = match row.register(BP) {
        None | Some(RegisterRule::SameValue) => CallerBp::Unchanged,
        Some(RegisterRule::Offset(offset)) => CallerBp::StoredAtCallerSp(offset as isize),
        Some(RegisterRule::Expression(expression)) => CallerBp::StoredAtBp(offset_from_bp(&section, expression, &[])?),
        _ => return None,
    };
    Some(Rule::Step { caller_sp, caller_bp, return_offset })
}

/// N, if the expression is `bp + N` and then the operations `rest`.
fn offset_from_bp(section: &Section, expression: UnwindExpression<usize>, rest: &[u8]) -> Option<isize> {
    let mut bytes = expression.get(section).ok()?.0;
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    match Operation::parse(&mut bytes, encoding).ok()? {
        Operation::RegisterOffset { register: BP, offset, .. } if *bytes == *rest => Some(offset as isize),
        _ => None,
    }
}
