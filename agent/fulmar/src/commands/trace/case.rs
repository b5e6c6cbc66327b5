//! `fulmar trace --jsonl`: self-contained cases, each a router, a time and a packet.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::trace::{Build, SOME_NEXT_HOP, Tracer, frame};
use fulmar_dataplane::{KeySet, Link, LinkId, MAX_LINKS, Policy, Settings, TooManyLinks};
use fulmar_keys::SecretSchedule;
use fulmar_wire::{InterfaceId, IsdAs, LinkType, MasterKey, UnixTime};
use serde::Deserialize;

use super::{Report, destination_host};
use crate::exit::OrBadInput;
use crate::output;

/// The longest line that is read, in bytes.
const LINE_LIMIT: u64 = 1 << 20;

#[derive(Deserialize)]
struct Case {
    #[serde(default)]
    name: String,
    router: Router,
    ingress: Ingress,
    now: Time,
    #[serde(with = "hex")]
    packet_in: Vec<u8>,
}

#[derive(Deserialize)]
struct Router {
    #[serde(with = "hex")]
    master_key: Vec<u8>,
    isd_as: IsdAs,
    interfaces: Vec<Interface>,
}

#[derive(Deserialize)]
struct Interface {
    id: InterfaceId,
    link_type: LinkType,
    owner: Owner,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Owner {
    #[serde(rename = "self")]
    Us,
    Sibling,
}

#[derive(Deserialize)]
#[serde(tag = "from", rename_all = "lowercase")]
enum Ingress {
    External { interface: InterfaceId },
    Sibling {},
    Host {},
}

#[derive(Deserialize)]
struct Time {
    sec: u32,
    nsec: u32,
}

pub fn trace_lines(build: Build) -> anyhow::Result<()> {
    let mut tracer = Tracer::new(build, blank_router(), UnixTime::default())?;
    let mut input = io::stdin().lock();
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(LINE_LIMIT + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        let staged = parse(line).and_then(|case| Ok((case.stage()?, case)));
        let ((settings, frame), case) = staged.with_context(|| format!("line {number}")).or_bad_input()?;
        let now = UnixTime::from_secs(case.now.sec.into()) + Duration::from_nanos(case.now.nsec.into());
        tracer.reset(settings, now).with_context(|| format!("line {number}"))?;
        let outcome = tracer.run(&frame, now)?;
        output::json(&Report::new(case.name, &outcome, &tracer.snapshot()))?;
    }
    Ok(())
}

fn parse(line: &[u8]) -> anyhow::Result<Case> {
    ensure!(line.len() as u64 <= LINE_LIMIT, "it is longer than the limit of {LINE_LIMIT} bytes");
    fulmar_keys::file::refuse_keystore(line)?;
    let mut json = serde_json::Deserializer::from_slice(line);
    let case = serde_path_to_error::deserialize(&mut json)?;
    json.end().context("put each case on a line of its own")?;
    Ok(case)
}

/// A router with no links, whose key protects nothing.
fn blank_router() -> Settings {
    router(IsdAs::default(), &[0; 16], Vec::new())
}

fn router(isd_as: IsdAs, master: &[u8], links: Vec<Link>) -> Settings {
    let keys = KeySet::derive(&MasterKey::new(master), SecretSchedule::default()).into();
    Settings {
        isd_as,
        links,
        hosts: BTreeMap::new(),
        policy: Policy::default(),
        keys,
        witness: None,
        glwp: None,
        wall_offset: WallOffset::default(),
    }
}

impl Case {
    /// Makes up an underlay for the case's router, and puts its packet in a frame on the right link.
    fn stage(&self) -> anyhow::Result<(Settings, Vec<u8>)> {
        let host = destination_host(&self.packet_in);
        let at = |machine: u8, port: u16| match host {
            Some(IpAddr::V6(_)) => {
                SocketAddr::from((Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, machine.into()), port))
            }
            _ => SocketAddr::from((Ipv4Addr::new(198, 51, 100, machine), port)),
        };
        let (internal, sibling, sender) = (at(1, 30042), at(2, 30042), at(3, 31000));

        let mut links = BTreeMap::from([(LinkId::Internal, Link::new(LinkId::Internal, internal, None))]);
        for &Interface { id, link_type, ref owner } in &self.router.interfaces {
            ensure!(!id.is_internal(), "router.interfaces: 0 is the internal interface, and is not listed");
            let link = match owner {
                Owner::Us => Link::new(LinkId::External(id), at(4, id.0), Some(at(5, id.0))),
                Owner::Sibling => Link::new(LinkId::Sibling(sibling), internal, Some(sibling)),
            };
            links.entry(link.id).or_insert(link).interfaces.push((id, link_type));
        }
        ensure!(links.len() <= MAX_LINKS, "router.interfaces: {}", TooManyLinks(links.len()));
        let arrival = match self.ingress {
            Ingress::External { interface } => LinkId::External(interface),
            Ingress::Sibling {} => LinkId::Sibling(sibling),
            Ingress::Host {} => LinkId::Internal,
        };
        let arrival = links.get(&arrival).ok_or_else(|| anyhow!("ingress: router.interfaces has no such link"))?;
        let frame = frame(arrival.remote.unwrap_or(sender), arrival.local, &self.packet_in)
            .ok_or_else(|| anyhow!("packet_in: it does not fit into a UDP datagram"))?;

        let mut settings =
            router(self.router.isd_as, &self.router.master_key, links.into_values().map(Link::traced).collect());
        settings.hosts.extend(host.map(|host| (host, SOME_NEXT_HOP)));
        Ok((settings, frame))
    }
}
