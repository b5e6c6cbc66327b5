//! The tags of SCMP messages across a network, and round the turn of an epoch.

use std::time::Duration;

use fulmar_router::slow_path::Authentication;
use fulmar_wire::drkey::{Epoch, HostKey, Protocol, SecretValue};
use fulmar_wire::spao::{Side, Signer, Spao, Spi};
use fulmar_wire::{Packet, UnixTime};

use crate::network::{Layout, NOW, Network, isd_as, master};
use crate::paths::Route;

const LAYOUT: Layout = Layout::PLAIN;

fn network(at: u8) -> Network {
    let mut network = Network::new(LAYOUT);
    network.router(at, 1).profile.authenticator = Authentication::Drkey(master(at)).into();
    network
}

/// What the source host shares with an AS.
fn key(at: u8, time: UnixTime) -> HostKey {
    let secret = SecretValue::derive(&master(at), Protocol::SCMP, Epoch::at(time));
    secret.level1(isd_as(5)).as_host(Protocol::SCMP, LAYOUT.scion_host(5).host)
}

pub fn signer(at: u8, time: UnixTime) -> Signer {
    let spi = Spi::as_host(Protocol::SCMP, Side::Receiver);
    Signer { spi, timestamp: time.since(Epoch::at(time).start()), key: key(at, time) }
}

/// Whether the answer has a tag, and if so whether that key made it.
fn verdict(network: &Network, packet: &[u8], key: &HostKey) -> Option<bool> {
    let sent = network.send(5, 3, packet).unwrap();
    let answer = Packet::parse(&sent.packet).unwrap();
    Spao::find(&answer).map(|option| option.verifies(&answer, key))
}

#[test]
fn tags_hold_across_every_router_on_the_way() {
    for route in Route::all() {
        let (at, hop) = (route.last(), route.path.hop_count() - 1);
        let broken = route.with_hop(hop, |field| field.mac.0[5] ^= 1).udp(LAYOUT);
        assert_eq!(verdict(&network(at), &broken, &key(at, NOW)), Some(true));
        assert_eq!(verdict(&network(at), &broken, &key(3, NOW)), Some(false));

        let alerted = route.with_hop(hop, |field| (field.ingress_alert, field.egress_alert) = (true, true));
        let asked = |signer| verdict(&network(at), &alerted.traceroute(LAYOUT, signer), &key(at, NOW));
        let (right, wrong) = (signer(at, NOW), signer(3, NOW));
        assert_eq!([Some(&right), Some(&wrong), None].map(asked), [Some(true), None, None]);
    }
}

#[test]
fn a_request_counts_for_150_seconds_either_way_even_across_epochs() {
    // The path is minted later than this, which routers do not mind.
    let turn = Epoch::at(NOW).start();
    let route = Route::through_core().with_hop(1, |field| field.egress_alert = true);
    let mut network = network(3);
    let second = Duration::from_secs(1);
    for now in [turn - second, turn + second, NOW] {
        network.now = now;
        for (seconds, accepted) in [(150, true), (151, false)] {
            for sent in [now - second * seconds, now + second * seconds] {
                let request = route.traceroute(LAYOUT, Some(&signer(3, sent)));
                assert_eq!(verdict(&network, &request, &key(3, now)), accepted.then_some(true), "{sent} at {now}");
            }
        }
    }
}
