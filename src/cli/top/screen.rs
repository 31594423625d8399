//! The view in a terminal, and its keys.

use super::record::SiteKey;
use super::tables::{self, Order, Table, Tone};
use super::watch::{Site, State, Watch};
use crate::report::words::{place, visible};
use crate::sys::isolate::Interruption;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use ratatui::{DefaultTerminal, Frame};
use std::io;
use std::time::{Duration, Instant};

const REFRESH: Duration = Duration::from_millis(500);
/// The columns that the histories need.
const WIDE: u16 = 100;
const PAGE: isize = 10;

struct Screen {
    state: State,
    /// Said while there is no record.
    waiting: Option<String>,
    mark: Option<(State, Instant)>,
    order: Order,
    /// The site whose stack is shown.
    selected: Option<SiteKey>,
    has_colour: bool,
}

pub fn show(watch: Watch, has_colour: bool) -> io::Result<()> {
    // A signal must not end the process before the terminal is restored.
    let interruption = Interruption::catch();
    let outcome = ratatui::try_init().and_then(|terminal| run(terminal, watch, has_colour, interruption));
    outcome.and(ratatui::try_restore())
}

fn run(
    mut terminal: DefaultTerminal,
    mut watch: Watch,
    has_colour: bool,
    interruption: Interruption,
) -> io::Result<()> {
    let state = State::default();
    let mut screen = Screen { state, waiting: None, mark: None, order: Order::Growth, selected: None, has_colour };
    while !interruption.has_come() {
        screen.state = watch.state();
        screen.waiting = watch.is_empty().then(|| watch.why_empty());
        let next_refresh = Instant::now() + REFRESH;
        terminal.draw(|frame| screen.draw(frame))?;
        while Instant::now() < next_refresh && event::poll(next_refresh.saturating_duration_since(Instant::now()))? {
            match event::read()? {
                Event::Key(key) if is_quit(key) => return Ok(()),
                Event::Key(key) => screen.press(key.code),
                _ => {}
            }
            terminal.draw(|frame| screen.draw(frame))?;
        }
        watch.refresh();
    }
    Ok(())
}

fn is_quit(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('q') || key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

impl Screen {
    fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char('m') => self.mark = Some((self.state.clone(), Instant::now())),
            KeyCode::Char('c') => self.mark = None,
            KeyCode::Char('s') => self.order = self.order.next(),
            KeyCode::Down | KeyCode::Char('j') => self.move_selection(1),
            KeyCode::Up | KeyCode::Char('k') => self.move_selection(-1),
            KeyCode::PageDown => self.move_selection(PAGE),
            KeyCode::PageUp => self.move_selection(-PAGE),
            KeyCode::Esc => self.selected = None,
            _ => {}
        }
    }

    fn mark(&self) -> Option<&State> {
        self.mark.as_ref().map(|(state, _)| state)
    }

    fn selected_row(&self, sites: &[(SiteKey, Site)]) -> Option<usize> {
        sites.iter().position(|(key, _)| Some(*key) == self.selected)
    }

    fn move_selection(&mut self, rows: isize) {
        let sites = tables::sorted(&self.state, self.mark(), self.order);
        let row = self.selected_row(&sites).map_or(0, |row| row.saturating_add_signed(rows));
        self.selected = sites.get(row).or(sites.last()).map(|(key, _)| *key);
    }

    fn draw(&self, frame: &mut Frame) {
        let [body, keys] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        frame.render_widget(Paragraph::new(self.keys()).style(Style::new().reversed()), keys);
        match &self.waiting {
            Some(why) => {
                frame.render_widget(Paragraph::new(format!("Waiting: {why}.")).wrap(Wrap { trim: true }), body)
            }
            None => frame.render_widget(Paragraph::new(self.lines(body.height.into(), body.width < WIDE)), body),
        }
    }

    fn keys(&self) -> String {
        let mark = match &self.mark {
            Some((_, set)) => format!("c clear the mark of {} ago", tables::duration(set.elapsed().as_secs())),
            None => "m set a mark".to_owned(),
        };
        format!(" q quit   {mark}   s sort: {}   ↑↓ show a stack", self.order.name())
    }

    /// The sites get whatever room the other parts leave.
    fn lines(&self, height: usize, is_narrow: bool) -> Vec<Line<'static>> {
        let heading = tables::heading(&self.state).into_iter().enumerate().map(|(number, text)| match number {
            0 => Line::styled(text, Style::new().bold()),
            1 => Line::raw(text),
            _ => Line::styled(text, self.style(Tone::Warning)),
        });
        let mut lines: Vec<_> = heading.collect();
        let sites = tables::sorted(&self.state, self.mark(), self.order);
        let selected = self.selected_row(&sites);
        let mut below = match selected {
            Some(row) => self.stack(&sites[row].1, height / 4),
            None => self.table(&tables::queues(&self.state, self.mark()), height / 8, None),
        };
        below.extend(self.table(&tables::findings(&self.state, self.mark()), height / 6, None));
        let room = height.saturating_sub(lines.len() + below.len() + 3);
        lines.extend(self.table(&tables::sites(&sites, self.mark(), is_narrow), room, selected));
        lines.extend(below);
        lines
    }

    /// An empty line, the title, the headings, and up to `most_rows` rows, among them the selected one.
    fn table(&self, table: &Table, most_rows: usize, selected: Option<usize>) -> Vec<Line<'static>> {
        let (title, all, most_rows) = (table.title, table.rows.len(), most_rows.max(1));
        let first = selected.map_or(0, |row| (row + 1).saturating_sub(most_rows));
        let title = match all {
            0 => format!("{title}: {}", table.if_empty),
            _ if all > most_rows => format!("{title} ({} to {} of {all})", first + 1, first + most_rows),
            _ => title.to_owned(),
        };
        let mut lines = vec![Line::default(), Line::styled(title, Style::new().bold())];
        if all > 0 {
            let mut texts = table.lines().into_iter();
            lines.extend(texts.next().map(|headings| Line::styled(headings, self.style(Tone::Quiet))));
            for (number, (text, row)) in texts.zip(&table.rows).enumerate().skip(first).take(most_rows) {
                let style = self.style(row.tone);
                lines.push(Line::styled(text, if Some(number) == selected { style.reversed() } else { style }));
            }
        }
        lines
    }

    /// Wrapper frames are left out, unless there are no others.
    fn stack(&self, site: &Site, most_frames: usize) -> Vec<Line<'static>> {
        let stack = &site.stack;
        let title = format!("Created by {} (Esc closes this)", visible(&stack.call));
        let mut lines = vec![Line::default(), Line::styled(title, Style::new().bold())];
        let frames = stack.frames.iter().zip(&stack.is_wrapper);
        let frames = frames.filter(|&(_, &is_wrapper)| !is_wrapper || stack.user_frame().is_none());
        for (frame, _) in frames.take(most_frames.max(1)) {
            let function = frame.function.as_deref().unwrap_or("??");
            lines.push(Line::raw(visible(&format!("  {}  {function}", place(frame)))));
        }
        lines
    }

    fn style(&self, tone: Tone) -> Style {
        let (style, colour) = match tone {
            Tone::Plain => return Style::new(),
            Tone::Quiet => return Style::new().dim(),
            Tone::Warning => (Style::new(), Color::Yellow),
            Tone::Alarm => (Style::new().bold(), Color::Red),
        };
        if self.has_colour { style.fg(colour) } else { style }
    }
}
