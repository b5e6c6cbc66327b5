//! The full-screen view. It outlasts the agent, and goes on with the next one.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use ratatui::{DefaultTerminal, Frame};

use super::page::{self, Page, Tone};
use crate::commands::interrupt::on_interrupt;
use crate::daemon::Instance;
use crate::daemon::control::Stream;
use crate::daemon::control::top::{Reading, Request};

const KEY_WAIT: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);
const SIDESTEP: u16 = 8;

enum News {
    Reading(Reading),
    /// Why there is none.
    Lost(String),
    Interrupted,
}

#[derive(Default)]
struct View {
    agent: String,
    time: String,
    page: Page,
    paused: bool,
    /// The first line and column that show.
    top: u16,
    left: u16,
    /// How many lines show.
    height: u16,
}

pub fn run(instance: Instance, request: Request, stream: Stream<Request>) -> anyhow::Result<()> {
    let (sender, news) = mpsc::sync_channel(4);
    let interrupted = sender.clone();
    on_interrupt(move || drop(interrupted.send(News::Interrupted)))?;
    let view = View { agent: instance.to_string(), ..View::default() };
    thread::Builder::new().name("readings".into()).spawn(move || follow(&instance, request, stream, &sender))?;

    let outcome = ratatui::try_init().and_then(|mut terminal| view.show(&mut terminal, &news));
    let restored = ratatui::try_restore();
    outcome.and(restored).context("cannot use this terminal; try --count 1")
}

/// Ends when nobody takes the news.
fn follow(instance: &Instance, request: Request, stream: Stream<Request>, sender: &SyncSender<News>) {
    let mut stream = Ok(stream);
    loop {
        let reading = stream.and_then(|mut stream| Ok((stream.receive()?.context("the agent has stopped")?, stream)));
        let (news, alive) = match reading {
            Ok((reading, stream)) => (News::Reading(reading), Some(stream)),
            Err(error) => (News::Lost(format!("Waiting: {error:#}")), None),
        };
        if sender.send(news).is_err() {
            return;
        }
        stream = alive.map(Ok).unwrap_or_else(|| {
            thread::sleep(RETRY);
            Stream::open(instance, &request)
        });
    }
}

impl View {
    fn show(mut self, terminal: &mut DefaultTerminal, news: &Receiver<News>) -> io::Result<()> {
        let mut has_changed = true;
        loop {
            if has_changed {
                terminal.draw(|frame| self.draw(frame))?;
            }
            has_changed = event::poll(KEY_WAIT)?;
            if has_changed
                && let Event::Key(key) = event::read()?
                && key.kind == KeyEventKind::Press
                && !self.press(key)
            {
                return Ok(());
            }
            for news in news.try_iter() {
                (self.time, self.page) = match news {
                    News::Interrupted => return Ok(()),
                    _ if self.paused => continue,
                    News::Reading(reading) => (reading.time.clone(), page::lay_out(&reading)),
                    News::Lost(why) => (String::new(), vec![(Tone::Plain, String::new()), (Tone::Trouble, why)]),
                };
                has_changed = true;
            }
        }
    }

    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char(' ') => self.paused = !self.paused,
            KeyCode::Up | KeyCode::Char('k') => self.top = self.top.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.top = self.top.saturating_add(1),
            KeyCode::PageUp => self.top = self.top.saturating_sub(self.height),
            KeyCode::PageDown => self.top = self.top.saturating_add(self.height),
            KeyCode::Home => self.top = 0,
            KeyCode::End => self.top = u16::MAX,
            KeyCode::Left | KeyCode::Char('h') => self.left = self.left.saturating_sub(SIDESTEP),
            KeyCode::Right | KeyCode::Char('l') => self.left = self.left.saturating_add(SIDESTEP),
            _ => {}
        }
        true
    }

    fn draw(&mut self, frame: &mut Frame) {
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [head, body, foot] = Layout::vertical(rows).areas(frame.area());
        let excess = |len: usize, room: u16| u16::try_from(len).unwrap_or(u16::MAX).saturating_sub(room);
        let last_top = excess(self.page.len(), body.height);
        let last_left = excess(self.page.iter().map(|(_, text)| text.len()).max().unwrap_or(0), body.width);
        (self.top, self.left, self.height) = (self.top.min(last_top), self.left.min(last_left), body.height);

        let paused = if self.paused { "  PAUSED" } else { "" };
        let title = format!("{}  {}{paused}", self.agent, self.time);
        frame.render_widget(Line::styled(title, style(Tone::Title)), head);
        let lines = Vec::from_iter(self.page.iter().map(|(tone, text)| Line::styled(text.as_str(), style(*tone))));
        frame.render_widget(Paragraph::new(lines).scroll((self.top, self.left)), body);
        let below = if self.top < last_top { format!("  ({} more lines)", last_top - self.top) } else { String::new() };
        frame.render_widget(
            Line::styled(format!("q quit  space pause  arrows scroll{below}"), Style::new().dim()),
            foot,
        );
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Title => Style::new().bold(),
        Tone::Header => Style::new().reversed(),
        Tone::Trouble => Style::new().red(),
    }
}
