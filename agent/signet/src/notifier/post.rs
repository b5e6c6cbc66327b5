//! The courier's surroundings: its socket, its routes, and the disk that its proofs go to.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use fulmar_endhost::{BATCH_SIZE, ReceiveBatch, SendBatch, Socket};
use fulmar_keys::drkey::Epoch;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::courier::key_id;
use super::scout::View;
use super::store::Store;
use super::{Blocking, Courier, Duty, Error, Notifier, Proof, Routes, Wanted};

/// The most duties taken on at once, and the most proofs in one write.
const AT_ONCE: usize = 4096;
/// The longest sleep, after which a clock that was set is noticed.
const NAP: Duration = Duration::from_millis(100);
/// How often reservations are looked up.
const ROUTE_TICK: Duration = Duration::from_secs(1);

/// Sends notifications and takes receipts.
pub(super) async fn deliver(
    role: &Notifier,
    mut duties: UnboundedReceiver<Duty>,
    mut routes: Receiver<Routes>,
    keep: UnboundedSender<Proof>,
) -> Result<Infallible, Error> {
    // A second handle, to wait on. Sending then fails rather than waits when the host's queue is full, and is retried.
    let handle = std::net::UdpSocket::from(role.socket.as_fd().try_clone_to_owned()?);
    handle.set_nonblocking(true)?;
    let handle = UdpSocket::from_std(handle)?;
    let mut courier = Courier::new(role.config.listen, Arc::clone(&role.keys));
    let (mut inbox, mut outbox, mut new) = (ReceiveBatch::new(), SendBatch::new(), Vec::new());
    loop {
        let pause = courier.next_due().map_or(NAP, |due| Duration::from_millis(due.saturating_sub(role.now_ms())));
        // Receipts go first, since each spares a retry. Packets that never stop must not hold up the rest.
        tokio::select! {
            biased;
            received = handle.async_io(Interest::READABLE, || receive(&role.socket, &mut inbox)) => {
                received?;
                let now = (role.clock)();
                inbox.iter().flat_map(|packet| courier.receive(packet.bytes, now)).for_each(|it| sort(role, it, &keep));
            }
            _ = duties.recv_many(&mut new, AT_ONCE) => {}
            () = std::future::ready(()), if pause.is_zero() => {}
            () = sleep(pause.min(NAP)) => {}
        }
        new.extend(std::iter::from_fn(|| duties.try_recv().ok()).take(AT_ONCE));
        if routes.has_changed().unwrap_or(false) {
            courier.set_routes(routes.borrow_and_update().clone(), (role.clock)());
        }
        courier.avoided.clone_from(&role.shared().avoided);
        let now = (role.clock)();
        new.drain(..).for_each(|duty| courier.assign(duty, now));

        let packets: Vec<_> = std::iter::from_fn(|| courier.poll(now)).take(BATCH_SIZE).collect();
        let mut failure = None;
        for run in packets.chunk_by(|(_, one), (_, other)| one == other) {
            for (packet, _) in run {
                let Ok(()) = outbox.push_with(|buffer| {
                    buffer[..packet.len()].copy_from_slice(packet);
                    Ok::<_, Infallible>(packet.len())
                });
            }
            let router = run[0].1;
            failure =
                role.socket.send(&mut outbox, router).err().map(|error| format!("to {router}: {error}")).or(failure);
        }
        if !packets.is_empty() || courier.pending() == 0 {
            role.report("socket", failure);
        }
        role.report("sending", courier.tally.obstacle.as_ref().filter(|_| courier.pending() > 0));
        {
            let (status, tally) = (&mut role.shared().status, &courier.tally);
            (status.sent, status.unproved, status.ignored) = (tally.sent, tally.unproved, tally.ignored);
            status.in_flight = courier.pending() as u64;
        }
        tokio::task::yield_now().await;
    }
}

fn receive(socket: &Socket, inbox: &mut ReceiveBatch) -> io::Result<()> {
    if socket.receive(inbox, Duration::ZERO)? == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
}

/// A probe's proof is for the clerk, and any other for the disk.
fn sort(role: &Notifier, proof: Proof, keep: &UnboundedSender<Proof>) {
    if !proof.notice.is_probe() {
        return drop(keep.send(proof));
    }
    let (now, mut shared) = (role.now_ms(), role.shared());
    shared.answered.entry((proof.subscription, proof.to)).or_default().insert(proof.witness.id, now);
    shared.samples.entry(proof.witness.id).or_insert(proof);
}

/// Writes proofs. Those that arrive during one write share the next.
pub(super) async fn file(role: &Notifier, store: Blocking<Store>, mut proofs: UnboundedReceiver<Proof>) -> Infallible {
    loop {
        let mut batch = Vec::new();
        proofs.recv_many(&mut batch, AT_ONCE).await;
        let batch = Arc::<[Proof]>::from(batch);
        let kept = loop {
            let batch = Arc::clone(&batch);
            let outcome = store.with(move |store| store.add(&batch)).await;
            role.report("storing", outcome.as_ref().err());
            match outcome {
                Ok(kept) => break kept,
                Err(_) => sleep(NAP).await,
            }
        };
        let mut shared = role.shared();
        shared.status.proofs += kept as u64;
        shared.rescan |= kept < batch.len();
    }
}

/// Keeps routes and DRKeys at hand before they are needed.
pub(super) async fn find_routes(
    role: &Notifier,
    mut views: Receiver<Option<Arc<View>>>,
    offer: Sender<Routes>,
) -> Infallible {
    let mut wanted = Wanted::default();
    loop {
        let now = (role.clock)();
        if let Some(view) = &*views.borrow_and_update() {
            wanted = view.wanted();
            for (witness, _) in view.witnesses.values() {
                drop(role.keys.get(&key_id(witness.isd_as, role.config.listen, Epoch::at(now))));
            }
        }
        let (asked, clock) = (wanted.clone(), Arc::clone(&role.clock));
        let look = move |sources: &mut super::Sources| (sources.refresh(&asked, now), sources.routes(clock()));
        let (fetched, (routes, unreserved)) = role.sources.with(look).await;
        offer.send_replace(routes);
        role.report("reservations", unreserved);
        if fetched.is_some() || wanted.destinations.is_empty() {
            role.report("paths", fetched.clone().and_then(Result::err));
        }
        if fetched.is_none() {
            let news = views.wait_for(|view| view.as_ref().is_some_and(|view| view.wanted() != wanted));
            drop(timeout(ROUTE_TICK, news).await);
        }
    }
}
