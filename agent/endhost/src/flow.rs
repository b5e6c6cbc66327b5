//! Building the packets of one flow from a template.

use std::sync::Arc;

use fulmar_wire::spao::{Covered, Spao};
use fulmar_wire::{
    Checksum, Flyover, Header, HeaderView, HopField, IsdAs, Mac, Packet, PacketStamp, Protocol, ReservationTerms,
    ScionSocketAddr, UDP_HEADER_LEN, UnixTime, WireError,
};

use crate::cipher::Cipher;
use crate::spao::Session;
use crate::{AsHop, Path, Reservation};

/// A flow cannot be set up, or a packet cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlowError {
    /// The path joins other ASes than the endpoints'.
    #[error("the path leads from {} to {}, not from {} to {}; use a path between those", path.0, path.1, wanted.0, wanted.1)]
    WrongPath {
        /// The ends of the path.
        path: (IsdAs, IsdAs),
        /// The ASes of the endpoints.
        wanted: (IsdAs, IsdAs),
    },
    /// The path does not cross a reservation's AS.
    #[error("the reservation for {0} is not on the path, which does not cross that AS")]
    NotOnPath(AsHop),
    /// The path crosses a reservation's AS by other interfaces.
    #[error("the reservation for {reserved} does not fit the path, which needs one for {needed}")]
    WrongInterfaces {
        /// What the reservation is for.
        reserved: AsHop,
        /// How the path crosses that AS.
        needed: AsHop,
    },
    /// Two reservations are for the same hop.
    #[error("there are two reservations for {0}, and a packet can use only one")]
    Duplicate(AsHop),
    /// The header has no way to say that a reservation lies in the future.
    #[error("the reservation for {0} starts at {1}, and no packet can claim it sooner; wait, or check the clock")]
    NotStarted(AsHop, UnixTime),
    /// A reservation began longer ago than the header can say.
    #[error("the reservation for {0} ended at {1}; get a new one")]
    LongExpired(AsHop, UnixTime),
    /// A payload does not fit the path's MTU or the buffer.
    #[error("a payload of {len} bytes is too long: after the headers there is room for {max}")]
    PayloadTooLong {
        /// The size of the payload.
        len: usize,
        /// The largest that fits.
        max: usize,
    },
    /// The session is between other hosts than the flow.
    #[error("the session joins other hosts than the flow")]
    WrongSession,
    /// The flow already has an extension header.
    #[error("a flow has either an authenticator or a hop-by-hop header")]
    SecondExtension,
    /// The session's source has no key to sign with, or not yet.
    #[error("there is no key with which to sign the packet")]
    NoKey,
    /// The header cannot be encoded, or the packet to be answered cannot be decoded.
    #[error(transparent)]
    Wire(#[from] WireError),
}

/// The choices that most flows leave alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlowOptions {
    /// The SCION traffic class.
    pub traffic_class: u8,
    /// The counter of the first packet.
    pub first_counter: u32,
    /// Lines of four bytes to leave after the path, for testing routers. They cost a packet its priority.
    pub slack_lines: u8,
}

/// One flyover of the template.
#[derive(Clone, Debug)]
struct Slot {
    /// Where the hop field's MAC lies in the packet. The flyover's own bytes follow it.
    offset: usize,
    hop: AsHop,
    hop_mac: Mac,
    terms: ReservationTerms,
    cipher: Cipher,
}

impl Slot {
    #[cold]
    fn out_of_range(&self, now: UnixTime) -> FlowError {
        if now < self.terms.starts_at() {
            FlowError::NotStarted(self.hop, self.terms.starts_at())
        } else {
            FlowError::LongExpired(self.hop, self.terms.ends_at())
        }
    }
}

/// The SCION/UDP packets from one endpoint to another over one path, with a reservation in any or all of its ASes.
///
/// The headers are encoded and the keys expanded once. A packet then costs a copy, a checksum and one AES block for
/// each reservation, and allocates nothing. Without reservations the packets have a standard path.
#[derive(Clone, Debug)]
pub struct Flow {
    /// The SCION and UDP headers, with any extension header between them.
    template: Vec<u8>,
    /// The sum of the pseudo-header and the ports.
    checksum: Checksum,
    destination: IsdAs,
    stamp_offset: usize,
    slots: Vec<Slot>,
    /// The bytes after the path, which PktLen does not count.
    slack: usize,
    extension_len: usize,
    counter: u32,
    mtu: u16,
    signing: Option<(Arc<Session>, Covered)>,
}

impl Flow {
    /// Prepares a flow. Each reservation finds its hop by its AS and interfaces, so their order does not matter.
    pub fn new(
        source: ScionSocketAddr,
        destination: ScionSocketAddr,
        path: &Path,
        reservations: &[Reservation],
    ) -> Result<Self, FlowError> {
        Self::with_options(source, destination, path, reservations, FlowOptions::default())
    }

    /// Like [`new`](Self::new), with options.
    pub fn with_options(
        source: ScionSocketAddr,
        destination: ScionSocketAddr,
        path: &Path,
        reservations: &[Reservation],
        options: FlowOptions,
    ) -> Result<Self, FlowError> {
        let (ends, wanted) = ((path.source(), path.destination()), (source.isd_as, destination.isd_as));
        if ends != wanted {
            return Err(FlowError::WrongPath { path: ends, wanted });
        }

        let mut forwarding = path.forwarding().clone();
        let mut placed = Vec::with_capacity(reservations.len());
        for reservation in reservations {
            let index = hop_field_for(path, reservation.hop())?;
            let field = forwarding.hops_mut().nth(index).expect("a crossing names a hop field of its path");
            if field.flyover.replace(Flyover::default()).is_some() {
                return Err(FlowError::Duplicate(reservation.hop()));
            }
            placed.push((index, field.mac, reservation));
            forwarding.stamp = Some(PacketStamp::default());
        }

        let header = Header {
            traffic_class: options.traffic_class,
            // Routers spread flows over cores by this number, so flows between two hosts should differ in it.
            flow_id: u32::from(source.port) << 4 ^ u32::from(destination.port),
            slack_lines: options.slack_lines,
            ..Header::new(source.addr(), destination.addr(), forwarding.clone())
        };
        let slots = placed.into_iter().map(|(index, hop_mac, reservation)| Slot {
            offset: header.path_offset() + forwarding.hop_offset(index) + HopField::MAC_OFFSET,
            hop: reservation.hop(),
            hop_mac,
            terms: reservation.terms,
            cipher: Cipher::new(&reservation.key),
        });
        let plain = Self::from_header(&header, source.port, destination.port)?;
        Ok(Self { slots: slots.collect(), counter: options.first_counter, mtu: path.mtu(), ..plain })
    }

    /// The flow back to the sender of a UDP packet, over its path reversed.
    ///
    /// Send its packets to the underlay address from which `packet` came. They are best effort, because a reservation
    /// holds in one direction. A packet does not tell its path's MTU, so that is not checked.
    pub fn reply_to(packet: &Packet<'_>) -> Result<Self, FlowError> {
        let datagram = packet.udp()?;
        Self::from_header(&packet.header.decode()?.reversed()?, datagram.destination_port, datagram.source_port)
    }

    fn from_header(header: &Header, source_port: u16, destination_port: u16) -> Result<Self, FlowError> {
        Ok(Self {
            template: header.build_udp(source_port, destination_port, &[])?,
            checksum: header.pseudo_header(Protocol::UDP).word(source_port.into()).word(destination_port.into()),
            destination: header.destination.isd_as,
            stamp_offset: header.path_offset() + PacketStamp::OFFSET,
            slots: Vec::new(),
            slack: header.encoded_len() - header.path_offset() - header.path.encoded_len(),
            extension_len: 0,
            counter: 0,
            mtu: u16::MAX,
            signing: None,
        })
    }

    /// The same flow with an authenticator in every packet, which takes 32 bytes and an AES block for every 16.
    pub fn authenticated(mut self, session: &Arc<Session>) -> Result<Self, FlowError> {
        let header = HeaderView::parse(&self.template)?.0.decode()?;
        if (header.source, header.destination) != session.ends() {
            return Err(FlowError::WrongSession);
        }
        if self.signing.is_none() {
            self.extend(&header, Protocol::END_TO_END, &[0; Spao::EXTENSION_LEN])?;
        }
        self.signing = Some((Arc::clone(session), Covered::new(header, session.spi())?));
        Ok(self)
    }

    /// The same flow with `extension`, a whole hop-by-hop header whose next header is UDP, in every packet.
    pub fn with_hop_by_hop(mut self, extension: &[u8]) -> Result<Self, FlowError> {
        let header = HeaderView::parse(&self.template)?.0.decode()?;
        self.extend(&header, Protocol::HOP_BY_HOP, extension)?;
        let packet = Packet::parse(&self.template)?;
        if packet.protocol != Protocol::UDP || packet.extensions != extension {
            return Err(WireError::Length("hop-by-hop header's length").into());
        }
        Ok(self)
    }

    /// The same flow with so many bytes of the MTU left free, as for a guarantee's stamp.
    #[must_use]
    pub fn leaving(self, len: usize) -> Self {
        Self { mtu: usize::from(self.mtu).saturating_sub(len) as u16, ..self }
    }

    fn extend(&mut self, header: &Header, kind: Protocol, extension: &[u8]) -> Result<(), FlowError> {
        if self.extension_len != 0 {
            return Err(FlowError::SecondExtension);
        }
        let udp = &self.template[self.template.len() - UDP_HEADER_LEN..];
        self.template = header.build(kind, &[extension, udp].concat())?;
        self.extension_len = extension.len();
        Ok(())
    }

    /// The size of a packet with `payload_len` bytes of payload.
    pub fn packet_len(&self, payload_len: usize) -> usize {
        self.template.len().saturating_add(payload_len)
    }

    /// The largest payload that fits the path's MTU.
    pub fn max_payload(&self) -> usize {
        usize::from(self.mtu).saturating_sub(self.template.len())
    }

    /// Writes the packet that carries `payload` to the front of `buffer`, and returns its length.
    ///
    /// `now` must be within the routers' freshness window, two seconds by default, when they see the packet. After a
    /// reservation has ended the packets stay valid, and are best effort in its AS, until that AS retires its secret:
    /// at the earliest when the longest reservation with the same start would have ended.
    pub fn build(&mut self, now: UnixTime, payload: &[u8], buffer: &mut [u8]) -> Result<usize, FlowError> {
        let (len, room) = (self.packet_len(payload.len()), buffer.len().min(self.mtu.into()));
        if len > room {
            return Err(FlowError::PayloadTooLong {
                len: payload.len(),
                max: room.saturating_sub(self.template.len()),
            });
        }
        let (headers, body) = buffer[..len].split_at_mut(self.template.len());
        headers.copy_from_slice(&self.template);
        body.copy_from_slice(payload);

        // Lengths fit 16 bits because the MTU does. This one is summed twice: in the pseudo-header and in UDP's own.
        let udp_len = (UDP_HEADER_LEN + payload.len()) as u16;
        let checksum = self.checksum.word(2 * u32::from(udp_len)).bytes(payload).finish();
        put(headers, Header::PAYLOAD_LEN_OFFSET, (udp_len + self.extension_len as u16).to_be_bytes());
        put(headers, self.template.len() - 4, udp_len.to_be_bytes());
        put(headers, self.template.len() - 2, checksum.to_be_bytes());

        if !self.slots.is_empty() {
            self.claim_reservations(now, (len - self.slack) as u16, headers)?;
        }
        if let Some((session, covered)) = &self.signing {
            let (key, timestamp) = session.next(now).ok_or(FlowError::NoKey)?;
            let udp_offset = self.template.len() - UDP_HEADER_LEN;
            let extension = covered.extension(&key, timestamp, Protocol::UDP, &buffer[udp_offset..len])?;
            put(buffer, udp_offset - self.extension_len, extension);
        }
        Ok(len)
    }

    fn claim_reservations(&mut self, now: UnixTime, packet_len: u16, headers: &mut [u8]) -> Result<(), FlowError> {
        let stamp = PacketStamp::new(now, self.counter);
        put(headers, self.stamp_offset, stamp.to_bytes());
        if let Some((_, covered)) = &mut self.signing {
            covered.restamp(stamp);
        }
        for slot in &self.slots {
            let flyover = slot.terms.flyover(stamp.seconds).ok_or_else(|| slot.out_of_range(now))?;
            let mac = slot.hop_mac ^ slot.cipher.mac(self.destination, packet_len, flyover.start_offset, stamp);
            put(headers, slot.offset, mac.0);
            put(headers, slot.offset + size_of::<Mac>(), flyover.to_bytes());
        }
        self.counter = self.counter.wrapping_add(1);
        Ok(())
    }
}

/// The index of the hop field that carries the flyover of a reservation for `reserved`.
fn hop_field_for(path: &Path, reserved: AsHop) -> Result<usize, FlowError> {
    if let Some(position) = path.ases().iter().position(|&hop| hop == reserved) {
        return Ok(path.forwarding().crossings()[position].hop);
    }
    Err(match path.ases().iter().find(|hop| hop.isd_as == reserved.isd_as) {
        Some(&needed) => FlowError::WrongInterfaces { reserved, needed },
        None => FlowError::NotOnPath(reserved),
    })
}

fn put<const N: usize>(packet: &mut [u8], offset: usize, bytes: [u8; N]) {
    packet[offset..offset + N].copy_from_slice(&bytes);
}
