//! The running proxies of one machine.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use fulmar_keys::drkey::{Epoch, KeyId, KeySource, KeyUnavailable};
use fulmar_wire::{ClockOffset, UnixTime};
use serde::Serialize;
use tokio::sync::mpsc;

use super::keys::Current;
use super::reason::Counters;
use super::stream::Relay;
use super::worker::Worker;
use super::{Config, DnsError, End, Gate, Rates, Signer, Verifier, sockets};

/// How long before its epoch a key is asked for.
const AHEAD: Duration = Duration::from_secs(3600);
const KEY_CHECK: Duration = Duration::from_secs(1);

/// How one proxy is doing.
#[derive(Debug, Serialize)]
pub struct Status {
    /// Where it takes queries.
    pub listen: SocketAddr,
    /// Where it sends them.
    pub server: SocketAddr,
    /// `ready`, or why it has no key.
    pub key: String,
    /// How many messages met each [`Reason`](super::Reason).
    pub reasons: BTreeMap<&'static str, u64>,
}

struct Proxy {
    listen: SocketAddr,
    server: SocketAddr,
    /// The key that it needs, but for the epoch.
    key: KeyId,
    counters: Vec<Arc<Counters>>,
}

/// Every proxy of a [`Config`].
pub struct Proxies {
    proxies: Vec<Proxy>,
    keys: Arc<Current>,
    gate: Arc<Gate>,
    clock_offset: ClockOffset,
    idle: Mutex<(Vec<Worker>, Vec<Relay>)>,
}

fn failed(action: &'static str, address: SocketAddr) -> impl FnOnce(io::Error) -> DnsError {
    move |cause| DnsError::Socket { action, address, cause }
}

/// Works in a thread of its own, as the caller may be in a runtime already.
fn route_back(name_server: SocketAddr, table: u32) -> io::Result<()> {
    let route = move || {
        tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?
            .block_on(sockets::route_back(name_server, table))
    };
    std::thread::spawn(route).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Proxies {
    /// Binds the sockets and adds the routes of a table that has been validated.
    pub fn open(config: &Config, keys: Arc<dyn KeySource>, clock_offset: ClockOffset) -> Result<Self, DnsError> {
        let (gate, keys) = (Arc::<Gate>::default(), Arc::new(Current(ArcSwap::from_pointee(keys))));
        let mut all =
            Self { proxies: Vec::new(), keys: keys.clone(), gate: gate.clone(), clock_offset, idle: Mutex::default() };
        for proxy in &config.verify {
            let server = proxy.name_server;
            all.add(proxy.listen, server, true, config.threads, || {
                let end = Verifier::new(proxy.clone(), keys.clone(), gate.clone());
                let socket = sockets::to_name_server(server);
                Ok((Box::new(end), socket.map_err(failed("send from clients' addresses (CAP_NET_ADMIN) to", server))?))
            })?;
            route_back(server, config.route_table).map_err(failed("add the route for answers from", server))?;
        }
        for proxy in &config.sign {
            all.add(proxy.listen, proxy.server, false, config.threads, || {
                let socket = sockets::to_server(proxy.server).map_err(failed("reach", proxy.server))?;
                let address = socket.local_addr().map_err(failed("reach", proxy.server))?.ip();
                Ok((Box::new(Signer::new(proxy.clone(), keys.clone(), address)), socket))
            })?;
        }
        Ok(all)
    }

    fn add(
        &mut self,
        listen: SocketAddr,
        server: SocketAddr,
        transparent: bool,
        threads: usize,
        open: impl Fn() -> Result<(Box<dyn End>, UdpSocket), DnsError>,
    ) -> Result<(), DnsError> {
        let (epoch, clock_offset) = (Epoch::at(self.now()), self.clock_offset);
        let (workers, relays) = self.idle.get_mut().unwrap_or_else(PoisonError::into_inner);
        let listener = sockets::listener(listen).map_err(failed("listen for TCP on", listen))?;
        let counters: Vec<Arc<Counters>> = (0..threads).map(|_| Arc::default()).collect();
        for counters in counters.iter().cloned() {
            let front = sockets::front(listen, threads > 1).map_err(failed("listen for UDP on", listen))?;
            let (end, back) = open()?;
            workers.push(Worker { end, front, back, counters, clock_offset });
        }
        if let Some(worker) = workers.last() {
            relays.push(Relay { listener, server, transparent, counters: worker.counters.clone() });
            self.proxies.push(Proxy { listen, server, key: worker.end.key_id(epoch), counters });
        }
        Ok(())
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    fn key_at(&self, proxy: &Proxy, time: UnixTime) -> Result<(), KeyUnavailable> {
        self.keys.get(&KeyId { epoch: Epoch::at(time), ..proxy.key }).map(drop)
    }

    /// Limits the verified queries of each AS.
    pub fn set_rates(&self, rates: Rates) {
        self.gate.set_rates(rates);
    }

    /// Takes keys from this source from now on, if it is of the same AS.
    pub fn set_keys(&self, keys: Arc<dyn KeySource>) -> Result<(), DnsError> {
        if keys.local_as() != self.keys.local_as() {
            return Err(DnsError::Config { key: "keys.as".into(), rule: "it has changed, which takes a restart" });
        }
        self.keys.0.store(Arc::new(keys));
        Ok(())
    }

    /// Serves, and keeps the keys at hand, until a thread or a listener fails.
    pub async fn run(&self) -> io::Result<Infallible> {
        let (workers, relays) = std::mem::take(&mut *self.idle.lock().unwrap_or_else(PoisonError::into_inner));
        let (report, mut ended) = mpsc::unbounded_channel();
        for worker in workers {
            let report = report.clone();
            std::thread::Builder::new().name("dns-proxy".into()).spawn(move || report.send(worker.run()))?;
        }
        for relay in relays {
            let report = report.clone();
            tokio::spawn(async move { report.send(relay.run().await) });
        }
        let mut problems = vec![None; self.proxies.len()];
        loop {
            for (proxy, known) in self.proxies.iter().zip(&mut problems) {
                let now = self.now();
                let problem = self.key_at(proxy, now).and_then(|()| self.key_at(proxy, now + AHEAD)).err();
                if problem != *known && problem != Some(KeyUnavailable::Pending) {
                    *known = problem.inspect(|problem| tracing::warn!("dns: {}: {problem}", proxy.listen));
                }
            }
            if let Ok(Some(failure)) = tokio::time::timeout(KEY_CHECK, ended.recv()).await {
                return failure;
            }
        }
    }

    /// The verifying proxies, then the signing ones.
    pub fn status(&self) -> Vec<Status> {
        let status = |proxy: &Proxy| Status {
            listen: proxy.listen,
            server: proxy.server,
            key: self.key_at(proxy, self.now()).map_or_else(|problem| problem.to_string(), |()| "ready".into()),
            reasons: Counters::sum(proxy.counters.iter().map(Arc::as_ref)),
        };
        self.proxies.iter().map(status).collect()
    }
}
