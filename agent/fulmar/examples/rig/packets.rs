//! The packets of the rig, as they reach a transit AS by interface 1 on their way to interface 2.

use std::net::{IpAddr, Ipv4Addr};
use std::time::SystemTime;

use anyhow::{Context, Result};
use fulmar_wire::{
    Bandwidth, BandwidthEncoding, ForwardingPath, Header, HopKey, InterfaceId, IsdAs, MasterKey, PacketStamp,
    ReservationSecret, ReservationTerms, ScionAddr, Segment, UDP_HEADER_LEN, UnixTime,
};

const SOURCE: IsdAs = IsdAs(0x0001_ff00_0000_0110);
const TRANSIT: IsdAs = IsdAs(0x0001_ff00_0000_0111);
const DESTINATION: IsdAs = IsdAs(0x0001_ff00_0000_0112);
const HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const PORT: u16 = 31000;
const INGRESS: InterfaceId = InterfaceId(1);
const EGRESS: InterfaceId = InterfaceId(2);
const TRANSIT_HOP: usize = 1;

/// A thousand of these carry 28 Mpps, so the policer runs and never demotes.
const RESERVED: Bandwidth = Bandwidth::from_mbps(50);

/// Makes SCION packets of one length, each on a path of its own.
pub struct Packets {
    hop_key: HopKey,
    secret: ReservationSecret,
    now: UnixTime,
    len: usize,
}

impl Packets {
    pub fn new(master: &MasterKey, len: usize) -> Self {
        Self { hop_key: master.hop_key(), secret: master.reservation_secret(), now: SystemTime::now().into(), len }
    }

    pub fn plain(&self, number: u32) -> Result<Vec<u8>> {
        self.build(self.path(number)?)
    }

    /// The same with a flyover at the transit hop, whose ResID is `number`.
    pub fn reserved(&self, number: u32) -> Result<Vec<u8>> {
        let terms = ReservationTerms {
            ingress: INGRESS,
            egress: EGRESS,
            res_id: number.try_into()?,
            bandwidth_code: BandwidthEncoding::Float.code_at_least(RESERVED).context("no code for the bandwidth")?,
            start: self.now.wire_secs() - 1,
            duration: 3600,
        };
        let flyover = (TRANSIT_HOP, &terms, &self.secret.reservation_key(&terms));
        let stamp = PacketStamp::new(self.now, number);
        let mut path = self.path(number)?;
        path.stamp = Some(stamp);
        let other_len = self.len - path.encoded_len() - fulmar_wire::Flyover::LEN;
        self.build(path.reserve(&[flyover], stamp, DESTINATION, other_len)?)
    }

    fn path(&self, number: u32) -> Result<ForwardingPath> {
        // Only the transit hop is ever checked, so its key does for the others too.
        let segment = Segment::new(self.now.wire_secs() - (number >> 16), number as u16)
            .extend(SOURCE, &self.hop_key, InterfaceId::INTERNAL, InterfaceId(1))
            .extend(TRANSIT, &self.hop_key, INGRESS, EGRESS)
            .extend(DESTINATION, &self.hop_key, InterfaceId(1), InterfaceId::INTERNAL);
        let mut path = ForwardingPath::combine([segment.down()])?;

        // What the source AS's router would have done.
        let (info, hop) = path.current_mut().context("the path has no first hop")?;
        info.seg_id ^= hop.mac.chain();
        path.advance()?;
        Ok(path)
    }

    fn build(&self, path: ForwardingPath) -> Result<Vec<u8>> {
        let header = Header::new(ScionAddr::new(SOURCE, HOST), ScionAddr::new(DESTINATION, HOST), path);
        let payload = vec![0; self.len - header.encoded_len() - UDP_HEADER_LEN];
        Ok(header.build_udp(PORT, PORT, &payload)?)
    }
}
