//! Where findings go: the process's record, stderr, or both.

use super::{debugger, exit, stderr};
use crate::graph::{Activation, Host};
use crate::lock::{Lock, rank};
use crate::options::{OnError, Options};
use crate::record::cells::Cell;
use crate::record::injection::Injection;
use crate::record::verdicts::ResultsFile;
use crate::record::write::{Cells, RecordFile};
use crate::record::{self, Entry, Fact, Header, Tally};
use crate::report::in_process::Printer;
use crate::report::stacks::Stack;
use crate::rules::{BlockedWait, Finding, Kind, Leak, Picture, Rule, Severity, SiteId, Step};
use crate::sys::thread::without_cancellation;
use crate::trace::Change;
use crate::{guard, stack, trace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Instant, SystemTime};

/// Reading debug information needs more stack than the application's threads may have.
const REPORT_STACK: usize = 8 << 20;
/// The time to the next sample is this fraction of the calls so far, so a run takes few however long it is.
const SAMPLE_SPACING: u64 = 48;
/// The most calls that a thread makes between two looks at the count of all threads' calls.
const CALLS_PER_LOOK: u64 = 256;

pub struct Recorder {
    options: &'static Options,
    header: Header,
    started: Instant,
    file: Option<RecordFile>,
    results: Option<ResultsFile>,
    cells: Lock<Cells, { rank::CELLS }>,
    outlet: Lock<Outlet, { rank::OUTPUT }>,
    /// Taken under a domain's lock, so it is never held for long.
    seen: Lock<FxHashMap<Key, Seen>, { rank::COUNTS }>,
    skipped: Lock<(u64, Option<&'static Cell>), { rank::COUNTS }>,
    /// Those that threads have been allowed before they look again.
    calls: AtomicU64,
    next_sample: AtomicU64,
    /// The record has the sites up to this one.
    pub highest_site: AtomicU32,
}

/// What makes findings repeats of one. A doubtful one must not hide a surer one from the same stack.
type Key = (Rule, Kind, SiteId, [bool; 2]);

struct Seen {
    id: u32,
    count: u64,
    cell: Option<&'static Cell>,
    is_error: bool,
}

#[derive(Default)]
struct Outlet {
    in_file: Described,
    printer: Option<(Printer, Described)>,
    sampled: FxHashMap<(SiteId, Kind), (u64, u64)>,
}

/// The sites and modules that a reader has been given.
#[derive(Default)]
struct Described {
    sites: u32,
    modules: FxHashSet<u32>,
}

impl Described {
    fn catch_up(&mut self, highest: u32) -> Vec<Entry> {
        let mut entries = Vec::new();
        for site in (self.sites + 1..=highest).map(|id| stack::site(SiteId(id))) {
            let new_modules = site.frames.iter().filter(|&&(module, _)| self.modules.insert(module));
            entries.extend(new_modules.map(|&(module, _)| Entry::Module(stack::module(module))));
            entries.push(Entry::Site(site));
        }
        self.sites = self.sites.max(highest);
        entries
    }
}

impl Recorder {
    pub fn new(options: &'static Options) -> Recorder {
        let header = Header {
            format: record::FORMAT.to_owned(),
            version: record::VERSION,
            pid: std::process::id(),
            command: std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            started_millis: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64),
            audit_driver: options.audit_driver,
            counts_checked: true,
        };
        let file = options
            .record
            .as_deref()
            .and_then(|folder| RecordFile::create(folder, options.command_socket.as_deref(), &header, stderr::say));
        if let (None, Some(socket)) = (&file, &options.command_socket) {
            record::unrecorded::announce(socket, &header);
        }
        if !options.quiet || file.is_none() {
            stderr::keep_copy();
        }
        let recorder = Recorder {
            options,
            header,
            started: Instant::now(),
            results: file.as_ref().and_then(|file| ResultsFile::expect(file.path())),
            file,
            cells: Lock::default(),
            outlet: Lock::default(),
            seen: Lock::default(),
            skipped: Lock::default(),
            calls: AtomicU64::new(0),
            next_sample: AtomicU64::new(0),
            highest_site: AtomicU32::new(0),
        };
        let first_cell = recorder.cell();
        recorder.file.as_ref().inspect(|file| file.keep_for_failure(first_cell));
        if options.suppressions.is_some() && recorder.needs_printer() {
            recorder.print(&mut recorder.outlet.lock(), &[]);
        }
        recorder
    }

    /// Findings that cannot be recorded are printed, even if the layer was asked to be quiet.
    fn prints(&self) -> bool {
        !self.options.quiet || self.options.record.is_some() && self.file.as_ref().is_none_or(RecordFile::has_failed)
    }

    /// Only the report knows what is suppressed, and so what counts as an error.
    fn needs_printer(&self) -> bool {
        self.prints()
            || !self.options.stop_at.is_empty()
            || self.options.exitcode.is_some()
            || matches!(self.options.on_error, OnError::Abort | OnError::Trap)
    }

    /// Gives `work` a printer that knows all sites so far.
    fn with_printer<T>(&self, outlet: &mut Outlet, work: impl FnOnce(&mut Printer) -> T) -> T {
        let work = || {
            let (printer, described) = outlet.printer.get_or_insert_with(|| {
                let (mut printer, problems) = Printer::new(self.options, stderr::is_terminal());
                problems.iter().filter(|_| self.prints()).for_each(|problem| stderr::say(problem));
                printer.take(&Entry::Header(self.header.clone()));
                (printer, Described::default())
            });
            for entry in described.catch_up(self.highest_site.load(Relaxed)) {
                printer.take(&entry);
            }
            work(printer)
        };
        without_cancellation(|| stacker::grow(REPORT_STACK, work))
    }

    /// Returns whether the last entry is an error.
    fn print(&self, outlet: &mut Outlet, entries: &[Entry]) -> bool {
        self.with_printer(outlet, |printer| {
            let mut is_error = false;
            for entry in entries {
                let printed = printer.take(entry);
                if self.prints() {
                    stderr::write(&printed.text);
                }
                if let (Entry::Finding { finding, .. }, false) = (entry, printed.text.is_empty()) {
                    debugger::found(self.options, finding.rule, printed.severity > Some(Severity::Note));
                }
                is_error = printed.severity == Some(Severity::Error);
            }
            is_error
        })
    }

    /// A site as a report would show it.
    pub fn stack(&self, site: SiteId) -> Arc<Stack> {
        self.learn_site(site);
        self.with_printer(&mut self.outlet.lock(), |printer| printer.stack(site))
    }

    /// `None` if it would have to wait for another thread.
    pub fn story(&self, heading: &str, steps: &[Step]) -> Option<String> {
        Some(self.with_printer(&mut *self.outlet.try_lock()?, |printer| printer.story(heading, steps)))
    }

    fn append(&self, entries: &[Entry]) {
        self.file.as_ref().inspect(|file| file.append(entries));
    }

    fn emit(&self, entries: &[Entry]) -> bool {
        let mut outlet = self.outlet.lock();
        self.append(entries);
        let mut unwritten = self.file.as_ref().map(RecordFile::take_unwritten).unwrap_or_default();
        unwritten.retain(|entry| matches!(entry, Entry::Finding { .. } | Entry::Weakened(_) | Entry::Advice(_)));
        if !unwritten.is_empty() && outlet.printer.is_none() {
            self.print(&mut outlet, &unwritten);
        }
        // A clean run must not pay for a printer.
        let is_news = |entry: &Entry| !matches!(entry, Entry::Fact(_) | Entry::End);
        let has_news = outlet.printer.is_some() || entries.iter().any(is_news);
        has_news && self.needs_printer() && self.print(&mut outlet, entries)
    }

    #[cold]
    pub fn learn_site(&self, site: SiteId) {
        if self.file.is_some() {
            let mut outlet = self.outlet.lock();
            self.append(&outlet.in_file.catch_up(site.0));
        }
        self.highest_site.fetch_max(site.0, Relaxed);
    }

    /// Tells a finding, or counts it if its call stack has made it before. Returns whether it is an error.
    pub fn report(&self, finding: &Finding) -> bool {
        #[cfg(debug_assertions)]
        assert!(crate::sys::env::var("CLSAN_DEBUG_PANIC").is_none(), "a test asked for it");
        if trace::listening() {
            trace::found(finding);
        }
        let key = (finding.rule, finding.kind, finding.blamed.site, [finding.uncertain, finding.undecided]);
        let mut seen = self.seen.lock();
        let id = seen.len() as u32;
        let earlier = seen.entry(key).or_insert(Seen { id, count: 0, cell: None, is_error: false });
        let is_first = earlier.count == 0;
        earlier.count += finding.count.max(1);
        if !is_first {
            earlier
                .cell
                .get_or_insert_with(|| self.cell())
                .set(Fact::Repeats { finding: earlier.id, count: earlier.count });
            return earlier.is_error;
        }
        drop(seen);
        let is_error = self.emit(&[Entry::Finding { id, millis: self.millis(), finding: finding.clone() }]);
        self.seen.lock().entry(key).and_modify(|seen| seen.is_error = is_error);
        is_error
    }

    pub fn count_skipped(&self) {
        let (count, cell) = &mut *self.skipped.lock();
        *count += 1;
        cell.get_or_insert_with(|| self.cell()).set(Fact::Skipped { count: *count });
    }

    pub fn incomplete(&self, reason: &str) {
        exit::note_incomplete(Some(self.options));
        self.emit(&[Entry::Incomplete(reason.to_owned())]);
    }

    pub fn weakened(&self, how: &str) {
        self.emit(&[Entry::Weakened(how.to_owned())]);
    }

    /// Gives the reader of the report a hint. It must come before [`Recorder::finish`].
    pub fn advise(&self, text: &str) {
        self.emit(&[Entry::Advice(text.to_owned())]);
    }

    /// Neither locks nor allocates, for when checking is turned off.
    pub fn note_incomplete(&self, reason: std::fmt::Arguments) {
        self.file.as_ref().inspect(|file| file.append_incomplete(reason));
    }

    pub fn note_exiting(&self, pending: Vec<Finding>) {
        self.append(&[Entry::Exiting(pending)]);
    }

    pub fn note_injection(&self, step: Injection) {
        self.emit(&[Entry::Injection(step)]);
    }

    /// What the application owns now. A site may have several tallies.
    pub fn owned(&self) -> Vec<Tally> {
        let tally = |fact| if let Fact::Alive(tally) = fact { Some(tally) } else { None };
        self.cells.lock().facts().filter_map(tally).filter(|tally| tally.count > 0).collect()
    }

    /// A conformance suite has written them before it exits.
    pub fn note_verdicts(&self) {
        let verdicts = || self.results.as_ref()?.take(self.header.command.first()?);
        self.append(without_cancellation(verdicts).as_slice());
    }

    pub fn is_of_this_process(&self) -> bool {
        self.header.pid == std::process::id()
    }

    /// Takes a sample if one is due. Returns how many calls the thread may make before it asks again.
    #[cold]
    pub fn sample(&self) -> u64 {
        if self.file.is_none() {
            return u64::MAX;
        }
        let allowed = (self.calls.load(Relaxed) / SAMPLE_SPACING).min(CALLS_PER_LOOK);
        let calls = self.calls.fetch_add(allowed + 1, Relaxed);
        if calls >= self.next_sample.load(Relaxed) {
            self.next_sample.store(calls + calls / SAMPLE_SPACING, Relaxed);
            self.record_tallies();
        }
        allowed
    }

    /// Records the tallies that have changed.
    fn record_tallies(&self) {
        let mut now: FxHashMap<_, (u64, u64)> = FxHashMap::default();
        for tally in self.owned() {
            let (count, bytes) = now.entry((tally.site, tally.kind)).or_default();
            (*count, *bytes) = (*count + tally.count, bytes.wrapping_add(tally.bytes));
        }
        let mut outlet = self.outlet.lock();
        let gone = outlet.sampled.keys().filter(|key| !now.contains_key(key)).map(|key| (key, &(0, 0)));
        let changed = now.iter().filter(|&(key, value)| outlet.sampled.get(key) != Some(value)).chain(gone);
        let mut tallies: Vec<_> =
            changed.map(|(&(site, kind), &(count, bytes))| Tally { site, kind, count, bytes }).collect();
        tallies.sort_unstable_by_key(|tally| (tally.site, tally.kind));
        let sample = (!tallies.is_empty()).then(|| Entry::Sample { millis: self.millis(), tallies });
        self.append(sample.as_slice());
        outlet.sampled = now;
    }

    /// Ends the record. Returns whether the process had an error, if that is needed for its exit status.
    pub fn finish(&self, mut leaks: Vec<Leak>, picture: Picture) -> bool {
        let facts: Vec<_> = self.cells.lock().facts().collect();
        // A worker may be left waiting for its next job.
        BlockedWait::among(&facts).for_each(|wait| _ = self.report(&wait.finding(true)));
        if self.file.is_some() {
            self.record_tallies();
        }
        if trace::listening() {
            leaks.iter().for_each(trace::leaked);
        }
        let facts = self
            .cells
            .lock()
            .facts()
            .filter(|fact| matches!(fact, Fact::Repeats { .. } | Fact::Skipped { .. } | Fact::Checked { .. }))
            .collect::<Vec<_>>();
        leaks.iter_mut().for_each(|leak| leak.handles.truncate(leak.names.len()));
        // No stack need have named the module of a variable. A reader ignores one that it has.
        let modules: FxHashSet<_> = leaks.iter().filter_map(|leak| Some(leak.kept_in?.module)).collect();
        let mut entries: Vec<_> = modules.into_iter().map(|module| Entry::Module(stack::module(module))).collect();
        entries
            .extend(facts.into_iter().map(Entry::Fact).chain(leaks.into_iter().map(Entry::Leak)).chain([Entry::End]));
        self.append(&[Entry::Picture(picture)]);
        let has_errors = self.emit(&entries);
        self.file.as_ref().inspect(|file| file.remove_live_file());
        has_errors
    }
}

impl Host for Recorder {
    fn cell(&self) -> &'static Cell {
        self.cells.lock().take(self.file.as_ref())
    }

    fn free_cell(&self, cell: &'static Cell) {
        self.cells.lock().give_back(cell);
    }

    fn read(&self, pieces: &[Range<usize>]) -> Option<Vec<u8>> {
        crate::sys::memory::read(pieces)
    }

    fn is_unmapped(&self, address: usize) -> bool {
        crate::sys::memory::is_unmapped(address)
    }

    fn is_on_stack(&self, address: usize) -> bool {
        crate::sys::thread::is_on_stack(address)
    }

    fn activation_at(&self, address: usize) -> Option<Activation> {
        crate::sys::unwind::return_address_of(address).map(|(return_address, root)| Activation { return_address, root })
    }

    fn is_whole(&self, site: SiteId) -> bool {
        stack::is_whole(site)
    }

    fn memory_is_gone(&self, range: &Range<usize>) {
        if self.options.guard_host {
            guard::lock().abandon(range);
        }
    }

    fn guards_sources(&self) -> bool {
        self.options.guard_host && !guard::lock().is_off()
    }

    fn watch_frees(&self) {
        super::frees::watch(self);
    }

    fn millis(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn has_reported(&self, rule: Rule, kind: Kind, site: SiteId) -> bool {
        self.seen.lock().contains_key(&(rule, kind, site, [false; 2]))
    }

    fn outdate_pending(&self) {
        self.note_exiting(Vec::new());
    }

    fn changed(&self, change: &Change) {
        trace::changed(change);
        if self.options.guard_host {
            guard::lock().changed(change);
        }
        debugger::changed(self.options, change);
    }
}
