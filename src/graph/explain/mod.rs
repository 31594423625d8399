//! Puts findings into words and pictures: what happened to an object, in order, and what surrounds it.

pub mod picture;

use crate::graph::store::{Flags, Slot, Store};
use crate::rules::{Bytes, Finding, Kind, Picture, Rule, SiteId, Step};

pub fn indefinite(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'e', 'i', 'S']) { "an" } else { "a" })
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn rate(count: u64, millis: u64) -> String {
    match count as f64 * 1000.0 / millis.max(1) as f64 {
        per_second if per_second >= 10.0 => format!("{per_second:.0} a second"),
        per_second => format!("{:.1} a minute", per_second * 60.0),
    }
}

/// A line of a story, which the report follows with " by clFoo" and the stack.
pub fn step(text: impl Into<String>, site: SiteId) -> Step {
    Step { text: text.into(), site }
}

/// A line of a story that has no stack.
pub fn remark(text: impl Into<String>) -> Step {
    step(text, SiteId::NONE)
}

/// `buffer#1`, or `kernel#1 "bump"`.
pub fn title(store: &Store, slot: Slot) -> String {
    let name = store[slot].name();
    store.label(slot).map_or_else(|| name.to_string(), |label| format!("{name} {label:?}"))
}

pub fn creation(store: &Store, slot: Slot) -> Step {
    let object = &store[slot];
    let parent = object.parent.or_else(|| store.resolve(object.related?));
    let size = match parent.filter(|_| object.kind == Kind::SubBuffer) {
        Some(parent) => format!(" ({} of {})", Bytes(object.bytes), title(store, parent)),
        None if object.bytes > 0 => format!(" ({})", Bytes(object.bytes)),
        None => String::new(),
    };
    match object.kind {
        _ if object.has(Flags::UNCOUNTED) => remark(format!("{} was not created by the application", object.name())),
        kind if kind.is_allocation() => step(format!("{}{size} was allocated", object.name()), object.created),
        _ => step(format!("{}{size} was created", title(store, slot)), object.created),
    }
}

/// The creation, then `more`, then the retains and releases.
pub fn story(store: &Store, slot: Slot, more: Option<Step>) -> Vec<Step> {
    let object = &store[slot];
    let mut steps = vec![creation(store, slot)];
    steps.extend(more);
    for (releases, verb) in [(false, "retained"), (true, "released")] {
        steps.extend(object.history.calls(releases).map(|calls| match (calls.site, calls.count) {
            (SiteId::NONE, count) => remark(format!("{verb} {} elsewhere", plural(count, "more time"))),
            (site, 1) => step(verb, site),
            (site, count) => step(format!("{verb} {count} times"), site),
        }));
    }
    if !object.is_owned() {
        let last = match object.kind.is_allocation() {
            true => "and freed",
            false if object.history.is_empty() => "and released",
            false => "and released for the last time",
        };
        steps.push(step(last, object.released));
    }
    steps
}

/// A finding about no object that we know. It blames the call at `site`, which did what `verb` says.
pub fn bare_finding(rule: Rule, kind: Kind, message: String, verb: &str, site: SiteId) -> Finding {
    Finding {
        rule,
        kind,
        message,
        blamed: step(verb, site),
        story: Vec::new(),
        count: 1,
        bytes: 0,
        uncertain: false,
        undecided: false,
        witnesses: Vec::new(),
        surroundings: Picture::default(),
        handle: None,
        unordered: None,
    }
}

/// A finding that is being written.
#[must_use]
pub struct Draft<'a> {
    pub store: &'a Store,
    pub finding: Finding,
    /// The first is the object that the finding is about.
    pub involved: Vec<Slot>,
}

impl Draft<'_> {
    pub fn step(self, step: Step) -> Self {
        self.steps([step])
    }

    pub fn steps(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.finding.story.extend(steps);
        self
    }

    pub fn creation_of(self, slot: Slot) -> Self {
        let creation = creation(self.store, slot);
        self.step(creation)
    }

    pub fn story_of(self, slot: Slot) -> Self {
        self.story_with(slot, None)
    }

    /// The story of `slot`, with one more step after its creation.
    pub fn story_with(self, slot: Slot, more: Option<Step>) -> Self {
        let story = story(self.store, slot, more);
        self.steps(story).involving(slot)
    }

    /// Adds an object to the picture.
    pub fn involving(mut self, slot: Slot) -> Self {
        self.involved.push(slot);
        self
    }

    /// Blames an earlier call in place of the current one.
    pub fn blaming(mut self, site: SiteId) -> Self {
        self.finding.blamed.site = site;
        self
    }

    /// An error is then only a warning.
    pub fn uncertain_if(mut self, is_uncertain: bool) -> Self {
        self.finding.uncertain = is_uncertain;
        self
    }

    /// For a finding that is filed under another kind than its object's.
    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.finding.kind = kind;
        self
    }

    pub fn counting(mut self, count: u64, bytes: u64) -> Self {
        (self.finding.count, self.finding.bytes) = (count, bytes);
        self
    }

    pub fn finish(mut self) -> Finding {
        self.finding.surroundings = picture::around(self.store, &self.involved);
        self.finding
    }
}
