//! The ledger's objects, decoded.

use std::collections::BTreeMap;

use fulmar_chain::hummingbird::{AsCap, Asset, Link, Listing, Member, Request, Seller};
use serde::de::DeserializeOwned;
use sui_sdk_types::{Address, Object};

use crate::record::{Recorder, decode};
use crate::script::CLOCK;

/// Bandwidth times time, by link.
pub type Areas = BTreeMap<Link, i128>;

pub struct State {
    pub clock: Object,
    pub registry: Object,
    pub desk: Object,
    pub market: Object,
    pub root_cap: Object,
    pub caps: Vec<(Object, AsCap)>,
    pub assets: Vec<(Object, Asset)>,
    pub deliveries: Vec<Object>,
    pub coins: Vec<(Object, u64)>,
    pub members: BTreeMap<u64, Member>,
    pub sellers: BTreeMap<Address, Seller>,
    pub listings: Vec<(u64, Listing)>,
    pub requests: Vec<(u64, Request)>,
}

fn entries<K: DeserializeOwned, V: DeserializeOwned, C: FromIterator<(K, V)>>(recorder: &Recorder, value: &str) -> C {
    let fields = recorder.all("Field").filter(|field| last_parameter(field) == value);
    fields.map(decode).map(|(_, key, value): (Address, K, V)| (key, value)).collect()
}

fn last_parameter(field: &Object) -> &str {
    match field.as_struct().unwrap().object_type().type_params().last() {
        Some(sui_sdk_types::TypeTag::Struct(tag)) => tag.name().as_str(),
        _ => "",
    }
}

fn decoded<T: DeserializeOwned>(recorder: &Recorder, name: &str) -> Vec<(Object, T)> {
    recorder.all(name).map(|object| (object.clone(), decode(object))).collect()
}

/// Adds an asset's area, or with a `sign` of -1 takes it away.
pub fn count(areas: &mut Areas, asset: &Asset, sign: i128) {
    // What is to be refused may be as large as two u64.
    let area = i128::from(asset.bandwidth).saturating_mul(asset.slice().seconds().into());
    let total = areas.entry(asset.link()).or_default();
    *total = total.saturating_add(sign * area);
    areas.retain(|_, area| *area != 0);
}

impl State {
    pub fn read(recorder: &Recorder) -> Self {
        let the = |name| recorder.all(name).next().unwrap().clone();
        Self {
            clock: recorder.objects[&CLOCK].clone(),
            registry: the("Registry"),
            desk: the("Desk"),
            market: the("Market"),
            root_cap: the("RootCap"),
            caps: decoded(recorder, "AsCap"),
            assets: decoded(recorder, "Asset"),
            deliveries: recorder.all("Delivery").cloned().collect(),
            coins: recorder.all("Coin").map(|coin| (coin.clone(), decode::<(Address, u64)>(coin).1)).collect(),
            members: entries(recorder, "Member"),
            sellers: entries(recorder, "Seller"),
            listings: entries(recorder, "Listing"),
            requests: entries(recorder, "Request"),
        }
    }

    /// Of all assets, be they owned, listed or redeemed.
    pub fn areas(&self) -> Areas {
        let owned = self.assets.iter().map(|(_, asset)| asset);
        let listed = self.listings.iter().map(|(_, listing)| &listing.asset);
        let redeemed = self.requests.iter().flat_map(|(_, request)| [&request.ingress, &request.egress]);
        let mut areas = Areas::new();
        for asset in owned.chain(listed).chain(redeemed) {
            let Asset { start, end, bandwidth, rules, .. } = asset;
            assert!(start < end && start % rules.granularity == 0 && end % rules.granularity == 0, "{asset:?}");
            assert!(*bandwidth >= rules.min_bandwidth, "{asset:?}");
            count(&mut areas, asset, 1);
        }
        areas
    }

    /// In coins and in sellers' accounts.
    pub fn money(&self) -> i128 {
        let balances = self.sellers.values().map(|seller| seller.balance);
        self.coins.iter().map(|(_, value)| *value).chain(balances).map(i128::from).sum()
    }
}
