//! What a guard says about itself.

use std::collections::BTreeMap;

use fulmar_dataplane::guard::{Attachment, Counters, Reason};
use fulmar_dataplane::xdp::XdpError;
use fulmar_keys::drkey::SourceStatus;
use serde::{Deserialize, Serialize};

use super::{Guard, Listen, OwnersStatus, Policy, lock};
use crate::engine::Role;

/// The reasons that have counted a packet.
type Reasons = BTreeMap<String, u64>;

/// A guard at one moment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// Where it runs.
    pub devices: Vec<Attachment>,
    /// What keeps it from a device, if anything.
    pub trouble: Option<String>,
    /// Its services, by name.
    pub services: BTreeMap<String, ServiceStatus>,
    /// Of all packets, also those that could be put down to no service.
    pub reasons: Reasons,
    /// The packets whose key had to be derived.
    pub key_misses: u64,
    /// Its secrets.
    pub keys: KeysStatus,
    /// The ownership check, if it is on.
    pub rpki: Option<OwnersStatus>,
}

/// One service, over all the places where it listens.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServiceStatus {
    /// Those places.
    pub listen: Vec<Listen>,
    /// What unsigned packets get.
    pub unsigned: Policy,
    /// Whether what is counted as refused was delivered.
    pub report_only: bool,
    /// The packets whose reason is a refusal.
    pub refused: u64,
    /// What became of its packets.
    pub reasons: Reasons,
}

/// The guard's secret values.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeysStatus {
    /// When the program's last one ends, in Unix seconds.
    pub valid_until: Option<u32>,
    /// Why it has none for the present, if it has none.
    pub problem: Option<String>,
    /// Where they come from.
    pub source: SourceStatus,
}

impl Guard {
    /// Reads the program's counters.
    pub fn status(&self) -> Result<Status, XdpError> {
        let (config, report) = (self.config.load(), self.engine.tables().counters()?);
        let services = config.services.iter().map(|(name, service)| {
            let places = report.services.iter();
            let ours =
                places.filter(|(it, _)| service.listen.contains(&Listen { addresses: it.addresses, port: it.port }));
            let reasons = sum(ours.map(|(_, counters)| counters));
            let refusals = Reason::all().filter(|reason| reason.refuses());
            let status = ServiceStatus {
                listen: service.listen.clone(),
                unsigned: service.unsigned,
                report_only: config.report_only || service.report_only,
                refused: refusals.filter_map(|reason| reasons.get(reason.name())).sum(),
                reasons,
            };
            (name.clone(), status)
        });
        let all = || report.services.iter().map(|(_, counters)| counters).chain([&report.other]);
        let (valid_until, problem) = {
            let (secrets, problem) = &*lock(&self.secrets);
            (secrets.valid_until(), problem.as_ref().map(ToString::to_string))
        };
        let checks_owners = config.rpki.is_some() || !config.owners.is_empty();
        Ok(Status {
            devices: self.engine.devices(Role::Guard),
            trouble: self.engine.trouble(),
            services: services.collect(),
            reasons: sum(all()),
            key_misses: all().map(Counters::key_misses).sum(),
            keys: KeysStatus { valid_until, problem, source: self.keys().status() },
            rpki: checks_owners.then(|| OwnersStatus::clone(&self.owners_status.load())),
        })
    }
}

fn sum<'a>(counters: impl Iterator<Item = &'a Counters>) -> Reasons {
    let mut reasons = Reasons::new();
    for (reason, count) in counters.flat_map(Counters::reasons).filter(|&(_, count)| count > 0) {
        *reasons.entry(reason.name().to_owned()).or_default() += count;
    }
    reasons
}
