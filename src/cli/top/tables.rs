//! What is shown, as text. The screen and the snapshot lay out the same tables.

use super::record::SiteKey;
use super::trend::Amount;
use super::watch::{Site, State};
use crate::report::routes::callers_that_differ;
use crate::report::stacks::Stack;
use crate::report::words::{bare_name, counted, visible};
use crate::rules::{Bytes, Severity};
use std::cmp::Reverse;

/// More problems than these would push the tables off the screen.
const MOST_PROBLEMS: usize = 2;

pub struct Table {
    pub title: &'static str,
    /// Said in place of the rows if there are none.
    pub if_empty: &'static str,
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Row {
    pub tone: Tone,
    pub cells: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Quiet,
    Warning,
    Alarm,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Rising sites first, or with a mark those that gained most since.
    Growth,
    Objects,
    Bytes,
}

impl Order {
    pub fn next(self) -> Order {
        match self {
            Order::Growth => Order::Objects,
            Order::Objects => Order::Bytes,
            Order::Bytes => Order::Growth,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Order::Growth => "growth",
            Order::Objects => "objects",
            Order::Bytes => "bytes",
        }
    }
}

impl Table {
    /// The headings, and then a line for each row.
    pub fn lines(&self) -> Vec<String> {
        let headings: Vec<_> = self.columns.iter().map(|&(heading, _)| heading.to_owned()).collect();
        let rows = std::iter::once(&headings).chain(self.rows.iter().map(|row| &row.cells));
        let rows: Vec<Vec<_>> = rows.map(|cells| cells.iter().map(|cell| visible(cell)).collect()).collect();
        let width = |column: usize| rows.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        // One long text must not push the other rows' later columns out of sight.
        let widths: Vec<_> = (0..self.columns.len()).map(|column| width(column).min(60)).collect();
        let line = |cells: &Vec<String>| {
            let padded = cells.iter().zip(&self.columns).zip(&widths).map(|((cell, (_, align)), &width)| match align {
                Align::Left => format!("{cell:<width$}"),
                Align::Right => format!("{cell:>width$}"),
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        rows.iter().map(line).collect()
    }

    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return format!("{}: {}\n", self.title, self.if_empty);
        }
        format!("{}\n{}\n", self.title, self.lines().join("\n"))
    }
}

/// The processes, the totals, and then any problems.
pub fn heading(state: &State) -> Vec<String> {
    let states = [(state.running, "running"), (state.finished, "finished"), (state.gone, "not running")];
    let states = states.into_iter().filter(|&(count, _)| count > 0);
    let processes = match (&state.processes[..], state.running + state.finished + state.gone) {
        (_, 0) => "no process".to_owned(),
        ([only], 1) => format!("{only}, {}", states.map(|(_, word)| word).collect::<String>()),
        (_, all) => {
            let states: Vec<_> = states.map(|(count, word)| format!("{count} {word}")).collect();
            format!("{all} processes: {}", states.join(", "))
        }
    };
    let mut total = Amount::default();
    state.sites.values().for_each(|site| total.add(site.amount));
    let pending = state.queues.values().fold(0u64, |sum, queue| sum.saturating_add(queue.pending));
    let found = |severity| state.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
    let totals = [
        format!("{} ({})", counted(total.count, "object", "objects"), Bytes(total.bytes)),
        counted(pending, "pending command", "pending commands"),
        counted(found(Severity::Error), "error", "errors"),
        counted(found(Severity::Warning), "warning", "warnings"),
    ];
    let mut lines = vec![format!("clsan top: {processes}, at {}", duration(state.seconds)), totals.join(", ")];
    lines.extend(state.problems.iter().take(MOST_PROBLEMS).cloned());
    if state.problems.len() > MOST_PROBLEMS {
        lines.push(format!("and {} more such problems", state.problems.len() - MOST_PROBLEMS));
    }
    lines.iter().map(|line| visible(line)).collect()
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        _ => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// The sites to show. One that had objects at the mark stays, however long it has had none.
pub fn sorted(state: &State, mark: Option<&State>, order: Order) -> Vec<(SiteKey, Site)> {
    let is_shown = |site: &Site| site.amount.count > 0 || state.running > 0;
    let shown = state.sites.iter().filter(|(_, site)| is_shown(site));
    let mut sites: Vec<_> = shown.map(|(key, site)| (*key, site.clone())).collect();
    for (key, then) in mark.iter().flat_map(|mark| &mark.sites) {
        if then.amount.count > 0 && !state.sites.get(key).is_some_and(is_shown) {
            let (amount, rate, history) = Default::default();
            sites.push((*key, Site { amount, rate, history, is_rising: false, ..then.clone() }));
        }
    }
    // The highest recent count, so that rows do not swap places with every temporary.
    let peak = |site: &Site| site.history.iter().copied().fold(site.amount.count, u64::max);
    sites.sort_by_key(|(key, site)| {
        let first = match (order, mark) {
            (Order::Growth, Some(mark)) => change(site.amount.count, at_mark(mark, key).count),
            (Order::Growth, None) => site.is_rising.into(),
            (Order::Objects, _) => 0,
            (Order::Bytes, _) => site.amount.bytes.into(),
        };
        (Reverse(first), Reverse(peak(site)), *key)
    });
    sites
}

fn at_mark(mark: &State, key: &SiteKey) -> Amount {
    mark.sites.get(key).map(|site| site.amount).unwrap_or_default()
}

/// In few columns the places matter more than the histories.
pub fn sites(sites: &[(SiteKey, Site)], mark: Option<&State>, is_narrow: bool) -> Table {
    use Align::{Left, Right};
    let changes = if mark.is_some() { "SINCE MARK" } else { "PER SECOND" };
    let columns =
        [("KIND", Left), ("OBJECTS", Right), ("BYTES", Right), (changes, Right), ("", Right), ("TREND", Left)];
    let callers = callers_that_differ(sites.iter().map(|(_, site)| ((site.kind, site.stack.place()), &*site.stack)));
    let row = |((key, site), callers): (&(SiteKey, Site), String)| {
        let (count, bytes) = match mark.map(|mark| at_mark(mark, key)) {
            Some(then) => (signed(change(site.amount.count, then.count)), change(site.amount.bytes, then.bytes)),
            None => (signed_rate(site.rate.count), site.rate.bytes as i128),
        };
        let size = if site.amount.bytes == 0 { String::new() } else { Bytes(site.amount.bytes).to_string() };
        let rising = if site.is_rising { "rising" } else { "" };
        let trend = if is_narrow { rising.to_owned() } else { format!("{} {rising}", sparkline(&site.history)) };
        let (kind, objects) = (site.kind.id().to_owned(), site.amount.count.to_string());
        let tone = match site.amount.count {
            _ if site.is_rising => Tone::Alarm,
            0 => Tone::Quiet,
            _ => Tone::Plain,
        };
        Row {
            tone,
            cells: vec![kind, objects, size, count, signed_bytes(bytes), trend, creator(&site.stack, &callers)],
        }
    };
    let columns = columns.into_iter().chain([("CREATED AT", Left)]).collect();
    Table {
        title: "Objects by creation site",
        if_empty: "none",
        columns,
        rows: sites.iter().zip(callers).map(row).collect(),
    }
}

pub fn queues(state: &State, mark: Option<&State>) -> Table {
    use Align::{Left, Right};
    let mut queues: Vec<_> = state.queues.iter().collect();
    queues.sort_by_key(|(_, queue)| Reverse(queue.pending));
    let mut rows = Vec::new();
    for (key @ (_, name), queue) in queues {
        let name = if state.processes.len() > 1 { format!("{name} of {}", queue.pid) } else { name.to_string() };
        let mut cells = vec![name, queue.pending.to_string()];
        if let Some(mark) = mark {
            cells.push(signed(change(queue.pending, mark.queues.get(key).map_or(0, |then| then.pending))));
        }
        cells.push(creator(&queue.stack, ""));
        rows.push(Row { tone: if queue.pending == 0 { Tone::Quiet } else { Tone::Plain }, cells });
    }
    let mut columns = vec![("QUEUE", Left), ("PENDING", Right)];
    columns.extend(mark.map(|_| ("SINCE MARK", Right)));
    columns.push(("CREATED AT", Left));
    Table { title: "Commands that nobody has waited for", if_empty: "none", columns, rows }
}

pub fn findings(state: &State, mark: Option<&State>) -> Table {
    use Align::{Left, Right};
    let mut findings: Vec<_> = state.findings.iter().enumerate().collect();
    findings.sort_by_key(|&(at, finding)| Reverse((finding.severity, at)));
    let mut rows = Vec::new();
    for (at, finding) in findings {
        let mut cells = vec![format!("{}[{}]", finding.severity.id(), finding.rule.id()), finding.count.to_string()];
        if let Some(mark) = mark {
            cells.push(signed(change(finding.count, mark.findings.get(at).map_or(0, |then| then.count))));
        }
        cells.extend([finding.place.clone(), finding.message.clone()]);
        let tone = match finding.severity {
            Severity::Error => Tone::Alarm,
            Severity::Warning => Tone::Warning,
            Severity::Note | Severity::Off => Tone::Plain,
        };
        rows.push(Row { tone, cells });
    }
    let mut columns = vec![("RULE", Left), ("COUNT", Right)];
    columns.extend(mark.map(|_| ("SINCE MARK", Right)));
    columns.extend([("AT", Left), ("MESSAGE", Left)]);
    let if_empty = if state.running + state.gone > 0 { "none so far; leaks are judged at exit" } else { "none" };
    Table { title: "Findings", if_empty, columns, rows }
}

/// "app.c:40 in load < draw < main", or with the `callers` that tell apart the users of one helper.
fn creator(stack: &Stack, callers: &str) -> String {
    if !callers.is_empty() {
        return stack.named_place() + callers;
    }
    let with_lines = stack.own_frames().take_while(|frame| frame.line.is_some());
    let functions: Vec<_> = with_lines.filter_map(|frame| frame.function.as_deref().map(bare_name)).take(3).collect();
    if functions.is_empty() { stack.route() } else { format!("{} in {}", stack.route(), functions.join(" < ")) }
}

fn change(now: u64, then: u64) -> i128 {
    i128::from(now) - i128::from(then)
}

fn signed(number: i128) -> String {
    if number == 0 { String::new() } else { format!("{number:+}") }
}

fn signed_rate(rate: f64) -> String {
    match rate.abs() {
        ..0.005 => String::new(),
        ..0.1 => format!("{rate:+.2}"),
        ..100.0 => format!("{rate:+.1}"),
        _ => format!("{rate:+.0}"),
    }
}

fn signed_bytes(bytes: i128) -> String {
    let size = Bytes(bytes.unsigned_abs().try_into().unwrap_or(u64::MAX));
    match bytes {
        0 => String::new(),
        1.. => format!("+{size}"),
        _ => format!("-{size}"),
    }
}

/// From the lowest count to the highest, so that a rise shows on top of any base.
fn sparkline(counts: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let lowest = counts.iter().copied().min().unwrap_or(0);
    let range = counts.iter().map(|count| count - lowest).max().unwrap_or(0).max(BARS.len() as u64 - 1);
    let bar = |count: &u64| BARS[(u128::from(count - lowest) * (BARS.len() as u128 - 1) / u128::from(range)) as usize];
    counts.iter().map(bar).collect()
}
