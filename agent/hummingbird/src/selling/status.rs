//! What the issuer says of itself.

use std::collections::BTreeMap;

use fulmar_chain::Address;
use fulmar_chain::hummingbird::Listing;
use fulmar_wire::{InterfaceId, UnixTime};
use serde::Serialize;

/// The issuer's state, as of its last look at the chain.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// Its account.
    pub address: Option<Address>,
    /// The account's balance in MIST.
    pub gas: Option<u64>,
    /// Whether the account speaks for the AS.
    pub registered: bool,
    /// When the certificate on the chain expires.
    pub certificate_expires: Option<UnixTime>,
    /// After a restore: nothing that starts earlier is sold.
    pub held_until: Option<UnixTime>,
    /// What is unsold on each link.
    pub on_sale: Vec<OnSale>,
    /// How many listings that makes.
    pub listings: usize,
    /// The requests answered since the start.
    pub delivered: u64,
    /// Those left unanswered.
    pub refused: u64,
    /// What fails at present.
    pub last_error: Option<String>,
}

/// What is on sale in one direction of one interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OnSale {
    /// The interface.
    pub interface: InterfaceId,
    /// Whether it is for traffic that enters the AS there.
    pub ingress: bool,
    /// What is unsold for this second.
    pub bandwidth_bps: u64,
    /// The lowest price, in MIST per Mbit/s and hour.
    pub price: u64,
    /// When the last listing ends.
    pub until: UnixTime,
}

impl OnSale {
    pub(super) fn of(offers: &[(u64, Listing)], now: u64) -> Vec<Self> {
        let mut links = BTreeMap::new();
        for (_, Listing { price, asset, .. }) in offers {
            let (interface, ingress, until) = (asset.interface, asset.ingress, asset.ends_at());
            let link = links.entry(asset.link()).or_insert(Self {
                interface,
                ingress,
                bandwidth_bps: 0,
                price: *price,
                until,
            });
            (link.price, link.until) = (link.price.min(*price), link.until.max(until));
            if asset.start <= now {
                link.bandwidth_bps = link.bandwidth_bps.saturating_add(asset.rate().bps());
            }
        }
        links.into_values().collect()
    }
}
