//! The agent's side of `fulmar capture`: it switches the taps on, and relays their frames while the client listens.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fulmar_dataplane::clock::{self, WallOffset};
use fulmar_dataplane::tap::{Capture, Fate, Filter, Packet, Role, TapError};
use fulmar_dataplane::xdp::XdpError;
use fulmar_dataplane::{Slot, Snapshot};
use fulmar_wire::ClockOffset;
use nix::net::if_::if_nametoindex;
use serde::{Deserialize, Serialize};

use super::stream::{self, Invalid, Line, has_spoken};
use super::subject::{Subject, device_name, link_name};
use crate::daemon::Engine;

/// How often the taps' lease is renewed, also while the client does not read.
const RENEWAL: Duration = Duration::from_millis(500);
/// How long a capture waits for the one before it, whose client may have gone a moment ago.
const HANDOVER: Duration = Duration::from_secs(1);
/// How long frames gather in the queues, in milliseconds, after a look that found some and after one that found none.
const BUSY_WAIT: u8 = 1;
const IDLE_WAIT: u8 = 5;

/// Which frames, and how many. See [`Filter`].
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub verdicts: BTreeSet<Fate>,
    pub reasons: BTreeSet<String>,
    pub device: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub snap_len: u16,
    pub count: Option<u64>,
    pub time: Option<Duration>,
}

/// A client that shuts down its writing half gets what is still queued, and then the end.
impl stream::Request for Request {
    const NAME: &'static str = "capture/1";
    type Item = Item;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    /// The line is followed by the bytes that were kept.
    Frame(Record),
    End(End),
}

/// What is known of a frame beside its bytes. See [`Packet`].
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub unix_ns: u64,
    pub device: Option<String>,
    pub len: u32,
    pub kept: u16,
    pub role: Role,
    pub verdict: Fate,
    pub reason: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub scmp_type: Option<u8>,
    pub scmp_code: Option<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct End {
    /// Frames that were wanted and found the queue full.
    pub missed: u64,
    /// The agent was held up, and XDP stopped capturing meanwhile.
    pub lapsed: bool,
}

pub(super) fn serve(client: &UnixStream, subject: &Subject, request: &Request) -> anyhow::Result<()> {
    let filter = filter(subject, request)?;
    let captures = start(subject, &filter)?;
    let now = clock::monotonic();
    let deadline = request.time.map_or(Duration::MAX, |time| now.saturating_add(time));
    let wall = WallOffset::measure(ClockOffset::default());
    let session = Session { client, subject, captures, deadline, renewed: now, wall, devices: HashMap::new() };
    Line::<Item>::Started.send(client)?;
    client.set_write_timeout(Some(RENEWAL))?;
    // The taps are free again before the client hears of the end.
    let end = session.relay(request.count.unwrap_or(u64::MAX))?;
    client.set_write_timeout(None)?;
    Ok(Line::Item(Item::End(end)).send(client)?)
}

fn start(subject: &Subject, filter: &Filter) -> Result<Vec<Capture>, TapError> {
    let deadline = clock::monotonic() + HANDOVER;
    loop {
        let taps = subject.router.iter().map(|it| it.tables.tap()).chain(subject.guard.iter().map(|it| it.tap()));
        match taps.map(|tap| Capture::start(tap, filter)).collect() {
            Err(TapError::Capturing) if clock::monotonic() < deadline => std::thread::sleep(HANDOVER / 100),
            started => return started,
        }
    }
}

fn filter(subject: &Subject, request: &Request) -> Result<Filter, Invalid> {
    let snapshot = subject.router.as_ref().map(|router| router.tables.snapshot());
    let link = |name: &Option<String>| name.as_ref().map(|name| find_link(snapshot.as_deref(), name)).transpose();
    Ok(Filter {
        fates: request.verdicts.iter().copied().collect(),
        reasons: request.reasons.iter().cloned().collect(),
        device: request.device.as_ref().map(|name| find_device(subject, name)).transpose()?,
        from: link(&request.from)?,
        to: link(&request.to)?,
        snap_len: request.snap_len.into(),
    })
}

fn find_link(router: Option<&Snapshot>, name: &str) -> Result<Slot, Invalid> {
    let router = router.ok_or_else(|| Invalid("this agent runs no router, so it has no links".into()))?;
    let name = if name == "0" { "internal" } else { name };
    router.links().find(|(_, link)| link_name(link.id) == name).map(|(slot, _)| slot).ok_or_else(|| {
        let links = Vec::from_iter(router.links().map(|(_, link)| link_name(link.id)));
        Invalid(format!("the router has no link {name:?}; it has {}", links.join(", ")))
    })
}

/// A capture on any other device, such as a bond over those that run the program, would stay empty.
fn find_device(subject: &Subject, name: &str) -> Result<u32, Invalid> {
    let index = if_nametoindex(name).map_err(|_| Invalid(format!("there is no device {name:?}")))?;
    let dpdk = subject.router.as_ref().filter(|router| router.engine == Engine::Dpdk);
    let is_port = dpdk.is_some_and(|dpdk| dpdk.tables.snapshot().links().any(|(_, link)| link.device == Some(index)));
    if subject.devices.contains(name) || is_port {
        return Ok(index);
    }
    let instead = match Vec::from_iter(subject.devices.iter().map(String::as_str)).join(", ") {
        devices if devices.is_empty() => "choose a link with --from".to_owned(),
        devices => format!("it runs on {devices}"),
    };
    Err(Invalid(format!("the agent takes no frames from {name}; {instead}")))
}

struct Session<'a> {
    client: &'a UnixStream,
    subject: &'a Subject,
    captures: Vec<Capture>,
    /// On the monotonic clock, as is the next.
    deadline: Duration,
    renewed: Duration,
    wall: WallOffset,
    devices: HashMap<u32, String>,
}

impl Session<'_> {
    fn relay(mut self, mut wanted: u64) -> anyhow::Result<End> {
        let (mut packets, mut bytes, mut missed, mut wait) = (Vec::new(), Vec::new(), 0, IDLE_WAIT);
        loop {
            let is_last = has_spoken(self.client, wait)? || clock::monotonic() >= self.deadline;
            if is_last {
                self.captures.iter().try_for_each(Capture::stop)?;
            }
            self.captures.iter().for_each(|capture| capture.take(&mut packets));
            packets.retain(|packet| packet.time <= self.deadline);
            packets.sort_by_key(|packet| packet.time);
            packets.truncate(wanted.try_into().unwrap_or(usize::MAX));
            wanted -= packets.len() as u64;
            // What a full queue turned away came after these frames, so it is no gap if they are the last.
            if wanted > 0 {
                missed = self.captures.iter().map(Capture::missed).sum::<Result<_, _>>()?;
            }
            wait = if packets.is_empty() { IDLE_WAIT } else { BUSY_WAIT };
            self.encode(packets.drain(..), &mut bytes)?;
            self.send(&bytes)?;
            if is_last || wanted == 0 {
                return Ok(End { missed, lapsed: self.captures.iter().any(Capture::has_lapsed) });
            }
        }
    }

    fn encode(&mut self, packets: impl Iterator<Item = Packet>, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.clear();
        let router = self.subject.router.as_ref().map(|router| router.tables.snapshot());
        let link = |slot: Option<Slot>| Some(link_name(router.as_ref()?.link(slot?)?.id));
        for packet in packets {
            let (scmp_type, scmp_code) = packet.scmp.unzip();
            let device = |index| self.devices.entry(index).or_insert_with(|| device_name(index)).clone();
            let record = Record {
                device: packet.device.map(device),
                unix_ns: self.wall.wall(packet.time).as_nanos(),
                len: packet.len,
                kept: packet.bytes.len() as u16,
                role: packet.role,
                verdict: packet.fate,
                reason: packet.reason.to_owned(),
                from: link(packet.from),
                to: link(packet.to),
                scmp_type,
                scmp_code,
            };
            Line::Item(Item::Frame(record)).append_to(bytes)?;
            bytes.extend_from_slice(&packet.bytes);
        }
        Ok(())
    }

    /// Waits for a slow client as long as it takes. Meanwhile the queues fill, and count what they miss.
    fn send(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        loop {
            self.renew()?;
            if bytes.is_empty() {
                return Ok(());
            }
            match self.client.write(bytes) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn renew(&mut self) -> Result<(), XdpError> {
        let now = clock::monotonic();
        if now < self.renewed + RENEWAL {
            return Ok(());
        }
        self.renewed = now;
        self.wall.follow(ClockOffset::default());
        self.captures.iter().try_for_each(if now < self.deadline { Capture::renew } else { Capture::stop })
    }
}
