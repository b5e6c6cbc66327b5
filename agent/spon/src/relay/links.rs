//! A QUIC connection between every two addresses of two neighbours. All are kept alive, and the best carries the link.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_wire::Bandwidth;
use quinn::{
    AckFrequencyConfig, ClientConfig, Connecting, Connection, Endpoint, ServerConfig, TransportConfig, VarInt,
};
use serde::{Deserialize, Serialize};
use socket2::SockRef;
use tokio::task::{AbortHandle, spawn_local};

use super::quality::{Quality, Totals};
use super::rate::Fixed;
use super::{Shared, lanes, tls};
use crate::{Identity, PublicKey, Refusal, RelayId, Topology};

const PING_INTERVAL: Duration = Duration::from_millis(200);
const SILENCE_MS: u32 = 2000;
const RETRY: Duration = Duration::from_millis(250);
const SOCKET_BUFFER: usize = 2 << 20;
/// What all connections may hold in each direction, and the bounds for one.
const ALL_WINDOWS: u64 = 8 << 20;
const WINDOWS: (u64, u64) = (32 << 10, 4 << 20);
const LOSS_PENALTY: u32 = 10_000;

pub fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER)?;
    Ok(socket)
}

/// One of a relay's connections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionStatus {
    /// The relay at the other end.
    pub neighbour: String,
    /// Our address.
    pub local: SocketAddr,
    /// Its address.
    pub remote: SocketAddr,
    /// Whether it carries the link.
    pub chosen: bool,
    /// Its round trip.
    pub round_trip_us: u64,
    /// The share of our recent packets that were lost.
    pub loss: f64,
}

/// One of our addresses, and one of a neighbour's.
type Ends = (SocketAddr, SocketAddr);

/// What a connection is made under. When that changes, it is made again.
#[derive(Clone, Copy, PartialEq)]
struct Terms {
    relay: RelayId,
    key: PublicKey,
    rate: Option<Bandwidth>,
}

struct Way {
    terms: Terms,
    task: AbortHandle,
    /// Once its key has been checked.
    connection: Option<Connection>,
    quality: Quality,
}

impl Drop for Way {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Way {
    fn measure(&mut self, now: Instant) {
        let Some(stats) = self.connection.as_ref().map(Connection::stats) else { return };
        let (path, bytes) = (stats.path, stats.udp_tx.bytes);
        let totals = Totals { at: now, packets: path.sent_packets, lost: path.lost_packets, bytes };
        self.quality.measure(totals, path.cwnd, path.rtt);
    }

    /// One way, in ms.
    fn delay(&self) -> Option<u32> {
        Some((self.connection.as_ref()?.rtt().as_millis() / 2) as u32)
    }
}

pub struct Links {
    shared: Rc<Shared>,
    endpoints: BTreeMap<SocketAddr, Endpoint>,
    client: ClientConfig,
    server: ServerConfig,
    /// The connections that the topology asked for at the last review.
    wanted: RefCell<BTreeMap<Ends, Terms>>,
    /// The relay with the lower number dials.
    ways: RefCell<BTreeMap<Ends, Way>>,
    /// Handshakes that neighbours have begun. One takes a way only once its key holds.
    arriving: RefCell<BTreeMap<Ends, AbortHandle>>,
    chosen: RefCell<BTreeMap<RelayId, Ends>>,
}

impl Links {
    pub fn start(shared: &Rc<Shared>, identity: &Identity, sockets: Vec<UdpSocket>) -> io::Result<Rc<Self>> {
        let (client, mut server) = tls::configs(identity).map_err(io::Error::other)?;
        server.migration(false).max_incoming(256).incoming_buffer_size(16 << 10);
        let endpoint = |socket: UdpSocket| {
            Ok((
                socket.local_addr()?,
                Endpoint::new(Default::default(), Some(server.clone()), socket, Arc::new(quinn::TokioRuntime))?,
            ))
        };
        let endpoints = sockets.into_iter().map(endpoint).collect::<io::Result<_>>()?;
        let (wanted, ways, arriving, chosen) = Default::default();
        let links =
            Rc::new(Self { shared: Rc::clone(shared), endpoints, client, server, wanted, ways, arriving, chosen });
        links.endpoints.keys().for_each(|&local| drop(spawn_local(Rc::clone(&links).accept(local))));
        Ok(links)
    }

    fn ask_topology(&self) -> BTreeMap<Ends, Terms> {
        let (node, mut wanted) = (self.shared.node.borrow(), BTreeMap::new());
        for (relay, link) in node.links() {
            let member = &node.topology().relays[&relay];
            let pairs =
                self.endpoints.keys().flat_map(|&local| member.addresses.iter().map(move |&remote| (local, remote)));
            let terms = Terms { relay, key: member.key, rate: link.rate };
            wanted
                .extend(pairs.filter(|(local, remote)| local.is_ipv4() == remote.is_ipv4()).map(|ends| (ends, terms)));
        }
        wanted
    }

    fn window(&self) -> u64 {
        (ALL_WINDOWS / self.wanted.borrow().len().max(1) as u64).clamp(WINDOWS.0, WINDOWS.1)
    }

    fn transport(&self, terms: Terms) -> Arc<TransportConfig> {
        let (mut transport, mut acks) = (TransportConfig::default(), AckFrequencyConfig::default());
        // A lone packet that is lost is then sent again after little more than a round trip.
        acks.max_ack_delay(Some(Duration::from_millis(1)));
        let window = VarInt::from_u32(self.window() as u32);
        transport
            .ack_frequency_config(Some(acks))
            .keep_alive_interval(Some(PING_INTERVAL))
            .max_idle_timeout(Some(VarInt::from_u32(SILENCE_MS).into()))
            .initial_rtt(Duration::from_millis(100))
            .mtu_discovery_config(None)
            .max_concurrent_uni_streams(3u8.into())
            .max_concurrent_bidi_streams(0u8.into())
            .datagram_receive_buffer_size(None)
            .receive_window(window)
            .stream_receive_window(window);
        if let Some(rate) = terms.rate {
            transport.congestion_controller_factory(Arc::new(Fixed::new(rate)));
        }
        Arc::new(transport)
    }

    /// Follows the topology, measures each connection, and dials those that are missing.
    pub fn review(self: &Rc<Self>) {
        let (wanted, me) = (self.ask_topology(), self.shared.node.borrow().id());
        self.wanted.replace(wanted.clone());
        let mut ways = self.ways.borrow_mut();
        ways.retain(|ends, way| wanted.get(ends) == Some(&way.terms) && !way.task.is_finished());
        ways.values_mut().for_each(|way| way.measure(Instant::now()));
        self.arriving.borrow_mut().retain(|_, task| !task.is_finished());
        let missing =
            Vec::from_iter(wanted.into_iter().filter(|(ends, terms)| me < terms.relay && !ways.contains_key(ends)));
        drop(ways);
        for (ends, terms) in missing {
            let (links, mut config) = (Rc::clone(self), self.client.clone());
            config.transport_config(self.transport(terms));
            self.begin(ends, terms, async move {
                let connecting = links.endpoints[&ends.0].connect_with(config, ends.1, "relay").ok();
                if let Some(connection) = links.shake_hands(connecting, terms).await {
                    links.carry(ends, terms, connection).await;
                }
                tokio::time::sleep(RETRY).await;
            });
        }
        self.choose();
    }

    fn begin(&self, ends: Ends, terms: Terms, task: impl Future<Output = ()> + 'static) {
        let way = Way { terms, task: spawn_local(task).abort_handle(), connection: None, quality: Quality::default() };
        self.ways.borrow_mut().insert(ends, way);
        self.choose();
    }

    async fn accept(self: Rc<Self>, local: SocketAddr) {
        while let Some(incoming) = self.endpoints[&local].accept().await {
            let (ends, me) = ((local, incoming.remote_address()), self.shared.node.borrow().id());
            let Some(terms) = self.wanted.borrow().get(&ends).copied().filter(|terms| terms.relay < me) else {
                self.shared.node.borrow_mut().refuse(Refusal::Stranger);
                incoming.ignore();
                continue;
            };
            // A forged address then costs no signature, and ends no handshake.
            if !incoming.remote_address_validated() {
                drop(incoming.retry());
                continue;
            }
            let (links, mut config) = (Rc::clone(&self), self.server.clone());
            config.transport_config(self.transport(terms));
            let task = spawn_local(async move {
                if let Some(connection) = links.shake_hands(incoming.accept_with(config.into()).ok(), terms).await {
                    let carrier = Rc::clone(&links);
                    links.begin(ends, terms, async move { carrier.carry(ends, terms, connection).await });
                }
            });
            self.arriving.borrow_mut().insert(ends, task.abort_handle()).inspect(AbortHandle::abort);
        }
    }

    async fn shake_hands(&self, connecting: Option<Connecting>, terms: Terms) -> Option<Connection> {
        let connection = connecting?.await.ok()?;
        if !tls::is_from(&connection, &terms.key) {
            self.shared.change(|node, _| node.refuse(Refusal::Stranger));
            return None;
        }
        Some(connection)
    }

    async fn carry(&self, ends: Ends, Terms { relay, .. }: Terms, connection: Connection) {
        let note = |connection| {
            self.ways.borrow_mut().entry(ends).and_modify(|way| way.connection = connection);
            self.choose();
        };
        note(Some(connection.clone()));
        let is_chosen = || self.chosen.borrow().get(&relay) == Some(&ends);
        let outcome = tokio::try_join!(
            lanes::read(&self.shared, relay, &connection),
            lanes::write(&self.shared, relay, &connection, self.window(), is_chosen)
        );
        outcome.err().inspect(|error| tracing::debug!("overlay: the connection to {} has ended: {error}", ends.1));
        note(None);
    }

    /// Gives each link its best connection, and tells the node.
    fn choose(&self) {
        let (ways, mut chosen) = (self.ways.borrow(), self.chosen.borrow_mut());
        let mut best = BTreeMap::new();
        for (&ends, way) in ways.iter() {
            let Some(delay) = way.delay() else { continue };
            let [lossy, hampered] =
                [way.quality.is_lossy, way.quality.is_hampered].map(|is| u32::from(is) * LOSS_PENALTY);
            // The one in use stays, unless another is clearly better.
            let is_chosen = chosen.get(&way.terms.relay) == Some(&ends);
            let entry = (if is_chosen { (delay + lossy) * 3 / 4 } else { delay + lossy + 5 }, ends, delay, hampered);
            best.entry(way.terms.relay).and_modify(|best| *best = entry.min(*best)).or_insert(entry);
        }
        self.shared.change(|node, _| {
            for (relay, _) in chosen.extract_if(.., |relay, _| !best.contains_key(relay)) {
                tracing::warn!("overlay: the link to {} is down", node.topology().name(relay));
                node.link_down(relay);
            }
            for (relay, (_, ends, delay, penalty)) in best {
                if chosen.insert(relay, ends) != Some(ends) || !node.is_up(relay) {
                    tracing::info!(
                        "overlay: the link to {} is up, from {} to {}",
                        node.topology().name(relay),
                        ends.0,
                        ends.1
                    );
                    node.link_up(relay);
                }
                // Only a delay far above the usual counts, and in coarse steps, so that routes hold still.
                let usual = node.links().find(|link| link.0 == relay).map_or(0, |(_, link)| link.weight);
                node.set_weight(
                    relay,
                    penalty + if delay > 2 * usual + 10 { delay.next_power_of_two() } else { usual },
                );
            }
        });
    }

    pub fn status(&self, topology: &Topology) -> Vec<ConnectionStatus> {
        let status = |(&ends, way): (&Ends, &Way)| {
            Some(ConnectionStatus {
                neighbour: topology.name(way.terms.relay).to_owned(),
                local: ends.0,
                remote: ends.1,
                chosen: self.chosen.borrow().get(&way.terms.relay) == Some(&ends),
                round_trip_us: way.connection.as_ref()?.rtt().as_micros() as u64,
                loss: way.quality.loss(),
            })
        };
        self.ways.borrow().iter().filter_map(status).collect()
    }
}
