//! Carries IP between two sites over SCION reservations, so that ordinary programs benefit unchanged.
//!
//! Four threads share each peer's state. One takes packets from a TUN device to the peers, and one brings theirs
//! back. One asks the [`Supply`] for paths and reservations, and one probes them. On a [`Market`], a fifth buys and
//! a sixth looks up the ledger's address. Packets are authenticated, and not encrypted.

#![forbid(unsafe_code)]

mod authentication;
mod buying;
mod config;
mod control;
mod device;
mod health;
mod inbound;
mod ip;
mod ledger;
mod locate;
mod outbound;
mod queue;
mod rule;
mod site;
mod status;
mod supply;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use fulmar_endhost::Socket;
use fulmar_wire::ClockOffset;
use tokio::sync::mpsc;

pub use authentication::Authentication;
pub use buying::{BudgetConfig, BudgetStatus, BuyConfig, BuyingStatus, Market, Trouble};
pub use config::{Config, ConfigError, PeerConfig};
pub use health::State;
pub use rule::Rule;
pub use status::{Monitor, PeerStatus, Status};
pub use supply::{Offer, Supply};

use crate::buying::Purse;
use crate::device::Device;
use crate::site::Site;

/// Why a gateway could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    /// Its own address could not be bound.
    #[error("cannot listen on {address} (gateway.listen): {cause}{}", match cause.kind() {
        io::ErrorKind::AddrNotAvailable => "; no device has that address, so these may be the files of another host",
        io::ErrorKind::AddrInUse => "; stop the program that uses it, which `ss -ulpn` names",
        _ => "",
    })]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the kernel said.
        cause: io::Error,
    },
    /// The TUN device could not be made or used.
    #[error("cannot use the TUN device {name} (gateway.device): {cause}{}", match cause.kind() {
        io::ErrorKind::PermissionDenied => "; a gateway needs root or CAP_NET_ADMIN",
        io::ErrorKind::ResourceBusy | io::ErrorKind::InvalidInput => "; if that name is taken, choose another",
        _ => "",
    })]
    Device {
        /// Its name.
        name: String,
        /// What the kernel said.
        cause: io::Error,
    },
    /// An address or a route could not be added.
    #[error("cannot add {what}: {cause}{}", match cause.kind() {
        io::ErrorKind::AlreadyExists => "; this machine has one already, which `ip route` shows",
        _ => "",
    })]
    Netlink {
        /// Which.
        what: String,
        /// What the kernel said.
        cause: io::Error,
    },
    /// Its account or its record of spending could not be opened.
    #[error("the gateway cannot buy: {0}")]
    Buying(String),
    /// The system refused a thread or a socket.
    #[error("the gateway cannot go on: {0}")]
    System(#[from] io::Error),
}

/// A running gateway. Its threads, its device and its routes end with the process.
pub struct Gateway {
    site: Arc<Site>,
    failures: mpsc::UnboundedReceiver<GatewayError>,
}

impl Gateway {
    /// Makes the device and its routes, and starts carrying packets. `config` must be valid. Needs a Tokio runtime.
    pub async fn start(config: &Config, mut supply: Supply, clock_offset: ClockOffset) -> Result<Self, GatewayError> {
        let address = config.listen.underlay();
        let socket = Socket::bind(address).map_err(|cause| GatewayError::Listen { address, cause })?;
        let site = Arc::new(Site::new(config, socket, Device::create(config).await?, supply.keys.take(), clock_offset));

        let (report, failures) = mpsc::unbounded_channel();
        let spawn = |name: &str, work: Box<dyn FnOnce(&Site) -> GatewayError + Send>| {
            let (site, report) = (Arc::clone(&site), report.clone());
            std::thread::Builder::new().name(name.to_owned()).spawn(move || report.send(work(&site))).map(drop)
        };
        if let Some(market) = supply.market.take() {
            let url = market.chain.url.trim().to_owned();
            spawn("gateway-ledger", Box::new(move |site| site.ledger.follow(&url)))?;
            if let Some(budget) = config.budget.filter(|_| config.buys()) {
                let purse = Purse::open(market, budget)?;
                spawn("gateway-buy", Box::new(|site| purse.run(site).unwrap_err()))?;
            }
        }
        spawn("gateway-supply", Box::new(|site| control::supply(site, supply)))?;
        spawn("gateway-probe", Box::new(|site| control::probe(site)))?;
        spawn("gateway-out", Box::new(outbound::run))?;
        spawn("gateway-in", Box::new(inbound::run))?;
        Ok(Self { site, failures })
    }

    /// How it fares.
    pub fn status(&self) -> Status {
        Status::of(&self.site)
    }

    /// A way to read that from another thread.
    pub fn monitor(&self) -> Monitor {
        Monitor(Arc::clone(&self.site))
    }

    /// Waits until it cannot go on, as when its device is deleted. It is safe to cancel.
    pub async fn failed(&mut self) -> GatewayError {
        self.failures.recv().await.unwrap_or_else(|| io::Error::other("its threads have ended").into())
    }
}
