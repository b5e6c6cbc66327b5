//! From packets to what they assert.

use fulmar_chain::Address;
use fulmar_wire::signet::MAX_NOTIFICATION_LEN;
use fulmar_wire::{Packet, ScionSocketAddr};

/// A notification as it came. Nothing in it is proved: a stamp's key is still secret, and a source can be forged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// Who it says it is from.
    pub source: ScionSocketAddr,
    /// The event that it tells of.
    pub event: Address,
    /// That event's data.
    pub data: Vec<u8>,
    /// When it came, in Unix ms.
    pub at: u64,
}

impl Arrival {
    /// Reads a SCION packet for `address`. It need not carry a stamp, which serves only its sender.
    pub fn parse(bytes: &[u8], address: ScionSocketAddr, at: u64) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        let (header, datagram) = (&packet.header, packet.udp().ok()?);
        let (event, data) = datagram.payload.split_first_chunk()?;
        let source =
            ScionSocketAddr { isd_as: header.source.isd_as, ip: header.source.host.ip()?, port: datagram.source_port };
        let is_ours = (header.destination, datagram.destination_port) == (address.addr(), address.port);
        (is_ours && datagram.payload.len() <= MAX_NOTIFICATION_LEN).then(|| Self {
            source,
            event: Address::new(*event),
            data: data.to_vec(),
            at,
        })
    }

    /// Whether a notifier sent it only to try the path.
    pub fn is_probe(&self) -> bool {
        self.event == Address::ZERO
    }
}
