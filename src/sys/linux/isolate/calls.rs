//! Calling a C function whose signature is known only at run time.

use std::ffi::c_void;

/// As many as `clEnqueueReadBufferRect` has.
const MOST_ARGUMENTS: usize = 14;

type Word = usize;
#[rustfmt::skip]
type Function = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> Word;

/// Linux's 64-bit calling conventions give each integer or pointer one register or stack slot, and let the callee
/// ignore those that it does not expect. Only the low bits of a narrower result mean anything.
///
/// # Safety
/// `function` must take integers and pointers alone, and `arguments` must be what it asks for.
pub unsafe fn call_with_words(function: *const c_void, arguments: &[Word]) -> Word {
    const { assert!(Word::BITS == 64) };
    let mut words = [0; MOST_ARGUMENTS];
    words[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = words;
    // SAFETY: the caller vouches for the function and its arguments.
    unsafe { std::mem::transmute::<*const c_void, Function>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
}
