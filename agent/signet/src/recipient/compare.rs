//! Comparing what has arrived with what the chain holds.

use std::time::Duration;

use fulmar_chain::signet::{Event, State, Subscription};
use fulmar_chain::{Address, Client, Id};
use futures_util::future::try_join_all;

use super::line::{Kind, Line};
use super::rules::{Promise, is_worth_a_bond};
use super::store::{Case, Contest, Tables};
use super::{Config, Error, Recipient, Summary, reader};

/// The most events of a topic, and the most doubtful notifications, that one comparison reads.
const PAGE: u32 = 400;
/// How far the notifier's node may be ahead of ours, in ms. A notification is not called false before that.
const NODE_LAG: u64 = 2000;
/// The cursor of a topic that has gone on past the term.
const PAST_THE_TERM: u64 = i64::MAX as u64;
/// Bounds on the time between comparisons, in ms.
const SOON: u64 = 100;
const IDLE: u64 = 1000;

/// What a comparison found.
#[derive(Debug)]
pub struct Survey {
    /// The subscriptions that are followed.
    pub subscriptions: Vec<Summary>,
    /// When to compare again, unless a notification comes first.
    pub pause: Duration,
    /// Why one of them could not be compared.
    pub trouble: Option<Error>,
}

impl Recipient {
    /// Reads the chain, and queues a line for all that has become certain.
    pub async fn compare(&self, client: &Client) -> Result<Survey, Error> {
        // The time comes first: whatever is older is in the state that is read after it.
        let (config, now) = (self.config(), client.now_ms().await?);
        let ids = self.store.with(|tables| tables.subscriptions(false))?;
        let (mut subscriptions, mut pause, mut trouble) = (Vec::new(), IDLE, None);
        for (&id, found) in ids.iter().zip(reader(client).find::<Subscription>(&ids).await?) {
            let Some(subscription) = found else {
                trouble = Some(fulmar_chain::Error::NoObject(id).into());
                continue;
            };
            match self.review(client, &subscription, &config).await {
                Ok(wanted) => pause = pause.min(wanted),
                Err(error) => trouble = Some(error),
            }
            subscriptions.push(Summary::of(&subscription, &config));
        }
        // While events are unread, a true notification may match none.
        if pause > 0 && trouble.is_none() {
            pause = pause.min(self.refute(client, now.saturating_sub(NODE_LAG)).await?);
        }
        Ok(Survey { subscriptions, pause: Duration::from_millis(pause), trouble })
    }

    /// Returns how soon to look again: at once if there are more events to read.
    async fn review(&self, client: &Client, subscription: &Subscription, config: &Config) -> Result<u64, Error> {
        let Subscription { id, state, terms, .. } = *subscription;
        let mut behind = false;
        if matches!(state, State::Active | State::Closed) {
            let topics = subscription.topics.iter().map(|&topic| self.read_topic(client, subscription, topic));
            behind = try_join_all(topics).await?.contains(&true);
        }
        let awaits = self.store.with(|tables| judge(tables, subscription, config))?;
        self.read_challenges(client, subscription).await?;

        let ending = match state {
            _ if behind => return Ok(0),
            State::Claimed => {
                let amount = terms.bond.saturating_mul(subscription.open).saturating_add(terms.fee);
                (Kind::Claimed, Line { amount: Some(amount.saturating_add(terms.deposit)), ..Line::default() })
            }
            State::Retracted => (Kind::Ended, Line { reason: Some("retracted"), ..Line::default() }),
            State::Closed if !awaits => (Kind::Ended, Line { reason: Some("closed"), ..Line::default() }),
            _ => return Ok((terms.window.saturating_sub(terms.sla) / 8).clamp(SOON, IDLE)),
        };
        self.store.with(|tables| {
            tables.report(ending.0, &Line { subscription: Some(id), ..ending.1 })?;
            tables.end(id).map(|()| IDLE)
        })
    }

    /// Opens a case for each of the topic's next events, and returns whether there are more.
    async fn read_topic(&self, client: &Client, subscription: &Subscription, id: Address) -> Result<bool, Error> {
        let (reader, cursor) = (reader(client), self.store.with(|tables| tables.cursor(subscription.id, id))?);
        if cursor == Some(PAST_THE_TERM) {
            return Ok(false);
        }
        let topic = reader.topic(id).await?;
        let first = match cursor {
            Some(next) if next >= topic.events.size => return Ok(false),
            Some(next) => next,
            None => reader.first_event_after(&topic, subscription.begin).await?,
        };
        let events = reader.events(&topic, first..first + u64::from(PAGE)).await?;
        let is_past = events.last().is_some_and(|event| event.ts > subscription.end);
        let next = if is_past { PAST_THE_TERM } else { first + events.len() as u64 };
        self.store.with(|tables| {
            for Event { id: event, topic, ts, data } in events.into_iter().filter(|event| subscription.covers(event)) {
                tables.open_case(&Case { subscription: subscription.id, event, topic, published: ts, data })?;
            }
            tables.set_cursor(subscription.id, id, next).map(|()| next < topic.events.size)
        })
    }

    /// The chain says which challenges there are, so those made by hand or just before a crash are followed too.
    async fn read_challenges(&self, client: &Client, subscription: &Subscription) -> Result<(), Error> {
        let Subscription { id, terms, open, ref challenges, .. } = *subscription;
        let known = |contest| self.store.with(|tables| Ok(tables.contested(id, contest)?.len() as u64));
        if (known(Contest::Open)?, known(Contest::Defeated)?) == (open, challenges.size.saturating_sub(open)) {
            return Ok(());
        }
        let mut challenges = client.all_entries(challenges).await?;
        challenges.sort_unstable_by_key(|(_, challenge)| challenge.deadline);
        self.store.with(|tables| {
            for (Id(event), challenge) in challenges {
                let line =
                    Line { subscription: Some(id), event: Some(event), amount: Some(terms.bond), ..Line::default() };
                if tables.advance(id, event, Contest::Open)? {
                    tables.report(Kind::Challenged, &Line { deadline_ms: Some(challenge.deadline), ..line.clone() })?;
                }
                if !challenge.open && tables.advance(id, event, Contest::Defeated)? {
                    tables.report(Kind::Defeated, &line)?;
                }
            }
            Ok(())
        })
    }

    /// Reports what came before `time` and tells of no event on chain. Returns how soon to look again.
    async fn refute(&self, client: &Client, time: u64) -> Result<u64, Error> {
        let mut doubtful =
            self.store.with(|tables| tables.forget_matched(time).and_then(|()| tables.unmatched(PAGE)))?;
        if doubtful.is_empty() {
            return Ok(IDLE);
        }
        doubtful.retain(|arrival| arrival.at < time);
        let ids: Vec<_> = doubtful.iter().map(|arrival| arrival.event).collect();
        let events = reader(client).find::<Event>(&ids).await?;
        self.store.with(|tables| {
            for (arrival, event) in doubtful.iter().zip(events) {
                tables.forget(arrival)?;
                let reason = match event {
                    None => "no_such_event",
                    Some(event) if event.data != arrival.data => "other_data",
                    Some(_) => {
                        tables.count("unsolicited", 1)?;
                        continue;
                    }
                };
                // Its data is left out, so that a careless application cannot act on it.
                let (event, source, received_ms) = (Some(arrival.event), Some(arrival.source), Some(arrival.at));
                tables.report(
                    Kind::False,
                    &Line { event, source, received_ms, reason: Some(reason), ..Line::default() },
                )?;
            }
            Ok(SOON)
        })
    }
}

/// Reports each case whose notification has come or is overdue, and returns whether any is still awaited.
fn judge(tables: &Tables<'_>, subscription: &Subscription, config: &Config) -> rusqlite::Result<bool> {
    let Subscription { id, terms, .. } = *subscription;
    let promise = Promise::new(terms.sla, terms.window, config);
    let line = |case: &Case| {
        let (event, topic, published_ms) = (Some(case.event), Some(case.topic), Some(case.published));
        Line { subscription: Some(id), event, topic, published_ms, ..Line::default() }.with_data(&case.data)
    };
    let breach = |case: &Case| {
        let watched = match subscription.destination(case.published) {
            Some(address) => tables.watched(id, address.0, promise.expected(case.published))?,
            None => false,
        };
        if is_worth_a_bond(config, watched) {
            tables.advance(id, case.event, Contest::Due)?;
        }
        Ok::<_, rusqlite::Error>(Some(watched))
    };

    for (case, at, was_missing) in tables.newly_received(id)? {
        let is_late = at > *promise.expected(case.published).end();
        let watched = if is_late && !was_missing { breach(&case)? } else { None };
        let kind = if is_late { Kind::Late } else { Kind::Notification };
        tables.report(kind, &Line { received_ms: Some(at), watched, ..line(&case) })?;
        tables.set_received(&case, true)?;
    }
    // Not the clock: a notification may be waiting in a socket.
    let heard = config.addresses().try_fold(u64::MAX, |least, at| tables.heard_until(at).map(|it| it.min(least)))?;
    for case in tables.awaited(id)? {
        if heard <= *promise.expected(case.published).end() {
            return Ok(true);
        }
        tables.report(Kind::Missing, &Line { watched: breach(&case)?, ..line(&case) })?;
        tables.set_received(&case, false)?;
    }
    Ok(false)
}
