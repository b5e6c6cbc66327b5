//! What upstream has no metric for.

use clap::ValueEnum;
use fulmar_dataplane::{Counters, Reason, SizeClass};

use super::page::{Labels, Page, Written};
use super::{Observed, Reading};

pub fn write(page: &mut Page, reading: &Reading, observed: &Observed) -> Written {
    egress(page, reading)?;
    ingress(page, reading)?;
    agent(page, &reading.labels, observed)
}

fn egress(page: &mut Page, reading: &Reading) -> Written {
    let each = |count: fn(&Counters) -> u64| reading.by_link(move |it| count(&it.counters));
    let rates = reading.links.iter().filter_map(|it| Some((it.labels.clone(), it.link.shaping?.rate.bps() / 8)));
    let sent = reading.by_link_and("class", |counters| {
        let best_effort = counters.sent_in_all().packets.saturating_sub(counters.priority());
        [("priority", counters.priority()), ("best_effort", best_effort)]
    });
    page.gauge("fulmar_link_up", "1 if the link is up, with or without BFD.", reading.by_link(|it| it.link.up.into()))?;
    page.gauge("fulmar_link_rate_bytes_per_second", "The rate of a link that has admission.", rates)?;
    page.counter("fulmar_sent_packets_total", "Packets sent on the link.", sent)?;
    page.counter(
        "fulmar_demoted_packets_total",
        "Packets bound for the link that had a flyover and earned no priority.",
        each(Counters::demoted),
    )?;
    page.counter(
        "fulmar_refused_packets_total",
        "Packets bound for the link that admission turned away.",
        each(Counters::refused),
    )?;
    page.counter(
        "fulmar_kernel_frames_total",
        "Frames that the kernel sent or routed into the link, by what admission made of them.",
        reading.by_link_and("result", |counters| {
            [("sent", counters.kernel().packets), ("refused", counters.kernel_refused())]
        }),
    )?;
    page.counter(
        "fulmar_relayed_packets_total",
        "Packets bound for the link that XDP left to the agent, for want of a next hop.",
        each(Counters::relayed),
    )
}

fn ingress(page: &mut Page, reading: &Reading) -> Written {
    let no_link = reading.labels.with("interface", "none").with("neighbor_isd_as", "unknown");
    let sources = reading.links.iter().map(|it| (&it.labels, &it.counters)).chain([(&no_link, &reading.unlinked)]);
    // Zeros too: Prometheus sees no increase in a series that appears with its first packets.
    let reasons = sources.flat_map(|(labels, counters)| {
        Reason::all().map(|reason| (labels.with("reason", reason), counters.reason(reason)))
    });
    page.counter("fulmar_received_packets_total", "Packets that arrived, by what became of them.", reasons)?;
    page.counter(
        "fulmar_shed_packets_total",
        "Packets for the agent that were over the link's limit or found their queue full.",
        reading.by_link(|it| SizeClass::all().map(|class| it.counters.shed(class)).sum()),
    )?;
    page.counter(
        "fulmar_cache_misses_total",
        "Hop MACs and flyover keys that had to be computed.",
        reading.by_link_and("cache", |counters| [("hop", counters.hop_misses()), ("key", counters.key_misses())]),
    )
}

fn agent(page: &mut Page, labels: &Labels, observed: &Observed) -> Written {
    let outcomes = observed.slow_path.outcomes().into_iter().map(|(name, count)| (labels.with("outcome", name), count));
    let reloads = observed.reloads().clone();
    page.counter("fulmar_slow_path_packets_total", "Packets handed to the agent, by what became of them.", outcomes)?;
    page.counter(
        "fulmar_send_errors_total",
        "Packets that were admitted and that the kernel then refused to send.",
        [(labels.clone(), observed.workers.send_errors())],
    )?;
    page.counter(
        "fulmar_reloads_total",
        "Reloads of the configuration.",
        [(labels.with("result", "done"), reloads.done), (labels.with("result", "refused"), reloads.refused)],
    )?;
    let engine = observed.engine.to_possible_value().unwrap_or_default();
    let build = labels.with("version", env!("CARGO_PKG_VERSION")).with("engine", engine.get_name());
    page.gauge("fulmar_build_info", "Always 1, with the version and the engine as labels.", [(build, 1)])
}
