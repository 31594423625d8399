//! The JSON report. Its fields are a contract: add to them, and change none.

use super::{SCHEMA, Sources};
use crate::report::model::{Item, Report, Unfinished};
use crate::report::stacks::Stack;
use crate::rules::Severity;
use serde_json::{Value, json};

pub fn render(report: &Report, sources: &mut Sources) -> String {
    let unused = report.unused_suppressions.iter().map(|unused| json!({ "line": unused.line, "text": unused.text() }));
    pretty(&json!({
        "schema": SCHEMA,
        "incomplete": report.incomplete,
        "summary": {
            "errors": report.count(Severity::Error),
            "warnings": report.count(Severity::Warning),
            "notes": report.count(Severity::Note),
            "suppressed": report.suppressed,
            "skipped_calls": report.skipped_calls,
            "processes": report.processes,
        },
        "findings": report.items.iter().map(|item| finding(item, sources)).collect::<Value>(),
        "unfinished": report.unfinished.iter().map(unfinished).collect::<Value>(),
        "unused_suppressions": unused.collect::<Value>(),
    }))
}

pub fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}

fn finding(item: &Item, sources: &mut Sources) -> Value {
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
        "test": item.test,
        "call": call(&item.blamed.stack),
        "location": item.location(),
        "source": sources.line(item.location()),
        "stack": item.blamed.stack.frames,
        "history": history.collect::<Value>(),
        "one_off": item.one_off,
        "in_baseline": item.in_baseline,
    })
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
    json!({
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
