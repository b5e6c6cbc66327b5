//! The findings that take hardware, an old kernel or a bad clock. `tests/doctor.bats` stages the others.

use std::collections::BTreeMap;
use std::time::Duration;

use fulmar_dataplane::kernel::Vlan;
use fulmar_dataplane::survey::{Channels, Clock, Driver, Feature, Holder, KernelVersion, Loaded, Nic, XdpFeatures};
use fulmar_dataplane::xdp::{Mode, ModeChoice};

use super::finding::{Check, Finding, Level, quoted};
use super::site::{Agent, Port, Site};
use super::{device, machine, mode, queues, traffic};
use crate::config::Config;
use crate::daemon::Engine;

const ON: Feature = Feature { on: true, changeable: true };
const FIXED: Feature = Feature { on: true, changeable: false };
const ABLE: XdpFeatures = XdpFeatures {
    native: true,
    redirects: true,
    takes_redirects: true,
    zero_copy: false,
    receives_pages: true,
    sends_pages: true,
};

fn nic(driver: &str) -> Nic {
    let driver = Driver { name: driver.to_owned(), ..Driver::default() };
    Nic { driver, enabled: true, carrier: true, mtu: 1500, features: Some(ABLE), ..Nic::default() }
}

/// A router on `eth0`, `eth1` and so on.
fn site(nics: impl IntoIterator<Item = Nic>) -> Site {
    let port =
        |(nic, index)| Port { index, nic: Nic { name: format!("eth{index}"), ..nic }, routes: true, ..Port::default() };
    Site {
        config: Config::default(),
        engine: Some(Engine::Xdp),
        kernel: KernelVersion::new(6, 12, 0),
        privileged: true,
        cpus: 2,
        last_cpu: 1,
        locked_bytes: None,
        agent: Agent::Stopped,
        wires: Vec::new(),
        ports: nics.into_iter().zip(0..).map(port).collect(),
    }
}

/// The gravest finding of a check about the ports.
fn worst(site: &Site, check: Check) -> Finding {
    let devices = site.ports.iter().flat_map(|port| device::check(site, port));
    let all = mode::check(site).into_iter().chain(devices).chain(queues::check(site));
    all.filter(|finding| finding.check == check).max_by_key(|finding| finding.level).unwrap()
}

#[track_caller]
fn expect(finding: &Finding, level: Level, text: &str) {
    assert!(finding.level == level && finding.text.contains(text), "{finding:#?}");
    assert_eq!(finding.fix.is_none(), level == Level::Ok);
}

#[test]
fn a_driver_without_xdp_takes_the_other_ports_into_generic_mode() {
    let mut site = site([nic("ice"), Nic { features: Some(XdpFeatures::default()), ..nic("e1000") }]);
    let findings = mode::check(&site);
    expect(&findings[0], Level::Note, "because it must on eth1");
    expect(&findings[1], Level::Warning, "the driver e1000 has no XDP");

    site.config.xdp.mode = ModeChoice::Native;
    expect(&mode::check(&site)[1], Level::Error, "the driver e1000 has no XDP");
}

#[test]
fn an_old_kernel_does_not_tell_what_a_driver_has() {
    let mut site = site([Nic { features: None, ..nic("ice") }]);
    expect(&worst(&site, Check::Mode), Level::Unknown, "only attaching shows");
    (site.ports[0].holder, site.ports[0].nic.program) = (Some(Holder::Us), Some((7, Mode::Native)));
    expect(&worst(&site, Check::Mode), Level::Ok, "runs in the driver");
}

#[test]
fn virtio_refuses_only_offloads_that_it_cannot_switch_off() {
    let with = |hardware_gro| worst(&site([Nic { hardware_gro, ..nic("virtio_net") }]), Check::Mode);
    expect(&with(ON), Level::Ok, "in the driver");
    expect(&with(FIXED), Level::Warning, "the hypervisor merges packets");
}

#[test]
fn a_jumbo_mtu_is_held_against_both_directions_of_the_driver() {
    let with = |mtu, features| site([Nic { mtu, features: Some(features), ..nic("ixgbe") }]);
    let one_page = XdpFeatures { receives_pages: false, ..ABLE };
    expect(&worst(&with(3498, one_page), Check::Mode), Level::Ok, "in the driver");
    expect(&worst(&with(3499, one_page), Check::Mode), Level::Warning, "takes 3498 at the most");
    expect(&worst(&with(9000, ABLE), Check::Mtu), Level::Ok, "9000");
    expect(&worst(&with(9000, XdpFeatures { sends_pages: false, ..ABLE }), Check::Mtu), Level::Error, "ixgbe drops");
}

#[test]
fn striding_queues_hide_the_headers_at_a_jumbo_mtu() {
    let with = |mtu, striding| {
        let site = site([Nic { mtu, striding, ..nic("mlx5_core") }]);
        Vec::from_iter(device::check(&site, &site.ports[0]).into_iter().filter(|it| it.check == Check::Mtu))
    };
    assert!(with(1500, true).is_empty());
    expect(&with(9000, false)[0], Level::Ok, "forwards frames of 9000");
    let findings = with(9000, true);
    assert_eq!(findings.len(), 1);
    expect(&findings[0], Level::Error, "hide the headers");
    assert_eq!(findings[0].command.as_deref(), Some("ethtool --set-priv-flags eth0 rx_striding_rq off"));
}

#[test]
fn a_driver_is_asked_about_redirects_only_once_it_runs_a_program() {
    let mut site = site([Nic { features: Some(XdpFeatures { takes_redirects: false, ..ABLE }), ..nic("igb") }]);
    expect(&worst(&site, Check::Mode), Level::Ok, "in the driver");
    (site.ports[0].holder, site.ports[0].nic.program) = (Some(Holder::Us), Some((7, Mode::Native)));
    expect(&worst(&site, Check::Mode), Level::Error, "cannot redirect");
}

#[test]
fn stripping_matters_only_for_the_tags_that_a_link_has() {
    let mut site = site([Nic { strips_tags: ON, ..nic("ice") }]);
    site.ports[0].tags.insert(Vlan::DOT1AD);
    expect(&worst(&site, Check::Offloads), Level::Ok, "none");
    site.ports[0].tags.insert(Vlan::DOT1Q);
    assert_eq!(worst(&site, Check::Offloads).command.unwrap(), "ethtool -K eth0 rxvlan off");

    site.ports[0].nic.strips_tags = FIXED;
    let finding = worst(&site, Check::Offloads);
    expect(&finding, Level::Warning, "strips VLAN tags");
    assert_eq!(finding.command, None);
}

#[test]
fn lro_is_a_warning() {
    let finding = worst(&site([Nic { lro: ON, ..nic("mlx5_core") }]), Check::Offloads);
    assert_eq!((finding.level, finding.command.unwrap().as_str()), (Level::Warning, "ethtool -K eth0 lro off"));
}

#[test]
fn some_drivers_take_redirects_only_from_cpus_that_have_a_queue() {
    let with = |driver: &str, ports: usize, last_cpu: u32| {
        let channels = Channels { receive: 2, send: 2, most: 8, paired: true };
        Site { last_cpu, ..site(vec![Nic { channels, ..nic(driver) }; ports]) }
    };
    for harmless in [with("ice", 2, 3), with("i40e", 2, 1), with("i40e", 1, 3)] {
        expect(&worst(&harmless, Check::Queues), Level::Ok, "2 queues");
    }
    let finding = worst(&with("mlx5_core", 2, 3), Check::Queues);
    expect(&finding, Level::Warning, "on CPUs from 2 up");
    assert_eq!(finding.command.unwrap(), "ethtool -L eth1 combined 4");

    let mut spread = with("i40e", 1, 3);
    spread.config.xdp.spread = vec![1_u16, 2].try_into().unwrap();
    expect(&worst(&spread, Check::Queues), Level::Error, "on CPUs from 2 up");
    spread.config.xdp.mode = ModeChoice::Generic;
    expect(&worst(&spread, Check::Queues), Level::Ok, "2 queues");
}

#[test]
fn virtio_wants_a_spare_queue_for_each_cpu() {
    let with = |most| {
        let channels = Channels { receive: 2, send: 2, most, paired: true };
        worst(&site([Nic { channels, ..nic("virtio_net") }]), Check::Queues)
    };
    expect(&with(3), Level::Note, "under a lock");
    expect(&with(4), Level::Ok, "2 queues");
}

#[test]
fn a_kernel_before_6_1_serves_only_the_socket_engine() {
    let mut site = Site { kernel: KernelVersion::new(5, 15, 0), ..site([]) };
    expect(&machine::version(&site), Level::Error, "5.15.0 is older than 6.1");
    site.engine = Some(Engine::Socket);
    expect(&machine::version(&site), Level::Ok, "5.15.0");
}

#[test]
fn an_interpreted_program_is_a_warning() {
    let loaded = Loaded { instructions: 1, compiled: false, filter: Ok(()) };
    expect(&machine::program("router", &Ok(loaded)), Level::Warning, "interpreted");
}

#[test]
fn the_clock_is_held_against_the_freshness_window() {
    let mut site = site([]);
    site.config.hummingbird.freshness = Duration::from_millis(500);
    let with = |error: Option<u64>, source: &str| {
        let clock = Clock { max_error: error.map(Duration::from_millis), source: Some(source.to_owned()) };
        machine::judge_clock(&site, &clock).pop().unwrap()
    };
    expect(&with(None, "tsc"), Level::Warning, "nothing synchronises");
    expect(&with(Some(501), "tsc"), Level::Note, "off by 501ms");
    expect(&with(Some(500), "tsc"), Level::Ok, "within 500ms");
    expect(&with(Some(1), "hpet"), Level::Warning, "hpet takes longer");
}

#[test]
fn only_a_counter_that_moves_is_a_warning() {
    let with = |name: &str, before, after| {
        let sample = |count| BTreeMap::from([(name.to_owned(), count)]);
        traffic::compare("eth0", &sample(before), &sample(after), Duration::from_secs(1)).remove(0)
    };
    expect(&with("rx_missed", 0, 0), Level::Ok, "no counter");
    expect(&with("best_effort", 5, 9), Level::Ok, "no counter");
    expect(&with("rx_missed", 5, 5), Level::Note, "none in 1s");
    expect(&with("rx_missed", 5, 9), Level::Warning, "4 frames found the receive ring full");
    expect(&with("tx_xdp_full", 900, 2), Level::Warning, "2 frames that the router counts as forwarded");
    expect(&with("rx_dropped", 5, 15), Level::Note, "10 frames");
    expect(&with("rx_dropped", 5, 16), Level::Warning, "11 frames");
}

#[test]
fn a_shell_reads_any_name_back_as_one_word() {
    for name in ["eth0.7", "a;b", "$(id)", "it's", "'", "`id`", "*", "~", "\\", ""] {
        let script = format!("printf '<%s>' {}", quoted(name));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{name}>"));
    }
}
