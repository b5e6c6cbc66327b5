//! A witness's part on chain: its object, the anchors of coming chains, and keys whose time has come.
//!
//! Each round reads the chain's state and does what that lacks, so a kill or a second router changes nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fulmar_chain::signet::{self, Code, Deployment, Reader, WitnessCode};
use fulmar_chain::{Address, Settled, Tx, Wallet};
use fulmar_wire::UnixTime;
use fulmar_wire::signet::KeyId;

use super::{Keys, Status, Witness, WitnessError};

/// How many chains one transaction adds, and how many past ones a round looks at.
const BATCH: u64 = 256;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// The head start, in ms, of the account that registered the witness, so that two routers seldom pay for one key.
const HEAD_START: u64 = 2000;
/// The chain's clock is this many ms behind at times, with nothing wrong.
const CLOCK_NOISE: u64 = 2000;

/// Keeps a witness's object up to date.
#[derive(Debug)]
pub struct Registrar {
    witness: Arc<Witness>,
    wallet: Wallet,
    ids: Deployment,
    /// Earlier chains have nothing left to disclose.
    oldest: Option<u64>,
}

impl Registrar {
    /// One that sends from `wallet`.
    pub fn new(witness: Arc<Witness>, wallet: Wallet, ids: Deployment) -> Self {
        Self { witness, wallet, ids, oldest: None }
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(self.wallet.client(), self.ids)
    }

    /// Does rounds for ever, and shows in the witness's status what stands in the way.
    pub async fn run(mut self) -> Infallible {
        loop {
            let outcome = self.round().await;
            let trouble = outcome.as_ref().err().map(ToString::to_string);
            let before = std::mem::replace(&mut self.witness.report().trouble, trouble.clone());
            match trouble {
                Some(trouble) if before.is_none() => tracing::warn!("witness: {trouble}"),
                None if before.is_some() => tracing::info!("witness: up to date on chain again"),
                _ => {}
            }
            tokio::time::sleep(outcome.unwrap_or(RETRY)).await;
        }
    }

    /// Makes the object unless there is one, and adds the chains that are due. It discloses nothing.
    pub async fn register(&self) -> Result<signet::Witness, WitnessError> {
        let (object, keys) = (self.object().await?, self.witness.keys());
        let now = self.agreed_time().await?;
        self.extend(object, &keys, now).await
    }

    /// Does all that is due, and says how soon there will be more.
    pub async fn round(&mut self) -> Result<Duration, WitnessError> {
        let (object, keys) = (self.object().await?, self.witness.keys());
        let schedule = keys.schedule();
        // A key waits for both clocks: the router's, which stamps with it, and the chain's, which judges roots.
        let (chain, local) = (self.wallet.client().now_ms().await?, self.witness.now().as_millis());
        let now = chain.min(local);
        let lag = if object.owner == self.wallet.address() { 0 } else { HEAD_START.min(schedule.interval()) };
        let due = now.saturating_sub(lag);

        let disclosed = self.disclose(&object, &keys, due, chain.max(local)).await;
        let object = self.extend(object, &keys, now).await?;
        let registered_until_ms = schedule.start(object.next);
        {
            let mut status = self.witness.report();
            *status = Status { id: Some(object.id), registered_until_ms, ..status.clone() };
        }
        disclosed?;
        self.compare(&object, &keys, now).await?;
        if local.abs_diff(chain) > schedule.delay().max(CLOCK_NOISE) {
            let [local, chain] = [local, chain].map(UnixTime::from_millis);
            return Err(WitnessError::Clock { local, chain });
        }
        let next = schedule.release(schedule.key_at(due.saturating_sub(schedule.delay()))) + lag;
        let spent = self.witness.now().as_millis().saturating_sub(local);
        Ok(Duration::from_millis(next.saturating_sub(now + spent)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    /// The earlier of the two clocks. One that is far ahead would have chains skipped for good.
    async fn agreed_time(&self) -> Result<u64, WitnessError> {
        Ok(self.wallet.client().now_ms().await?.min(self.witness.now().as_millis()))
    }

    async fn object(&self) -> Result<signet::Witness, WitnessError> {
        let id = match self.witness.id()? {
            Some(id) => id,
            None => self.create().await?,
        };
        let object = self.reader().witness(id).await?;
        let is_ours =
            object.isd_as == self.witness.site().isd_as && object.timing() == Ok(self.witness.keys().schedule());
        if is_ours { Ok(object) } else { Err(WitnessError::OtherTerms(id)) }
    }

    /// Registers exactly once, through a kill and beside `fulmar witness register`.
    async fn create(&self) -> Result<Address, WitnessError> {
        let (site, keys, files) = (self.witness.site(), self.witness.keys(), &self.witness.files);
        let _lock = files.lock().await?;
        let schedule = keys.schedule();
        let name =
            format!("witness {} {} {} {}", site.isd_as, schedule.interval(), schedule.delay(), schedule.length());
        let journal = self.wallet.journal::<()>(&name);
        let keep = |settled: Settled<()>| -> Result<Result<Address, fulmar_chain::Error>, WitnessError> {
            let id = settled.outcome.clone().map_err(Into::into);
            let id = id.and_then(|receipt| self.ids.created::<signet::Witness>(&receipt));
            if let Ok(id) = id {
                files.save_id(id, schedule)?;
                tracing::info!("witness: registered as {id}");
            }
            settled.acknowledge()?;
            Ok(id)
        };
        for settled in journal.recover().await? {
            if let Err(error) = keep(settled)? {
                tracing::warn!("witness: an earlier try to register failed: {error}");
            }
        }
        if let Some(id) = files.id(schedule)? {
            return Ok(id);
        }
        let (chain, mut tx) = (schedule.key_at(self.agreed_time().await?).chain, Tx::new());
        self.ids.calls(&mut tx).register_witness(site.isd_as, schedule, chain, &keys.chain(chain).anchor());
        Ok(keep(journal.send(&tx, ()).await?)??)
    }

    /// Adds every chain that starts within `ahead`, if this account may.
    async fn extend(
        &self,
        mut object: signet::Witness,
        keys: &Keys,
        now: u64,
    ) -> Result<signet::Witness, WitnessError> {
        let schedule = keys.schedule();
        let last = schedule.key_at(now + self.witness.site().config.ahead.as_millis() as u64).chain;
        while object.owner == self.wallet.address() && object.next <= last {
            let mut tx = Tx::new();
            for chain in (object.next.max(schedule.key_at(now).chain)..=last).take(BATCH as usize) {
                self.ids.calls(&mut tx).add_chain(object.id, chain, &keys.chain(chain).anchor());
            }
            self.send(&tx, WitnessCode::ChainOrder).await?;
            let before = object.next;
            object = self.reader().witness(object.id).await?;
            // A node that lags must not make this spin.
            if object.next == before {
                break;
            }
        }
        Ok(object)
    }

    /// Discloses what is released at `due`, and learns of keys up to the time `latest` that others have disclosed.
    async fn disclose(
        &mut self,
        object: &signet::Witness,
        keys: &Keys,
        due: u64,
        latest: u64,
    ) -> Result<(), WitnessError> {
        let schedule = keys.schedule();
        let oldest = *self.oldest.get_or_insert(schedule.key_at(due).chain.saturating_sub(BATCH));
        let numbers = Vec::from_iter((oldest..=schedule.key_at(latest).chain).take(2 * BATCH as usize));
        let chains = self.wallet.client().entries(&object.chains, self.ids.package, &numbers).await?;
        for (chain, registered) in numbers.into_iter().zip(chains) {
            let released = schedule.released(chain, due);
            let mut last = registered.as_ref().map_or(0, |registered| registered.last);
            if (last < released || released < schedule.length())
                && registered.is_some_and(|registered| registered.anchor == keys.chain(chain).anchor())
            {
                self.follow(object, keys, KeyId { chain, index: last }).await?;
                while last < released {
                    let id = KeyId { chain, index: released.min(last + signet::Witness::MAX_STEP) };
                    let Some(key) = keys.key(id) else { break };
                    self.witness.retire(schedule.span(id).end);
                    let mut tx = Tx::new();
                    self.ids.calls(&mut tx).disclose(object.id, id, key.expose());
                    if !self.send(&tx, WitnessCode::BadIndex).await? {
                        return Ok(());
                    }
                    last = id.index;
                }
            }
            if last > 0 {
                self.witness.report().disclosed_until_ms = schedule.span(KeyId { chain, index: last }).end;
            }
            if released == schedule.length() {
                self.oldest = Some(chain + 1);
            }
        }
        Ok(())
    }

    /// Stops stamping with a key that another router has disclosed. The node must show the key, or it could stop all.
    async fn follow(&self, object: &signet::Witness, keys: &Keys, id: KeyId) -> Result<(), WitnessError> {
        let span = keys.schedule().span(id);
        if id.index > 0 && !self.witness.is_retired(span.start) {
            let shown = self.reader().key(object, span.start).await?;
            if shown.is_some() && shown == keys.key(id) {
                self.witness.retire(span.end);
            }
        }
        Ok(())
    }

    /// Checks that the present chain and the last one are ours, and that somebody adds more.
    async fn compare(&self, object: &signet::Witness, keys: &Keys, now: u64) -> Result<(), WitnessError> {
        let schedule = keys.schedule();
        let numbers = [schedule.key_at(now).chain, object.next.saturating_sub(1)];
        let chains = self.wallet.client().entries(&object.chains, self.ids.package, &numbers).await?;
        for (number, chain) in numbers.into_iter().zip(chains) {
            if chain.is_some_and(|chain| chain.anchor != keys.chain(number).anchor()) {
                return Err(WitnessError::OtherKey(UnixTime::from_millis(schedule.start(number))));
            }
        }
        let until = UnixTime::from_millis(schedule.start(object.next));
        if until < UnixTime::from_millis(now) + self.witness.site().config.ahead / 2 {
            return Err(WitnessError::RunningOut { until, owner: object.owner });
        }
        Ok(())
    }

    /// Whether it was this transaction that did the work. The abort `done` says that another router came first.
    async fn send(&self, tx: &Tx, done: WitnessCode) -> Result<bool, WitnessError> {
        match self.wallet.send(tx).await {
            Ok(_) => Ok(true),
            Err(error) if self.ids.refusal(&error) == Some(Code::Witness(done)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
