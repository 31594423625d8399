//! SARIF 2.1.0, for code scanning in a forge and for editors.

use super::Sources;
use super::json::pretty;
use crate::report::baseline::fingerprint;
use crate::report::model::{Item, Report, Told};
use crate::report::words::relative;
use crate::report::wrappers::Wrappers;
use crate::rules::Rule;
use crate::stack::symbols::Frame;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";

pub fn render(report: &Report, wrappers: &Wrappers, sources: &mut Sources) -> String {
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.id(),
            "shortDescription": { "text": rule.summary() },
            "fullDescription": { "text": format!("{}.", rule.summary()) },
            "help": { "text": rule.help() },
            "defaultConfiguration": { "level": rule.default_severity().id() },
        })
    });
    let results = report.items.iter().map(|item| {
        let mut result = result(item);
        // The text of the line tells apart two findings in one function.
        let identity = fingerprint(item, wrappers) + &sources.line(item.location()).unwrap_or_default();
        result["partialFingerprints"] = json!({ "clsan/v1": format!("{:016x}", fnv1a(&identity)) });
        if report.has_baseline {
            result["baselineState"] = json!(if item.in_baseline { "unchanged" } else { "new" });
        }
        result
    });
    let reasons = report.incomplete.iter().map(|reason| json!({ "level": "error", "message": message(reason) }));
    let mut run = json!({
        "tool": { "driver": { "name": "clsan", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() } },
        "invocations": [{
            "executionSuccessful": report.incomplete.is_empty(),
            "toolExecutionNotifications": reasons.collect::<Value>(),
        }],
        "results": results.collect::<Value>(),
    });
    if let Ok(here) = std::env::current_dir() {
        let uri = format!("file://{}/", percent_encoded(here.to_string_lossy().trim_end_matches('/')));
        run["originalUriBaseIds"] = json!({ ROOT: { "uri": uri } });
    }
    pretty(&json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }))
}

fn result(item: &Item) -> Value {
    // The schema wants them unique.
    let mut seen = FxHashSet::default();
    let stacks = item.steps().filter(|step| !step.stack.frames.is_empty()).map(stack);
    let stacks: Value = stacks.filter(|stack| seen.insert(stack.to_string())).collect();
    let related = item.story.iter().enumerate().filter_map(|(id, step)| {
        let mut location = location(step.stack.location()?);
        (location["id"], location["message"]) = (json!(id), message(&step.sentence()));
        Some(location)
    });
    let test = item.test.as_ref().map_or_else(String::new, |test| format!(" (in test {test})"));
    json!({
        "ruleId": item.rule.id(),
        "ruleIndex": item.rule as usize,
        "level": item.severity.id(),
        "message": message(&format!("{}{test}", item.message)),
        "occurrenceCount": item.count.max(1),
        "locations": item.location().map(location).into_iter().collect::<Value>(),
        "relatedLocations": related.collect::<Value>(),
        "stacks": stacks,
        "properties": { "kind": item.kind, "test": item.test },
    })
}

fn stack(step: &Told) -> Value {
    let frames = step.stack.frames.iter().map(|frame| json!({ "location": location(frame), "module": frame.module }));
    json!({ "message": message(&step.sentence()), "frames": frames.collect::<Value>() })
}

fn location(frame: &Frame) -> Value {
    let mut physical = match (&frame.file, frame.line) {
        (Some(file), Some(line @ 1..)) => {
            json!({ "artifactLocation": artifact(file), "region": { "startLine": line } })
        }
        _ => json!({ "artifactLocation": { "uri": percent_encoded(&frame.module) } }),
    };
    if frame.line.is_none() {
        physical["address"] = json!({ "relativeAddress": frame.offset });
    }
    let function = frame.function.iter().map(|name| json!({ "fullyQualifiedName": name, "kind": "function" }));
    json!({ "physicalLocation": physical, "logicalLocations": function.collect::<Value>() })
}

/// Forges match files by their path from the checkout, which is taken to be the working directory.
fn artifact(file: &str) -> Value {
    match relative(file) {
        None if file.starts_with('/') => json!({ "uri": format!("file://{}", percent_encoded(file)) }),
        path => json!({ "uri": percent_encoded(path.unwrap_or(file)), "uriBaseId": ROOT }),
    }
}

/// Braces would be placeholders, and brackets links.
fn message(text: &str) -> Value {
    let mut plain = text.replace('{', "{{").replace('}', "}}");
    if plain.contains("](") {
        plain = plain.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    }
    json!({ "text": plain })
}

fn percent_encoded(path: &str) -> String {
    let keep = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    path.bytes().map(|byte| if keep(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

/// Written out because it must never change, which the standard hashers do not promise.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
