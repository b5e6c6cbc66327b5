//! What the agent does with the packets and records that the pipeline leaves it.

use std::sync::LazyLock;

use fulmar_dataplane::{Action, Reason, Snapshot, Tables, Verdict};
use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_router::slow_path::{Authentication, Job, Profile, Purpose};
use fulmar_signet::witness::{Desk, Keys};
use fulmar_wire::scmp::{MAX_ERROR_LEN, Message};
use fulmar_wire::signet::Schedule;
use fulmar_wire::{InterfaceId, Packet, Service, UnixTime};

use crate::fixture::*;
use crate::keys::master;

static PROFILE: LazyLock<Profile> = LazyLock::new(|| Profile {
    address: INTERNAL.ip(),
    neighbours: [(InterfaceId(PARENT), SOURCE_AS), (InterfaceId(CHILD), DESTINATION_AS)].into(),
    services: [(Service::CONTROL, vec![HOST, v4(0, 101, 30252)])].into(),
    glwp_services: [(InterfaceId(CHILD), HOST)].into(),
    authenticator: Authentication::Drkey(master()).into(),
});

static WITNESS: LazyLock<Keys> = LazyLock::new(|| {
    let masters = MasterKeys { master0: master(), master1: master() };
    let record = KeyRecord::follow(None, &masters, UnixTime::default());
    Keys::new(OUR_AS, Schedule::new(60_000, 2000, 10).unwrap(), masters, record)
});

/// Whatever the slow path sends must be a packet, and an error of ours must be a short and sound one.
pub fn slow_path(verdict: &Verdict, packet: &[u8], snapshot: &Snapshot, now: UnixTime) {
    if verdict.action() != Action::Agent || verdict.reason().is_forwarded() || verdict.reason() == Reason::BFD {
        return;
    }
    let Ok(sent) = (Job { verdict, packet, snapshot, profile: &PROFILE, now, lot: 1 }).finish() else { return };
    let scmp = || Packet::parse(&sent.packet).and_then(|packet| packet.scmp());
    match sent.purpose {
        Purpose::Error => assert!(matches!(scmp(), Ok(Message::Error(..))) && sent.packet.len() <= MAX_ERROR_LEN),
        Purpose::Traceroute => assert!(matches!(scmp(), Ok(Message::TracerouteReply(_)))),
        Purpose::Stun => assert_eq!(sent.packet[4..20], packet[4..20], "another transaction"),
        _ => assert_eq!(sent.packet.len(), packet.len()),
    }
}

/// The witness's records, each of which its desk has judged.
pub fn take_records(tables: &Tables, now: UnixTime) -> Vec<(Verdict, Vec<u8>)> {
    let (mut desk, mut records) = (Desk::default(), Vec::new());
    tables.drain_records(|record| {
        if let Ok(answer) = desk.judge(&WITNESS, record.packet, [&record.request, &record.stamp], now)
            && let Ok(header) = Packet::parse(record.packet).and_then(|packet| packet.header.decode()?.reversed())
            && let Ok(receipt) = answer.build(&header)
        {
            assert!(receipt.len() <= record.packet.len(), "a receipt is larger than its request");
        }
        records.push((record.verdict, [record.packet, &record.request, &record.stamp].concat()));
    });
    records
}
