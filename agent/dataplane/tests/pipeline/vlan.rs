//! Links on VLANs and bonds. A tagged frame must fare exactly as its untagged twin does on a router without VLANs.

use fulmar_dataplane::kernel::{Port, Stack, Vlan};
use fulmar_dataplane::trace::Outcome;
use fulmar_dataplane::{Action, MAX_PACKET_LEN, NextHop, Settings, Shaping};
use fulmar_wire::Bandwidth;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;
use crate::underlay::{FAMILIES, with_each_checksum};

const TEN: Vlan = Vlan::new(10);
const PROVIDER: Vlan = Vlan { id: 4094, protocol: Vlan::DOT1AD };

/// Moves a link on to a VLAN of its device.
pub fn put_on(settings: &mut Settings, interface: u16, vlan: Option<Vlan>) {
    let link = link(settings, interface);
    link.stack = link.device.map(|device| Stack { vlan, ..Stack::plain(device) });
    link.next_hop = link.next_hop.map(|next_hop| NextHop { vlan, ..next_hop });
    if interface == LOCAL {
        settings.hosts.values_mut().for_each(|next_hop| next_hop.vlan = vlan);
    }
}

pub fn tagged(frame: &[u8], vlan: Option<Vlan>) -> Vec<u8> {
    let tag = vlan.iter().flat_map(|vlan| [vlan.protocol.to_be_bytes(), vlan.id.to_be_bytes()]).flatten();
    [&frame[..12], &tag.collect::<Vec<_>>(), &frame[12..]].concat()
}

#[track_caller]
fn assert_left_to_kernel(rig: &mut Rig, name: &str, frame: &[u8], reason: &str) {
    let outcome = rig.run(frame);
    assert_eq!((outcome.verdict.action(), outcome.verdict.reason().name()), (Action::Pass, reason), "{name}");
    assert_eq!(outcome.frame, frame, "{name}");
}

#[test]
fn tags_are_taken_off_put_on_and_changed_and_nothing_else_differs() {
    let (mut plain, mut rig) = (Rig::new(router()), Rig::new(router()));
    for (from, to) in [(Some(TEN), None), (None, Some(TEN)), (Some(TEN), Some(PROVIDER)), (Some(PROVIDER), Some(TEN))] {
        for (ingress, egress) in FAMILIES.into_iter().chain([(PARENT_V6, LOCAL), (LOCAL, CHILD_V6)]) {
            let settings =
                router_with(|it| [(ingress, from), (egress, to)].into_iter().for_each(|on| put_on(it, on.0, on.1)));
            rig.reset(settings, NOW);
            plain.reset(router(), NOW);
            for (len, trailer) in [(200, 0), (201, 7), (1500, 0), (3500, 0), (MAX_PACKET_LEN, 0)] {
                for (checksum, frame) in with_each_checksum(&Draft::through(ingress, egress).reserved().sized(len)) {
                    let frame = [frame, vec![0xee; trailer]].concat();
                    let twin = plain.run(&frame);
                    assert_eq!(twin.verdict.action(), Action::Forward);
                    assert!(
                        rig.run(&tagged(&frame, from)) == Outcome { frame: tagged(&twin.frame, to), ..twin },
                        "{len} bytes from {ingress} on {from:?} to {egress} on {to:?}, {checksum} checksum"
                    );
                }
            }
        }
    }
    rig.audit("after all of them");
}

#[test]
fn damaged_frames_get_the_same_verdict_with_a_tag() {
    let mut random = Random::seed_from_u64(0x8100);
    let settings = router_with(|it| [PARENT, PARENT_V6].into_iter().for_each(|on| put_on(it, on, Some(TEN))));
    let (mut plain, mut rig) = (Rig::new(router()), Rig::new(settings));
    for _ in 0..2000 {
        let (ingress, egress) = FAMILIES[random.random_range(..FAMILIES.len())];
        let mut frame = Draft::through(ingress, egress).frame();
        if random.random() {
            frame.truncate(random.random_range(14..frame.len()));
        } else {
            frame[random.random_range(14..120)] ^= 1 << random.random_range(0..8);
        }
        let (twin, outcome) = (plain.run(&frame), rig.run(&tagged(&frame, Some(TEN))));
        assert_eq!(outcome.verdict, twin.verdict, "{frame:02x?}");
        assert_eq!(outcome.packet(), twin.packet(), "{frame:02x?}");
    }
    assert!(rig.reasons().len() >= 8, "only {:?}", rig.reasons());
}

#[test]
fn a_link_takes_its_own_vlan_alone_at_any_priority() {
    let mut rig = Rig::new(router_with(|it| put_on(it, PARENT, Some(TEN))));
    let frame = Draft::through(PARENT, CHILD).frame();
    let urgent = tagged(&frame, Some(Vlan { id: 0xf000 | TEN.id, ..TEN }));
    assert_eq!(rig.run(&urgent).verdict.reason().name(), "best_effort");
    for vlan in
        [None, Some(Vlan::new(0)), Some(Vlan::new(11)), Some(Vlan::new(0x80a)), Some(Vlan { id: 10, ..PROVIDER })]
    {
        assert_left_to_kernel(&mut rig, &format!("{vlan:?}"), &tagged(&frame, vlan), "other_device");
    }
    assert_left_to_kernel(&mut rig, "two tags", &tagged(&tagged(&frame, Some(TEN)), Some(TEN)), "not_scion");
    let stray = tagged(&Draft::through(PARENT2, CHILD).frame(), Some(TEN));
    assert_left_to_kernel(&mut rig, "a link without a VLAN", &stray, "other_device");
}

#[test]
fn a_link_takes_frames_from_the_first_sixteen_active_members_of_its_bond() {
    let mut rig = Rig::new(router());
    let frame = Draft::through(PARENT, CHILD).frame();
    for (others, active, vlan, reason) in [
        (0, true, Some(TEN), "best_effort"),
        (1, true, Some(TEN), "best_effort"),
        (15, true, Some(TEN), "best_effort"),
        (16, true, Some(TEN), "other_device"),
        (1, true, None, "other_device"),
        (0, false, Some(TEN), "other_device"),
        (1, false, Some(TEN), "other_device"),
    ] {
        let mut settings = router();
        let link = link(&mut settings, PARENT);
        let ours = Port { device: link.device.unwrap(), active };
        let ports = (100..100 + others).map(|device| Port { device, active: true }).chain([ours]).collect();
        link.stack = Some(Stack { vlan: Some(TEN), ports });
        rig.reset(settings, NOW);
        assert_eq!(rig.run(&tagged(&frame, vlan)).verdict.reason().name(), reason, "{others} {active} {vlan:?}");
    }
}

#[test]
fn admission_charges_for_the_tag_and_the_mtu_does_not() {
    let mut rig = Rig::new(router_with(|it| {
        [CHILD, CHILD_MTU_1500].into_iter().for_each(|on| put_on(it, on, Some(TEN)));
        link(it, CHILD).shaping = Some(Shaping::new(Bandwidth::from_mbps(100)));
    }));
    let frame = Draft::through(PARENT, CHILD).sized(100).frame();
    let admitted = (0..2000).take_while(|_| rig.run(&frame).verdict.action() == Action::Forward).count();
    // 12.5 ms at 97% of the rate.
    assert_eq!(admitted, 151_562_usize.div_ceil(100 + 42 + 4 + 24));
    let reasons = [1472, 1473].map(|len| rig.reason(&Draft::through(PARENT, CHILD_MTU_1500).sized(len)));
    assert_eq!(reasons, ["best_effort", "too_big"]);
}
