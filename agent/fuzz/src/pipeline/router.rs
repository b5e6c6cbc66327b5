//! The router's pipeline: one frame at a time and in bursts, which must agree, and on datagrams.
//!
//! A step is four bytes and a packet: the flags below, the interface that it arrives by, the id of its guarantee, and
//! for [`flows`] how often it is sent and how long the pause after it is.

use std::sync::Arc;
use std::time::Duration;

use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::kernel::{Stack, Vlan};
use fulmar_dataplane::trace::{self, Build, Outcome, SOME_NEXT_HOP, Tracer};
use fulmar_dataplane::{Action, NextHop, Pipeline, Reason, Settings, Shaping, Tables, Verdict, glwp, witness};
use fulmar_wire::drkey::{Epoch, Protocol};
use fulmar_wire::signet::ChainKey;
use fulmar_wire::{Bandwidth, HeaderView, InterfaceId, UnixTime};

use super::{agent, sender};
use crate::fixture::*;
use crate::input::{Warm, steps, warm};
use crate::keys::secret;

/// The packet is a whole frame.
pub const RAW: u8 = 1;
/// Its length and MACs are made right.
pub const SIGNED: u8 = 2;
/// With that, it is stamped with the present time.
pub const TIMELY: u8 = 4;
/// It gets a guarantee.
pub const GUARANTEED: u8 = 8;
/// Its frame gets a VLAN tag.
pub const TAGGED: u8 = 16;

pub const ON_A_VLAN: u16 = CORE2;
const VLAN: u8 = 10;
const MAX_FRAMES: usize = 700;
const WITNESS_INTERVAL: Duration = Duration::from_secs(60);

/// The tests' router, as a witness with GLWP, a VLAN, and a key that it is leaving.
fn settings() -> Settings {
    let all = [LOCAL, CORE, PARENT, PARENT_V6, CHILD, CHILD_V6, PEER, SIBLING_PARENT, SIBLING_CHILD].map(InterfaceId);
    let limits = all.iter().flat_map(|&from| all.map(|to| (from, to, Bandwidth::from_mbps(4)))).collect();
    let (interval, epoch) = (NOW.as_millis() / WITNESS_INTERVAL.as_millis() as u64, Epoch::at(NOW));
    router_with(|it| {
        it.glwp = Some(glwp::Settings { secrets: vec![sender::GLWP_SECRET.clone()], limits, packet_rate: 4096 });
        it.witness = Some(witness::Keys {
            interval: WITNESS_INTERVAL,
            stamps: vec![(interval, ChainKey::from_bytes([7; 32]).stamp_key())],
            secrets: vec![(epoch, secret(Protocol::SIGNET, epoch))],
        });
        it.keys.previous = Some((OTHER_KEYS.clone(), NOW.wire_secs() - 500));
        it.hosts.insert(v6(0, 5, 0).ip(), SOME_NEXT_HOP);
        link(it, CHILD_V6).shaping = Some(Shaping::new(Bandwidth::from_mbps(400)));
        let (vlan, link) = (Some(Vlan::new(VLAN.into())), link(it, ON_A_VLAN));
        link.stack = link.device.map(|device| Stack { vlan, ..Stack::plain(device) });
        link.next_hop = Some(NextHop { vlan, ..SOME_NEXT_HOP });
    })
}

/// The number by which a step names an interface.
pub fn number(interface: u16) -> u8 {
    INTERFACES.iter().position(|it| it.0 == interface).unwrap_or(INTERFACES.len()) as u8
}

fn interface(number: u8) -> u16 {
    INTERFACES.get(usize::from(number)).map_or(LOCAL, |it| it.0)
}

fn packet([flags, ingress, id, _]: [u8; 4], bytes: &[u8], now: UnixTime) -> Vec<u8> {
    let mut packet = bytes.to_vec();
    if flags & SIGNED != 0 {
        sender::sign(&mut packet, interface(ingress), (flags & TIMELY != 0).then_some(now));
    }
    (flags & GUARANTEED != 0).then(|| sender::guarantee(&packet, id, now)).flatten().unwrap_or(packet)
}

fn frame(control @ [flags, ingress, ..]: [u8; 4], bytes: &[u8], now: UnixTime) -> Vec<u8> {
    if flags & RAW != 0 {
        return bytes.to_vec();
    }
    let (local, remote) = ends(interface(ingress));
    let mut frame = trace::frame(remote, local, &packet(control, bytes, now)).unwrap_or_default();
    if flags & TAGGED != 0 && !frame.is_empty() {
        frame.splice(12..12, [0x81, 0, 0, VLAN]);
    }
    frame
}

/// What holds of a packet and its verdict on any engine.
fn check(before: &[u8], verdict: &Verdict, after: &[u8]) {
    let reason = verdict.reason();
    assert!(!verdict.priority() || [Reason::RESERVED, Reason::GUARANTEED].contains(&reason) || !reason.is_forwarded());
    if reason.is_forwarded() {
        let (header_len, payload_len) = (usize::from(before[5]) * 4, u16::from_be_bytes([before[6], before[7]]));
        assert_eq!(after.len(), header_len + usize::from(payload_len));
        // A witness writes into the hop-by-hop header.
        let is_extended = before[4] == fulmar_wire::Protocol::HOP_BY_HOP.0;
        let kept = header_len + if is_extended { usize::from(before[header_len + 1]) * 4 + 4 } else { 0 };
        assert_eq!(after[kept..], before[kept..after.len()], "the payload changed");
        // A router forwards more than a host can read, since it looks at neither other ASes' hosts nor their hop fields.
        if let Ok((header, _)) = HeaderView::parse(before) {
            assert_eq!(after[..header.path_offset()], before[..header.path_offset()], "the addresses changed");
            assert!(header.path().is_err() || HeaderView::parse(after).unwrap().0.path().is_ok(), "the path broke");
        }
    }
}

/// One router twice over.
struct Twins {
    single: Tracer,
    bursts: Tracer,
    now: UnixTime,
}

impl Twins {
    const BUILDS: [[Build; 2]; 3] =
        [[Build::Native, Build::Native], [Build::Portable, Build::Narrow], [Build::Native, Build::Portable]];

    fn new(builds: [Build; 2]) -> Self {
        let [single, bursts] = builds.map(|build| Tracer::new(build, settings(), NOW).unwrap());
        Self { single, bursts, now: NOW }
    }

    /// Whether any was forwarded.
    fn run(&mut self, frames: &[Vec<u8>]) -> bool {
        let outcomes = self.bursts.run_burst(frames, self.now).unwrap();
        for (frame, outcome) in frames.iter().zip(&outcomes) {
            let single = self.single.run(frame, self.now).unwrap();
            assert!(single == *outcome, "a burst differs on {frame:02x?}:\n{outcome:02x?}\n{single:02x?}");
            let verdict = outcome.verdict;
            assert!(verdict.action() != Action::Pass || outcome.frame.starts_with(frame), "the kernel's frame changed");
            check(Outcome { verdict, frame: frame.clone() }.packet(), &verdict, outcome.packet());
            agent::slow_path(&verdict, outcome.packet(), &self.single.snapshot(), self.now);
        }
        outcomes.iter().any(|outcome| outcome.verdict.reason().is_forwarded())
    }

    fn compare_records(&self) {
        let [single, bursts] = [&self.single, &self.bursts].map(|it| agent::take_records(it.tables(), self.now));
        assert!(single == bursts, "bursts left other records");
    }
}

/// A burst on routers that earlier inputs have used. Fast, but blind to what takes time.
pub fn frames(input: &[u8]) -> bool {
    thread_local!(static ROUTERS: Warm<[Twins; 3]> = Warm::default());
    let make = || Twins::BUILDS.map(Twins::new);
    warm(&ROUTERS, 2000, make, |all| {
        let twins = &mut all[input.len() % all.len()];
        twins.now = twins.now + MS / 2;
        let frames = Vec::from_iter(steps(input).map(|(control, bytes)| frame(control, bytes, twins.now)));
        let is_forwarded = twins.run(&frames);
        twins.compare_records();
        is_forwarded
    })
}

/// Floods and pauses on new routers, for the policer, admission, the monitor and the witness's queue.
pub fn flows(input: &[u8]) -> bool {
    let (mut twins, mut left, mut is_forwarded) = (Twins::new(Twins::BUILDS[input.len() % 3]), MAX_FRAMES, false);
    for (control @ [.., pace], bytes) in steps::<4>(input) {
        let count = [1, 3, 40, 600][usize::from(pace % 4)].min(left);
        let frames = Vec::from_iter((0..count).map(|at| frame(control, bytes, twins.now + NS * at as u32)));
        is_forwarded |= twins.run(&frames);
        left -= count;
        twins.now = twins.now + MS * u32::from(pace / 4).pow(2);
    }
    twins.compare_records();
    assert_eq!(twins.single.tables().blocked(twins.now), twins.bursts.tables().blocked(twins.now));
    is_forwarded
}

/// What comes from a socket. Its packet has no headroom, so a read before it is caught too.
pub fn datagrams(input: &[u8]) -> bool {
    thread_local!(static ROUTER: Warm<(Pipeline, Arc<Tables>)> = Warm::default());
    let make = || {
        let settings = Settings { wall_offset: WallOffset::between(SECOND, NOW), ..settings() };
        let tables = Tables::native(settings, NOW, 1).unwrap();
        let mut pipeline = Pipeline::new(Arc::clone(&tables)).unwrap();
        pipeline.begin(SECOND);
        (pipeline, tables)
    };
    warm(&ROUTER, 2000, make, |(pipeline, tables)| {
        let Some((&control, bytes)) = input.split_first_chunk::<4>() else { return false };
        pipeline.begin(pipeline.now() + MS / 2);
        let (before, (local, remote)) = (packet(control, bytes, pipeline.wall()), ends(interface(control[1])));
        let mut after = Box::<[u8]>::from(&before[..]);
        let verdict = pipeline.process_datagram(remote, local, &mut after);
        check(&before, &verdict, &after);
        agent::slow_path(&verdict, &after, pipeline.snapshot(), pipeline.wall());
        agent::take_records(tables, pipeline.wall());
        verdict.reason().is_forwarded()
    })
}
