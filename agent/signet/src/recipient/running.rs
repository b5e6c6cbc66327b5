//! A recipient with its sockets and the clock.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use fulmar_chain::Wallet;
use fulmar_endhost::{ReceiveBatch, Socket};
use fulmar_wire::{ClockOffset, ScionSocketAddr, UnixTime};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Ear, Error, Recipient, Summary, locked, sink};

/// How often a quiet socket is noted as heard, which bounds how late a missing notification is found.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// The least time between comparisons, so that a flood is not passed on to the node.
const BREATH: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(250);
const RECOVERY: Duration = Duration::from_secs(10);

/// What `fulmar status` shows.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The address that it subscribes with.
    pub address: ScionSocketAddr,
    /// The subscriptions that have not ended.
    pub subscriptions: Vec<Summary>,
    /// Lines by kind and packets by fate, since the store was made.
    pub counts: BTreeMap<String, u64>,
    /// The lines that the application has yet to take.
    pub backlog: u64,
    /// What is failing now.
    pub trouble: Option<String>,
}

/// A recipient that listens. Its threads end soon after it is dropped.
#[derive(Debug)]
pub struct Running {
    recipient: Arc<Recipient>,
    subscriptions: Mutex<Vec<Summary>>,
    /// By activity.
    troubles: Mutex<BTreeMap<String, String>>,
    to_compare: Notify,
    to_contest: Notify,
    to_pass_on: Notify,
}

impl Running {
    /// Binds the sockets and starts to store what arrives.
    pub fn start(recipient: Recipient, offset: ClockOffset) -> Result<Arc<Self>, Error> {
        let config = recipient.config();
        if let Some(path) = &config.output {
            sink::open(path).map_err(|cause| Error::Write { path: path.clone(), cause })?;
        }
        let running = Arc::new(Self {
            recipient: Arc::new(recipient),
            subscriptions: Mutex::default(),
            troubles: Mutex::default(),
            to_compare: Notify::new(),
            to_contest: Notify::new(),
            to_pass_on: Notify::new(),
        });
        for address in config.addresses() {
            let failed = |cause| Error::Listen { address, cause };
            let socket = Socket::bind(address.underlay()).map_err(failed)?;
            let listener = Listener { socket, address, offset, owner: Arc::downgrade(&running) };
            let (recipient, bound) = (Arc::clone(&running.recipient), listener.now());
            thread::Builder::new()
                .name("recipient".into())
                .spawn(move || listener.run(&recipient, bound))
                .map_err(failed)?;
        }
        Ok(running)
    }

    /// The recipient itself.
    pub fn recipient(&self) -> &Recipient {
        &self.recipient
    }

    /// Compares, contests and passes on for as long as it is polled. What fails is tried again.
    pub async fn run(&self, wallet: &Wallet) -> Infallible {
        let recipient = self.recipient();
        let compare = async {
            loop {
                let outcome = recipient.compare(wallet.client()).await.and_then(|survey| {
                    *locked(&self.subscriptions) = survey.subscriptions;
                    survey.trouble.map_or(Ok(survey.pause), Err)
                });
                self.to_pass_on.notify_one();
                self.to_contest.notify_one();
                let pause = self.note("comparing", outcome).unwrap_or(RETRY);
                sleep(BREATH).await;
                _ = timeout(pause, self.to_compare.notified()).await;
            }
        };
        let contest = async {
            loop {
                self.to_contest.notified().await;
                match self.note("contesting", recipient.contest(wallet).await) {
                    Some(true) => self.to_compare.notify_one(),
                    Some(false) => {}
                    None => sleep(RETRY).await,
                }
            }
        };
        let pass_on = async {
            loop {
                match self.note("passing on", recipient.pass_on().await) {
                    Some(true) => {}
                    Some(false) => self.to_pass_on.notified().await,
                    None => sleep(RETRY).await,
                }
            }
        };
        let recover = async {
            loop {
                let outcome = self.note("recovering", recipient.recover(wallet).await);
                sleep(outcome.map_or(RETRY, |()| RECOVERY)).await;
            }
        };
        tokio::select! {
            never = compare => never,
            never = contest => never,
            never = pass_on => never,
            never = recover => never,
        }
    }

    /// Its state now.
    pub fn status(&self) -> Status {
        let stored = self.recipient.store.with(|tables| Ok((tables.counts()?, tables.backlog()?)));
        let (counts, backlog) = self.note("counting", stored).unwrap_or_default();
        let subscriptions = locked(&self.subscriptions).clone();
        let astray = subscriptions.iter().find(|summary| !summary.listening).map(|summary| {
            format!("subscription {} sends to another address; see `fulmar recipient move`", summary.subscription)
        });
        let trouble = locked(&self.troubles).values().next().cloned().or(astray);
        Status { address: self.recipient.config().address, subscriptions, counts, backlog, trouble }
    }

    /// Logs an activity's trouble when it begins or changes.
    fn note<T>(&self, activity: &str, outcome: Result<T, Error>) -> Option<T> {
        let mut troubles = locked(&self.troubles);
        match &outcome {
            Ok(_) => _ = troubles.remove(activity),
            Err(error) => {
                let text = error.to_string();
                if troubles.insert(activity.to_owned(), text.clone()).as_ref() != Some(&text) {
                    tracing::warn!("recipient: {activity}: {text}");
                }
            }
        }
        outcome.ok()
    }
}

struct Listener {
    socket: Socket,
    address: ScionSocketAddr,
    offset: ClockOffset,
    owner: Weak<Running>,
}

impl Listener {
    fn now(&self) -> u64 {
        (UnixTime::from(SystemTime::now()) + self.offset).as_millis()
    }

    fn run(&self, recipient: &Recipient, mut since: u64) {
        let (mut batch, activity) = (ReceiveBatch::new(), format!("listening on {}", self.address));
        // Packets may be lost to a failure, so it ends the span.
        while let Err(error) =
            recipient.ear(self.address, since).and_then(|ear| self.listen(&ear, &mut batch, &activity))
        {
            let Some(owner) = self.owner.upgrade() else { return };
            owner.note::<()>(&activity, Err(error));
            thread::sleep(RETRY);
            since = self.now();
        }
    }

    fn listen(&self, ear: &Ear<'_>, batch: &mut ReceiveBatch, activity: &str) -> Result<(), Error> {
        loop {
            let before = self.now();
            self.socket.receive(batch, HEARTBEAT).map_err(|cause| Error::Listen { address: self.address, cause })?;
            let Some(owner) = self.owner.upgrade() else { return Ok(()) };
            let packets = || batch.iter().map(|packet| (packet.bytes, (packet.at + self.offset).as_millis()));
            // More may be queued behind the last packet.
            if ear.hear(packets(), packets().last().map_or(before, |(_, at)| at))? {
                owner.to_compare.notify_one();
            }
            owner.note(activity, Ok(()));
        }
    }
}
