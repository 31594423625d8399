//! Behaviour that the specification leaves open.

use super::Test;
use super::prelude::*;
use crate::probes::watch::settle;
use std::collections::HashSet;

const fn question(
    id: &'static str,
    test: fn(&Rig) -> Outcome<&'static str>,
    section: &'static str,
    expected: &'static str,
) -> Probe {
    Probe { id, section, expected, test: Test::Trait(test) }
}

pub const PROBES: &[Probe] = &[
    question(
        "counts-children",
        counts_children,
        "Glossary: Reference Count",
        "whether a context's reference count rises with its queues and buffers",
    ),
    question(
        "reuses-addresses",
        reuses_addresses,
        "Glossary: Valid Object",
        "whether a new buffer gets the handle of a deleted one",
    ),
    question(
        "destructor-thread",
        destructor_thread,
        "clSetMemObjectDestructorCallback",
        "which thread runs the destructor of an idle buffer",
    ),
    question(
        "sub-buffer-destroyed-first",
        sub_buffer_first,
        "clSetMemObjectDestructorCallback",
        "whether a sub-buffer's destructor runs before that of its buffer, when both are due",
    ),
    question(
        "callback-thread",
        callback_thread,
        "clSetEventCallback",
        "which thread runs the callback of a user event",
    ),
    question(
        "failed-link-returns-program",
        failed_link,
        "clLinkProgram",
        "whether a link that fails returns a program, which must then be released",
    ),
];

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}

fn thread_of(watch: &Watch) -> &'static str {
    match (watch.fires(), watch.ran_on_this_thread()) {
        (false, _) => "none",
        (true, true) => "caller",
        (true, false) => "other",
    }
}

fn counts_children(rig: &Rig) -> Outcome<&'static str> {
    rig.blank_buffer()?;
    Ok(yes_or_no(query!(rig.clGetContextInfo(rig.context, CL_CONTEXT_REFERENCE_COUNT) as cl_uint) > 1))
}

fn reuses_addresses(rig: &Rig) -> Outcome<&'static str> {
    let mut seen = HashSet::new();
    for _ in 0..200 {
        let buffer = rig.blank_buffer()?;
        if !seen.insert(buffer) {
            return Ok("yes");
        }
        rig.release_memory(buffer)?;
    }
    Ok("no")
}

fn destructor_thread(rig: &Rig) -> Outcome<&'static str> {
    let buffer = rig.blank_buffer()?;
    let watch = rig.watch_memory(buffer)?;
    settle();
    rig.release_memory(buffer)?;
    Ok(thread_of(watch))
}

/// The sub-buffer must be deleted first, but both callbacks may run before either is.
fn sub_buffer_first(rig: &Rig) -> Outcome<&'static str> {
    let (parent, watch) = (rig.buffer(0)?, Watch::new());
    let part = rig.sub_buffer(parent)?;
    ok!(rig.clSetMemObjectDestructorCallback(part, Some(Watch::on_destruction), watch.tagged(1)));
    ok!(rig.clSetMemObjectDestructorCallback(parent, Some(Watch::on_destruction), watch.tagged(2)));
    rig.release_memory(parent)?;
    rig.release_memory(part)?;
    Ok(if watch.reaches(2) { yes_or_no(watch.values()[0] == 1) } else { "none" })
}

fn callback_thread(rig: &Rig) -> Outcome<&'static str> {
    let gate = rig.gate()?;
    let watch = rig.watch_event(gate, CL_COMPLETE)?;
    rig.open(&[gate])?;
    Ok(thread_of(watch))
}

fn failed_link(rig: &Rig) -> Outcome<&'static str> {
    rig.need(rig.has_version(1, 2) && rig.offers(CL_DEVICE_LINKER_AVAILABLE)?, "a linker")?;
    let part =
        rig.unbuilt(c"int undefined_function(void); kernel void k(global int *v) { *v = undefined_function(); }")?;
    let compiled =
        raw!(rig.clCompileProgram(part, 1, &rig.device, c"".as_ptr(), 0, null(), null_mut(), None, null_mut()));
    rig.need(compiled == CL_SUCCESS, "separate compilation")?;
    let (program, error) =
        attempt!(rig.clLinkProgram(rig.context, 1, &rig.device, c"".as_ptr(), 1, &part, None, null_mut()));
    rig.need(error != CL_SUCCESS, "a link that fails on an undefined function")?;
    Ok(yes_or_no(!program.is_null()))
}
