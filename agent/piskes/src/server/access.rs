//! Who may have which key. It takes requests and the time as arguments, and touches no socket.

use std::net::IpAddr;
use std::sync::Arc;

use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, Protocol};
use fulmar_wire::{HostAddr, IsdAs, UnixTime};
use rustls::pki_types::CertificateDer;

use super::config::Client;
use super::policy::Policy;
use crate::proto::{KeyRequest, Method};
use crate::trust::{Anchor, Distrust, Facts, Fingerprint};

/// The other end of a connection.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) address: IpAddr,
    pub(super) standing: Result<Standing, Distrust>,
    /// When its certificate ends.
    expires: Option<UnixTime>,
}

#[derive(Clone, Debug)]
pub(super) enum Standing {
    /// It showed no certificate, so it has only its address.
    Host,
    Client(Arc<Client>),
    KeyServerOf(IsdAs),
}

/// Why a request gets no key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// A field is missing or out of range.
    #[error("the request's {0} is missing or invalid")]
    Malformed(&'static str),
    /// The caller showed a certificate that is not accepted.
    #[error(transparent)]
    Certificate(#[from] Distrust),
    /// The time is too far from the server's.
    #[error("only the previous, the current and the next epoch are served; check both clocks")]
    Epoch,
    /// Only a key server may ask another AS.
    #[error("a level-1 key goes only to a key server's certificate")]
    NotAPeer,
    /// The key is between other ASes, or this AS is not the side of the caller's host.
    #[error("the key names no host of {0}, which is this server's AS")]
    OtherAs(IsdAs),
    /// The caller has no certificate and no address of the AS.
    #[error("{0} is not in this AS's prefixes")]
    Outsider(IpAddr),
    /// The key is not the caller's.
    #[error("the key is another host's than {0}")]
    OtherHost(IpAddr),
    /// The protocol is not delegated to the caller.
    #[error("protocol {0} is not delegated to this client")]
    NotDelegated(u16),
}

impl Refusal {
    /// Its name among the counters.
    pub const fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "malformed",
            Self::Certificate(Distrust::Expired(_) | Distrust::Early(_)) => "expired_certificate",
            Self::Certificate(_) | Self::NotAPeer => "unknown_certificate",
            Self::Epoch => "wrong_epoch",
            Self::OtherAs(_) => "other_as",
            Self::Outsider(_) => "outsider",
            Self::OtherHost(_) => "other_host",
            Self::NotDelegated(_) => "not_delegated",
        }
    }
}

impl Policy {
    /// Judges a caller that has proved to hold the key of `chain`, which is empty if it showed none.
    pub fn identify(&self, address: IpAddr, chain: &[CertificateDer], now: UnixTime) -> Caller {
        let address = address.to_canonical();
        let Some(leaf) = chain.first() else { return Caller { address, standing: Ok(Standing::Host), expires: None } };
        let facts = Facts::of(leaf);
        let expires = facts.as_ref().ok().map(|facts| *facts.validity.end());
        let standing = facts.and_then(|facts| {
            if let Some(client) = self.clients.get(&Fingerprint::of(leaf)) {
                return facts.check_dates(now).map(|()| Standing::Client(Arc::clone(client)));
            }
            let isd_as = facts.isd_as.ok_or(Distrust::Unknown)?;
            Anchor::verify(&self.peers.anchors(isd_as), chain, isd_as, now).map(|()| Standing::KeyServerOf(isd_as))
        });
        Caller { address, standing, expires }
    }

    /// The key that a request asks for, if the caller may have it.
    pub fn authorise(
        &self,
        caller: &Caller,
        method: Method,
        request: &KeyRequest,
        now: UnixTime,
    ) -> Result<KeyId, Refusal> {
        let standing = caller.standing.as_ref().map_err(Clone::clone)?;
        if let Some(end) = caller.expires.filter(|&end| now > end) {
            return Err(Distrust::Expired(end).into());
        }
        let protocol = request.protocol().ok_or(Refusal::Malformed("protocol"))?;
        let (epoch, today) = (request.epoch().ok_or(Refusal::Malformed("time"))?, Epoch::at(now));
        if ![today.previous(), today, today.next()].contains(&epoch) {
            return Err(Refusal::Epoch);
        }
        let kind = match (method, standing) {
            (Method::Level1, _) if protocol.hierarchy() != protocol => return Err(Refusal::Malformed("protocol")),
            (Method::Level1, &Standing::KeyServerOf(dst)) => KeyKind::Level1 { src: self.local_as(), dst },
            (Method::Level1, _) => return Err(Refusal::NotAPeer),
            (_, Standing::KeyServerOf(_)) => return Err(Refusal::Outsider(caller.address)),
            (_, Standing::Host) => self.within_as(caller.address, None, method, protocol, request)?,
            (_, Standing::Client(client)) => self.within_as(caller.address, Some(client), method, protocol, request)?,
        };
        Ok(KeyId { protocol, epoch, kind })
    }

    fn within_as(
        &self,
        address: IpAddr,
        client: Option<&Client>,
        method: Method,
        protocol: Protocol,
        request: &KeyRequest,
    ) -> Result<KeyKind, Refusal> {
        let (local, public) = (self.local_as(), self.public_address(address));
        if client.is_none() && public.is_none() {
            return Err(Refusal::Outsider(address));
        }
        let (src, dst) = (IsdAs(request.src_ia), IsdAs(request.dst_ia));
        let host = |text: &str| match text {
            "" => public.map(HostAddr::from).ok_or(Refusal::Outsider(address)),
            text => text.parse().map_err(|_| Refusal::Malformed("host")),
        };
        let kind = match method {
            Method::SecretValue => KeyKind::SecretValue,
            Method::Level1 | Method::IntraLevel1 => KeyKind::Level1 { src, dst },
            _ if protocol == Protocol::GENERIC => return Err(Refusal::Malformed("protocol")),
            Method::AsHost => KeyKind::AsHost { src, dst, dst_host: host(&request.host)? },
            Method::HostAs => KeyKind::HostAs { src, dst, src_host: host(&request.host)? },
            Method::HostHost => {
                KeyKind::HostHost { src, dst, src_host: host(&request.host)?, dst_host: host(&request.second_host)? }
            }
        };
        if kind.ases().is_some_and(|(src, dst)| src != local && dst != local) {
            return Err(Refusal::OtherAs(local));
        }
        // A guard only verifies. With other ASes' keys it could sign as any host of this one.
        let signs = matches!(protocol, Protocol::GUARD | Protocol::DNS) && kind.ases().is_some_and(|it| it.0 != local);
        if !signs && client.is_some_and(|client| client.protocols.iter().any(|granted| granted.0 == protocol)) {
            return Ok(kind);
        }
        let local_hosts = match kind.hosts() {
            (None, None) => return Err(Refusal::NotDelegated(protocol.0)),
            (src_host, dst_host) => [src_host.filter(|_| src == local), dst_host.filter(|_| dst == local)],
        };
        let is_callers = |host: IpAddr| {
            Some(host) == public
                || (host == address && self.owns(host))
                || client.is_some_and(|client| client.prefixes.iter().any(|prefix| prefix.contains(&host)))
        };
        match local_hosts {
            [None, None] => Err(Refusal::OtherAs(local)),
            hosts if hosts.iter().flatten().filter_map(|it| it.ip()).any(|ip| is_callers(ip.to_canonical())) => {
                Ok(kind)
            }
            _ => Err(Refusal::OtherHost(address)),
        }
    }
}
