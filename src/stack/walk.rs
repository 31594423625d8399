//! Unwinds a stack that the memo does not know, and notes every word that the result depends on.

use super::memo::{Check, Proof};
use super::{Process, modules};
use crate::sys::frame_rules::{self, CallerBp, CallerSp, Rule};
use crate::sys::memory::{SMALLEST_PAGE as PAGE, is_readable};
use crate::sys::modules::Guard;
use crate::sys::{cpu, unwind};
use rustc_hash::FxHashMap;

/// The most frames of layers and loaders that one walk passes.
const MOST_HIDDEN: usize = 256;
const MOST_KNOWN: usize = 1 << 14;

/// What is known about one return address.
#[derive(Clone, Copy)]
struct ReturnAddress {
    /// `None` in a layer or a loader.
    frame: Option<(u32, u64)>,
    rule: Rule,
    guard: Option<Guard>,
}

#[derive(Default)]
pub struct Walker {
    known: FxHashMap<usize, ReturnAddress>,
}

#[derive(Default)]
pub struct Walk {
    pub frames: Vec<(u32, u64)>,
    pub proof: Proof,
    /// Any stack for which `proof` holds has these frames.
    pub proven: bool,
    hidden: usize,
}

enum End {
    Outermost,
    Unreadable,
    Unusual,
}

impl Walker {
    /// # Safety
    /// `anchor` is that of the running stack, from [`cpu::call_with_anchor`].
    pub unsafe fn walk(&mut self, process: &Process, anchor: usize) -> Walk {
        if cpu::ANCHOR_HAS_REGISTERS {
            let mut walk = Walk::default();
            match self.follow_rules(process, anchor, &mut walk).unwrap_or(End::Unreadable) {
                End::Outermost => return Walk { proven: true, ..walk },
                End::Unreadable => return walk,
                End::Unusual => {}
            }
        }
        let mut walk = Walk::default();
        unwind::walk(anchor, |address| self.add_frame(process, address, &mut walk).is_some());
        walk
    }

    fn follow_rules(&mut self, process: &Process, anchor: usize, walk: &mut Walk) -> Option<End> {
        let mut stack = Stack { readable_page: anchor / PAGE };
        // A saved frame pointer is read only once a frame needs it: in most code it is data that differs on each call.
        let (mut sp, mut bp_slot, mut return_slot) = (anchor + 16, anchor, anchor + 8);
        loop {
            let address = cpu::without_signature(stack.read(return_slot, &mut walk.proof)?);
            let (caller_sp, caller_bp, return_offset) = match self.add_frame(process, address, walk) {
                Some(Rule::Step { caller_sp, caller_bp, return_offset }) => (caller_sp, caller_bp, return_offset),
                Some(Rule::Unusual) => return Some(End::Unusual),
                Some(Rule::Last) | None => return Some(End::Outermost),
            };
            let mut read = |address| stack.read(address, &mut walk.proof);
            let next_sp = match caller_sp {
                CallerSp::SpPlus(offset) => sp.checked_add_signed(offset)?,
                CallerSp::BpPlus(offset) => read(bp_slot)?.checked_add_signed(offset)?,
                CallerSp::StoredAtBp(offset) => read(bp_slot)?.checked_add_signed(offset).and_then(&mut read)?,
            };
            bp_slot = match caller_bp {
                CallerBp::Unchanged => bp_slot,
                CallerBp::StoredAtCallerSp(offset) => next_sp.checked_add_signed(offset)?,
                CallerBp::StoredAtBp(offset) => read(bp_slot)?.checked_add_signed(offset)?,
            };
            // It may go down as well as up, where a function ran its callee on another stack.
            (sp, return_slot) = (next_sp, next_sp.checked_add_signed(return_offset)?);
        }
    }

    /// `None` ends the walk: the stack is deep enough, or the address is in no file, as with generated code.
    fn add_frame(&mut self, process: &Process, address: usize, walk: &mut Walk) -> Option<Rule> {
        let guards = &mut walk.proof.guards;
        let current = |guard: Guard| guards.contains(&guard) || process.images.still_loaded(&guard);
        let place = match self.known.get(&address) {
            Some(place) if place.guard.is_none_or(current) => *place,
            _ => self.learn(process, address).or_else(|| {
                cpu::is_signal_return(address).then_some(ReturnAddress {
                    frame: None,
                    rule: Rule::Unusual,
                    guard: None,
                })
            })?,
        };
        guards.extend(place.guard.filter(|guard| !guards.contains(guard)));
        match place.frame {
            Some(frame) if walk.frames.len() < process.depth => walk.frames.push(frame),
            _ => walk.hidden += 1,
        }
        (walk.frames.len() < process.depth && walk.hidden < MOST_HIDDEN).then_some(place.rule)
    }

    fn learn(&mut self, process: &Process, address: usize) -> Option<ReturnAddress> {
        // A call that never returns can be the last instruction of its function.
        let inside_call = address.checked_sub(1)?;
        // SAFETY: it is a return address of this thread.
        let (image, guard) = unsafe { process.images.at(inside_call) }?;
        let place = ReturnAddress {
            frame: modules::id_of(&image).map(|id| (id, address.wrapping_sub(image.bias()) as u64)),
            rule: frame_rules::rule_at(&image, inside_call),
            guard,
        };
        if self.known.len() >= MOST_KNOWN {
            self.known.clear();
        }
        self.known.insert(address, place);
        Some(place)
    }
}

/// Reads a stack whose bounds nobody knows, such as a fibre's, with tables that may be wrong.
struct Stack {
    readable_page: usize,
}

impl Stack {
    fn read(&mut self, address: usize, proof: &mut Proof) -> Option<usize> {
        if !address.is_multiple_of(size_of::<usize>())
            || (address / PAGE != self.readable_page && !is_readable(address))
        {
            return None;
        }
        self.readable_page = address / PAGE;
        // SAFETY: the word is aligned, and in a page that can be read.
        let value = unsafe { (address as *const usize).read_volatile() };
        proof.checks.push(Check { address, value });
        Some(value)
    }
}
