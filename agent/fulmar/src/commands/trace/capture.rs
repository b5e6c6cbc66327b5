//! `fulmar trace CAPTURE`: a router's own configuration, and frames from a capture file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use fulmar_dataplane::trace::{Build, Tracer};
use fulmar_dataplane::{Link, Settings};
use fulmar_wire::UnixTime;
use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::{Block, PcapNgReader};

use super::Report;
use crate::config::Setup;
use crate::exit::OrBadInput;
use crate::output;

const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

type Frames = Box<dyn Iterator<Item = anyhow::Result<(Duration, Vec<u8>)>>>;

pub fn trace(build: Build, config: &Path, capture: &Path, json: bool) -> anyhow::Result<()> {
    let configured = Setup::load(config)?.settings();
    let settings = Settings { links: configured.links.iter().cloned().map(Link::traced).collect(), ..configured };
    let in_file = || capture.display().to_string();
    let mut frames = open(capture).with_context(in_file).or_bad_input()?.peekable();
    let unix = |time: Duration| UnixTime::default() + time;
    let start = frames.peek().and_then(|first| first.as_ref().ok()).map(|&(time, _)| unix(time));
    let mut tracer = Tracer::new(build, settings, start.unwrap_or_default())?;

    for (number, frame) in (1u64..).zip(frames) {
        let (time, frame) = frame.with_context(|| format!("{}: frame {number}", in_file())).or_bad_input()?;
        let outcome = tracer.run(&frame, unix(time))?;
        let mut report = Report::new(number.to_string(), &outcome, &tracer.snapshot());
        // No host is resolved here, as one would be in a running router.
        report.fast_path |= outcome.verdict.reason().is_forwarded();
        if json { output::json(&report)? } else { writeln!(io::stdout(), "{number:>6}  {}", describe(&report))? }
    }
    Ok(())
}

fn describe(report: &Report) -> String {
    let what = match *report {
        Report { host: Some(host), .. } => format!("deliver to {host}"),
        Report { to: Some("sibling"), egress_interface: Some(egress), .. } => {
            format!("forward to the sibling with interface {egress}")
        }
        Report { egress_interface: Some(egress), .. } => format!("forward on interface {egress}"),
        Report { scmp_type: Some(kind), scmp_code: Some(code), .. } => {
            format!("drop, and answer with SCMP type {kind} code {code}")
        }
        Report { verdict: "pass", .. } => "leave to the kernel".to_owned(),
        Report { verdict: "drop", .. } => "drop".to_owned(),
        _ => "hand to the agent".to_owned(),
    };
    format!("{what}{} ({})", if report.priority == Some(true) { " with priority" } else { "" }, report.reason)
}

fn open(path: &Path) -> anyhow::Result<Frames> {
    const NO_CAPTURE: &str = "this is no pcap or pcapng file";
    const UNREADABLE: &str = "it is damaged, cut off, or longer than the limit of 8 MB";
    let mut file = BufReader::new(File::open(path)?);
    if !file.fill_buf()?.starts_with(&PCAPNG_MAGIC) {
        let mut reader = PcapReader::new(file).context(NO_CAPTURE)?;
        require_ethernet(reader.header().datalink)?;
        return Ok(Box::new(std::iter::from_fn(move || {
            let packet = reader.next_packet()?.context(UNREADABLE);
            Some(packet.and_then(|packet| whole(packet.timestamp(), packet.data(), packet.orig_len())))
        })));
    }
    let mut reader = PcapNgReader::new(file).context(NO_CAPTURE)?;
    let mut next = move || {
        while let Some(block) = reader.next_block() {
            match block.context(UNREADABLE)?.0 {
                Block::InterfaceDescription(interface) => require_ethernet(interface.linktype)?,
                Block::EnhancedPacket(packet) => {
                    return whole(packet.timestamp, &packet.data, packet.original_len).map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// The pipeline would blame a frame's sender for what the capture cut off.
fn whole(time: Duration, frame: &[u8], original_len: u32) -> anyhow::Result<(Duration, Vec<u8>)> {
    ensure!(
        frame.len() >= original_len as usize,
        "only {} of its {original_len} bytes were captured; capture whole frames, as with `tcpdump -s 0`",
        frame.len(),
    );
    Ok((time, frame.to_vec()))
}

fn require_ethernet(link: DataLink) -> anyhow::Result<()> {
    ensure!(
        link == DataLink::ETHERNET,
        "its frames are {link:?} and not Ethernet; capture on one device, not on `any`"
    );
    Ok(())
}
