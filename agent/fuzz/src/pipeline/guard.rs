//! The guard, and the signer's check of replies: one frame at a time and in bursts.
//!
//! A step is a byte and a frame. If the byte is odd, the frame's trailer is signed anew.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::guard::{
    Action, Capacity, Destination, Native, Rate, Roa, Rule, Service, Settings, Signer, Unsigned,
};
use fulmar_dataplane::trace;
use fulmar_wire::drkey::{Epoch, HostKey, Protocol};
use fulmar_wire::trailer::Trailer;
use fulmar_wire::{IsdAs, UnixTime};

use crate::fixture::{MS, NOW, SECOND, v4, v6};
use crate::input::{Warm, join, step, steps, warm};
use crate::keys::secret;

const CLIENT_AS: u32 = 64497;
/// A client, the guarded server, and a server that the signer's clients use.
const HOSTS: [[SocketAddr; 3]; 2] =
    [[v4(1, 1, 4000), v4(2, 1, 0), v4(3, 1, 9)], [v6(1, 1, 4000), v6(2, 1, 0), v6(3, 1, 9)]];
/// The port of the service that takes only what is signed, payload and all. The others follow it.
const STRICT: u16 = 50;

fn key(client: IpAddr, client_as: u32) -> HostKey {
    secret(Protocol::GUARD, Epoch::at(NOW)).level1(IsdAs(client_as.into())).as_host(Protocol::GUARD, client.into())
}

fn guard() -> Native {
    let (wall_offset, epoch, rate) =
        (WallOffset::between(SECOND, NOW), Epoch::at(NOW), Rate { per_second: 100, burst: 2 });
    let services = HOSTS.into_iter().flat_map(|[client, server, other]| {
        let service = |offset, unsigned| Service::new(server.ip().into(), STRICT + offset, unsigned);
        let limit = Unsigned::Limit { per_prefix: Rate::per_second(1000), in_all: rate };
        [
            Service { require_covered: true, ..service(0, Unsigned::Drop) },
            Service { report_only: true, exempt: vec![client.ip().into()], ..service(1, Unsigned::Drop) },
            Service {
                sources: vec![(client.ip().into(), Rule::Limit(rate)), (other.ip().into(), Rule::Block)],
                ases: vec![(CLIENT_AS, Rule::Limit(rate)), (CLIENT_AS + 1, Rule::Block)],
                ..service(2, Unsigned::Pass)
            },
            Service { dns: true, dns_proxy: true, ..service(3, limit) },
        ]
    });
    let destinations = HOSTS.map(|[.., far]| Destination {
        addresses: far.ip().into(),
        port: Some(far.port()),
        server_as: IsdAs(1),
        covered: false,
        drop_unsignable: false,
        accept_unsigned: far.is_ipv6(),
    });
    let settings = Settings {
        wall_offset,
        secrets: vec![(epoch, secret(Protocol::GUARD, epoch))],
        services: services.collect(),
        signer: Signer { wall_offset, local_as: CLIENT_AS, destinations: destinations.into() },
        ..Settings::default()
    };
    let roas = [Roa { prefix: HOSTS[0][0].ip().into(), asn: CLIENT_AS }];
    let mut guard =
        Native::new(Capacity { packets_per_second: 1024, flows: 16, client_keys: 16 }, &settings, &roas).unwrap();
    HOSTS
        .iter()
        .for_each(|[client, ..]| guard.set_client_key(client.ip(), IsdAs(1), epoch, &key(client.ip(), CLIENT_AS)));
    guard
}

/// The ends and the payload, as another parser reads them.
fn datagram(frame: &[u8]) -> Option<(SocketAddr, SocketAddr, &[u8])> {
    let packet = SlicedPacket::from_ethernet(frame).ok()?;
    let (source, destination): (IpAddr, IpAddr) = match packet.net? {
        NetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Arp(_) => return None,
    };
    let TransportSlice::Udp(udp) = packet.transport? else { return None };
    Some(((source, udp.source_port()).into(), (destination, udp.destination_port()).into(), udp.payload()))
}

fn sign(frame: &mut [u8], time: UnixTime) -> Option<()> {
    let (from, to, whole) = datagram(frame)?;
    let (payload, old) = whole.split_last_chunk::<{ Trailer::LEN }>()?;
    let (client_as, reply, covered) =
        (u32::from_be_bytes(*old[4..].first_chunk()?), old[8] & 0x80 != 0, old[8] & 0x40 != 0);
    let (client, server) = if reply { (to, from) } else { (from, to) };
    let new = Trailer { client_as, time, reply, covered }.sign(&key(client.ip(), client_as), server, payload);
    let at = old.as_ptr().addr() - frame.as_ptr().addr();
    frame[at..][..new.len()].copy_from_slice(&new);
    Some(())
}

/// Whether any was verified, unless the two differ.
fn compare([single, bursts]: &mut [Native; 2], now: Duration, frames: &[Vec<u8>]) -> Option<bool> {
    let (mut originals, mut agree, mut is_verified) = (frames.iter(), true, false);
    bursts.process_burst(now, &mut frames.to_vec(), |action, reason, after| {
        let before = originals.next().unwrap();
        agree &= single.process(now, &mut before.clone()) == (action, after) && single.reason() == reason;
        let name = reason.map(|reason| reason.name());
        is_verified |= name == Some("verified");
        assert!(after.len() <= before.len() && (name.is_some() || after == before), "{name:?} for {before:02x?}");
        if let (Action::Pass, Some((from, to, payload))) = (action, datagram(after))
            && to.port() == STRICT
            && HOSTS.iter().any(|hosts| hosts[1].ip() == to.ip())
        {
            let sent = datagram(before).map(|(from, _, all)| (from, &all[..all.len().saturating_sub(Trailer::LEN)]));
            assert_eq!((name, sent), (Some("verified"), Some((from, payload))), "{before:02x?}");
        }
    });
    agree.then_some(is_verified)
}

pub fn run(input: &[u8]) -> bool {
    thread_local!(static GUARDS: Warm<([Native; 2], Duration)> = Warm::default());
    let pair = || [guard(), guard()];
    warm(
        &GUARDS,
        2000,
        || (pair(), Duration::ZERO),
        |(guards, elapsed)| {
            *elapsed += MS;
            let frames = Vec::from_iter(steps(input).map(|([flags], frame)| {
                let mut frame = frame.to_vec();
                if flags % 2 == 1 {
                    sign(&mut frame, NOW + *elapsed);
                }
                frame
            }));
            // Each guard hashes under a random key, so their meters collide differently. A true difference comes again.
            let verdict = (0..5).find_map(|attempt| {
                if attempt > 0 {
                    *guards = pair();
                }
                compare(guards, SECOND + *elapsed, &frames)
            });
            verdict.expect("a burst differs")
        },
    )
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for [client, server, far] in HOSTS {
        let signed = |from, to, flags: u8| {
            let trailer = [&b"PSK1"[..], &CLIENT_AS.to_be_bytes(), &[flags; 24]].concat();
            trace::frame(from, to, &[&b"a payload of several blocks of AES"[..], &trailer].concat()).unwrap()
        };
        let port = |offset| SocketAddr::new(server.ip(), STRICT + offset);
        frames.extend((0..4).flat_map(|offset| [0, 0x40].map(|flags| signed(client, port(offset), flags))));
        frames.extend([0x80, 0xc0].map(|flags| signed(far, client, flags)));
        frames.extend(crate::packets::dns::queries().iter().map(|query| trace::frame(client, port(3), query).unwrap()));

        let mut wrapped = signed(client, port(0), 0x40);
        if client.is_ipv6() {
            // Destination options, then a fragment header.
            wrapped.splice(54..54, [[44, 0, 0, 0, 0, 0, 0, 0], [17, 0, 0, 0, 0, 0, 0, 1]].concat());
            (wrapped[19], wrapped[20]) = (wrapped[19] + 16, 60);
        } else {
            wrapped.splice(34..34, [1; 4]);
            (wrapped[14], wrapped[17]) = (0x46, wrapped[17] + 4);
        }
        wrapped.splice(12..12, [0x81, 0, 0, 0]);
        frames.push(wrapped);
    }
    let thrice = |frame: &Vec<u8>| [step([1], frame), join([1, 0, 0].map(|flags| step([flags], frame)))];
    frames.iter().flat_map(thrice).collect()
}
