//! From the TUN device to the peers.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fulmar_endhost::{Flow, FlowError, MAX_PACKET_LEN, Pacer, SendBatch};
use fulmar_wire::tunnel::{self, Frame};
use fulmar_wire::{Bandwidth, UDP_HEADER_LEN, UnixTime};
use nix::poll::{PollFd, PollFlags, ppoll};
use tun_rs::{IDEAL_BATCH_SIZE, VIRTIO_NET_HDR_LEN};

use crate::health::Choice;
use crate::queue::{Class, Queue};
use crate::site::{Peer, Refusal, Site, covers};
use crate::{GatewayError, Rule, ip};

/// How many reads of the device go before a look at the queues.
const TURN: usize = 16;

pub fn run(site: &Site) -> GatewayError {
    let mut wire =
        Wire { site, batch: SendBatch::new(), next_hop: None, frame: Vec::new(), number: 0, now: site.now() };
    let mut lanes: Vec<_> = site.peers.iter().map(Lane::new).collect();
    let mut whole = vec![0; VIRTIO_NET_HDR_LEN + usize::from(u16::MAX)];
    let (mut packets, mut lens) = (vec![vec![0; MAX_PACKET_LEN]; IDEAL_BATCH_SIZE], [0; IDEAL_BATCH_SIZE]);
    loop {
        let due = lanes.iter().filter_map(Lane::due).min();
        let timeout = due.map(|due| due.saturating_duration_since(Instant::now()).into());
        // An interruption is only an early wake-up.
        let _ = ppoll(&mut [PollFd::new(site.device.tun.as_fd(), PollFlags::POLLIN)], timeout, None);

        let (now, mtu) = (Instant::now(), site.mtu.load(Relaxed));
        wire.now = site.now();
        lanes.iter_mut().for_each(|lane| lane.begin(&mut wire, now));
        for _ in 0..TURN {
            let count = match site.device.tun.recv_multiple(&mut whole, &mut packets, &mut lens, 0) {
                Ok(count) => count,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) if error.raw_os_error().is_some() => return site.device.failure(error),
                // What the library could not segment.
                Err(_) => {
                    site.refuse(Refusal::Malformed);
                    continue;
                }
            };
            for (packet, &len) in packets.iter_mut().zip(&lens).take(count) {
                if let Err(refusal) = route(&mut wire, &mut lanes, &mut packet[..len], mtu, now) {
                    site.refuse(refusal);
                }
            }
        }
        wire.flush();
    }
}

fn route(
    wire: &mut Wire<'_>,
    lanes: &mut [Lane<'_>],
    packet: &mut [u8],
    mtu: u16,
    now: Instant,
) -> Result<(), Refusal> {
    let summary = ip::inspect(packet, mtu).ok_or(Refusal::Malformed)?;
    // The kernel greets every new device with multicast, which is nobody's loss.
    if summary.destination.is_multicast() {
        return Ok(());
    }
    let lane = lanes
        .iter_mut()
        .find(|lane| covers(&lane.peer.config.prefixes, summary.destination))
        .ok_or(Refusal::NoRoute)?;
    let matches = |rules: &[Rule]| rules.iter().any(|rule| rule.matches(&summary));
    let class = if wire.site.ledger.is_party_to(&summary) || matches(&lane.peer.config.urgent) {
        Some(Class::Urgent)
    } else {
        matches(&lane.peer.config.reserve).then_some(Class::Ordinary)
    };
    lane.send(wire, packet, class, now)
}

/// The socket, and the batch that is being filled for it.
struct Wire<'a> {
    site: &'a Site,
    batch: SendBatch,
    next_hop: Option<SocketAddr>,
    frame: Vec<u8>,
    /// Of the last packet that was split.
    number: u16,
    now: UnixTime,
}

/// The lengths of the one or two frame bodies that carry a packet.
fn parts(flow: &Flow, len: usize) -> (usize, Option<usize>) {
    if len + tunnel::HEADER_LEN <= flow.max_payload() { (len, None) } else { (len / 2, Some(len - len / 2)) }
}

impl Wire<'_> {
    fn carry(&mut self, flow: &mut Flow, next_hop: SocketAddr, packet: &[u8]) -> Result<(), Refusal> {
        let (first, Some(_)) = parts(flow, packet.len()) else {
            return self.push(flow, next_hop, Frame::Packet(packet));
        };
        self.number = self.number.wrapping_add(1);
        self.push(flow, next_hop, Frame::Head(self.number, &packet[..first]))?;
        self.push(flow, next_hop, Frame::Tail(self.number, &packet[first..]))
    }

    fn push(&mut self, flow: &mut Flow, next_hop: SocketAddr, frame: Frame<'_>) -> Result<(), Refusal> {
        if self.batch.is_full() || self.next_hop != Some(next_hop) {
            self.flush();
        }
        self.next_hop = Some(next_hop);
        frame.write(&mut self.frame);
        self.batch.push_with(|buffer| flow.build(self.now, &self.frame, buffer)).map_err(|error| match error {
            FlowError::NoKey => Refusal::NoKey,
            _ => Refusal::NoPath,
        })
    }

    fn flush(&mut self) {
        if self.next_hop.take().is_some_and(|next_hop| self.site.socket.send(&mut self.batch, next_hop).is_err()) {
            self.site.refuse(Refusal::Undeliverable);
        }
    }
}

/// The way to one peer.
struct Lane<'a> {
    peer: &'a Peer,
    choice: Option<Arc<Choice>>,
    /// Whether the flows do.
    signs: bool,
    plain: Option<(Flow, SocketAddr)>,
    reserved: Option<(Flow, SocketAddr)>,
    /// What a guarantee's stamp adds to each of the latter's packets.
    added_len: usize,
    rate: Bandwidth,
    pacer: Pacer,
    waiting: Queue,
}

impl<'a> Lane<'a> {
    fn new(peer: &'a Peer) -> Self {
        let (rate, waiting) = (Bandwidth::ZERO, Queue::default());
        let pacer = Pacer::new(rate, Instant::now());
        Self { peer, choice: None, signs: false, plain: None, reserved: None, added_len: 0, rate, pacer, waiting }
    }

    fn due(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then(|| self.pacer.ready_at())
    }

    /// Takes up a new path or new reservations, and sends what has waited long enough.
    fn begin(&mut self, wire: &mut Wire<'_>, now: Instant) {
        let (current, signs) = (self.peer.choice.load(), self.peer.signs());
        if current.as_ref().map(Arc::as_ptr) != self.choice.as_ref().map(Arc::as_ptr) || signs != self.signs {
            self.signs = signs;
            self.choice.clone_from(&current);
            self.rebuild(wire.site);
        }
        while let Some(len) = self.waiting.next_len()
            && (self.reserved.is_none() || self.admit(len, now))
            && let Some(packet) = self.waiting.pop()
        {
            self.transmit(wire, &packet, true).unwrap_or_else(|refusal| wire.site.refuse(refusal));
        }
    }

    fn rebuild(&mut self, site: &Site) {
        let flow = |choice: &Choice| {
            site.flow(self.peer, choice).inspect_err(|error| tracing::warn!(peer = self.peer.name, "{error}")).ok()
        };
        let choice = self.choice.as_deref();
        self.plain = choice.and_then(|choice| {
            flow(&Choice { reserved: false, ..choice.clone() }).zip(Some(choice.offer.path.next_hop()))
        });
        self.reserved =
            choice.filter(|choice| choice.reserved).and_then(|choice| flow(choice).zip(Some(choice.next_hop())));
        self.added_len = choice.and_then(Choice::guarantee).map_or(0, |guarantee| guarantee.added_len);

        let guaranteed = |choice: &Choice| Some(choice.guarantee()?.rate_for(choice.offer.path.mtu().into()));
        let bought = choice.and_then(|choice| choice.offer.bandwidth().or(guaranteed(choice))).unwrap_or_default();
        let header_len = |(flow, _): &(Flow, _)| flow.packet_len(self.added_len) - UDP_HEADER_LEN;
        let probes = self.reserved.as_ref().map(header_len).map(tunnel::probe_rate);
        self.rate = Bandwidth::from_bps(bought.bps().saturating_sub(probes.unwrap_or_default().bps()));
        self.reserved.take_if(|_| self.rate == Bandwidth::ZERO);
        // The debt carries over, as it does in the routers' policers.
        self.pacer = Pacer::new(self.rate, self.pacer.ready_at());
    }

    fn admit(&mut self, len: usize, now: Instant) -> bool {
        let Some((flow, _)) = &self.reserved else { return false };
        let packet_len = |body| flow.packet_len(body + tunnel::HEADER_LEN + self.added_len);
        let (first, second) = parts(flow, len);
        self.pacer.admit(now, packet_len(first) + second.map_or(0, |second| Pacer::charge(packet_len(second)) as usize))
    }

    fn send(&mut self, wire: &mut Wire<'_>, packet: &[u8], class: Option<Class>, now: Instant) -> Result<(), Refusal> {
        let Some(class) = class.filter(|_| self.reserved.is_some()) else { return self.transmit(wire, packet, false) };
        if self.waiting.is_empty() && self.admit(packet.len(), now) {
            return self.transmit(wire, packet, true);
        }
        let is_guarantee = self.choice.as_deref().and_then(Choice::guarantee).is_some();
        if is_guarantee && self.waiting.outlasts_guarantee(class, self.rate)
            || !self.waiting.push(packet, class, self.rate)
        {
            self.peer.excess.count();
            return self.transmit(wire, packet, false);
        }
        Ok(())
    }

    fn transmit(&mut self, wire: &mut Wire<'_>, packet: &[u8], reserved: bool) -> Result<(), Refusal> {
        let plain = self.plain.as_mut().ok_or(Refusal::NoPath)?;
        let ((flow, next_hop), counter) = match self.reserved.as_mut().filter(|_| reserved) {
            Some(way) => (way, &self.peer.reserved),
            None => (plain, &self.peer.best_effort),
        };
        wire.carry(flow, *next_hop, packet).inspect(|()| counter.count())
    }
}
