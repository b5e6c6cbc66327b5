//! Every counter that `fulmar top` makes a rate of, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use fulmar_dataplane::driver::Errors;
use fulmar_dataplane::tap::Fate;
use fulmar_dataplane::{Counters, Link, LinkId, Reason, SizeClass, Slot, clock, guard};
use fulmar_router::slow_path::Refusal;
use nix::net::if_::if_nametoindex;

use super::subject::{Subject, device_name, link_name};
use crate::daemon::observed::Observed;

#[derive(Default)]
pub(super) struct Totals {
    /// On the monotonic clock.
    pub time: Duration,
    pub links: BTreeMap<LinkId, Counters>,
    /// By where a service listens, and the signer's.
    pub guarded: BTreeMap<String, guard::Counters>,
    /// By place and reason. Zeros are there too, so what is absent did not exist.
    pub drops: BTreeMap<(String, String), u64>,
}

impl Totals {
    pub fn read(subject: &Subject) -> anyhow::Result<Self> {
        let mut totals = Self { time: clock::monotonic(), ..Self::default() };
        let mut devices = BTreeSet::from_iter(subject.devices.iter().flat_map(|name| if_nametoindex(name.as_str())));
        if let Some(router) = &subject.router {
            totals.read_router(router)?;
            devices.extend(router.tables.snapshot().links().flat_map(|(_, link)| link.ports()).map(|port| port.device));
        }
        if let Some(guard) = &subject.guard {
            totals.add_guard(guard.counters()?);
        }
        for (index, errors) in Errors::read(devices).context("cannot read the devices' counters")? {
            let own = errors.xdp.iter().map(|(name, &count)| (name.as_str(), count));
            totals.add_drops(&format!("device {}", device_name(index)), errors.standard().into_iter().chain(own));
        }
        Ok(totals)
    }

    fn read_router(&mut self, router: &Observed) -> anyhow::Result<()> {
        for (slot, &Link { id, .. }) in router.tables.snapshot().links() {
            let counters = router.tables.counters(slot)?;
            self.add_drops(&format!("link {}", link_name(id)), drops(&counters));
            self.links.insert(id, counters);
        }
        self.add_drops("no link", drops(&router.tables.counters(Slot::NONE)?));
        let refusals = router.slow_path.outcomes().into_iter().filter(|(name, _)| Refusal::NAMES.contains(name));
        self.add_drops("agent", refusals.chain([("send_error", router.workers.send_errors())]));
        Ok(())
    }

    fn add_guard(&mut self, report: guard::Report) {
        let refusals = |counters: guard::Counters| {
            guard::Reason::all().filter(|it| it.refuses()).map(move |reason| (reason.name(), counters.get(reason)))
        };
        for (service, counters) in report.services {
            let name = format!("{} port {}", service.addresses, service.port);
            if !service.report_only {
                self.add_drops(&format!("guard {name}"), refusals(counters));
            }
            self.guarded.insert(name, counters);
        }
        self.add_drops("guard", refusals(report.other));
        self.add_drops("signer", refusals(report.signer));
        if report.signer.reasons().any(|(_, count)| count > 0) {
            self.guarded.insert("signer".to_owned(), report.signer);
        }
    }

    fn add_drops<'a>(&mut self, place: &str, counts: impl Iterator<Item = (&'a str, u64)>) {
        self.drops.extend(counts.map(|(reason, count)| ((place.to_owned(), reason.to_owned()), count)));
    }
}

/// Of the packets that arrived on a link, and of the kernel's own that were bound for it.
fn drops(counters: &Counters) -> impl Iterator<Item = (&'static str, u64)> {
    let shed = SizeClass::all().map(|class| counters.shed(class)).sum();
    let reasons = Reason::all().filter(|&it| Fate::is_drop(it)).map(|it| (it.name(), counters.reason(it)));
    reasons.chain([("shed", shed), ("kernel_refused", counters.kernel_refused())])
}
