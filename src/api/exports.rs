//! The four functions that a loader looks for, and the only symbols that the layer exports.

use super::dispatch::{self, SLOTS};
use super::types::{Array, Ptr};
use crate::lock::{Lock, rank};
use crate::process::{self, loaders};
use opencl_sys as cl;

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;
const API_VERSION_100: u32 = 100;

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, capacity: usize, value: *mut u8, size: Ptr<usize>) -> i32 {
    let answer: &[u8] = match name {
        LAYER_API_VERSION => &API_VERSION_100.to_ne_bytes(),
        LAYER_NAME => concat!("clsan ", env!("CARGO_PKG_VERSION"), "\0").as_bytes(),
        _ => return cl::CL_INVALID_VALUE,
    };
    if !value.is_null() && capacity < answer.len() {
        return cl::CL_INVALID_VALUE;
    }
    // SAFETY: both take results, and `value` has room.
    unsafe {
        if !value.is_null() {
            value.copy_from(answer.as_ptr(), answer.len());
        }
        size.set(answer.len());
    }
    cl::CL_SUCCESS
}

/// Each init gets a table of its own, as two loaders in one process have different targets.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    slots: u32,
    target: Array<usize>,
    slots_out: Ptr<u32>,
    table_out: Ptr<*const usize>,
) -> i32 {
    if target.address() == 0 || slots_out.is_null() || table_out.is_null() {
        return cl::CL_INVALID_VALUE;
    }
    // SAFETY: the loader says how many slots it has.
    let target = unsafe { target.slice((slots as usize).min(SLOTS)) };
    // The loader passes NULL slots through.
    let mut table = Box::new([0; SLOTS]);
    process::release_through(super::driver::release);
    if !loaders::has_earlier_copy() && process::start() {
        loaders::pin(target);
        for (slot, entry) in dispatch::slots() {
            let Some(&function) = target.get(slot).filter(|&&function| function != 0) else { continue };
            table[slot] = entry.wrap(function).unwrap_or_else(|| {
                process::give_up("too many loaders in one process have loaded the layer");
                0
            });
        }
    }
    // SAFETY: both take results.
    unsafe {
        slots_out.set(target.len() as u32);
        table_out.set(table.as_ptr());
    }
    // The loader may go on reading it, and LeakSanitizer must find it.
    static TABLES: Lock<Vec<Box<[usize]>>, { rank::LEAF }> = Lock::new(Vec::new());
    TABLES.lock().push(table);
    cl::CL_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    slots: u32,
    target: Array<usize>,
    slots_out: Ptr<u32>,
    table_out: Ptr<*const usize>,
    _properties: usize,
) -> i32 {
    // SAFETY: the arguments mean the same.
    unsafe { clInitLayer(slots, target, slots_out, table_out) }
}

/// Destructors may still run after this, and other loaders may still be at work, so the verdict waits.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    process::note_deinit();
    cl::CL_SUCCESS
}
