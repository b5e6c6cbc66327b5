//! The two threads that renew and probe. They are apart because a source can take seconds to answer.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fulmar_endhost::{SendBatch, source};
use fulmar_keys::drkey::KeyUnavailable;
use fulmar_wire::IsdAs;
use fulmar_wire::spao::Spao;
use fulmar_wire::tunnel::{Frame, PROBE_INTERVAL};

use crate::Authentication;
use crate::device::LEAST_MTU;
use crate::health::{Health, State};
use crate::site::{Peer, Site};
use crate::supply::{Offer, Supply};

const SUPPLY_INTERVAL: Duration = Duration::from_secs(1);

pub fn supply(site: &Site, mut supply: Supply) -> ! {
    for peer in site.peers.iter().filter(|peer| peer.trust.is_none()) {
        if peer.config.authentication != Some(Authentication::Off) {
            tracing::warn!(peer = peer.name, "anybody on the path can forge the peer's packets; add a [keys] table");
        }
    }
    let mut complaints = vec![None; site.peers.len()];
    loop {
        let mut room = None::<u16>;
        for (peer, complaint) in site.peers.iter().zip(&mut complaints) {
            fetch_keys(site, peer, complaint);
            let mut offers = supply.offers(peer.config.address.isd_as, site.now());
            if !peer.config.reserve.is_empty() || !peer.config.urgent.is_empty() {
                supply.add_guarantees(&mut offers);
            }
            let authenticator = if peer.trust.is_some() { Spao::EXTENSION_LEN as u16 } else { 0 };
            let mtus = offers
                .iter()
                .map(|offer| offer.ip_mtu([site.address, peer.config.address], supply.guarantees.is_some()));
            room = mtus.map(|mtu| mtu.saturating_sub(authenticator)).chain(room).min();
            peer.supplied.store(Arc::new(offers));
            let mut health = peer.health();
            restock(site, peer, &mut health);
            publish(peer, &health);
        }
        // One MTU fits every path, so that no connection notices a change of path.
        if let Some(mtu) = room.map(|room| room.max(LEAST_MTU))
            && site.mtu.swap(mtu, Relaxed) != mtu
            && let Err(error) = site.device.tun.set_mtu(mtu)
        {
            tracing::warn!("cannot set the MTU of {} to {mtu}: {error}", site.device.name);
        }
        std::thread::sleep(SUPPLY_INTERVAL);
    }
}

/// Keeps the keys of the peer and of its paths' routers at hand. `complaint` is what the log last said about them.
fn fetch_keys(site: &Site, peer: &Peer, complaint: &mut Option<String>) {
    if let Some(scmp) = &site.scmp {
        let offers = peer.supplied.load();
        offers.iter().flat_map(|offer| offer.path.ases()).for_each(|hop| scmp.prefetch(hop.isd_as, site.now()));
    }
    let Some(trust) = &peer.trust else { return };
    let outcome = trust.session.prefetch(site.now());
    peer.has_keys.store(outcome.is_ok(), Relaxed);
    if matches!(outcome, Err(KeyUnavailable::Pending)) {
        return;
    }
    let news = outcome.err().map(|error| error.to_string());
    if let Some(error) = news.as_ref().filter(|_| news != *complaint) {
        tracing::warn!(peer = peer.name, "there is no key for the peer: {error}");
    }
    *complaint = news;
}

/// Both threads do this, so that a lease is changed on time even while a source hangs.
fn restock(site: &Site, peer: &Peer, health: &mut Health) {
    let (bought, now) = (peer.bought.load(), site.now());
    let stocked = |offer: &Offer| {
        let mut offer = offer.with(&bought, now);
        // What is left when a purchase fails protects a part of the path, and a guarantee all of it.
        let has_lease = offer.path.ases().iter().any(|&hop| source::best(bought.iter(), hop, now).is_some());
        let is_short = peer.config.buy.is_some() && !has_lease && offer.reservations.len() < offer.path.ases().len();
        if is_short && offer.guarantee.is_some() {
            offer.reservations.clear();
        }
        offer
    };
    health.offer(peer.supplied.load().iter().map(stocked).collect());
}

fn publish(peer: &Peer, health: &Health) {
    let (new, old) = (health.choice(), peer.choice.load());
    let same = new
        .as_ref()
        .zip(old.as_deref())
        .is_some_and(|(new, old)| Arc::ptr_eq(&new.offer, &old.offer) && new.reserved == old.reserved);
    if !same {
        peer.choice.store(new.map(Arc::new));
    }
}

/// What the log last said about a peer.
#[derive(Clone, PartialEq)]
struct Told {
    state: State,
    path: Option<String>,
    culprit: Option<IsdAs>,
}

pub fn probe(site: &Site) -> ! {
    let mut batch = SendBatch::new();
    let mut told = vec![Told { state: State::Unreachable, path: None, culprit: None }; site.peers.len()];
    loop {
        for (peer, told) in site.peers.iter().zip(&mut told) {
            let news = probe_peer(site, peer, &mut batch);
            if news.state != told.state || (news != *told && news.state != State::Unreachable) {
                announce(peer, &news);
            }
            *told = news;
        }
        std::thread::sleep(PROBE_INTERVAL);
    }
}

fn probe_peer(site: &Site, peer: &Peer, batch: &mut SendBatch) -> Told {
    let (mut health, now) = (peer.health(), Instant::now());
    restock(site, peer, &mut health);
    health.review(now);
    publish(peer, &health);
    let mut told =
        Told { state: health.state(now), path: health.choice().map(|choice| choice.offer.describe()), culprit: None };
    let probes = health.probes();
    let search = health.locator().map(|(offer, locator)| {
        told.culprit = locator.culprit(&offer.path);
        (
            locator.requests(&offer.path, [site.address, peer.config.address], site.scmp.as_ref(), site.now()),
            offer.path.next_hop(),
        )
    });
    drop(health);

    // Only the first probe asks for a reserved answer, which keeps the peer's reservation for its traffic.
    for (index, (choice, token)) in probes.iter().enumerate() {
        site.signal(batch, site.flow(peer, choice), Frame::Probe(*token, index == 0), choice.next_hop());
    }
    if let Some((requests, next_hop)) = search {
        for request in requests {
            // One that cannot be sent is as good as lost, and the next round repeats it.
            let _ =
                batch.push_with(|mut buffer| buffer.write(&request)).and_then(|()| site.socket.send(batch, next_hop));
        }
    }
    told
}

fn announce(peer: &Peer, told: &Told) {
    let buys = peer.config.buy.is_some();
    let (peer, wants_reservation, path) = (&peer.name, !peer.config.reserve.is_empty(), told.path.as_deref());
    match (told.state, told.culprit) {
        (State::Reserved, _) => tracing::info!(peer, path, "the peer is reached over reservations"),
        (State::Guaranteed, _) if buys => {
            tracing::warn!(peer, path, "there is no lease; the peer is reached over a guarantee")
        }
        (State::Guaranteed, _) => {
            tracing::info!(peer, path, "there is no reservation; the peer is reached over a guarantee")
        }
        (State::BestEffort, _) if wants_reservation => {
            tracing::warn!(peer, path, "there is no reservation; nothing is protected")
        }
        (State::BestEffort, _) => tracing::info!(peer, path, "the peer is reached"),
        (State::Fallback, None) => {
            tracing::warn!(
                peer,
                path,
                "reserved packets do not get through; falling back to the standard path, unprotected"
            );
        }
        (State::Fallback, Some(culprit)) => tracing::warn!(
            peer,
            path,
            "reserved packets vanish at {culprit}, whose router lacks Hummingbird or refuses its reservation"
        ),
        (State::Unreachable, _) => tracing::warn!(peer, "the peer does not answer on any path"),
    }
}
