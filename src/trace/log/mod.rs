//! The `tracing` spans and events, and the log that `CLSAN_LOG` selects from them.

mod callsites;
mod filter;
mod output;
mod subscriber;

use super::event::{DeviceTimes, Event, Found, Signature, Value};
use super::names::Constant;
use crate::lock::{Lock, rank};
use crate::options::Options;
use crate::rules::{Change, Kind, Name, Severity};
use callsites::{Callsites, Shape};
use filter::Filter;
use output::Output;
use rustc_hash::FxHashMap;
use std::fmt::Display;
use subscriber::Printer;
use tracing::field::{self, ValueSet};
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Level, Metadata, Span, metadata};

const fn shape(name: &'static str, level: Level, fields: &'static [&'static str]) -> Shape {
    Shape { name, level, fields }
}

const CALLED: Shape = shape("called", Level::TRACE, &["message"]);
const RETURNED: Shape = shape("returned", Level::DEBUG, &["message", "status", "result"]);
const CREATED: Shape = shape("created", Level::INFO, &["message"]);
const HELD: Shape = shape("held", Level::INFO, &["message"]);
const REVIVED: Shape = shape("revived", Level::INFO, &["message"]);
const DELETED: Shape = shape("deleted", Level::INFO, &["message"]);
const ENQUEUED: Shape = shape("enqueued", Level::TRACE, &["message", "command", "queue", "kernel", "after"]);
const COMPLETED: Shape = shape("completed", Level::TRACE, &["message", "command", "queue"]);
const RAN: Shape = shape("ran", Level::TRACE, &["message", "command", "queue", "nanoseconds"]);
const FINDING_FIELDS: &[&str] = &["message", "rule", "text", "commands"];
const OBJECT_FIELDS: &[&str] = &["object", "parent", "bytes", "label"];

pub struct Log {
    /// Not the global default, which cannot be replaced in a forked child.
    dispatch: Dispatch,
    callsites: Callsites,
    objects: Lock<FxHashMap<Name, Span>, { rank::TRACE }>,
}

type Field<'a> = Option<Box<dyn field::Value + 'a>>;

fn shown<'a>(value: impl Display + 'a) -> Field<'a> {
    Some(Box::new(field::display(value)))
}

fn number<'a>(number: u64) -> Field<'a> {
    Some(Box::new(number))
}

fn list<'a>(items: &[impl ToString]) -> Field<'a> {
    shown(format!("[{}]", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")))
}

/// The program's own text is recorded as a string, which both formats quote and escape.
fn quoted<'a>(text: &str) -> Field<'a> {
    Some(Box::new(text.to_owned()))
}

fn to_field<'a>(value: &Value) -> Field<'a> {
    match *value {
        Value::Object(name) => shown(name),
        Value::Objects(ref names) => list(names),
        Value::Address(0) => shown("NULL"),
        Value::Address(address) => shown(format!("{address:#x}")),
        Value::Number(value) => number(value),
        Value::Signed(number) => Some(Box::new(number)),
        Value::Numbers(numbers) => list(numbers),
        Value::Text(ref text) => quoted(text),
        Value::Named(vocabulary, value) => shown(Constant(vocabulary, value)),
    }
}

fn with_values<T>(site: &Metadata, fields: &[Field], then: impl FnOnce(&ValueSet) -> T) -> T {
    let values: Vec<_> = (0..site.fields().len()).map(|index| fields.get(index)?.as_deref()).collect();
    then(&site.fields().value_set_all(&values))
}

impl Log {
    pub fn open(options: &Options, stderr: fn(&str)) -> Option<Log> {
        let directives = crate::sys::env::var("CLSAN_LOG").unwrap_or_default();
        if directives.is_empty() && options.log_file.is_some() {
            stderr("clsan: log_file is set, but CLSAN_LOG selects nothing; try CLSAN_LOG=debug\n");
        }
        let (filter, complaints) = Filter::parse(&directives.to_string_lossy());
        for complaint in complaints {
            stderr(&format!("clsan: {complaint}\n"));
        }
        if filter.selects_nothing() {
            return None;
        }
        let printer = Printer::new(filter, options.log_format, Output::new(options.log_file.as_deref(), stderr));
        Some(Log { dispatch: Dispatch::new(printer), callsites: Callsites::default(), objects: Lock::default() })
    }

    /// An event in `span`, or else in the current call. Its message is its name.
    fn event<'a>(&self, shape: Shape, kind: Kind, span: Option<Id>, fields: impl IntoIterator<Item = Field<'a>>) {
        let site = self.callsites.get(shape, kind, metadata::Kind::EVENT);
        let fields: Vec<_> = std::iter::once(shown(shape.name)).chain(fields).collect();
        with_values(site, &fields, |values| match span {
            Some(span) => self.dispatch.event(&tracing::Event::new_child_of(span, site, values)),
            None => self.dispatch.event(&tracing::Event::new(site, values)),
        });
    }

    pub fn write(&self, event: &Event) {
        match *event {
            Event::CallBegan { signature, arguments } => self.call_began(signature, arguments),
            Event::CallEnded { signature, status, result } => self.call_ended(signature, status, result),
            Event::Changed(change) => self.changed(change),
            Event::Found(ref found) => self.found(found),
            Event::Ran(DeviceTimes { command, queue, start, end, .. }) => {
                let fields = [number(command), shown(queue), end.checked_sub(start).and_then(number)];
                self.event(RAN, Kind::Queue, None, fields);
            }
            // Every line has been written already.
            Event::Exiting => {}
        }
    }

    fn call_began(&self, signature: &Signature, arguments: &[Value]) {
        let call = shape(signature.name, Level::DEBUG, signature.parameters);
        let site = self.callsites.get(call, signature.subject, metadata::Kind::SPAN);
        let fields: Vec<_> = arguments.iter().map(to_field).collect();
        let span = with_values(site, &fields, |values| self.dispatch.new_span(&Attributes::new(site, values)));
        self.dispatch.enter(&span);
        self.event(CALLED, signature.subject, None, []);
    }

    fn call_ended(&self, signature: &Signature, status: i32, result: Option<&Value>) {
        self.event(RETURNED, signature.subject, None, [to_field(&Value::status(status)), result.and_then(to_field)]);
        if let Some(span) = subscriber::entered_span() {
            self.dispatch.exit(&span);
            self.dispatch.try_close(span);
        }
    }

    fn changed(&self, change: &Change) {
        let span_of = |object| self.objects.lock().get(&object).and_then(Span::id);
        match *change {
            Change::Created { object, parent, bytes, label } => {
                let shape = shape(object.kind.id(), Level::INFO, OBJECT_FIELDS);
                let site = self.callsites.get(shape, object.kind, metadata::Kind::SPAN);
                let bytes = number(bytes).filter(|_| bytes != 0);
                let fields = [shown(object), parent.and_then(shown), bytes, label.and_then(quoted)];
                let span = with_values(site, &fields, |values| {
                    Span::child_of_with(parent.and_then(span_of), site, values, &self.dispatch)
                });
                self.event(CREATED, object.kind, span.id(), []);
                self.objects.lock().insert(object, span);
            }
            // The call itself tells of these.
            Change::Retained { .. } | Change::Released { .. } => {}
            Change::Held { object } => self.event(HELD, object.kind, span_of(object), []),
            Change::Revived { object } => self.event(REVIVED, object.kind, span_of(object), []),
            Change::Deleted { object, .. } => {
                let span = self.objects.lock().remove(&object);
                self.event(DELETED, object.kind, span.as_ref().and_then(Span::id), []);
            }
            Change::Enqueued { command, queue, kernel, after, .. } => {
                let fields = [number(command), shown(queue), kernel.and_then(quoted), list(after)];
                self.event(ENQUEUED, Kind::Queue, None, fields);
            }
            Change::Completed { command, queue } => {
                self.event(COMPLETED, Kind::Queue, None, [number(command), shown(queue)]);
            }
        }
    }

    fn found(&self, found: &Found) {
        let level = match found.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARN,
            Severity::Note | Severity::Off => Level::INFO,
        };
        let fields =
            [shown(found.rule.id()), quoted(found.message), found.unordered.and_then(|commands| list(&commands))];
        self.event(shape("finding", level, FINDING_FIELDS), found.kind, None, fields);
    }
}
