//! A key server's configuration, checked and with its files read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use fulmar_keys::drkey::{AsName, KeySource, Master, Protocol};
use fulmar_wire::{ClockOffset, IsdAs, MasterKey, UnixTime};
use ipnet::IpNet;
use tokio_rustls::TlsAcceptor;

use super::config::{Client, Config};
use super::discovery::Zone;
use super::peers::Peers;
use super::store::Series;
use super::{Error, check, check_addresses};
use crate::trust::{self, Fingerprint, Identity};

const NAME_LIMIT: usize = 64;
const RATE_LIMIT: u32 = 1_000_000;

/// All that a key server decides by. A reload swaps it whole.
pub struct Policy {
    pub(super) config: Config,
    pub(super) master: Master,
    pub(super) offset: ClockOffset,
    pub(super) identity: Identity,
    pub(super) acceptor: TlsAcceptor,
    pub(super) peers: Peers,
    pub(super) clients: HashMap<Fingerprint, Arc<Client>>,
    pub(super) zone: Option<Zone>,
}

impl Policy {
    /// Validates `config` and reads the files that it names. The certificate's dates are left to those who check it.
    pub fn load(config: &Config, local: IsdAs, master: MasterKey, offset: ClockOffset) -> Result<Self, Error> {
        for (key, rate) in
            [("handshake_rate", config.handshake_rate), ("total_handshake_rate", config.total_handshake_rate)]
        {
            check((1..=RATE_LIMIT).contains(&rate), key, format!("it must be from 1 to {RATE_LIMIT}"))?;
        }
        check_addresses("addresses", &config.addresses)?;
        for prefix in config.prefixes.iter().chain(config.nat.keys()) {
            check(prefix.trunc() == *prefix, "prefixes", format!("{prefix} has host bits; write {}", prefix.trunc()))?;
        }
        for (inside, public) in &config.nat {
            let same_family = inside.addr().is_ipv4() == public.is_ipv4();
            check(same_family, "nat", format!("{inside} and {public} are of different families"))?;
        }
        let identity = Identity::load(&config.certificate, &config.key)?;
        let problem = format!("{} does not name {}", config.certificate.display(), AsName(local));
        check(identity.facts.isd_as == Some(local), "certificate", problem)?;
        Ok(Self {
            config: config.clone(),
            master: Master::new(local, master),
            offset,
            acceptor: trust::acceptor(&identity),
            identity,
            peers: Peers::load(config, local)?,
            clients: clients(config)?,
            zone: config.discovery.as_ref().map(Zone::new).transpose()?,
        })
    }

    pub(super) fn local_as(&self) -> IsdAs {
        self.master.local_as()
    }

    pub(super) fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.offset
    }

    /// Whether the AS vouches for this address.
    pub(super) fn owns(&self, address: IpAddr) -> bool {
        self.config.prefixes.iter().any(|prefix| prefix.contains(&address))
    }

    /// The address that the world sees a host of this AS under. There is none for any other host.
    pub(super) fn public_address(&self, address: IpAddr) -> Option<IpAddr> {
        longest_match(&self.config.nat, address).or(self.owns(address).then_some(address))
    }

    /// The level-1 keys that are kept whether or not anybody asks.
    pub(super) fn standing_wants(&self) -> impl Iterator<Item = Series> {
        let of = |src| self.config.prefetch.iter().map(move |name| Series { src, protocol: name.0 });
        self.peers.listed().flat_map(of).filter(|&series| self.is_standing_want(series))
    }

    pub(super) fn is_standing_want(&self, Series { src, protocol }: Series) -> bool {
        let can_be_found = !self.peers.servers(src).is_empty() || (self.zone.is_some() && self.peers.is_listed(src));
        can_be_found && self.config.prefetch.iter().any(|name| name.0 == protocol)
    }
}

fn longest_match(table: &BTreeMap<IpNet, IpAddr>, address: IpAddr) -> Option<IpAddr> {
    let covering = table.iter().filter(|(inside, _)| inside.contains(&address));
    covering.max_by_key(|(inside, _)| inside.prefix_len()).map(|(_, &public)| public)
}

fn clients(config: &Config) -> Result<HashMap<Fingerprint, Arc<Client>>, Error> {
    let public = config.nat.values().map(|&address| IpNet::from(address));
    let owned = IpNet::aggregate(&config.prefixes.iter().copied().chain(public).collect());
    let (mut clients, mut names) = (HashMap::new(), BTreeSet::new());
    for client in &config.client {
        let plain = client.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let rule = format!("a name has 1 to {NAME_LIMIT} letters, digits, dots, hyphens and underscores");
        check(plain && (1..=NAME_LIMIT).contains(&client.name.len()), "client", rule)?;
        let key = format!("client {}", client.name);
        let is_new =
            names.insert(&client.name) && clients.insert(client.fingerprint, Arc::new(client.clone())).is_none();
        check(is_new, &key, "its name or its fingerprint is listed twice")?;
        for prefix in &client.prefixes {
            check(prefix.trunc() == *prefix, &key, format!("{prefix} has host bits; write {}", prefix.trunc()))?;
            let inside = owned.iter().any(|owned| owned.contains(prefix));
            check(inside, &key, format!("{prefix} is not within key_server.prefixes"))?;
        }
        let generic = client.protocols.iter().any(|protocol| protocol.0 == Protocol::GENERIC);
        check(!generic, &key, "the generic secret value serves many protocols, and is never delegated")?;
    }
    Ok(clients)
}
