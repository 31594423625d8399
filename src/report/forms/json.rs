//! The JSON report. Its fields are a contract: add to them, and change none.

use super::{SCHEMA, Sources, WithField, streamed};
use crate::report::kept;
use crate::report::model::{Injected, Item, Reach, Report};
use crate::report::stacks::Stack;
use crate::report::suites::Suite;
use crate::report::unfinished::Unfinished;
use crate::rules::Severity;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, report: &Report, sources: &mut Sources) -> io::Result<()> {
    let unused = report.unused_suppressions.iter().map(|unused| json!({ "line": unused.line, "text": unused.text() }));
    let head = json!({
        "schema": SCHEMA,
        "incomplete": report.incomplete,
        "weakened": report.weakened,
        "hints": report.advice,
        "summary": {
            "errors": report.count(Severity::Error),
            "warnings": report.count(Severity::Warning),
            "notes": report.count(Severity::Note),
            "suppressed": report.suppressed,
            "skipped_calls": report.skipped_calls,
            "processes": report.processes,
            "checked": report.checked(),
            "injections": report.injections,
        },
        "kept": kept::by_program(&report.items),
        "suites": report.suites.all.values().filter_map(suite).collect::<Value>(),
        "unfinished": report.unfinished.iter().map(unfinished).collect::<Value>(),
        "unused_suppressions": unused.collect::<Value>(),
    });
    write_pretty(
        out,
        &WithField(head, "findings", streamed(report.items.iter().map(|item| finding(report, item, sources)))),
    )
}

pub fn write_pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

fn finding(report: &Report, item: &Item, sources: &mut Sources) -> Value {
    let history = item.story.iter().map(|step| at(&step.stack, json!({ "text": step.text })));
    json!({
        "rule": item.rule,
        "severity": item.severity,
        "kind": item.kind,
        "count": item.count,
        "bytes": item.bytes,
        "message": item.message,
        "help": item.rule.help(),
        "pid": item.origin.pid,
        "command": item.origin.command,
        "processes": item.processes,
        "programs": item.programs(),
        "test": item.test,
        "verdict": report.suites.verdict_of(item),
        "call": call(&item.blamed.stack),
        "location": item.location(),
        "source": sources.line(item.location()),
        "stack": item.blamed.stack.frames,
        "history": history.collect::<Value>(),
        "handle": item.handle.map(|handle| format!("{handle:#x}")),
        "labels": item.labels,
        "reachable": matches!(item.reach, Reach::Lost | Reach::Kept).then_some(item.reach == Reach::Kept),
        "kept_in": item.kept_in,
        "lost": (item.reach == Reach::Lost).then_some(item.lost),
        "unfinished": item.reach == Reach::Unfinished,
        "one_off": item.one_off,
        "in_baseline": item.in_baseline,
        "injected": item.injected.first().map(|first| at(&first.stack, injected(first))),
        "also_injected": item.injected.iter().skip(1).map(|other| injected(other)).collect::<Value>(),
    })
}

fn injected(Injected { id, error, stack, repeat, debug }: &Injected) -> Value {
    json!({ "id": id, "call": stack.call, "location": stack.location(), "error": error, "repeat": repeat, "debug": debug })
}

fn suite(Suite { origin, name, tests }: &Suite) -> Option<Value> {
    let verdicts: BTreeMap<_, _> = tests.iter().filter_map(|(test, verdict)| Some((test, (*verdict)?))).collect();
    (!verdicts.is_empty())
        .then(|| json!({ "name": **name, "pid": origin.pid, "command": origin.command, "verdicts": verdicts }))
}

fn unfinished(process: &Unfinished) -> Value {
    let census = process
        .census
        .iter()
        .map(|alive| at(&alive.stack, json!({ "kind": alive.kind, "count": alive.count, "bytes": alive.bytes })));
    let threads = process.calls.iter().map(|call| at(&call.stack, json!({ "thread": call.thread, "call": call.call })));
    let events = process
        .unset_events
        .iter()
        .map(|unset| at(&unset.stack, json!({ "event": unset.event.to_string(), "waiters": unset.waiters })));
    let last_calls = process.last_calls.iter().map(|last| {
        let own = if last.is_of_call { &*last.stack } else { &Stack::default() };
        let mut entry = at(own, json!({ "thread": last.thread, "call": last.call }));
        entry["after"] = json!((!last.is_of_call && !last.stack.call.is_empty()).then(|| at(&last.stack, json!({}))));
        entry["test"] = json!(last.stack.test);
        entry
    });
    let crash =
        process.crash.as_ref().map(|crash| at(&crash.stack, json!({ "thread": crash.thread, "signal": crash.signal })));
    json!({
        "test": process.test().map(|(test, _)| test),
        "timed_out": process.timed_out,
        "crash": crash,
        "last_calls": last_calls.collect::<Value>(),
        "pid": process.origin.pid,
        "command": process.origin.command,
        "census": census.collect::<Value>(),
        "threads": threads.collect::<Value>(),
        "unset_user_events": events.collect::<Value>(),
    })
}

/// `object` with the fields that say where a call was made.
fn at(stack: &Stack, mut object: Value) -> Value {
    if object["call"].is_null() {
        object["call"] = json!(call(stack));
    }
    object["test"] = json!(stack.test);
    object["location"] = json!(stack.location());
    object["stack"] = json!(stack.frames);
    object
}

pub fn call(stack: &Stack) -> Option<&str> {
    Some(stack.call.as_str()).filter(|call| !call.is_empty())
}
