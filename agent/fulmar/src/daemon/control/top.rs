//! The agent's side of `fulmar top`: a reading of rates at each interval, while the client listens.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};

use fulmar_dataplane::tap::{Reservation, Sampling, Usage};
use fulmar_dataplane::{Counters, Link, LinkId, SizeClass, Snapshot, Traffic, clock, guard};
use fulmar_wire::{InterfaceId, ResId};
use serde::{Deserialize, Serialize};

use super::stream::{self, Invalid, Line, has_spoken};
use super::subject::{Subject, link_name};
use super::totals::Totals;

pub const LEAST_INTERVAL: Duration = Duration::from_millis(100);
pub const MOST_INTERVAL: Duration = Duration::from_secs(60);
pub const MOST_RESERVATIONS: u16 = 1000;
/// How often the samples are taken from their queues, in milliseconds.
const POLL: u8 = 50;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Request {
    pub interval: Duration,
    /// How many of the busiest.
    pub reservations: u16,
}

impl stream::Request for Request {
    const NAME: &'static str = "top/1";
    type Item = Reading;
}

/// The mean rates over one interval.
#[derive(Default, Serialize, Deserialize)]
pub struct Reading {
    /// When the interval ended.
    pub time: String,
    pub seconds: f64,
    pub links: Vec<LinkRates>,
    /// The busiest first.
    pub reservations: Vec<ReservationRates>,
    /// How many were in the sample, shown or not.
    pub reservations_seen: usize,
    pub guarded: Vec<GuardedRates>,
    /// The highest first.
    pub drops: Vec<DropRate>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LinkRates {
    pub link: String,
    pub up: bool,
    pub received_pps: f64,
    /// Of SCION packets, without their underlay, as is the next.
    pub received_bps: f64,
    pub sent_bps: f64,
    /// The share of its rate that admission let through, in bytes on the wire.
    pub load: Option<f64>,
    pub priority_pps: f64,
    pub best_effort_pps: f64,
    pub demoted_pps: f64,
    pub refused_pps: f64,
    pub kernel_pps: f64,
}

/// Estimates, in bits as the policer charges them.
#[derive(Serialize, Deserialize)]
pub struct ReservationRates {
    pub res_id: ResId,
    pub from: Option<String>,
    pub egress: InterfaceId,
    pub reserved_bps: u64,
    pub pps: f64,
    pub priority_bps: f64,
    pub demoted_bps: f64,
    pub samples: u64,
}

#[derive(Serialize, Deserialize)]
pub struct GuardedRates {
    pub service: String,
    pub verified_pps: f64,
    pub unsigned_pps: f64,
    pub refused_pps: f64,
    pub signed_pps: f64,
}

#[derive(Serialize, Deserialize)]
pub struct DropRate {
    pub at: String,
    pub reason: String,
    pub pps: f64,
}

pub(super) fn serve(client: &UnixStream, subject: &Subject, request: &Request) -> anyhow::Result<()> {
    if !(LEAST_INTERVAL..=MOST_INTERVAL).contains(&request.interval) || request.reservations > MOST_RESERVATIONS {
        return Err(Invalid("the interval or the number of reservations is out of range".into()).into());
    }
    let sampled = subject.router.as_ref().filter(|_| request.reservations > 0);
    let sampling = sampled.map(|router| Sampling::start(router.tables.tap())).transpose()?;
    let mut before = Totals::read(subject)?;
    Line::<Reading>::Started.send(client)?;
    loop {
        while let Some(left) = (before.time + request.interval).checked_sub(clock::monotonic()) {
            if has_spoken(client, u8::try_from(left.as_millis() + 1).unwrap_or(POLL).min(POLL))? {
                return Ok(());
            }
            sampling.iter().try_for_each(Sampling::poll)?;
        }
        let usage = sampling.as_ref().map(Sampling::take).transpose()?.unwrap_or_default();
        let after = Totals::read(subject)?;
        let interval = Interval { before: &before, after: &after };
        let mut reading = interval.reading();
        if let Some(router) = subject.router.as_ref().map(|router| router.tables.snapshot()) {
            reading.links = router.links().filter_map(|(_, link)| interval.link(&router, link)).collect();
            reading.reservations_seen = usage.len();
            reading.reservations = interval.busiest(&router, usage, request.reservations.into());
        }
        Line::Item(reading).send(client)?;
        before = after;
    }
}

struct Interval<'a> {
    before: &'a Totals,
    after: &'a Totals,
}

impl Interval<'_> {
    fn seconds(&self) -> f64 {
        (self.after.time - self.before.time).as_secs_f64()
    }

    /// A counter that was reset gives no rate for once.
    fn rate(&self, before: u64, after: u64) -> f64 {
        after.saturating_sub(before) as f64 / self.seconds()
    }

    /// All but the router's links and reservations.
    fn reading(&self) -> Reading {
        let drops = self.after.drops.iter().filter_map(|(key, &after)| {
            let pps = self.rate(*self.before.drops.get(key)?, after);
            (pps > 0.0).then(|| DropRate { at: key.0.clone(), reason: key.1.clone(), pps })
        });
        let mut drops = Vec::from_iter(drops);
        drops.sort_by(|a, b| b.pps.total_cmp(&a.pps));
        Reading {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            seconds: self.seconds(),
            guarded: self.after.guarded.iter().map(|(service, after)| self.guarded(service, after)).collect(),
            drops,
            ..Reading::default()
        }
    }

    fn guarded(&self, service: &str, after: &guard::Counters) -> GuardedRates {
        let before = self.before.guarded.get(service).copied().unwrap_or_default();
        let rate = |counts: fn(guard::Reason) -> bool| {
            let sum = |of: &guard::Counters| of.reasons().filter(|&(it, _)| counts(it)).map(|(_, count)| count).sum();
            self.rate(sum(&before), sum(after))
        };
        GuardedRates {
            service: service.to_owned(),
            verified_pps: rate(|reason| reason == guard::Reason::VERIFIED),
            unsigned_pps: rate(|reason| matches!(reason.name(), "unsigned_passed" | "dns_option")),
            refused_pps: rate(guard::Reason::refuses),
            signed_pps: rate(|reason| reason.name() == "signed"),
        }
    }

    /// Sibling links share the internal link's rate.
    fn wire_bps(&self, router: &Snapshot, id: LinkId) -> f64 {
        let shares = |other| other == id || matches!((id, other), (LinkId::Internal, LinkId::Sibling(_)));
        let rates = router.links().filter(|(_, link)| shares(link.id)).filter_map(|(slot, link)| {
            let bytes = |totals: &Totals| Some(totals.links.get(&link.id)?.wire_bytes(router, slot));
            Some(8.0 * self.rate(bytes(self.before)?, bytes(self.after)?))
        });
        rates.sum()
    }

    fn link(&self, router: &Snapshot, link: &Link) -> Option<LinkRates> {
        let (before, after) = (self.before.links.get(&link.id)?, self.after.links.get(&link.id)?);
        let rate = |count: &dyn Fn(&Counters) -> u64| self.rate(count(before), count(after));
        let received = |of: &Counters| SizeClass::all().map(|class| of.received(class)).sum::<Traffic>();
        Some(LinkRates {
            link: link_name(link.id),
            up: link.up,
            received_pps: rate(&|of| received(of).packets),
            received_bps: 8.0 * rate(&|of| received(of).bytes),
            sent_bps: 8.0 * rate(&|of| of.sent_in_all().bytes),
            load: link.shaping.map(|shaping| self.wire_bps(router, link.id) / shaping.rate.bps().max(1) as f64),
            priority_pps: rate(&Counters::priority),
            best_effort_pps: rate(&|of| of.sent_in_all().packets.saturating_sub(of.priority())),
            demoted_pps: rate(&Counters::demoted),
            refused_pps: rate(&Counters::refused),
            kernel_pps: rate(&|of| of.kernel().packets),
        })
    }

    fn busiest(&self, router: &Snapshot, usage: HashMap<Reservation, Usage>, count: usize) -> Vec<ReservationRates> {
        let mut usage = Vec::from_iter(usage);
        usage.sort_by_key(|&(reservation, it)| (Reverse((it.priority_bytes + it.demoted_bytes) as u64), reservation));
        let rates = usage.into_iter().take(count).map(|(reservation, usage)| ReservationRates {
            res_id: reservation.id,
            from: router.link(reservation.from).map(|link| link_name(link.id)),
            egress: reservation.egress,
            reserved_bps: router.settings().policy.encoding.decode(reservation.bandwidth).bps(),
            pps: usage.packets / self.seconds(),
            priority_bps: 8.0 * usage.priority_bytes / self.seconds(),
            demoted_bps: 8.0 * usage.demoted_bytes / self.seconds(),
            samples: usage.samples,
        });
        rates.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(seconds: u64, drops: &[(&str, u64)]) -> Totals {
        let drops = drops.iter().map(|&(reason, count)| (("here".to_owned(), reason.to_owned()), count));
        Totals { time: Duration::from_secs(seconds), drops: drops.collect(), ..Totals::default() }
    }

    #[test]
    fn drops_are_ranked_and_a_counter_that_is_new_still_or_reset_has_no_rate() {
        let before = totals(10, &[("few", 0), ("many", 100), ("reset", 50), ("still", 7)]);
        let after = totals(12, &[("few", 1), ("many", 300), ("new", 9000), ("reset", 3), ("still", 7)]);
        let drops = Interval { before: &before, after: &after }.reading().drops;
        assert_eq!(
            Vec::from_iter(drops.iter().map(|it| (it.reason.as_str(), it.pps))),
            [("many", 100.0), ("few", 0.5)]
        );
    }
}
