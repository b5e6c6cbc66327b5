//! `fulmar manual`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

const SECTION: &str = "8";
/// What the first page says beyond `--help`.
const APPENDIX: &str = include_str!("manual.roff");

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sudo fulmar manual /usr/local/share/man/man8")]
pub struct Args {
    /// Where to write them. It is made if it is missing, and older pages are replaced
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut fulmar = crate::Cli::command().disable_help_subcommand(true);
    fulmar.build();
    std::fs::create_dir_all(&args.folder)
        .and_then(|()| write_pages(&fulmar, None, &args.folder))
        .with_context(|| format!("cannot write the pages into {}", args.folder.display()))
}

fn write_pages(command: &Command, parent: Option<&str>, folder: &Path) -> io::Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    let mut page = Vec::new();
    render(command, name, parent, &mut page)?;
    std::fs::write(folder.join(format!("{name}.{SECTION}")), page)?;
    let mut visible = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    visible.try_for_each(|subcommand| write_pages(subcommand, Some(name), folder))
}

fn render(command: &Command, name: &str, parent: Option<&str>, page: &mut dyn Write) -> io::Result<()> {
    // The library leaves an empty date unquoted, which shifts the title's other fields.
    let man = Man::new(command.clone()).title(name.to_uppercase()).section(SECTION).date("\"\"");
    let man = man.source(concat!("fulmar ", env!("CARGO_PKG_VERSION"))).manual("Fulmar Manual");
    man.render_title(page)?;
    man.render_name_section(page)?;
    synopsis(command).to_writer(page)?;
    man.render_description_section(page)?;
    man.render_options_section(page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(page)?;
    }
    if let Some(help) = command.get_after_help() {
        examples_and_notes(&help.to_string()).to_writer(page)?;
    }
    match parent {
        Some(parent) => writeln!(page, ".SH \"SEE ALSO\"\n.BR {parent} ({SECTION})"),
        None => page.write_all(APPENDIX.as_bytes()),
    }
}

/// The usage of `--help`. The library's own synopsis leaves out the options' values.
fn synopsis(command: &Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SYNOPSIS"]);
    for form in command.clone().render_usage().to_string().trim_start_matches("Usage:").lines() {
        roff.text([roman(form.trim())]).control("br", []);
    }
    roff
}

/// Sets the text that follows the options in `--help`, where indented lines are to be kept as they are.
fn examples_and_notes(help: &str) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    for line in help.lines().filter(|line| !matches!(*line, "Example:" | "Examples:")) {
        match line.strip_prefix("  ") {
            Some(verbatim) => roff.control("nf", []).text([roman(verbatim)]).control("fi", []),
            None if line.is_empty() => roff.control("PP", []),
            None => roff.text([roman(line)]),
        };
    }
    roff
}
