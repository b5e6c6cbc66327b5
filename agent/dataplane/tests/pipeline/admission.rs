//! A link's virtual queue, and the limits on what a link may hand to the agent.

use fulmar_dataplane::{Action, Settings, Shaping, SizeClass};
use fulmar_wire::Bandwidth;

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;

/// Its virtual queue drains at 97%, which is 12,125 bytes a millisecond.
const RATE: Bandwidth = Bandwidth::from_mbps(100);
const BYTES_PER_MS: usize = 12_125;
/// Ethernet, IPv4 and UDP, and the default overhead.
const AROUND: usize = 42 + 24;

fn shaped(interface: u16, shaping: Shaping) -> Settings {
    router_with(|it| link(it, interface).shaping = Some(shaping))
}

/// How many packets in a row are admitted at one instant.
fn admitted(rig: &mut Rig, draft: &Draft) -> usize {
    let frame = draft.clone().sent_at(rig.now).frame();
    (0..2000).take_while(|_| rig.run(&frame).verdict.action() == Action::Forward).count()
}

#[test]
fn a_burst_is_refused_once_its_wire_bytes_fill_the_queue_two_and_a_half_times() {
    let mut rig = Rig::new(router());
    assert_eq!(admitted(&mut rig, &Draft::through(PARENT, CHILD)), 2000, "a link without a rate admits all");
    for (egress, queue_ms, overhead, len, wire_len) in [
        (CHILD, 5, 24, 1200, 1200 + AROUND),
        (CHILD, 5, 24, 100, 100 + AROUND),
        (CHILD, 5, 0, 100, 100 + 42),
        (CHILD_V6, 5, 24, 100, 100 + AROUND + 20),
        (CHILD, 20, 24, 9000, 9000 + AROUND),
    ] {
        rig.reset(shaped(egress, Shaping { queue: queue_ms * MS, overhead, ..Shaping::new(RATE) }), NOW);
        let room = (queue_ms as usize * BYTES_PER_MS * 5 / 2).div_ceil(wire_len);
        assert_eq!(admitted(&mut rig, &Draft::through(PARENT, egress).sized(len)), room, "{wire_len} on the wire");
        assert_eq!(rig.reason(&Draft::through(PARENT, CHILD2)), "best_effort", "other links are not affected");
    }
    rig.audit("after the floods");
}

#[test]
fn a_flood_is_held_to_the_threshold_until_it_ends() {
    let mut rig = Rig::new(shaped(CHILD, Shaping::new(RATE)));
    let plain = Draft::through(PARENT, CHILD).sized(1250 - AROUND);
    let room = |half_ms: usize| (half_ms * BYTES_PER_MS / 2).div_ceil(1250);
    assert_eq!(admitted(&mut rig, &plain), room(25));
    rig.wait(20 * MS);
    assert_eq!(admitted(&mut rig, &plain), room(25), "one loss is no flood");

    let frame = plain.clone().frame();
    for _ in 0..1000 {
        rig.run(&frame);
    }
    rig.wait(20 * MS);
    assert_eq!(admitted(&mut rig, &plain), room(10));
    rig.wait(35 * MS);
    assert_eq!(admitted(&mut rig, &plain), room(25));
}

#[test]
fn in_a_flood_priority_always_passes_and_best_effort_gets_the_rest() {
    let mut rig = Rig::new(shaped(CHILD, Shaping::new(RATE)));
    let flood = Draft::through(PARENT2, CHILD).sized(1250 - AROUND).frame();
    let reserved = Draft::through(PARENT, CHILD).reserved().sized(1250 - AROUND);
    let stale = reserved.clone().sent_at(NOW - 10 * SECOND).frame();
    let (mut best_effort, mut stale_refused) = (0, 0);
    // For 100 ms: 300 Mbit/s of flood, and 50 Mbit/s each with and without priority.
    for _ in 0..500 {
        best_effort += (0..6).filter(|_| rig.run(&flood).verdict.action() == Action::Forward).count();
        assert_eq!(rig.reason(&reserved), "reserved");
        stale_refused += u32::from(rig.run(&stale).verdict.reason().name() == "link_full");
        rig.wait(MS / 5);
    }
    let carried = (500 + best_effort + 500 - stale_refused as usize) * 1250;
    assert!((104 * BYTES_PER_MS..=106 * BYTES_PER_MS).contains(&carried), "{carried} bytes in 100 ms and the queue");
    assert!(stale_refused > 450, "only {stale_refused} of the same flow were lost without priority");
    assert_eq!(rig.count(link_to(CHILD), |link| link.demoted()), 500);
    rig.audit("after the flood");
}

#[test]
fn too_much_priority_holds_best_effort_back_for_100_ms_at_most() {
    let mut rig = Rig::new(shaped(CHILD, Shaping::new(RATE)));
    let plain = Draft::through(PARENT, CHILD);
    assert_eq!(admitted(&mut rig, &plain.clone().reserved().sized(9000)), 2000, "1.5 s of the link at once");
    rig.wait(99 * MS);
    assert_eq!(rig.reason(&plain), "link_full");
    rig.wait(2 * MS);
    assert_eq!(rig.reason(&plain), "best_effort");
}

#[test]
fn hosts_and_siblings_share_the_internal_queue() {
    let mut rig = Rig::new(shaped(LOCAL, Shaping::new(RATE)));
    let to_sibling = Draft::through(PARENT, SIBLING_CHILD).sized(1200);
    assert_eq!(admitted(&mut rig, &to_sibling), (5 * BYTES_PER_MS * 5 / 2).div_ceil(1200 + AROUND));
    assert_eq!(rig.reason(&Draft::through(PARENT, LOCAL)), "link_full");
    assert_eq!(rig.reason(&Draft::through(PARENT, LOCAL).reserved()), "reserved");
    rig.audit("after the flood");
}

#[test]
fn a_link_earns_only_so_many_replies_and_starves_nothing_else() {
    let mut rig = Rig::new(router_with(|it| it.policy.replies_per_second = 1000));
    let forged = |ingress| Draft::through(ingress, CHILD).with(|it| it.hop_keys = &OTHER_KEYS).frame();
    let answered =
        |rig: &mut Rig, frame: &[u8]| (0..300).filter(|_| rig.run(frame).verdict.action() == Action::Agent).count();
    assert_eq!(answered(&mut rig, &forged(PARENT)), 100);
    rig.wait(10 * MS);
    assert_eq!(answered(&mut rig, &forged(PARENT)), 10);
    assert_eq!(rig.count(link_to(PARENT), |link| SizeClass::all().map(|class| link.shed(class)).sum::<u64>()), 490);

    assert_eq!(answered(&mut rig, &forged(PARENT2)), 100);
    assert_eq!(answered(&mut rig, &Draft::through(PARENT, CHILD_UNRESOLVED).frame()), 300);
    rig.audit("after the floods");
}
