//! From the peers to the TUN device.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fulmar_endhost::spao::Rejection;
use fulmar_endhost::{BATCH_SIZE, Flow, ReceiveBatch, SendBatch};
use fulmar_wire::scmp::{Message, Problem};
use fulmar_wire::tunnel::{Frame, PROBE_INTERVAL};
use fulmar_wire::{IsdAs, Packet, Protocol, UnixTime};
use tun_rs::{GROTable, VIRTIO_NET_HDR_LEN};

use crate::authentication::{Novelty, ScmpNovelty};
use crate::site::{Refusal, Site, covers};
use crate::{GatewayError, Offer, ip};

/// Halves travel together, so few wait at a time.
const MAX_HEADS: usize = 8;

pub fn run(site: &Site) -> GatewayError {
    let (mut received, mut merger) = (ReceiveBatch::new(), GROTable::default());
    let mut inbound = Inbound {
        site,
        // The packets of a TCP stream are merged into the first one's buffer.
        packets: (0..BATCH_SIZE).map(|_| Vec::with_capacity(VIRTIO_NET_HDR_LEN + usize::from(u16::MAX))).collect(),
        count: 0,
        peers: site.peers.iter().map(|_| PeerState::new(site.started)).collect(),
        scmp_novelty: ScmpNovelty::default(),
        now: site.started,
        answers: SendBatch::new(),
    };
    loop {
        if let Err(error) = site.socket.receive(&mut received, Duration::from_secs(3600)) {
            return error.into();
        }
        inbound.now = site.now();
        for arrival in received.iter() {
            inbound.take(arrival.bytes, arrival.from).unwrap_or_else(|refusal| site.refuse(refusal));
        }
        let packets = &mut inbound.packets[..std::mem::take(&mut inbound.count)];
        if site.device.tun.send_multiple(&mut merger, packets, VIRTIO_NET_HDR_LEN).is_err() {
            site.refuse(Refusal::Undeliverable);
        }
    }
}

struct PeerState {
    novelty: Novelty,
    /// The reasons that the log has explained.
    explained: Vec<Rejection>,
    heads: VecDeque<(u16, Vec<u8>)>,
    next_reserved_answer: Option<Instant>,
    last_reserved_probe: Option<(u64, Instant)>,
}

impl PeerState {
    fn new(start: UnixTime) -> Self {
        Self {
            novelty: Novelty::new(start),
            explained: Vec::new(),
            heads: VecDeque::new(),
            next_reserved_answer: None,
            last_reserved_probe: None,
        }
    }

    /// Logs the first packet that is refused for a reason which a mistake in the setup would explain.
    fn explain(&mut self, peer: &str, rejection: Rejection) {
        let advice = match rejection {
            Rejection::Unsigned => "; if the peer cannot sign, set its `authentication` to \"optional\"",
            Rejection::Forged => "; unless it is forged, the two gateways have different keys",
            Rejection::Stale => "",
            Rejection::NoKey | Rejection::Replayed => return,
        };
        if !self.explained.contains(&rejection) {
            self.explained.push(rejection);
            tracing::warn!(peer, "refusing a packet in the peer's name: {rejection}{advice}");
        }
    }

    /// A plain probe is answered as its reserved twin if that has just come too. Answers that a flood thins out then
    /// never suggest that only plain probes arrive.
    fn answer_to(&mut self, token: u64, now: Instant) -> u64 {
        if token & 1 == 1 {
            self.last_reserved_probe = Some((token, now));
        }
        let twin = self.last_reserved_probe.filter(|&(twin, at)| twin == token | 1 && now < at + 2 * PROBE_INTERVAL);
        twin.map_or(token, |(twin, _)| twin)
    }
}

struct Inbound<'a> {
    site: &'a Site,
    /// The first `count` wait for the device. A datagram adds one at most.
    packets: Vec<Vec<u8>>,
    count: usize,
    peers: Vec<PeerState>,
    scmp_novelty: ScmpNovelty,
    answers: SendBatch,
    now: UnixTime,
}

impl Inbound<'_> {
    fn take(&mut self, bytes: &[u8], router: SocketAddr) -> Result<(), Refusal> {
        let packet = Packet::parse(bytes).map_err(|_| Refusal::Malformed)?;
        if packet.protocol == Protocol::SCMP {
            let message = packet.scmp().map_err(|_| Refusal::Malformed)?;
            self.authenticate_scmp(&packet)?;
            self.take_scmp(packet.header.source.isd_as, message);
            return Ok(());
        }
        let datagram = packet.udp().map_err(|_| Refusal::Malformed)?;
        let sender = (packet.header.source, datagram.source_port);
        let peer =
            self.site.peers.iter().position(|peer| (peer.config.address.addr(), peer.config.address.port) == sender);
        let peer = peer.ok_or(Refusal::UnknownPeer)?;

        let frame = Frame::parse(datagram.payload).map_err(|_| Refusal::Malformed)?;
        self.authenticate(peer, &packet, frame)
            .inspect_err(|&rejection| self.peers[peer].explain(&self.site.peers[peer].name, rejection))?;

        let heads = &mut self.peers[peer].heads;
        match frame {
            Frame::Packet(whole) => return self.deliver(peer, whole, &[]),
            Frame::Head(number, half) => {
                heads.truncate(MAX_HEADS - 1);
                heads.push_front((number, half.to_vec()));
            }
            Frame::Tail(number, tail) => {
                // Without its head, the packet was lost on the way.
                if let Some((_, head)) =
                    heads.iter().position(|(its, _)| *its == number).and_then(|at| heads.remove(at))
                {
                    return self.deliver(peer, &head, tail);
                }
            }
            Frame::Probe(token, wants_reserved) => {
                let token = self.peers[peer].answer_to(token, Instant::now());
                let back = Flow::reply_to(&packet).and_then(|flow| self.site.peers[peer].sign(flow));
                self.site.signal(&mut self.answers, back, Frame::Answer(token), router);
                if wants_reserved {
                    self.answer_over_reservation(peer, token);
                }
            }
            Frame::Answer(token) => self.site.peers[peer].health().answered(token, Instant::now()),
        }
        Ok(())
    }

    fn authenticate(&mut self, peer: usize, packet: &Packet<'_>, frame: Frame<'_>) -> Result<(), Rejection> {
        let (novelty, peer) = (&mut self.peers[peer].novelty, &self.site.peers[peer]);
        let Some(sent) = peer.trust.as_ref().map_or(Ok(None), |trust| trust.verify(packet, self.now))? else {
            peer.unverified.count();
            return Ok(());
        };
        if matches!(frame, Frame::Answer(token) if peer.health().has_asked(token)) {
            novelty.answered(sent);
        }
        novelty.admit(sent)
    }

    fn authenticate_scmp(&mut self, packet: &Packet<'_>) -> Result<(), Refusal> {
        let Some(scmp) = &self.site.scmp else { return Ok(()) };
        let crosses = |offer: &Offer| offer.path.ases().iter().any(|hop| hop.isd_as == packet.header.source.isd_as);
        let is_on_a_path = self.site.peers.iter().any(|peer| peer.supplied.load().iter().any(crosses));
        if !is_on_a_path {
            return Err(Refusal::UnauthenticScmp);
        }
        scmp.verify(packet, self.now)
            .and_then(|sent| self.scmp_novelty.admit(packet.header.source.isd_as, sent, packet.upper_layer))
            .map_err(|_| Refusal::UnauthenticScmp)
    }

    fn deliver(&mut self, peer: usize, head: &[u8], tail: &[u8]) -> Result<(), Refusal> {
        let (peer, buffer) = (&self.site.peers[peer], &mut self.packets[self.count]);
        buffer.clear();
        [&[0; VIRTIO_NET_HDR_LEN], head, tail].into_iter().for_each(|part| buffer.extend_from_slice(part));
        let summary =
            ip::inspect(&mut buffer[VIRTIO_NET_HDR_LEN..], self.site.mtu.load(Relaxed)).ok_or(Refusal::Malformed)?;
        if !covers(&peer.config.prefixes, summary.source) {
            return Err(Refusal::ForeignSource);
        }
        if !covers(&self.site.prefixes, summary.destination) {
            return Err(Refusal::ForeignDestination);
        }
        self.count += 1;
        peer.received.count();
        Ok(())
    }

    /// The way back may be flooded too. Forged probes must not use up the reservation, so these answers are spaced.
    fn answer_over_reservation(&mut self, peer: usize, token: u64) {
        let (now, next) = (Instant::now(), &mut self.peers[peer].next_reserved_answer);
        let peer = &self.site.peers[peer];
        if let Some(choice) =
            peer.choice.load_full().filter(|choice| choice.reserved && next.is_none_or(|next| now >= next))
        {
            *next = Some(now + PROBE_INTERVAL * 3 / 4);
            self.site.signal(&mut self.answers, self.site.flow(peer, &choice), Frame::Answer(token), choice.next_hop());
        }
    }

    fn take_scmp(&self, source: IsdAs, message: Message<'_>) {
        self.site.scmp_heeded.count();
        for peer in &self.site.peers {
            let mut health = peer.health();
            match (message, health.locator()) {
                (Message::TracerouteReply(reply), Some((offer, locator))) => locator.replied(&offer.path, &reply),
                (Message::Error(Problem::Parameter { .. }, _), Some((offer, locator))) => {
                    locator.objected(&offer.path, source)
                }
                (
                    Message::Error(
                        Problem::ExternalInterfaceDown { isd_as, interface }
                        | Problem::InternalConnectivityDown { isd_as, egress: interface, .. },
                        _,
                    ),
                    _,
                ) => health.interface_down(isd_as, interface),
                _ => {}
            }
        }
    }
}
