//! Sending over a GLWP guarantee. The AS's service holds its keys, so a host asks there, and sends its packets there.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use fulmar_wire::glwp::{Answer, Outcome, Query, check_route, option_len};
use fulmar_wire::{AsHop, Bandwidth, UnixTime, WireError};

use crate::{Pacer, Path};

const ASK_EVERY: Duration = Duration::from_secs(1);
/// While there is no guarantee yet.
const ASK_AGAIN: Duration = Duration::from_millis(50);
/// A service that has been silent for this long is taken to be down, and its guarantees with it.
const SILENCE: Duration = Duration::from_millis(3500);
const FORGET: Duration = Duration::from_secs(60);

/// A guarantee that this host's AS holds on a path. All of its hosts share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guarantee {
    /// Where packets go in place of the first router, to be stamped.
    pub relay: SocketAddr,
    /// Its rate, with packets charged as by [`Pacer::charge`].
    pub bandwidth: Bandwidth,
    /// When it ends. The service renews it while it is in use.
    pub expiry: UnixTime,
    /// The bytes by which the stamp lengthens each packet. They count against the rate and the MTU.
    pub added_len: usize,
}

impl Guarantee {
    /// The rate that stamped packets of up to this length can keep. Each second has its own budget, of which less than
    /// one packet is left over.
    pub const fn rate_for(&self, stamped_len: usize) -> Bandwidth {
        Bandwidth::from_bps(self.bandwidth.bps().saturating_sub(8 * Pacer::charge(stamped_len)))
    }
}

/// The service could not be asked.
#[derive(Debug, thiserror::Error)]
pub enum GuaranteeError {
    /// No guarantee can be had on such a path.
    #[error(transparent)]
    Path(#[from] WireError),
    /// The socket failed.
    #[error("cannot ask the GLWP service at {0}: {1}")]
    Io(SocketAddr, io::Error),
    /// Nothing came back.
    #[error("no GLWP service answers at {0}; give the address of `glwp.relay` in this AS")]
    Silent(SocketAddr),
}

#[derive(Debug)]
struct Asked {
    token: u64,
    at: Option<Instant>,
    answer: Option<(Answer, Instant)>,
}

/// A client of the AS's GLWP service.
#[derive(Debug)]
pub struct Guarantees {
    relay: SocketAddr,
    socket: UdpSocket,
    paths: BTreeMap<Vec<AsHop>, Asked>,
}

impl Guarantees {
    /// The port at which a service listens for hosts, unless it was told otherwise.
    pub const PORT: u16 = 30271;

    /// A client of the service that listens for hosts at `relay`. It sends nothing yet.
    pub fn new(relay: SocketAddr) -> Result<Self, GuaranteeError> {
        let any = if relay.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
        Ok(Self { relay, socket: socket.map_err(|error| GuaranteeError::Io(relay, error))?, paths: BTreeMap::new() })
    }

    /// The latest answer about a path, if it is recent. It asks again when that is due, and never waits.
    pub fn answer(&mut self, path: &Path) -> Result<Option<Answer>, GuaranteeError> {
        check_route(path.ases())?;
        let (now, relay) = (Instant::now(), self.relay);
        self.take_answers(now);
        self.paths.retain(|_, asked| asked.at.is_some_and(|at| now < at + FORGET));
        let token = getrandom::u64().map_err(|error| GuaranteeError::Io(relay, io::Error::other(error.to_string())))?;
        let asked = self.paths.entry(path.ases().to_vec()).or_insert(Asked { token, at: None, answer: None });

        let answer = asked.answer.as_ref().filter(|(_, at)| now < *at + SILENCE).map(|(answer, _)| answer.clone());
        let is_held = answer.as_ref().is_some_and(|answer| matches!(answer.outcome, Outcome::Held { .. }));
        if asked.at.is_none_or(|at| now >= at + if is_held { ASK_EVERY } else { ASK_AGAIN }) {
            asked.at = Some(now);
            let query = Query { token: asked.token, route: path.ases().to_vec() };
            self.socket.send_to(&query.encode(), relay).map_err(|error| GuaranteeError::Io(relay, error))?;
        }
        Ok(answer)
    }

    /// Asks until `is_final` accepts an answer, or the time is over. Gives the last answer.
    pub fn wait(
        &mut self,
        path: &Path,
        timeout: Duration,
        is_final: impl Fn(&Answer) -> bool,
    ) -> Result<Answer, GuaranteeError> {
        let started = Instant::now();
        loop {
            let answer = self.answer(path)?;
            if answer.as_ref().is_some_and(&is_final) || started.elapsed() >= timeout {
                return answer.ok_or(GuaranteeError::Silent(self.relay));
            }
            std::thread::sleep(ASK_AGAIN / 10);
        }
    }

    /// The guarantee that an answer about `path` holds out.
    pub fn guarantee(&self, path: &Path, answer: &Answer) -> Option<Guarantee> {
        let Outcome::Held { kbps, expiry } = answer.outcome else { return None };
        let (bandwidth, expiry) = (Bandwidth::from_kbps(kbps.into()), UnixTime::from_secs(expiry.into()));
        Some(Guarantee { relay: self.relay, bandwidth, expiry, added_len: option_len(path.ases().len()) })
    }

    /// Only the service has seen the tokens.
    fn take_answers(&mut self, now: Instant) {
        let mut buffer = [0; 512];
        for _ in 0..4 * self.paths.len() {
            let Ok(len) = self.socket.recv(&mut buffer) else { return };
            if let Ok(answer) = Answer::parse(&buffer[..len])
                && let Some(asked) = self.paths.values_mut().find(|asked| asked.token == answer.token)
            {
                asked.answer = Some((answer, now));
            }
        }
    }
}
