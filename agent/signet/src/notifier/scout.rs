//! Reading the chain, and turning events and requests into duties.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fulmar_chain::signet::{self, Deployment, Event, Profile, Published, Reader, State, Subscribed, Subscription};
use fulmar_chain::{Address, Wake, Wallet};
use fulmar_wire::ScionSocketAddr;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::store::{Stage, Store};
use super::{Blocking, Config, Duty, Error, Notice, Notifier, Wanted, Witness};

/// How long one probe is retried, and the longest wait for the next, in milliseconds.
const PROBE_TIME: u64 = 4000;
pub(super) const PROBE_PAUSE: u64 = 60_000;
/// The limits of the time between two looks at the chain, when no event asks for one.
const TICKS: (u64, u64) = (50, 2000);

/// The chain, as far as it concerns a notifier.
pub(super) struct View {
    pub profile: Profile,
    pub witnesses: BTreeMap<Address, (Witness, signet::Witness)>,
    /// The active ones, and the pending ones that the configuration allows, oldest first.
    pub subscriptions: Vec<Subscription>,
}

impl View {
    pub fn active(&self) -> impl Iterator<Item = &Subscription> {
        self.subscriptions.iter().filter(|subscription| subscription.state == State::Active)
    }

    /// The addresses that wait to be accepted.
    pub fn requests(&self) -> impl Iterator<Item = (&Subscription, ScionSocketAddr)> {
        self.subscriptions.iter().filter_map(|it| match it.state {
            State::Pending => Some((it, it.addresses.first()?.endpoint.0)),
            _ => Some((it, it.proposed?.0)),
        })
    }

    pub fn wanted(&self) -> Wanted {
        let asked = self.requests().map(|(_, to)| (to.isd_as, false));
        let owed = self.active().flat_map(|it| &it.addresses).map(|to| (to.endpoint.0.isd_as, true));
        let mut wanted = Wanted::default();
        wanted.destinations.extend(asked.chain(owed));
        wanted.witnesses.extend(self.profile.witnesses.iter().map(|witness| witness.isd_as));
        wanted
    }

    /// A small part of the shortest time in which something must be done.
    pub fn tick(&self) -> Duration {
        let (terms, delays) = (self.profile.terms, self.profile.witnesses.iter().map(|witness| witness.delay));
        Duration::from_millis((delays.fold(terms.sla.min(terms.timeout), u64::min) / 8).clamp(TICKS.0, TICKS.1))
    }

    /// Other notifiers share the package, and their events are no reason to look.
    fn is_touched_by(&self, wake: &Wake, ids: Deployment) -> bool {
        let Wake::Event(event) = wake else { return true };
        if let Some(Published { topic, .. }) = event.decode(&ids.tag::<Published>()) {
            self.subscriptions.iter().any(|it| it.topics.contains(&topic))
        } else if let Some(Subscribed { profile, .. }) = event.decode(&ids.tag::<Subscribed>()) {
            profile == self.profile.id
        } else {
            // Every event about a subscription begins with its id.
            self.subscriptions.iter().any(|it| event.contents.starts_with(it.id.as_bytes()))
        }
    }

    fn topics(&self) -> BTreeSet<Address> {
        self.subscriptions.iter().flat_map(|subscription| subscription.topics.iter().copied()).collect()
    }

    fn witnesses_of(&self, subscription: &Subscription) -> Arc<[Witness]> {
        subscription.witnesses.iter().filter_map(|it| Some(self.witnesses.get(&it.witness)?.0)).collect()
    }
}

fn is_live(subscription: &Subscription) -> bool {
    matches!(subscription.state, State::Pending | State::Active)
}

/// Whether the configuration lets a subscription be accepted.
fn is_welcome(config: &Config, subscription: &Subscription) -> bool {
    let is_served = subscription.topics.iter().all(|topic| config.topics.contains(topic));
    let id = subscription.id;
    if !is_served {
        tracing::info!("subscription {id} is passed over: it has a topic that is not in notifier.topics");
    } else if subscription.witnesses.len() < config.min_witnesses {
        tracing::info!("subscription {id} is passed over: it has fewer witnesses than notifier.min_witnesses");
    }
    is_served && subscription.witnesses.len() >= config.min_witnesses
}

struct Scout<'a> {
    role: &'a Notifier,
    reader: Reader<'a>,
    owner: Address,
    store: Blocking<Store>,
    assign: mpsc::UnboundedSender<Duty>,
    view: Option<Arc<View>>,
    /// For each topic, the number of the first event that has not been handed out.
    cursors: HashMap<Address, u64>,
    /// For each request, when its next probe is due and how long the pause before that is.
    probes: HashMap<(Address, ScionSocketAddr), (u64, u64)>,
    stale: Stale,
}

/// Which subscriptions the next look reads again. To read all for each new one would take quadratic time.
#[derive(Default)]
struct Stale {
    /// Until then, only those that an event has named.
    all_from: Option<Instant>,
    named: HashSet<[u8; 32]>,
}

impl Stale {
    fn note(&mut self, wake: &Wake) {
        match wake {
            Wake::Resumed => self.all_from = None,
            Wake::Event(event) => self.named.extend(event.contents.first_chunk::<32>()),
        }
    }
}

pub(super) async fn run(
    role: &Notifier,
    wallet: &Wallet,
    store: Blocking<Store>,
    show: watch::Sender<Option<Arc<View>>>,
    assign: mpsc::UnboundedSender<Duty>,
) -> Result<Infallible, Error> {
    let (client, owner, (view, cursors, probes, stale)) = (wallet.client(), wallet.address(), Default::default());
    let ids = client.config().signet;
    let mut scout =
        Scout { role, reader: Reader::new(client, ids), owner, store, assign, view, cursors, probes, stale };
    let [mut events, mut requests] = ["topic", "subscription"].map(|module| client.watch(ids.package, module));
    loop {
        let topics = scout.view.as_ref().map(|view| view.topics());
        match scout.survey().await {
            Err(error @ Error::Config(_)) => return Err(error),
            outcome => role.report("reading the chain", outcome.err()),
        }
        show.send_replace(scout.view.clone());
        if topics != scout.view.as_ref().map(|view| view.topics()) {
            continue;
        }
        let tick = scout.view.as_ref().map_or(Duration::from_millis(500), |view| view.tick());
        let news = async {
            loop {
                let wake = tokio::select! { wake = events.next() => wake, wake = requests.next() => wake };
                scout.stale.note(&wake);
                if scout.view.as_ref().is_none_or(|view| view.is_touched_by(&wake, ids)) {
                    break;
                }
            }
        };
        drop(timeout(tick, news).await);
        // One look serves every reason that there is so far.
        while let Some(wake) = events.next().now_or_never().or_else(|| requests.next().now_or_never()) {
            scout.stale.note(&wake);
        }
    }
}

impl Scout<'_> {
    /// Events are read before subscriptions, so whatever was accepted before an event is known with it.
    async fn survey(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.role.shared().rescan) {
            self.cursors.clear();
        }
        let (topics, sla) = self.view.as_ref().map(|view| (view.topics(), view.profile.terms.sla)).unwrap_or_default();
        self.cursors.retain(|topic, _| topics.contains(topic));
        let since = self.role.now_ms().saturating_sub(sla + 1);
        let news = join_all(topics.iter().map(|&topic| self.news(topic, since))).await;
        // A look that fails leaves everything stale.
        let (Stale { all_from, named }, started) = (std::mem::take(&mut self.stale), Instant::now());
        let is_quiet = news.iter().flatten().all(|(events, _)| events.is_empty());
        let all_from = all_from.filter(|&due| is_quiet && started < due);
        let view = Arc::new(self.look(all_from.map(|_| &named)).await?);
        self.stale.all_from = Some(all_from.unwrap_or(started + view.tick()));
        self.view = Some(Arc::clone(&view));
        self.probe(&view);

        let mut outcome = Ok(());
        for (topic, news) in topics.into_iter().zip(news) {
            let Ok((events, next)) = news.map_err(|error| outcome = Err(error)) else { continue };
            let mut duties = duties(&view, &events);
            if !self.cursors.contains_key(&topic) {
                duties = self.store.with(|store| recall(store, duties)).await?;
            }
            duties.into_iter().for_each(|duty| drop(self.assign.send(duty)));
            self.cursors.insert(topic, next);
        }
        outcome
    }

    /// A topic's new events, or at the first look those after `since`, and the number of the next.
    async fn news(&self, topic: Address, since: u64) -> Result<(Vec<Event>, u64), Error> {
        let first = self.cursors.get(&topic).copied();
        let topic = self.reader.topic(topic).await?;
        let first = if let Some(first) = first { first } else { self.reader.first_event_after(&topic, since).await? };
        Ok((self.reader.events(&topic, first..topic.events.size).await?, first.max(topic.events.size)))
    }

    /// Of the subscriptions in the last view it reads `only` these again, or else all.
    async fn look(&self, only: Option<&HashSet<[u8; 32]>>) -> Result<View, Error> {
        let (config, old) = (&self.role.config, self.view.as_deref());
        let is_stale = |id: &Address| only.is_none_or(|named| named.contains(id.as_bytes()));
        // The profile lists every subscription that there ever was, which a restart has no time to read.
        let (seen, ids) = match old {
            Some(view) => {
                (view.profile.subscriptions.size, view.subscriptions.iter().map(|it| it.id).filter(is_stale).collect())
            }
            None => self.store.with(|store| store.bookmark()).await?,
        };
        let (profile, known) =
            tokio::try_join!(self.reader.profile(config.profile), self.reader.find::<Subscription>(&ids))?;
        if (profile.owner, profile.source.0) != (self.owner, config.listen) {
            return Err(Error::Config(format!(
                "notifier.profile is for the account {} at {}, and this is {} at {}; check [chain] and notifier.listen",
                profile.owner, profile.source, self.owner, config.listen
            )));
        }
        // A node behind a load balancer can be behind the one that answered before.
        if profile.subscriptions.size < seen || known.iter().any(Option::is_none) {
            return Err(fulmar_chain::Error::Malformed("subscriptions that were there are gone".into()).into());
        }
        let mut new = self.reader.subscriptions(&profile, seen..profile.subscriptions.size).await?;
        new.retain(is_live);

        let mut witnesses = old.map(|view| view.witnesses.clone()).unwrap_or_default();
        for id in profile.witnesses.iter().map(|schedule| schedule.witness) {
            if let std::collections::btree_map::Entry::Vacant(place) = witnesses.entry(id) {
                let object = self.reader.witness(id).await?;
                let schedule = object.timing().map_err(|error| fulmar_chain::Error::Malformed(error.to_string()))?;
                place.insert((Witness { id, isd_as: object.isd_as, schedule }, object));
            }
        }

        let mut read = known.into_iter().flatten();
        let renew = |it: &Subscription| if is_stale(&it.id) { read.next() } else { Some(it.clone()) };
        let kept: Vec<_> = old.iter().flat_map(|view| &view.subscriptions).filter_map(renew).collect();
        let (mut subscriptions, ended): (Vec<_>, Vec<_>) = kept.into_iter().chain(read).partition(is_live);
        if profile.subscriptions.size > seen || !ended.is_empty() {
            let [new, ended] = [&new, &ended].map(|list| Vec::from_iter(list.iter().map(|it| it.id)));
            let seen = profile.subscriptions.size;
            self.store.with(move |store| store.mark(seen, &new, &ended)).await?;
        }
        subscriptions.append(&mut new);
        subscriptions.retain(|it| it.state == State::Active || is_welcome(config, it));
        let status = &mut self.role.shared().status;
        for lost in ended.iter().filter(|it| it.state == State::Claimed) {
            tracing::error!("the recipient of subscription {} has claimed its deposit", lost.id);
            status.lost += 1;
        }
        let view = View { profile, witnesses, subscriptions };
        (status.subscriptions, status.pending) = (view.active().count() as u64, view.requests().count() as u64);
        status.challenges = view.active().map(|it| it.open).sum();
        Ok(view)
    }

    /// Probes each address that waits, ever more rarely.
    fn probe(&mut self, view: &View) {
        let (now, old) = (self.role.now_ms(), std::mem::take(&mut self.probes));
        let notice = Arc::new(Notice::probe(now));
        for (request, to) in view.requests() {
            let (subscription, notice) = (request.id, Arc::clone(&notice));
            let (mut due, mut pause) = old.get(&(subscription, to)).copied().unwrap_or((0, PROBE_TIME / 2));
            if due <= now {
                let witnesses = view.witnesses_of(request);
                drop(self.assign.send(Duty { subscription, notice, to, sla: PROBE_TIME, witnesses, proved: vec![] }));
                pause = PROBE_PAUSE.min(2 * pause);
                due = now + pause;
            }
            self.probes.insert((subscription, to), (due, pause));
        }
        self.role.shared().answered.retain(|request, _| self.probes.contains_key(request));
    }
}

/// What is owed for `events`. The courier counts those that come too late.
fn duties(view: &View, events: &[Event]) -> Vec<Duty> {
    let (sla, mut duties) = (view.profile.terms.sla, Vec::new());
    let notices: Vec<_> = events.iter().map(|event| Arc::new(Notice::new(event.id, event.ts, &event.data))).collect();
    for owed in view.active().filter(|_| !events.is_empty()) {
        let witnesses = view.witnesses_of(owed);
        for (event, notice) in events.iter().zip(&notices).filter(|(event, _)| owed.covers(event)) {
            let (notice, witnesses, subscription) = (Arc::clone(notice), Arc::clone(&witnesses), owed.id);
            let duty = |to: signet::Endpoint| Duty { subscription, notice, to: to.0, sla, witnesses, proved: vec![] };
            duties.extend(owed.destination(event.ts).map(duty));
        }
    }
    duties
}

/// Enters the proofs that are on disk and still good.
fn recall(store: &Store, mut duties: Vec<Duty>) -> Result<Vec<Duty>, Error> {
    for duty in &mut duties {
        let windows = store.held(duty.subscription, &duty.notice)?.into_iter().map(|held| held.window);
        let good: BTreeSet<_> = windows.filter(|it| it.stage <= Stage::Audited).map(|it| it.witness).collect();
        duty.proved = good.into_iter().collect();
    }
    Ok(duties)
}
