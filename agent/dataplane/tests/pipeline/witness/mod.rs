//! Signet's stamp, held to `fulmar_wire::signet` in every build.

mod contract;
mod queue;
mod stamp;

use std::sync::LazyLock;
use std::time::Duration;

use fulmar_dataplane::Settings;
use fulmar_dataplane::kernel::Vlan;
use fulmar_dataplane::trace::Outcome;
use fulmar_dataplane::witness::{self, Keys, StampKey};
use fulmar_wire::drkey::{self, Epoch, SecretValue};
use fulmar_wire::signet::{ChainKey, Message, Notification, Slot};
use fulmar_wire::{Header, IsdAs, MasterKey, Path, Protocol, UnixTime};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;
use crate::vlan::{put_on, tagged};

const INTERVAL: Duration = Duration::from_secs(60);
const SOURCE_PORT: u16 = 31000;
const DESTINATION_PORT: u16 = 31001;

static SECRET: LazyLock<SecretValue> =
    LazyLock::new(|| SecretValue::derive(&MasterKey::new([1; 16]), drkey::Protocol::SIGNET, Epoch::at(NOW)));

/// The key of the interval that begins this many after [`NOW`]. The first is that of the specification's vector.
fn key(intervals: u8) -> StampKey {
    ChainKey::from_bytes([0x11 + intervals; 32]).stamp_key()
}

/// The fixture's router, with keys for two intervals.
fn witness() -> Settings {
    let first = NOW.as_millis() / INTERVAL.as_millis() as u64;
    let (stamps, secrets) = (vec![(first, key(0)), (first + 1, key(1))], vec![(Epoch::at(NOW), SECRET.clone())]);
    router_with(|it| it.witness = Some(Keys { interval: INTERVAL, stamps, secrets }))
}

/// A notification on a draft's way.
#[derive(Clone)]
struct Letter {
    draft: Draft,
    data: Vec<u8>,
    slots: Vec<Slot>,
}

impl Letter {
    /// With a genuine request to our AS.
    fn new(draft: Draft, len: usize) -> Self {
        Self { draft, data: (1..=251).cycle().take(len).collect(), slots: Vec::new() }.asking(OUR_AS, NOW)
    }

    fn asking(mut self, witness: IsdAs, at: UnixTime) -> Self {
        let source = self.draft.source;
        let key = SECRET.level1(source.isd_as).as_host(drkey::Protocol::SIGNET, source.host);
        self.slots.push(self.message().request(witness, &key, at.as_millis()));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn message(&self) -> Message<'_> {
        Message {
            source: self.draft.source,
            source_port: SOURCE_PORT,
            destination: self.draft.destination,
            destination_port: DESTINATION_PORT,
            notification: &self.data,
        }
    }

    fn stamped(&self, slot: usize, key: &StampKey, at: UnixTime) -> Self {
        self.clone().with(|it| it.slots[slot] = key.stamp(OUR_AS, &self.message(), at.as_millis()))
    }

    fn sealed(&self) -> Draft {
        let header = Header::new(self.draft.source, self.draft.destination, Path::Empty);
        let datagram = header.datagram(SOURCE_PORT, DESTINATION_PORT, &self.data).unwrap();
        let payload = [Notification::extension(&self.slots).unwrap(), datagram].concat();
        self.draft.clone().carrying(Protocol::HOP_BY_HOP, payload)
    }
}

/// Runs a packet, and names the witness's counters that it moved.
#[track_caller]
fn run(rig: &mut Rig, draft: &Draft) -> (Outcome, Vec<&'static str>) {
    let before = outcomes(rig, draft.ingress);
    let outcome = rig.run(&draft.frame());
    let moved = before.into_iter().zip(outcomes(rig, draft.ingress));
    (outcome, moved.flat_map(|((name, before), (_, after))| (before..after).map(move |_| name)).collect())
}

#[track_caller]
fn outcomes(rig: &Rig, ingress: u16) -> Vec<(&'static str, u64)> {
    rig.count(link_to(ingress), |counters| {
        witness::Outcome::all().map(|outcome| (outcome.name(), counters.witnessed(outcome))).collect()
    })
}

#[test]
fn a_burst_of_mixed_notifications_gets_the_tags_records_and_checksums_of_single_ones() {
    let mut rig = Rig::new(witness());
    let egresses = [CHILD, CHILD_V6, CHILD_DOWN, CHILD_UNRESOLVED, CHILD_V6];
    let lens = [16, 17, 300, 16, 512, 512, 0];
    for index in 0..105 {
        let draft = Draft::through([PARENT, PARENT_V6][index % 2], egresses[index % egresses.len()]);
        rig.run(&Letter::new(draft.clone(), lens[index % lens.len()]).sealed().frame());
        if index % 4 == 0 {
            rig.run(&draft.frame());
        }
    }
    assert_eq!(rig.records().len(), 105);
}

#[test]
fn a_vlan_tag_changes_neither_the_stamp_nor_the_checksum() {
    let (vlan, mut settings) = (Some(Vlan::new(10)), witness());
    [PARENT_V6, CHILD, CHILD_V6].into_iter().for_each(|on| put_on(&mut settings, on, vlan));
    let (mut plain, mut rig) = (Rig::new(witness()), Rig::new(settings));
    for egress in [CHILD, CHILD_V6] {
        let frame = Letter::new(Draft::through(PARENT_V6, egress), 300).sealed().frame();
        assert_eq!(rig.run(&tagged(&frame, vlan)).frame, tagged(&plain.run(&frame).frame, vlan));
    }
    let records = rig.records();
    assert!(records.len() == 2 && records == plain.records());
}
