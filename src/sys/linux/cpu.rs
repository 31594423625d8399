//! Instructions and registers of one processor.

/// The processor's cycle counter, or 0 where we cannot read one.
#[inline]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// Whether an anchor points at the caller's frame pointer, with the return address after it, so that
/// [`super::frame_rules`] can unwind from there. Otherwise it only marks where the caller's frames begin.
pub const ANCHOR_HAS_REGISTERS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Defines `unsafe fn $name(a, b)`, which calls `$target(a, b, anchor)` with an address in the running stack.
#[cfg(target_arch = "x86_64")]
macro_rules! call_with_anchor {
    ($(#[$doc:meta])* unsafe fn $name:ident($a:ident: $A:ty, $b:ident: $B:ty) -> $Result:ty => $target:ident) => {
        $(#[$doc])*
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name($a: $A, $b: $B) -> $Result {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_adjust_cfa_offset 8",
                "mov rdx, rsp",
                "call {target}",
                "add rsp, 8",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! call_with_anchor {
    ($(#[$doc:meta])* unsafe fn $name:ident($a:ident: $A:ty, $b:ident: $B:ty) -> $Result:ty => $target:ident) => {
        $(#[$doc])*
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name($a: $A, $b: $B) -> $Result {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, #-16]!",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset x29, -16",
                ".cfi_offset x30, -8",
                "mov x29, sp",
                "mov x2, sp",
                "bl {target}",
                "ldp x29, x30, [sp], #16",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
macro_rules! call_with_anchor {
    ($(#[$doc:meta])* unsafe fn $name:ident($a:ident: $A:ty, $b:ident: $B:ty) -> $Result:ty => $target:ident) => {
        $(#[$doc])*
        #[inline(never)]
        unsafe fn $name($a: $A, $b: $B) -> $Result {
            let anchor = 0usize;
            // SAFETY: the anchor is in the running stack, and the caller vouches for the rest.
            unsafe { $target($a, $b, std::hint::black_box(&raw const anchor) as usize) }
        }
    };
}

pub(crate) use call_with_anchor;

/// A return address from the stack, without the signature that pointer authentication puts into its high bits.
#[cfg(target_arch = "aarch64")]
pub fn without_signature(mut address: usize) -> usize {
    // SAFETY: it is `xpaclri`, which changes only this register, and is a no-op on a processor without the feature.
    unsafe { std::arch::asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

#[cfg(not(target_arch = "aarch64"))]
pub fn without_signature(address: usize) -> usize {
    address
}

/// Whether the code at `address` returns from a signal handler. qemu keeps that code in no file.
pub fn is_signal_return(address: usize) -> bool {
    const MOV_X8_RT_SIGRETURN_AND_SVC: u64 = 0xd400_0001_d280_1168;
    let code = || super::memory::read(std::slice::from_ref(&(address..address.saturating_add(8))));
    cfg!(target_arch = "aarch64") && code().is_some_and(|code| code == MOV_X8_RT_SIGRETURN_AND_SVC.to_le_bytes())
}

/// Defines `$name`, which calls `$first` and then goes on to the function at the address that it returns. Both
/// find three arguments as they were, and the second the return address too.
macro_rules! call_first {
    ($(#[$doc:meta])* fn $name:ident => $first:ident) => {
        $(#[$doc])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi",
                "push rsi",
                "push rdx",
                ".cfi_adjust_cfa_offset 24",
                "call {first}",
                "pop rdx",
                "pop rsi",
                "pop rdi",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                first = sym $first,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x0, x1, [sp, #-32]!",
                "stp x2, x30, [sp, #16]",
                ".cfi_adjust_cfa_offset 32",
                ".cfi_offset x30, -8",
                "bl {first}",
                "mov x16, x0",
                "ldp x2, x30, [sp, #16]",
                "ldp x0, x1, [sp], #32",
                ".cfi_adjust_cfa_offset -32",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                first = sym $first,
            );
            // Nothing leads here without `ADDRESS_RELOCATIONS`.
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            std::arch::naked_asm!("/* {first} */", first = sym $first);
        }
    };
}

pub(crate) use call_first;

/// The relocations that store a symbol's address: for calls, for the global offset table, and for data.
pub const ADDRESS_RELOCATIONS: &[u32] = if cfg!(target_arch = "x86_64") {
    &[object::elf::R_X86_64_JUMP_SLOT, object::elf::R_X86_64_GLOB_DAT, object::elf::R_X86_64_64]
} else if cfg!(target_arch = "aarch64") {
    &[object::elf::R_AARCH64_JUMP_SLOT, object::elf::R_AARCH64_GLOB_DAT, object::elf::R_AARCH64_ABS64]
} else {
    &[]
};

/// The register from which thread-local storage is found.
pub fn thread_pointer() -> Option<usize> {
    #[allow(unused_mut, unused_assignments, reason = "it depends on the processor")]
    let mut pointer = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI puts the register's value at its own address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only reads a register.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    }
    (pointer != 0).then_some(pointer)
}

/// The DWARF numbers of the registers that keep their values across a call.
pub const PRESERVED_REGISTERS: &[i32] = if cfg!(target_arch = "x86_64") {
    &[3, 6, 12, 13, 14, 15]
} else if cfg!(target_arch = "aarch64") {
    &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28]
} else {
    &[]
};
