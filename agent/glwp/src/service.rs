//! The service's two sockets, each with a thread, so that neither the disk nor a neighbour holds up a host's packet.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use fulmar_endhost::{ReceiveBatch, Socket};
use fulmar_keys::file::FileError;
use fulmar_wire::glwp::{Answer, Outcome, Query};
use fulmar_wire::{
    ClockOffset, HeaderView, HopKey, InterfaceId, IsdAs, Path, PathType, Protocol, ScionSocketAddr, UnixTime,
};
use ipnet::IpNet;
use socket2::{SockFilter, SockRef};

use crate::holdings::Interfaces;
use crate::{Node, Relay, Routers, Site, Store, one_hop};

const IDLE: Duration = Duration::from_secs(1);
const OUTCOMES: [&str; 5] = ["stamped", "over_guarantee", "no_guarantee", "refused", "not_sent"];

/// What became of a host's packet. The second and the third go on as best effort.
#[derive(Clone, Copy)]
enum Fate {
    Stamped,
    OverGuarantee,
    NoGuarantee,
    Refused,
    NotSent,
}

/// A service cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// A socket failed.
    #[error("cannot listen on {0}: {1}")]
    Socket(SocketAddr, io::Error),
    /// What it must remember cannot be read or written.
    #[error(transparent)]
    Store(#[from] FileError),
}

/// What a reload may change beside the [`Site`].
#[derive(Clone, Debug)]
pub struct Surroundings {
    /// The AS's hop key, and then any that is still accepted.
    pub hop_keys: Vec<HopKey>,
    /// The internal address of the router that has each interface.
    pub routers: Routers,
    /// The hosts that may use the service. Without any, all may.
    pub hosts: Vec<IpNet>,
}

/// An AS's GLWP service.
pub struct Service {
    shared: Mutex<(Node, Surroundings)>,
    store: Store,
    neighbours: Port,
    hosts: Port,
    packets: [AtomicU64; OUTCOMES.len()],
    clock_offset: ClockOffset,
}

struct Port {
    address: SocketAddr,
    socket: Socket,
    sender: UdpSocket,
}

impl Port {
    /// Any host anywhere can address it over SCION, so the kernel keeps only what has `words` at these offsets.
    fn bind(address: SocketAddr, words: &[(u32, u32, u32)]) -> Result<Self, ServiceError> {
        const UDP_HEADER_LEN: u32 = 8;
        let step = |code: u32, skip, value| SockFilter::new(code as u16, skip, 0, value);
        let check = |&(offset, mask, value): &(u32, u32, u32)| {
            [
                step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, UDP_HEADER_LEN + offset),
                step(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, 0, mask),
                step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, value),
                step(libc::BPF_RET | libc::BPF_K, 0, 0),
            ]
        };
        let filter =
            Vec::from_iter(words.iter().flat_map(check).chain([step(libc::BPF_RET | libc::BPF_K, 0, u32::MAX)]));
        let bind = || {
            let socket = Socket::bind(address)?;
            SockRef::from(&socket).attach_filter(&filter)?;
            Ok(Self { address, sender: SockRef::from(&socket).try_clone()?.into(), socket })
        };
        bind().map_err(|error| ServiceError::Socket(address, error))
    }

    fn receive(&self, batch: &mut ReceiveBatch, timeout: Duration) -> Result<(), ServiceError> {
        self.socket.receive(batch, timeout).map(drop).map_err(|error| ServiceError::Socket(self.address, error))
    }
}

impl Service {
    /// Reads what was stored, and listens for neighbours and for hosts.
    pub fn open(
        site: Site,
        surroundings: Surroundings,
        [listen, relay]: [SocketAddr; 2],
        store: Store,
        clock_offset: ClockOffset,
    ) -> Result<Self, ServiceError> {
        let IsdAs(own) = site.isd_as;
        let neighbours = Port::bind(listen, &[(8, 0xff << 24, (PathType::OneHop as u32) << 24)])?;
        let hosts = Port::bind(relay, &[(20, u32::MAX, (own >> 32) as u32), (24, u32::MAX, own as u32)])?;
        let guarantees = store.guarantees().unwrap_or_else(|error| {
            tracing::warn!("glwp: the guarantees will be discovered again: {error}");
            Vec::new()
        });
        let now = UnixTime::from(SystemTime::now()) + clock_offset;
        let mut node = Node::new(site, store.agreed()?, guarantees, now);
        store.save(node.news(now))?;
        let shared = Mutex::new((node, surroundings));
        Ok(Self { shared, store, neighbours, hosts, packets: Default::default(), clock_offset })
    }

    /// Takes up other files.
    pub fn reload(&self, site: Site, surroundings: Surroundings) {
        let shared = &mut *self.shared();
        shared.0.reload(site, self.now());
        shared.1 = surroundings;
    }

    /// Looks at its state. The service waits meanwhile.
    pub fn inspect<T>(&self, look: impl FnOnce(&Node, UnixTime) -> T) -> T {
        look(&self.shared().0, self.now())
    }

    /// The hosts' packets, by what became of them.
    pub fn packets(&self) -> BTreeMap<&'static str, u64> {
        OUTCOMES.into_iter().zip(self.packets.iter().map(|count| count.load(Relaxed))).collect()
    }

    /// Takes part in discoveries, for ever.
    pub fn serve_neighbours(&self) -> Result<Infallible, ServiceError> {
        let (mut batch, mut patience, mut unsaved) = (ReceiveBatch::new(), Duration::ZERO, (None, None));
        let mut has_complained = false;
        loop {
            self.neighbours.receive(&mut batch, patience)?;
            let (now, mut shared) = (self.now(), self.shared());
            let (node, Surroundings { hop_keys, .. }) = &mut *shared;
            for packet in batch.iter() {
                match one_hop::unwrap(node.site(), hop_keys, packet.bytes) {
                    Ok((interface, message)) => node.receive(interface, message, now),
                    Err(why) => node.count_dropped(why),
                }
            }
            let from = ScionSocketAddr::new(node.site().isd_as, self.neighbours.address);
            let packets = Vec::from_iter(node.poll(now).into_iter().filter_map(|(interface, message)| {
                let link = node.site().links.get(&interface)?;
                Some((one_hop::wrap(from, (interface, link), hop_keys.first()?, &message, now).ok()?, link.router))
            }));
            let news = node.news(now);
            (unsaved, patience) = ((news.0.or(unsaved.0), news.1.or(unsaved.1)), node.patience());
            drop(shared);

            // Nothing is promised that a restart would forget.
            if let Err(error) = self.store.save(unsaved.clone()) {
                if !std::mem::replace(&mut has_complained, true) {
                    tracing::error!("glwp: no guarantee is given or renewed until this is mended: {error}");
                }
                continue;
            }
            (unsaved, has_complained) = ((None, None), false);
            // One that cannot be sent is as good as lost, and is repeated.
            packets.iter().for_each(|(packet, router)| drop(self.neighbours.sender.send_to(packet, router)));
        }
    }

    /// Answers the hosts and stamps their packets, for ever.
    pub fn serve_hosts(&self) -> Result<Infallible, ServiceError> {
        let (mut batch, mut relay, mut patience) = (ReceiveBatch::new(), Relay::default(), IDLE);
        loop {
            self.hosts.receive(&mut batch, patience)?;
            for packet in batch.iter() {
                if Query::is_one(packet.bytes) {
                    self.answer(packet.bytes, packet.from);
                } else if let Some(fate) = self.take(&mut relay, packet.bytes, packet.from) {
                    self.count(fate);
                }
            }
            let wait = relay.poll(self.now(), |guarantee, packet| {
                self.count(self.forward(packet, guarantee.route[0].egress, Fate::Stamped));
            });
            patience = wait.unwrap_or(IDLE);
        }
    }

    fn answer(&self, bytes: &[u8], host: SocketAddr) {
        let Ok(query) = Query::parse(bytes) else { return };
        let answer = match &mut *self.shared() {
            (node, surroundings) if surroundings.serves(host) => node.answer(&query, self.now()),
            _ => Answer { token: query.token, outcome: Outcome::Declined, values: Vec::new() },
        };
        // The host asks again.
        drop(self.hosts.sender.send_to(&answer.encode(), host));
    }

    /// Gives a packet to the relay, or else says what became of it.
    fn take(&self, relay: &mut Relay, packet: &[u8], host: SocketAddr) -> Option<Fate> {
        let Some((interfaces, can_be_stamped)) = read_path(packet) else { return Some(Fate::Refused) };
        let guarantee = match &mut *self.shared() {
            (node, surroundings) if surroundings.serves(host) => node.guarantee(&interfaces, self.now()),
            _ => return Some(Fate::Refused),
        };
        match guarantee.filter(|_| can_be_stamped) {
            Some(guarantee) if relay.offer(&guarantee, packet) => None,
            Some(_) => Some(self.forward(packet, interfaces[0].1, Fate::OverGuarantee)),
            None => Some(self.forward(packet, interfaces[0].1, Fate::NoGuarantee)),
        }
    }

    fn forward(&self, packet: &[u8], egress: InterfaceId, fate: Fate) -> Fate {
        let Some(router) = self.shared().1.routers.get(&egress).copied() else { return Fate::Refused };
        self.hosts.sender.send_to(packet, router).map_or(Fate::NotSent, |_| fate)
    }

    fn count(&self, fate: Fate) {
        self.packets[fate as usize].fetch_add(1, Relaxed);
    }

    fn shared(&self) -> MutexGuard<'_, (Node, Surroundings)> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }
}

impl Surroundings {
    fn serves(&self, host: SocketAddr) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|prefix| prefix.contains(&host.ip().to_canonical()))
    }
}

/// The interfaces of a packet at the start of a standard path, and whether its hop-by-hop header is free.
fn read_path(packet: &[u8]) -> Option<(Interfaces, bool)> {
    let (header, _) = HeaderView::parse(packet).ok().filter(|(header, _)| header.path_type == PathType::Standard)?;
    let Path::Forwarding(path) = header.path().ok()? else { return None };
    let interfaces = Vec::from_iter(path.crossings().into_iter().map(|at| (at.ingress, at.egress)));
    (path.current_hop == 0 && !interfaces.is_empty())
        .then_some((interfaces, header.next_header != Protocol::HOP_BY_HOP))
}
