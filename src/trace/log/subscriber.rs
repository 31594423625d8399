//! A subscriber that prints what `tracing_subscriber::fmt` would, with its field formatters and its clock.
//! The stock registry and layer cannot serve: their thread-locals are gone when C++ destructors release objects.

use super::filter::Filter;
use super::output::Output;
use crate::lock::{Lock, rank};
use crate::options::LogFormat;
use crate::sys::thread;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::fmt::{self, Write};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, JsonFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

thread_local! {
    /// The span that this thread is in, or 0.
    static CURRENT: Cell<u64> = const { Cell::new(0) };
}

/// Not per subscriber, so that a forked child never mistakes an inherited `CURRENT` for a span of its own.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub fn entered_span() -> Option<Id> {
    NonZeroU64::new(CURRENT.get()).map(Id::from_non_zero_u64)
}

struct SpanData {
    name: &'static str,
    fields: String,
    parent: Option<Arc<SpanData>>,
    /// Events inside are selected up to this level, whatever their target.
    selects: LevelFilter,
    /// What was current before this span was entered.
    outer: AtomicU64,
}

pub struct Printer {
    filter: Filter,
    format: LogFormat,
    output: Output,
    spans: Lock<FxHashMap<u64, Arc<SpanData>>, { rank::LEAF }>,
}

impl Printer {
    pub fn new(filter: Filter, format: LogFormat, output: Output) -> Printer {
        Printer { filter, format, output, spans: Lock::default() }
    }

    fn parent(&self, explicit: Option<&Id>, is_contextual: bool) -> Option<Arc<SpanData>> {
        let id = if is_contextual { CURRENT.get() } else { explicit?.into_u64() };
        self.spans.lock().get(&id).cloned()
    }

    fn fields(&self, fields: impl RecordFields) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = match self.format {
            LogFormat::Text => DefaultFields::new().format_fields(Writer::new(&mut text), fields),
            LogFormat::Json => JsonFields::new().format_fields(Writer::new(&mut text), fields),
        };
        text
    }

    /// `scope` goes from the outermost span inwards.
    fn line(&self, event: &Event, scope: &[&SpanData]) -> Result<String, fmt::Error> {
        let (mut time, mut line) = (String::new(), String::new());
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        let (level, target, fields) = (event.metadata().level(), event.metadata().target(), self.fields(event));
        let (pid, tid) = (std::process::id(), thread::id());
        match self.format {
            LogFormat::Text => {
                write!(line, "{time} {level:>5} {pid}/{tid} ")?;
                for span in scope {
                    write!(line, "{}{{{}}}:", span.name, span.fields)?;
                }
                writeln!(line, "{}{target}: {fields}", if scope.is_empty() { "" } else { " " })?;
            }
            LogFormat::Json => {
                write!(line, r#"{{"timestamp":"{time}","level":"{level}","pid":{pid},"tid":{tid},"#)?;
                let span = |span: &&SpanData| format!(r#"{{"name":"{}","fields":{}}}"#, span.name, span.fields);
                let spans = scope.iter().map(span).collect::<Vec<_>>().join(",");
                writeln!(line, r#""target":"{target}","fields":{fields},"spans":[{spans}]}}"#)?;
            }
        }
        Ok(line)
    }
}

struct FieldText<'a> {
    name: &'a str,
    text: Option<String>,
}

impl Visit for FieldText<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == self.name {
            self.text = Some(format!("{value:?}"));
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }
}

impl Subscriber for Printer {
    /// Any span may be the context of a selected event, and any event may lie in a selected span.
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes) -> Id {
        let parent = self.parent(span.parent(), span.is_contextual());
        let own = self.filter.level_inside(span.metadata(), |name| {
            let mut field = FieldText { name, text: None };
            span.record(&mut field);
            field.text
        });
        let selects = parent.as_ref().map_or(own, |parent| parent.selects.max(own));
        let data =
            SpanData { name: span.metadata().name(), fields: self.fields(span), parent, selects, outer: 0.into() };
        let id = NEXT_ID.fetch_add(1, Relaxed);
        self.spans.lock().insert(id, Arc::new(data));
        Id::from_u64(id)
    }

    /// Spans get all their fields at birth.
    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event) {
        let span = self.parent(event.parent(), event.is_contextual());
        let selected_by_span = span.as_ref().is_some_and(|span| span.selects >= *event.metadata().level());
        if selected_by_span || self.filter.selects(event.metadata()) {
            let mut scope: Vec<_> = std::iter::successors(span.as_deref(), |span| span.parent.as_deref()).collect();
            scope.reverse();
            if let Ok(line) = self.line(event, &scope) {
                self.output.write(&line);
            }
        }
    }

    fn enter(&self, id: &Id) {
        if let Some(span) = self.spans.lock().get(&id.into_u64()) {
            span.outer.store(CURRENT.replace(id.into_u64()), Relaxed);
        }
    }

    fn exit(&self, id: &Id) {
        if let Some(span) = self.spans.lock().get(&id.into_u64()) {
            CURRENT.set(span.outer.load(Relaxed));
        }
    }

    /// Span handles are never cloned.
    fn try_close(&self, id: Id) -> bool {
        self.spans.lock().remove(&id.into_u64()).is_some()
    }
}
