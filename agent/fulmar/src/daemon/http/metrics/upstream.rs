//! The metrics of upstream's router, with its names, labels and label values.

use fulmar_dataplane::{Counters, LinkId, SizeClass, Traffic, TrafficType};
use fulmar_router::bfd::Report;
use fulmar_wire::HostAddr;

use super::page::{Labels, Page, Written};
use super::{Observed, Reading};

pub fn write(page: &mut Page, reading: &Reading, observed: &Observed) -> Written {
    traffic(page, reading)?;
    bfd(page, reading)?;
    services(page, reading, observed)
}

fn traffic(page: &mut Page, reading: &Reading) -> Written {
    let classes = || {
        let links = reading.links.iter();
        links.flat_map(|it| SizeClass::all().map(|class| (it.labels.with("sizeclass", class), &it.counters, class)))
    };
    let input = |part: fn(Traffic) -> u64| {
        classes().map(move |(labels, counters, class)| (labels, part(counters.received(class))))
    };
    let output = |part: fn(Traffic) -> u64| {
        classes().flat_map(move |(labels, counters, class)| {
            TrafficType::ALL.map(|kind| (labels.with("type", type_label(kind)), part(counters.sent(kind, class))))
        })
    };
    let dropped = classes().flat_map(|(labels, counters, class)| {
        drops(counters, class).map(|(reason, packets)| (labels.with("reason", reason), packets))
    });
    page.counter("router_input_pkts_total", "Packets received.", input(|it| it.packets))?;
    page.counter("router_input_bytes_total", "Bytes received, without the underlay.", input(|it| it.bytes))?;
    page.counter("router_processed_pkts_total", "Packets that the pipeline judged.", input(|it| it.packets))?;
    page.counter("router_output_pkts_total", "Packets sent.", output(|it| it.packets))?;
    page.counter("router_output_bytes_total", "Bytes sent, without the underlay.", output(|it| it.bytes))?;
    page.counter("router_dropped_pkts_total", "Packets received and dropped.", dropped)
}

fn drops(counters: &Counters, class: SizeClass) -> [(&'static str, u64); 4] {
    [
        ("invalid", counters.invalid(class)),
        // No queue lies between receiving a packet and judging it.
        ("busy_processor", 0),
        ("busy_forwarder", counters.congested(class)),
        ("busy_slow_path", counters.shed(class)),
    ]
}

fn type_label(kind: TrafficType) -> &'static str {
    match kind {
        TrafficType::Other => "other",
        TrafficType::In => "in",
        TrafficType::Out => "out",
        TrafficType::InTransit => "in_transit",
        TrafficType::OutTransit => "out_transit",
        TrafficType::RouterTransit => "br_transit",
    }
}

/// As upstream, only links with a session have these.
fn bfd(page: &mut Page, reading: &Reading) -> Written {
    let (mut own, mut siblings) = (Vec::new(), Vec::new());
    for it in &reading.links {
        let Some(report) = it.bfd else { continue };
        if let LinkId::External(_) = it.link.id {
            own.push((it.labels.clone(), it.link.up, report));
        } else if let Some(name) = it.link.interfaces.first().and_then(|&(id, _)| reading.setup.topology.owner_of(id)) {
            siblings.push((reading.labels.with("sibling", name), it.link.up, report));
        }
    }
    let own_names = [
        "router_interface_up",
        "router_bfd_state_changes_total",
        "router_bfd_sent_packets_total",
        "router_bfd_received_packets_total",
    ];
    let sibling_names = [
        "router_sibling_reachable",
        "router_bfd_sibling_state_changes_total",
        "router_bfd_sent_sibling_packets_total",
        "router_bfd_received_sibling_packets_total",
    ];
    sessions(page, own_names, &own)?;
    sessions(page, sibling_names, &siblings)
}

fn sessions(page: &mut Page, [up, changes, sent, received]: [&str; 4], links: &[(Labels, bool, Report)]) -> Written {
    let series = |part: fn(&Report) -> u64| links.iter().map(move |(labels, _, report)| (labels.clone(), part(report)));
    page.gauge(up, "1 if the link is up, else 0.", links.iter().map(|(labels, up, _)| (labels.clone(), (*up).into())))?;
    page.counter(changes, "Changes of the BFD session's state.", series(|it| it.changes))?;
    page.counter(sent, "BFD packets sent.", series(|it| it.sent))?;
    page.counter(received, "BFD packets received.", series(|it| it.received))
}

/// As upstream, a service that never had an instance has no series.
fn services(page: &mut Page, reading: &Reading, observed: &Observed) -> Written {
    let (mut counts, mut changes) = (Vec::new(), Vec::new());
    // While the lock is held, the files in effect are those that the removals led to.
    let reloads = observed.reloads();
    for (service, instances) in &observed.setup.load().topology.services {
        let (present, removed) = (instances.len() as u64, reloads.removed_instances.get(service).copied().unwrap_or(0));
        if present + removed > 0 {
            let labels = reading.labels.with("service", HostAddr::Service(*service));
            counts.push((labels.clone(), present));
            // An instance that is gone was added once and removed once.
            changes.push((labels, present + 2 * removed));
        }
    }
    page.gauge("router_service_instance_count", "Instances of the service.", counts)?;
    page.counter("router_service_instance_changes_total", "Instances of the service added or removed.", changes)
}
