//! What a check says, and how that is shown.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use serde::Serialize;

/// The checks, in the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// It takes the programs, and has what the roles use
    Kernel,
    /// This process has what the agent needs, and may lock enough memory
    Capabilities,
    /// It is synchronised, and fast to read
    Clock,
    /// It runs, and has taken up its files
    Agent,
    /// Each device exists and has a carrier
    Driver,
    /// Whether XDP runs in the driver, and if not, why
    Mode,
    /// A veth's other end takes redirected frames
    Peer,
    /// Devices carry what the topology promises, and XDP what the devices carry
    Mtu,
    /// None hides packets or tags from XDP
    Offloads,
    /// They suit the workers and the links' rates
    Queues,
    /// Links have a rate that their devices reach, and room for the tc filter
    Admission,
    /// Each link has its address, a route, and a next hop that answers
    Neighbours,
    /// What the drivers and the router drop while this watches
    Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// It may be just what the admin wants.
    Note,
    /// The check could not be made.
    Unknown,
    /// It works, but more slowly or less safely than it could.
    Warning,
    /// The agent will not start, or packets will be lost.
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: Check,
    pub level: Level,
    /// The device, link or part of the machine that it is about.
    pub subject: String,
    pub text: String,
    pub fix: Option<String>,
    /// A shell command that carries out the fix, where one is safe to name.
    pub command: Option<String>,
}

/// One check of one subject.
#[derive(Clone, Copy)]
pub struct About<'a>(pub Check, pub &'a str);

impl About<'_> {
    pub fn ok(self, text: impl Display) -> Finding {
        let (check, subject, text) = (self.0, self.1.to_owned(), text.to_string());
        Finding { check, level: Level::Ok, subject, text, fix: None, command: None }
    }

    /// Whatever is not in order comes with what to do about it.
    pub fn at(self, level: Level, text: impl Display, fix: impl Display) -> Finding {
        Finding { level, fix: Some(fix.to_string()), ..self.ok(text) }
    }

    pub fn note(self, text: impl Display, fix: impl Display) -> Finding {
        self.at(Level::Note, text, fix)
    }

    pub fn unknown(self, text: impl Display, fix: impl Display) -> Finding {
        self.at(Level::Unknown, text, fix)
    }

    pub fn warning(self, text: impl Display, fix: impl Display) -> Finding {
        self.at(Level::Warning, text, fix)
    }

    pub fn error(self, text: impl Display, fix: impl Display) -> Finding {
        self.at(Level::Error, text, fix)
    }
}

impl Finding {
    pub fn with(self, command: impl Into<Option<String>>) -> Self {
        Self { command: command.into(), ..self }
    }
}

/// A word of a shell command. The kernel allows nearly anything in a device's name.
pub fn quoted(word: &str) -> String {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./=@".contains(letter);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `1 queue`, `2 queues`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Prints a line for each finding, with its fix below it. Colours are left out unless that goes to a terminal.
pub fn print(findings: &[Finding]) -> io::Result<()> {
    const INDENT: usize = "warning  capabilities  ".len();
    let mut out = anstream::stdout().lock();
    for finding in findings {
        let (style, level) = match finding.level {
            Level::Ok => (AnsiColor::Green.on_default(), "ok"),
            Level::Note => (Style::new(), "note"),
            Level::Unknown => (AnsiColor::Cyan.on_default(), "unknown"),
            Level::Warning => (AnsiColor::Yellow.on_default().bold(), "warning"),
            Level::Error => (AnsiColor::Red.on_default().bold(), "error"),
        };
        let check = finding.check.to_possible_value().unwrap_or_else(|| "".into());
        let (check, subject, text) = (check.get_name(), printable(&finding.subject), printable(&finding.text));
        writeln!(out, "{style}{level:7}{style:#}  {check:12}  {subject}: {text}")?;
        for (mark, advice) in [("fix:", &finding.fix), ("run:", &finding.command)] {
            if let Some(advice) = advice {
                writeln!(out, "{:INDENT$}  {mark} {}", "", printable(advice))?;
            }
        }
    }
    Ok(())
}

/// Names come from devices, drivers and other people's programs, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
