//! `fulmar capture`.

mod pcapng;
mod summary;

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use fulmar_dataplane::MAX_PACKET_LEN;
use fulmar_dataplane::tap::{Fate, Filter};
use nix::unistd::geteuid;

use self::pcapng::Pcapng;
use self::summary::Summary;
use super::interrupt::on_interrupt;
use crate::config::{Config, ConfigArg};
use crate::daemon::Instance;
use crate::daemon::control::Stream;
use crate::daemon::control::capture::{End, Item, Record, Request};
use crate::exit::OrBadInput;

const MAX_SNAP_LEN: u16 = MAX_PACKET_LEN as u16;

/// Capture the packets that a running router or guard handles, each with its verdict
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fulmar capture --verdict drop --count 20\n  \
    fulmar capture --to 2 --reason over_rate,link_full --time 10s --write link2.pcapng\n  \
    fulmar capture --write - | tshark -r - -T fields -e ip.src -e frame.comment\n\n\
    Frames are captured as they arrived. In pcapng the verdict is each frame's comment.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Write pcapng to this file, or with - to standard output [default: print a line for each packet]
    #[arg(long, short, value_name = "FILE")]
    write: Option<PathBuf>,
    /// Replace the file if it exists, or write to another user's pipe
    #[arg(long, requires = "write")]
    force: bool,
    /// Print a JSON object for each packet
    #[arg(long, conflicts_with = "write")]
    json: bool,
    /// Only packets with one of these verdicts. `pass` includes the machine's other traffic
    #[arg(long = "verdict", value_name = "VERDICT", value_delimiter = ',', value_parser = verdict_parser())]
    verdicts: Vec<Fate>,
    /// Only packets with one of these reasons, as `fulmar status` names them
    #[arg(long = "reason", value_name = "REASON", value_delimiter = ',', hide_possible_values = true,
        value_parser = PossibleValuesParser::new(Filter::reason_names()))]
    reasons: Vec<String>,
    /// Only packets that arrived on this link: an interface id, `internal`, or a sibling's IP:PORT
    #[arg(long, value_name = "LINK")]
    from: Option<String>,
    /// Only packets that were routed to this link, whether or not it had room
    #[arg(long, value_name = "LINK")]
    to: Option<String>,
    /// Only frames that arrived on this device
    #[arg(long, short = 'i', value_name = "NAME")]
    device: Option<String>,
    /// Keep only this much of each frame
    #[arg(long, short, value_name = "BYTES", default_value_t = MAX_SNAP_LEN,
        value_parser = value_parser!(u16).range(1..=i64::from(MAX_SNAP_LEN)))]
    snap_len: u16,
    /// Stop after this many packets
    #[arg(long, short = 'n', value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
}

fn verdict_parser() -> impl TypedValueParser<Value = Fate> {
    let named = |name: String| Fate::ALL.into_iter().find(|fate| fate.name() == name).ok_or("it is no verdict");
    PossibleValuesParser::new(Fate::ALL.map(Fate::name)).try_map(named)
}

/// Where the frames go.
trait Sink {
    fn frame(&mut self, record: &Record, bytes: &[u8]) -> io::Result<()>;

    fn end(&mut self, _end: End) -> io::Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()>;
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { config, write, force, json, verdicts, reasons, from, to, device, snap_len, count, time } = args;
    let target = write.as_deref().map(|path| Target::of(path, force)).transpose().or_bad_input()?;
    let (verdicts, reasons) = (verdicts.into_iter().collect(), reasons.into_iter().collect());
    let instance = Instance::existing(&Config::load(&config.config)?)?;
    // A capture that is refused leaves no file, and replaces none.
    let mut stream = Stream::open(&instance, &Request { verdicts, reasons, device, from, to, snap_len, count, time })?;
    let mut sink: Box<dyn Sink> = match target {
        Some(target) => Box::new(Pcapng::new(BufWriter::new(target.open()?), &instance.to_string(), snap_len)?),
        None => Box::new(Summary { out: BufWriter::new(io::stdout()), json }),
    };
    let socket = stream.socket().try_clone()?;
    on_interrupt(move || drop(socket.shutdown(Shutdown::Write)))?;
    eprintln!("Capturing on {instance}");

    let mut captured = 0;
    let end = copy(&mut stream, sink.as_mut(), &mut captured);
    sink.flush().context("cannot write the capture")?;
    let End { missed, lapsed } = end?;
    eprintln!("{captured} packets captured, {missed} missed");
    if missed > 0 {
        eprintln!("They came faster than they were written; narrow the capture, or lower --snap-len.");
    }
    if lapsed {
        eprintln!("The agent was held up for a while, and more packets may have gone by uncounted.");
    }
    Ok(())
}

fn copy(stream: &mut Stream<Request>, sink: &mut dyn Sink, captured: &mut u64) -> anyhow::Result<End> {
    const UNWRITTEN: &str = "cannot write the capture";
    let mut bytes = Vec::new();
    loop {
        if stream.is_drained() {
            sink.flush().context(UNWRITTEN)?;
        }
        let gone = || anyhow!("the agent stopped after {captured} packets; those are whole");
        match stream.receive()?.ok_or_else(gone)? {
            Item::Frame(record) => {
                bytes.resize(record.kept.into(), 0);
                stream.receive_bytes(&mut bytes).map_err(|_| gone())?;
                sink.frame(&record, &bytes).context(UNWRITTEN)?;
                *captured += 1;
            }
            Item::End(end) => return sink.end(end).map(|()| end).context(UNWRITTEN),
        }
    }
}

/// Root, this user, or the one who ran `sudo`. Anybody else may have put a pipe in `/tmp` under a likely name.
fn is_trusted(user: u32) -> bool {
    user == 0 || user == geteuid().as_raw() || std::env::var("SUDO_UID").is_ok_and(|id| id.parse() == Ok(user))
}

/// What `--write` names.
enum Target<'a> {
    Stdout,
    /// A pipe or a device such as `/dev/null`.
    Stream(&'a Path),
    File {
        path: &'a Path,
        exists: bool,
    },
}

impl<'a> Target<'a> {
    fn of(path: &'a Path, force: bool) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            if io::stdout().is_terminal() {
                bail!("pcapng is not for a terminal; pipe it to `tshark -r -`, or name a file");
            }
            return Ok(Self::Stdout);
        }
        if let Ok(stream) = fs::metadata(path)
            && (stream.file_type().is_fifo() || stream.file_type().is_char_device())
        {
            if !force && !is_trusted(stream.uid()) {
                bail!("{} is a pipe or device of another user, who would get the traffic; see --force", path.display());
            }
            return Ok(Self::Stream(path));
        }
        match fs::symlink_metadata(path) {
            Ok(it) if !it.is_file() => bail!("{} is not a plain file", path.display()),
            Ok(_) if !force => bail!("{} exists; replace it with --force", path.display()),
            found => Ok(Self::File { path, exists: found.is_ok() }),
        }
    }

    /// A file is always a new one, so that only this user can read the traffic in it.
    fn open(self) -> anyhow::Result<Box<dyn Write>> {
        let (path, file) = match self {
            Self::Stdout => return Ok(Box::new(io::stdout())),
            Self::Stream(path) => (path, File::options().write(true).open(path)),
            Self::File { path, exists } => {
                let removed = if exists { fs::remove_file(path) } else { Ok(()) };
                (path, removed.and_then(|()| File::options().write(true).create_new(true).mode(0o600).open(path)))
            }
        };
        Ok(Box::new(file.with_context(|| format!("cannot write {}", path.display()))?))
    }
}
