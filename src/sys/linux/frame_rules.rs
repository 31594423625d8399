//! How to get from an x86-64 frame to its caller's, boiled down from the `.eh_frame` tables.

use super::modules::Image;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, X86_64,
};

#[derive(Clone, Copy)]
pub enum Rule {
    /// The return address is just below the caller's stack pointer.
    Step { caller_sp: CallerSp, caller_bp: CallerBp },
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
    type Rules = [(Register, RegisterRule<usize>); 12];
    type Stack = [UnwindTableRow<usize, Small>; 3];
}

pub fn rule_at(image: &Image, address: usize) -> Rule {
    if !cfg!(target_arch = "x86_64") {
        return Rule::Unusual;
    }
    let Some(header) = image.segments(libc::PT_GNU_EH_FRAME).next() else { return Rule::Last };
    look_up(image, header, address as u64).unwrap_or(Rule::Unusual)
}

fn look_up(image: &Image, header: &[u8], address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let section = EhFrame::new(image.bytes_from(start as usize)?, NativeEndian);
    let bases = bases.set_eh_frame(start);
    let function = match header.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset) {
        Err(gimli::Error::NoUnwindInfoForAddress) => return Some(Rule::Last),
        found => found.ok().filter(|function| !function.is_signal_trampoline())?,
    };
    let mut context = UnwindContext::<usize, Small>::new_in();
    let row = function.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    match row.register(X86_64::RA) {
        None | Some(RegisterRule::Undefined) => return Some(Rule::Last),
        Some(RegisterRule::Offset(-8)) if row.register(X86_64::RSP).is_none() => {}
        _ => return None,
    }
    let caller_sp = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => CallerSp::SpPlus(offset as isize),
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => CallerSp::BpPlus(offset as isize),
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(expression) => {
            CallerSp::StoredAtBp(offset_from_bp(&section, expression, &[gimli::DW_OP_deref.0])?)
        }
    };
    let caller_bp = match row.register(X86_64::RBP) {
        None | Some(RegisterRule::SameValue) => CallerBp::Unchanged,
        Some(RegisterRule::Offset(offset)) => CallerBp::StoredAtCallerSp(offset as isize),
        Some(RegisterRule::Expression(expression)) => CallerBp::StoredAtBp(offset_from_bp(&section, expression, &[])?),
        _ => return None,
    };
    Some(Rule::Step { caller_sp, caller_bp })
}

/// N, if the expression is `rbp + N` and then the operations `rest`.
fn offset_from_bp(section: &Section, expression: UnwindExpression<usize>, rest: &[u8]) -> Option<isize> {
    let mut bytes = expression.get(section).ok()?.0;
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    match Operation::parse(&mut bytes, encoding).ok()? {
        Operation::RegisterOffset { register: X86_64::RBP, offset, .. } if *bytes == *rest => Some(offset as isize),
        _ => None,
    }
}
