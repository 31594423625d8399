//! The directives of `CLSAN_LOG`. `EnvFilter` keeps the entered spans in a thread-local that panics in late
//! destructors, so plain directives go to `Targets` and those about spans are matched here.

use super::callsites::target;
use crate::rules::Kind;
use tracing::Metadata;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

#[derive(Default)]
pub struct Filter {
    targets: Targets,
    spans: Vec<SpanDirective>,
}

/// `target[name{field=value,field}]=level` turns on everything inside the spans that match.
struct SpanDirective {
    target: String,
    name: String,
    fields: Vec<(String, Option<String>)>,
    level: LevelFilter,
}

fn parse_level(text: &str) -> Result<LevelFilter, String> {
    text.parse().map_err(|_| "the level must be off, error, warn, info, debug or trace".to_owned())
}

fn parse_target(text: &str) -> Result<String, String> {
    let prefix = text.replace('-', "_");
    let all = Kind::ALL.map(target);
    match all.iter().any(|target| target.starts_with(&prefix)) {
        true => Ok(prefix),
        false => Err(format!("it is no level, and the targets are {}", all.join(", "))),
    }
}

impl Filter {
    /// Gives a complaint for each directive that is left out.
    pub fn parse(text: &str) -> (Filter, Vec<String>) {
        let (mut filter, mut complaints, mut in_brackets) = (Filter::default(), Vec::new(), false);
        let is_separator = |character| {
            in_brackets = character == '[' || in_brackets && character != ']';
            character == ',' && !in_brackets
        };
        for directive in text.split(is_separator).map(str::trim).filter(|directive| !directive.is_empty()) {
            if let Err(why) = filter.add(directive) {
                complaints.push(format!("ignoring {directive:?} in CLSAN_LOG: {why}"));
            }
        }
        (filter, complaints)
    }

    fn add(&mut self, directive: &str) -> Result<(), String> {
        if let Some((target, rest)) = directive.split_once('[') {
            self.spans.push(SpanDirective::parse(target, rest)?);
            return Ok(());
        }
        let targets = self.targets.clone();
        self.targets = match (directive.split_once('='), parse_level(directive)) {
            (Some((target, level)), _) => targets.with_target(parse_target(target)?, parse_level(level)?),
            (None, Ok(level)) => targets.with_default(level),
            (None, Err(_)) => targets.with_target(parse_target(directive)?, LevelFilter::TRACE),
        };
        Ok(())
    }

    pub fn selects_nothing(&self) -> bool {
        let targets = self.targets.iter().map(|(_, level)| level).chain(self.targets.default_level());
        targets.chain(self.spans.iter().map(|span| span.level)).all(|level| level == LevelFilter::OFF)
    }

    pub fn selects(&self, event: &Metadata) -> bool {
        self.targets.would_enable(event.target(), event.level())
    }

    /// The level up to which everything inside a span is selected. `value_of` gives a field as text.
    pub fn level_inside(&self, span: &Metadata, value_of: impl Fn(&str) -> Option<String>) -> LevelFilter {
        let matching = self.spans.iter().filter(|directive| {
            span.target().starts_with(&directive.target)
                && (directive.name.is_empty() || directive.name == span.name())
                && directive.fields.iter().all(|(field, wanted)| {
                    value_of(field).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| *wanted == value))
                })
        });
        matching.map(|directive| directive.level).max().unwrap_or(LevelFilter::OFF)
    }
}

impl SpanDirective {
    fn parse(target: &str, after_bracket: &str) -> Result<SpanDirective, String> {
        const SHAPE: &str = "expected TARGET[SPAN{FIELD=VALUE}]=LEVEL";
        let (span, level) = after_bracket.rsplit_once(']').ok_or(SHAPE)?;
        let level = match level {
            "" => LevelFilter::TRACE,
            _ => parse_level(level.strip_prefix('=').ok_or(SHAPE)?)?,
        };
        let (name, fields) = match span.split_once('{') {
            Some((name, fields)) => (name, fields.strip_suffix('}').ok_or(SHAPE)?),
            None => (span, ""),
        };
        let fields = fields.split(',').map(str::trim).filter(|field| !field.is_empty());
        let fields = fields.map(|field| match field.split_once('=') {
            Some((field, value)) => (field.to_owned(), Some(value.trim_matches('"').to_owned())),
            None => (field.to_owned(), None),
        });
        Ok(SpanDirective { target: parse_target(target)?, name: name.to_owned(), fields: fields.collect(), level })
    }
}
