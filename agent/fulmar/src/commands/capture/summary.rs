//! A capture as a line for each packet.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};
use fulmar_dataplane::tap::Role;
use fulmar_wire::HeaderView;
use serde::Serialize;

use super::Sink;
use crate::daemon::control::capture::Record;

pub struct Summary<W> {
    pub out: W,
    pub json: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Described<'a> {
    #[serde(flatten)]
    record: &'a Record,
    source: Option<String>,
    destination: Option<String>,
}

impl<W: Write> Sink for Summary<W> {
    fn frame(&mut self, record: &Record, bytes: &[u8]) -> io::Result<()> {
        let ends = endpoints(bytes, record.role == Role::Router && record.reason != "not_scion");
        if self.json {
            let (source, destination) = ends.unzip();
            return writeln!(self.out, "{}", serde_json::to_string(&Described { record, source, destination })?);
        }
        let time = humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + Duration::from_nanos(record.unix_ns));
        let way = match (&record.from, &record.to) {
            (Some(from), Some(to)) => format!("link {from} > {to}"),
            (Some(from), None) => format!("link {from}"),
            _ => record.role.name().to_owned(),
        };
        let ends = ends.map(|(source, destination)| format!("{source} > {destination}  ")).unwrap_or_default();
        let Record { device, verdict, reason, len, .. } = record;
        let device = device.as_deref().unwrap_or("socket");
        writeln!(self.out, "{time}  {device}  {way}  {} ({reason})  {ends}{len} B", verdict.name())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// The source and destination that a frame claims: SCION's if it may be that and parses, or else the underlay's.
fn endpoints(frame: &[u8], may_be_scion: bool) -> Option<(String, String)> {
    let packet = LaxSlicedPacket::from_ethernet(frame).ok()?;
    let (source, destination): (IpAddr, IpAddr) = match packet.net? {
        LaxNetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        LaxNetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        LaxNetSlice::Arp(_) => return None,
    };
    let Some(TransportSlice::Udp(udp)) = packet.transport else {
        return Some((source.to_string(), destination.to_string()));
    };
    Some(match HeaderView::parse(udp.payload()) {
        Ok((scion, _)) if may_be_scion => (scion.source.to_string(), scion.destination.to_string()),
        _ => (
            SocketAddr::new(source, udp.source_port()).to_string(),
            SocketAddr::new(destination, udp.destination_port()).to_string(),
        ),
    })
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const UNDERLAY_LEN: usize = 14 + 20 + 8;
    const EMPTY_PATH: &str = "0000000111090000000000000001ff00000001120001ff0000000111c0000201c0000202";

    fn frame() -> Vec<u8> {
        let mut frame = Vec::new();
        let headers = PacketBuilder::ethernet2([0; 6], [0; 6]).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64).udp(7, 9);
        headers.write(&mut frame, &hex::decode(EMPTY_PATH).unwrap()).unwrap();
        frame
    }

    #[test]
    fn a_frame_that_is_cut_short_or_is_not_scion_shows_its_underlay() {
        let scion = ("1-ff00:0:111,192.0.2.2".to_owned(), "1-ff00:0:112,192.0.2.1".to_owned());
        let underlay = Some(("10.0.0.1:7".to_owned(), "10.0.0.2:9".to_owned()));
        assert_eq!(endpoints(&frame(), true), Some(scion));
        assert_eq!(endpoints(&frame(), false), underlay);
        assert_eq!(endpoints(&frame()[..UNDERLAY_LEN + 20], true), underlay);
        assert_eq!(endpoints(&frame()[..20], true), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn no_frame_puts_a_control_character_on_the_terminal(
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
            cut in 0..200usize,
        ) {
            let mut frame = frame();
            edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut frame) = byte);
            frame.truncate(cut);
            let (source, destination) = endpoints(&frame, true).unwrap_or_default();
            prop_assert!((source + &destination).bytes().all(|byte| byte.is_ascii_graphic()));
        }
    }
}
