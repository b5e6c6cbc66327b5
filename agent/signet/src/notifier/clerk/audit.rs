//! Checking stamps once their keys are out, and judging witnesses by that.

use std::collections::HashSet;

use fulmar_chain::Address;
use fulmar_wire::signet::{Message, StampKey};

use super::Clerk;
use crate::notifier::scout::View;
use crate::notifier::store::{Record, Stage};
use crate::notifier::{Error, Standing, WitnessStatus};

/// How long a witness is avoided after a wrong stamp, in milliseconds.
const DISGRACE: u64 = 86_400_000;
/// How long after its release a probe's key is waited for.
const PROBE_PATIENCE: u64 = 600_000;
/// How many windows are checked before roots get their turn again.
const WINDOWS_AT_ONCE: usize = 32;

impl Clerk<'_> {
    pub(super) async fn audit(&mut self, view: &View, now: u64) -> Result<(), Error> {
        let mut late = HashSet::new();
        let windows = self.store.with(|store| store.windows(Stage::Committed)).await?;
        for (witness, object) in view.witnesses.values() {
            let (id, schedule) = (witness.id, witness.schedule);
            let mut key = async |ts: u64| {
                let release = schedule.release(schedule.key_at(ts));
                let key = if release <= now { self.reader.key(object, ts).await? } else { None };
                if key.is_none() && now > release.saturating_add(schedule.delay()) {
                    late.insert(id);
                }
                Ok::<_, Error>(key.map(|key| key.stamp_key()))
            };

            let sample = self.role.shared().samples.get(&id).cloned();
            if let Some(probe) = sample {
                let key = key(probe.ts).await?;
                if let Some(key) = &key {
                    let message = Message::new(self.role.config.listen, probe.to, &probe.notice.payload);
                    self.judge(id, key.verifies(&message, probe.ts, &probe.tag), now).await?;
                }
                if key.is_some() || now > schedule.release(schedule.key_at(probe.ts)).saturating_add(PROBE_PATIENCE) {
                    self.role.shared().samples.remove(&id);
                }
            }
            // Newest first, so that a key that never comes does not stand in the way of later ones.
            let due = windows.iter().rev().filter(|window| window.witness == id && window.release <= now);
            for window in due.take(WINDOWS_AT_ONCE) {
                if let Some(key) = key(window.start).await? {
                    self.check(id, window.number, key, now).await?;
                    self.role.shared().status.audited += window.count;
                }
            }
        }
        let records = self.store.with(|store| store.records()).await?;
        let judged = view.witnesses.values().map(|(witness, _)| {
            let standing = standing(records.get(&witness.id).copied(), late.contains(&witness.id), now);
            WitnessStatus { id: witness.id, isd_as: witness.isd_as, standing }
        });
        self.publish(judged.collect());
        Ok(())
    }

    async fn check(&self, witness: Address, window: i64, key: StampKey, now: u64) -> Result<(), Error> {
        let wrong = self.store.with(move |store| store.audit(window, &key)).await?;
        self.judge(witness, wrong == 0, now).await?;
        let stage = if wrong == 0 { Stage::Audited } else { Stage::Faulty };
        self.store.with(move |store| store.advance(window, stage, None)).await?;
        let mut shared = self.role.shared();
        shared.status.bad_stamps += wrong;
        shared.rescan |= wrong > 0;
        Ok(())
    }

    async fn judge(&self, witness: Address, is_right: bool, now: u64) -> Result<(), Error> {
        self.store.with(move |store| store.judge(witness, is_right, now)).await
    }

    fn publish(&self, witnesses: Vec<WitnessStatus>) {
        let mut shared = self.role.shared();
        let doubtful = witnesses.iter().filter(|it| matches!(it.standing, Standing::Late | Standing::Faulty));
        for WitnessStatus { id, isd_as, standing } in
            doubtful.clone().filter(|it| !shared.status.witnesses.contains(it))
        {
            let fault = if *standing == Standing::Late { "a key is overdue" } else { "a stamp was wrong" };
            tracing::warn!("avoiding the witness {id} of {isd_as}: {fault}");
        }
        let avoided: HashSet<_> = doubtful.map(|it| it.id).collect();
        shared.rescan |= !avoided.is_subset(&shared.avoided);
        (shared.avoided, shared.status.witnesses) = (avoided, witnesses);
    }
}

fn standing(record: Option<Record>, is_late: bool, now: u64) -> Standing {
    match record.unwrap_or_default() {
        Record { faulty_at: Some(at), .. } if now < at.saturating_add(DISGRACE) => Standing::Faulty,
        _ if is_late => Standing::Late,
        Record { verified: true, .. } => Standing::Trusted,
        Record { .. } => Standing::Unverified,
    }
}
