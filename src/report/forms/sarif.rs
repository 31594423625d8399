//! SARIF 2.1.0, for code scanning in a forge and for editors.

use super::{Sources, WithField, streamed};
use crate::report::fingerprint;
use crate::report::model::{Item, Report, Told};
use crate::report::words::{file_name, relative};
use crate::report::wrappers::Wrappers;
use crate::rules::Rule;
use crate::stack::symbols::Frame;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";

pub fn write(out: &mut dyn Write, report: &Report, wrappers: &Wrappers, sources: &mut Sources) -> io::Result<()> {
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.id(),
            "shortDescription": { "text": rule.summary() },
            "fullDescription": { "text": format!("{}.", rule.summary()) },
            "help": { "text": rule.help() },
            "defaultConfiguration": { "level": rule.default_severity().id() },
        })
    });
    let (mut checkout, mut occurrences) = (Checkout::default(), FxHashMap::<u64, u32>::default());
    let results = report.items.iter().map(|item| {
        let mut result = checkout.result(item);
        // The text of the line tells apart two findings in one function.
        let hash =
            fnv1a(&(fingerprint::version_1(item, wrappers) + &sources.line(item.location()).unwrap_or_default()));
        let occurrence = occurrences.entry(hash).and_modify(|count| *count += 1).or_insert(1);
        // GitHub follows an alert by the second alone.
        result["partialFingerprints"] = json!({
            "clsan/v1": format!("{hash:016x}"),
            "primaryLocationLineHash": format!("{hash:016x}:{occurrence}"),
        });
        if report.has_baseline {
            result["baselineState"] = json!(if item.in_baseline { "unchanged" } else { "new" });
        }
        result
    });
    let remarks = [("error", &report.incomplete), ("warning", &report.weakened), ("note", &report.advice)];
    let remarks = remarks
        .into_iter()
        .flat_map(|(level, texts)| texts.iter().map(move |text| json!({ "level": level, "message": message(text) })));
    let mut run = json!({
        "tool": { "driver": { "name": "clsan", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() } },
        "invocations": [{
            // GitHub refuses the whole file otherwise, with the findings that there are.
            "executionSuccessful": true,
            "toolExecutionNotifications": remarks.collect::<Value>(),
            "properties": { "incomplete": !report.incomplete.is_empty() },
        }],
    });
    if let Ok(here) = std::env::current_dir() {
        let uri = format!("file://{}/", percent_encoded(here.to_string_lossy().trim_end_matches('/')));
        run["originalUriBaseIds"] = json!({ ROOT: { "uri": uri } });
    }
    let runs = [WithField(run, "results", streamed(results))];
    serde_json::to_writer(&mut *out, &WithField(json!({ "$schema": SCHEMA, "version": "2.1.0" }), "runs", runs))?;
    writeln!(out)
}

/// Forges match files by their path from the checkout, which is taken to be the working directory.
#[derive(Default)]
struct Checkout {
    paths: FxHashMap<String, Option<String>>,
}

impl Checkout {
    fn result(&mut self, item: &Item) -> Value {
        // The schema wants them unique.
        let mut seen = FxHashSet::default();
        let stacks = item.steps().filter(|step| !step.stack.frames.is_empty()).map(|step| self.stack(step));
        let stacks: Value = stacks.filter(|stack| seen.insert(stack.to_string())).collect();
        let primary = self.primary_location(item);
        let related = item.story.iter().enumerate().filter_map(|(id, step)| {
            let mut location = self.location(step.stack.location()?);
            (location["id"], location["message"]) = (json!(id), message(&step.sentence()));
            Some(location)
        });
        let test = item.test.as_ref().map_or_else(String::new, |test| format!(" (in test {test})"));
        let remarks = item.whereabouts().into_iter().chain(item.rise.clone());
        let remarks = remarks.chain(item.injected.first().map(|first| format!("after a failed {}", first.describe())));
        let remarks: String = remarks.map(|remark| format!("; {remark}")).collect();
        let mut result = json!({
            "ruleId": item.rule.id(),
            "ruleIndex": item.rule as usize,
            "level": item.severity.id(),
            "message": message(&format!("{}{remarks}{test}", item.message)),
            "occurrenceCount": item.count.max(1),
            "locations": [primary],
            "properties": { "kind": item.kind, "test": item.test },
        });
        (result["relatedLocations"], result["stacks"]) = (related.collect(), stacks);
        result
    }

    /// GitHub refuses a result without a file and a line, and can show only those of the checkout.
    fn primary_location(&mut self, item: &Item) -> Value {
        let callers = item.blamed.stack.frames.iter().zip(&item.blamed.stack.is_wrapper);
        let callers = callers.filter(|(_, is_wrapper)| !**is_wrapper).map(|(frame, _)| frame);
        let mut candidates = item.location().into_iter().chain(callers);
        let inside = candidates.find(|frame| frame.file.as_ref().is_some_and(|file| self.path_of(file).is_some()));
        let mut location = match inside.or(item.location()) {
            Some(frame) => self.location(frame),
            None => {
                let program = item.origin.command.first().map_or("", |program| file_name(program));
                json!({ "physicalLocation": { "artifactLocation": binary(program) } })
            }
        };
        if location["physicalLocation"]["region"].is_null() {
            location["physicalLocation"]["region"] = json!({ "startLine": 1 });
        }
        location
    }

    fn stack(&mut self, step: &Told) -> Value {
        let frame = |frame: &Frame| {
            let mut entry = json!({ "module": frame.module });
            entry["location"] = self.location(frame);
            entry
        };
        let mut stack = json!({ "message": message(&step.sentence()) });
        stack["frames"] = step.stack.frames.iter().map(frame).collect();
        stack
    }

    fn location(&mut self, frame: &Frame) -> Value {
        let mut physical = match (&frame.file, frame.line) {
            (Some(file), Some(line @ 1..)) => {
                json!({ "artifactLocation": self.artifact(file), "region": { "startLine": line } })
            }
            _ => json!({ "artifactLocation": binary(&frame.module) }),
        };
        if frame.line.is_none() {
            physical["address"] = json!({ "relativeAddress": frame.offset });
        }
        let function = frame.function.iter().map(|name| json!({ "fullyQualifiedName": name, "kind": "function" }));
        let mut location = json!({});
        (location["physicalLocation"], location["logicalLocations"]) = (physical, function.collect());
        location
    }

    fn artifact(&mut self, file: &str) -> Value {
        match self.path_of(file) {
            Some(path) => json!({ "uri": percent_encoded(path), "uriBaseId": ROOT }),
            None => json!({ "uri": format!("file://{}", percent_encoded(file)) }),
        }
    }

    /// A compiler names a file by the way that the shell took to it, which may pass a link to the checkout.
    fn path_of(&mut self, file: &str) -> Option<&str> {
        let find = || {
            let path = Path::new(file);
            if path.is_relative() {
                return Some(file.to_owned());
            }
            let folders: Vec<_> = path.ancestors().skip(1).collect();
            let through_links = folders
                .iter()
                .rev()
                .filter_map(|folder| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?)));
            let mut spellings = std::iter::once(path.to_owned()).chain(through_links);
            spellings.find_map(|spelling| relative(spelling.to_str()?).map(str::to_owned))
        };
        self.paths.entry(file.to_owned()).or_insert_with(find).as_deref()
    }
}

fn binary(name: &str) -> Value {
    json!({ "uri": percent_encoded(if name.is_empty() { "unknown" } else { name }) })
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
