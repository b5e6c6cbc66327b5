//! The other ASes: who may speak for each, and where its key servers are.

use std::collections::BTreeMap;

use fulmar_keys::drkey::AsName;
use fulmar_wire::IsdAs;

use super::config::{AsRange, Authority, Config};
use super::{Error, check, check_addresses};
use crate::trust::{Anchor, load_trc};

/// What the configuration says about other ASes, with its files read.
pub struct Peers {
    local: IsdAs,
    listed: BTreeMap<IsdAs, Listed>,
    authorities: Vec<(Vec<AsRange>, Anchor)>,
}

#[derive(Default)]
struct Listed {
    servers: Vec<String>,
    anchors: Vec<Anchor>,
}

impl Peers {
    pub fn load(config: &Config, local: IsdAs) -> Result<Self, Error> {
        let authorities = config.authority.iter().map(load_authority).collect::<Result<_, _>>()?;
        let mut peers = Self { local, listed: BTreeMap::new(), authorities };
        for peer in &config.peer {
            let (name, key) = (peer.isd_as, format!("peer {}", peer.isd_as));
            check(name.0 != local, &key, "it is this AS; its servers share the master key and need no entry")?;
            check_addresses(&key, &peer.servers)?;
            let ca = peer.ca.as_deref().map(Anchor::load_ca).transpose()?;
            let anchors = ca.into_iter().chain(peer.keys.iter().copied().map(Anchor::Key)).collect();
            let before = peers.listed.insert(name.0, Listed { servers: peer.servers.clone(), anchors });
            check(before.is_none(), &key, "it is listed twice")?;
            check(!peers.anchors(name.0).is_empty(), &key, "nothing vouches for it; set ca or keys")?;
        }
        Ok(peers)
    }

    /// What may vouch for `isd_as`. An AS's own entry shuts out the authorities, and none vouches for ours.
    pub fn anchors(&self, isd_as: IsdAs) -> Vec<Anchor> {
        let covers = |ranges: &[AsRange]| ranges.iter().any(|range| (range.0..=range.1).contains(&isd_as));
        match self.listed.get(&isd_as) {
            _ if isd_as == self.local => Vec::new(),
            Some(peer) if !peer.anchors.is_empty() => peer.anchors.clone(),
            _ => self.authorities.iter().filter(|(ases, _)| covers(ases)).map(|(_, anchor)| anchor.clone()).collect(),
        }
    }

    /// Its listed key servers.
    pub fn servers(&self, isd_as: IsdAs) -> &[String] {
        self.listed.get(&isd_as).map_or(&[], |peer| &peer.servers)
    }

    pub fn is_listed(&self, isd_as: IsdAs) -> bool {
        self.listed.contains_key(&isd_as)
    }

    pub fn listed(&self) -> impl ExactSizeIterator<Item = IsdAs> {
        self.listed.keys().copied()
    }
}

fn load_authority(authority: &Authority) -> Result<(Vec<AsRange>, Anchor), Error> {
    let ases = authority.ases.clone();
    match (&authority.ca, &authority.trc) {
        (Some(ca), None) => {
            check(!ases.is_empty(), "authority", "a ca needs ases, the ASes that it may certify")?;
            Ok((ases, Anchor::load_ca(ca)?))
        }
        (None, Some(trc)) => {
            let (isd, anchor) = load_trc(trc)?;
            for range in &ases {
                check(range.0.isd() == isd, "authority", format!("{} is not in the TRC's ISD {isd}", AsName(range.0)))?;
            }
            let first = u64::from(isd) << 48;
            let whole = AsRange(IsdAs(first + 1), IsdAs(first | u64::MAX >> 16));
            Ok((if ases.is_empty() { vec![whole] } else { ases }, anchor))
        }
        _ => Err(Error::Key { key: "authority".into(), problem: "set either ca or trc".into() }),
    }
}
