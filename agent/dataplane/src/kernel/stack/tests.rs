use std::net::Ipv4Addr;

use super::*;
use crate::kernel::Member;
use crate::trace::SOME_NEXT_HOP;

const BOND: u32 = 10;
const LACP: Kind = Kind::Bond { interchangeable: true, aggregator: Some(1) };

fn device(index: u32, kind: Kind) -> Device {
    Device { index, name: format!("dev{index}"), up: true, kind, ..Device::default() }
}

fn vlan(index: u32, parent: u32) -> Device {
    device(index, Kind::Vlan { parent, vlan: Vlan::new(index as u16) })
}

fn member(index: u32, active: bool, aggregator: u16) -> Device {
    Device { member: Some(Member { bond: BOND, active, aggregator: Some(aggregator) }), ..device(index, Kind::Plain) }
}

fn running(mode: Mode, device: Device) -> Device {
    Device { xdp: Some((1, mode)), ..device }
}

/// The stack of the first device.
fn stack(devices: &[Device]) -> Result<Stack, Obstacle> {
    Stack::under(&devices[0], &devices.iter().map(|device| (device.index, device.clone())).collect())
}

#[test]
fn only_the_members_that_the_bond_would_send_by_are_active() {
    let unplugged = Device { up: false, ..member(5, true, 1) };
    let members = [member(2, true, 1), member(3, false, 1), member(4, true, 2), unplugged, device(6, Kind::Plain)];
    let found = stack(&[&[vlan(20, BOND), device(BOND, LACP)], &members[..]].concat());
    let ports = [2, 3, 4, 5].map(|device| Port { device, active: device == 2 }).into();
    assert_eq!(found, Ok(Stack { vlan: Some(Vlan::new(20)), ports }));
}

#[test]
fn what_the_pipeline_cannot_do_is_named() {
    let balancing = device(BOND, Kind::Bond { interchangeable: false, aggregator: None });
    assert_eq!(stack(&[vlan(20, BOND), balancing]), Err(Obstacle::BondMode("dev10".into())));
    assert_eq!(stack(&[vlan(20, 2), device(2, Kind::Opaque)]), Err(Obstacle::Parent("dev20".into())));
    assert_eq!(stack(&[vlan(21, 20), vlan(20, 2), device(2, Kind::Plain)]), Err(Obstacle::Parent("dev21".into())));
}

#[test]
fn a_program_above_a_port_is_an_obstacle_unless_the_port_had_its_own_first() {
    let (guarded, port) = (running(Mode::Generic, vlan(21, 2)), device(2, Kind::Plain));
    let covered = Obstacle::Covered { upper: "dev21".into(), port: "dev2".into() };
    assert_eq!(stack(&[vlan(20, 2), guarded.clone(), port.clone()]), Err(covered));
    assert_eq!(stack(&[vlan(20, 2), guarded, running(Mode::Native, port)]).unwrap().ports, Stack::plain(2).ports);
}

#[test]
fn a_native_program_on_a_bond_is_never_shared() {
    let detour = |mode, top| {
        let devices = [vlan(20, BOND), running(mode, device(BOND, LACP)), member(2, true, 1)];
        stack(&devices[top..]).unwrap_err().detour(devices[top].index)
    };
    assert_eq!(detour(Mode::Native, 1), Stack::default());
    assert_eq!(detour(Mode::Generic, 1), Stack::plain(BOND));
    assert_eq!(detour(Mode::Native, 0), Stack::plain(20));
}

#[test]
fn neighbours_share_the_members_and_move_only_off_one_that_fails() {
    let ports_with = |active: &[u32]| -> Vec<Option<u32>> {
        let ports = (2..=4).map(|device| Port { device, active: active.contains(&device) }).collect();
        let stack = Stack { vlan: None, ports };
        (0..=255).map(|host| Some(stack.lower(SOME_NEXT_HOP, Ipv4Addr::new(10, 0, 0, host).into())?.device)).collect()
    };
    let (before, after) = (ports_with(&[2, 3, 4]), ports_with(&[2, 4]));
    for port in 2..=4 {
        assert!(before.iter().filter(|&&its| its == Some(port)).count() > 50, "port {port} is idle: {before:?}");
    }
    for (before, after) in before.into_iter().zip(after) {
        assert!(matches!(after, Some(2 | 4)) && (before == after || before == Some(3)));
    }
    assert_eq!(ports_with(&[]), [None; 256]);
}
