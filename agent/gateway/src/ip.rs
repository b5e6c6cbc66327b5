//! The little that a gateway reads and changes in the IP packets that it carries.

use std::net::IpAddr;

use etherparse::{IpNumber, IpSlice};

const TCP_HEADER_LEN: usize = 20;
const TCP_SYN: u8 = 0x02;
const TCP_CHECKSUM_AT: usize = 16;
const OPTION_END: u8 = 0;
const OPTION_NOP: u8 = 1;
const OPTION_MSS: u8 = 2;

/// What routing and rules go by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: IpNumber,
    pub dscp: u8,
    /// Of TCP, UDP and SCTP. No fragment has any, so that all of a packet's fragments are treated alike.
    pub ports: Option<[u16; 2]>,
}

/// Reads a packet, and lowers the MSS in a TCP SYN to what fits into `mtu`: the hosts behind a gateway may never hear
/// that their packets are too big. `None` unless it is one whole IP packet.
pub fn inspect(packet: &mut [u8], mtu: u16) -> Option<Summary> {
    let ip = IpSlice::from_slice(packet).ok()?;
    let (dscp, len, ip_header_len) = match &ip {
        IpSlice::Ipv4(ip) => (ip.header().dcp().value(), usize::from(ip.header().total_len()), 20),
        IpSlice::Ipv6(ip) => (ip.header().traffic_class() >> 2, 40 + usize::from(ip.header().payload_length()), 40),
    };
    let (protocol, payload) = (ip.payload().ip_number, ip.payload().payload);
    let has_ports = !ip.payload().fragmented && [IpNumber::TCP, IpNumber::UDP, IpNumber::SCTP].contains(&protocol);
    let ports =
        payload.first_chunk().filter(|_| has_ports).map(|&[a, b, c, d]| [[a, b], [c, d]].map(u16::from_be_bytes));
    let summary = Summary { source: ip.source_addr(), destination: ip.destination_addr(), protocol, dscp, ports };
    if len != packet.len() {
        return None;
    }
    if has_ports && protocol == IpNumber::TCP {
        let start = len - payload.len();
        clamp_mss(&mut packet[start..], mtu - ip_header_len - TCP_HEADER_LEN as u16);
    }
    Some(summary)
}

fn clamp_mss(tcp: &mut [u8], most: u16) -> Option<()> {
    let &[lines, flags] = tcp.get(12..)?.first_chunk()?;
    let header = tcp.get_mut(..usize::from(lines >> 4) * 4).filter(|_| flags & TCP_SYN != 0)?;
    let mut at = TCP_HEADER_LEN;
    let mss = loop {
        match *header.get(at..)? {
            [OPTION_MSS, 4, high, low, ..] => break u16::from_be_bytes([high, low]),
            [OPTION_NOP, ..] => at += 1,
            [kind, len, ..] if kind != OPTION_END && len >= 2 => at += usize::from(len),
            _ => return None,
        }
    };
    if mss > most {
        header[at + 2..][..2].copy_from_slice(&most.to_be_bytes());
        // RFC 1624. At an odd offset a value counts with its bytes swapped.
        let summed = |value: u16| if at.is_multiple_of(2) { value } else { value.swap_bytes() };
        let checksum = header[TCP_CHECKSUM_AT..].first_chunk_mut()?;
        let add = |a: u16, b: u16| a.wrapping_add(b) + u16::from(a.checked_add(b).is_none());
        *checksum = (!add(add(!u16::from_be_bytes(*checksum), !summed(mss)), summed(most))).to_be_bytes();
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn tcp(ipv6: bool, syn: bool, sequence: u32, nops: usize, mss: u16) -> Vec<u8> {
        let ip = if ipv6 { PacketBuilder::ipv6([1; 16], [2; 16], 64) } else { PacketBuilder::ipv4([1; 4], [2; 4], 64) };
        let mut options = [vec![OPTION_NOP; nops], vec![OPTION_MSS, 4], mss.to_be_bytes().into()].concat();
        options.resize(8, OPTION_END);
        let tcp = ip.tcp(1000, 80, sequence, 512).options_raw(&options).unwrap();
        let mut packet = Vec::new();
        if syn { tcp.syn() } else { tcp }.write(&mut packet, &[]).unwrap();
        packet
    }

    #[test]
    fn a_clamped_syn_is_the_syn_that_would_have_been_sent() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let (ipv6, syn, sequence, nops, mss) =
                (rng.random(), rng.random(), rng.random(), rng.random_range(0..4), rng.random_range(500..9000));
            let mut packet = tcp(ipv6, syn, sequence, nops, mss);
            assert_eq!(inspect(&mut packet, 1300).unwrap().ports, Some([1000, 80]));
            let expected = if syn { mss.min(if ipv6 { 1240 } else { 1260 }) } else { mss };
            assert_eq!(packet, tcp(ipv6, syn, sequence, nops, expected));
        }
    }

    #[test]
    fn only_a_whole_packet_is_read_and_no_damage_panics() {
        let mut rng = StdRng::seed_from_u64(2);
        for ipv6 in [false, true] {
            let whole = tcp(ipv6, true, 0, 1, 9000);
            assert!((0..whole.len()).all(|len| inspect(&mut whole.clone()[..len], 1280).is_none()));
            assert_eq!(inspect(&mut [&whole[..], &[0]].concat(), 1280), None);
            let read = (0..20_000).filter(|_| {
                let mut packet = whole.clone();
                (0..3).for_each(|_| packet[rng.random_range(0..whole.len())] = rng.random());
                inspect(&mut packet, 1280).is_some()
            });
            assert!((1000..19_000).contains(&read.count()));
        }
    }
}
