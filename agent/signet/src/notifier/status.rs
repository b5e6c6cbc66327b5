//! What a notifier says about itself.

use std::collections::BTreeMap;

use fulmar_chain::Address;
use fulmar_wire::IsdAs;
use serde::{Serialize, Serializer};

/// How a notifier is doing. Counts are since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Status {
    /// Active subscriptions.
    pub subscriptions: u64,
    /// Subscriptions and addresses that wait to be accepted.
    pub pending: u64,
    /// Notifications and probes that wait for receipts.
    pub in_flight: u64,
    /// Notifications sent, with retries.
    pub sent: u64,
    /// Proofs on disk.
    pub proofs: u64,
    /// Notifications whose SLA ended without a proof.
    pub unproved: u64,
    /// Packets that were no valid receipt for an open request.
    pub ignored: u64,
    /// Roots committed in time.
    pub roots: u64,
    /// Windows whose root was not.
    pub missed_roots: u64,
    /// Proofs checked under their disclosed key.
    pub audited: u64,
    /// Those among them that were wrong.
    pub bad_stamps: u64,
    /// Challenges that are open.
    pub challenges: u64,
    /// Challenges defeated.
    pub disputes: u64,
    /// Subscriptions closed, with their deposit back.
    pub closed: u64,
    /// Subscriptions whose deposit the recipient claimed.
    pub lost: u64,
    /// The profile's witnesses.
    pub witnesses: Vec<WitnessStatus>,
    /// What failed at its latest try, by task.
    #[serde(rename = "trouble", serialize_with = "one_line")]
    pub troubles: BTreeMap<&'static str, String>,
}

fn one_line<S: Serializer>(troubles: &BTreeMap<&'static str, String>, serializer: S) -> Result<S::Ok, S::Error> {
    let parts: Vec<_> = troubles.iter().map(|(task, problem)| format!("{task}: {problem}")).collect();
    (!parts.is_empty()).then(|| parts.join("; ")).serialize(serializer)
}

/// One witness, as a notifier judges it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct WitnessStatus {
    /// Its object.
    pub id: Address,
    /// Its AS.
    pub isd_as: IsdAs,
    /// The judgement.
    pub standing: Standing,
}

/// How far a witness is relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// No stamp has been checked under its keys yet, so the object may not be the AS's.
    Unverified,
    /// Its stamps verify, and its keys come in time.
    Trusted,
    /// A key is overdue. It is avoided until that comes.
    Late,
    /// A stamp was wrong. It is avoided for a day.
    Faulty,
}
