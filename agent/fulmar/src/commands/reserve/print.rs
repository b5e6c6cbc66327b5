//! Quotes, purchases and holdings, for people and as JSON.

use std::io::{self, Write};

use fulmar_chain::Mist;
use fulmar_chain::hummingbird::{Asset, Listing};
use fulmar_endhost::{AsHop, Path};
use fulmar_hummingbird::buying::{BoughtHop, Holdings, HopQuote, Purchase, Quote};
use fulmar_wire::{Bandwidth, UnixTime};
use serde_json::{Value, json};

use super::paths::describe;
use crate::output::{self, or_dash};

pub fn line(text: String, value: &Value, json: bool) -> anyhow::Result<()> {
    if json { output::json(value) } else { Ok(writeln!(io::stdout(), "{text}")?) }
}

/// `more` with the members that every hop has.
fn hop_json(hop: AsHop, bandwidth: Bandwidth, start: UnixTime, end: UnixTime, mut more: Value) -> Value {
    (more["isd_as"], more["ingress"], more["egress"]) = (json!(hop.isd_as), json!(hop.ingress), json!(hop.egress));
    (more["bandwidth_bps"], more["start"], more["end"]) =
        (json!(bandwidth.bps()), json!(start.as_secs()), json!(end.as_secs()));
    more
}

pub fn quote(path: &Path, quote: &Quote, json: bool) -> anyhow::Result<()> {
    if json {
        let hop = |it: &HopQuote| hop_json(it.hop, it.bandwidth, it.start, it.end, json!({ "price_mist": it.price }));
        let hops = Value::from_iter(quote.hops.iter().map(hop));
        return output::json(&json!({ "price_mist": quote.price, "path": path.ases(), "hops": hops }));
    }
    writeln!(io::stdout(), "{} and gas, on {}", Mist(quote.price), describe(path))?;
    let row = |&HopQuote { hop, bandwidth, start, end, price, .. }: &HopQuote| {
        cells([&hop.isd_as, &hop.ingress, &hop.egress, &bandwidth, &start, &end, &Mist(price)])
    };
    Ok(output::table(["AS", "INGRESS", "EGRESS", "BANDWIDTH", "START", "END", "PRICE"], quote.hops.iter().map(row))?)
}

fn cells<const N: usize>(values: [&dyn ToString; N]) -> [String; N] {
    values.map(ToString::to_string)
}

fn purchase_json(purchase: &Purchase) -> Value {
    let hop = |it: &BoughtHop| {
        let (deadline, fault) = (it.deadline.map(UnixTime::as_secs), it.fault.map(|fault| fault.name()));
        let more = json!({ "state": it.state, "request": it.request, "deadline": deadline, "file": it.file, "mismatch": fault });
        hop_json(it.hop, it.bandwidth, it.start, it.end, more)
    };
    json!({
        "name": purchase.name,
        "bought_at": purchase.bought_at.as_secs(),
        "price_mist": purchase.price,
        "gas_mist": purchase.gas,
        "digest": purchase.digest,
        "repeated": purchase.repeated,
        "hops": Value::from_iter(purchase.hops.iter().map(hop)),
    })
}

pub fn purchase(purchase: &Purchase, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&purchase_json(purchase));
    }
    let gas = Mist(purchase.gas.try_into().unwrap_or_default());
    writeln!(io::stdout(), "{}: {}, and {gas} of gas", purchase.name, Mist(purchase.price))?;
    let row = |BoughtHop { hop, bandwidth, start, end, state, file, .. }: &BoughtHop| {
        let file = or_dash(file.as_ref().map(|file| file.display()));
        cells([&hop.isd_as, &hop.ingress, &hop.egress, bandwidth, start, end, &state.name(), &file])
    };
    let header = ["AS", "INGRESS", "EGRESS", "BANDWIDTH", "START", "END", "STATE", "FILE"];
    Ok(output::table(header, purchase.hops.iter().map(row))?)
}

pub fn purchases(purchases: &[Purchase], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&Value::from_iter(purchases.iter().map(purchase_json)));
    }
    if purchases.is_empty() {
        writeln!(io::stdout(), "No purchases")?;
    }
    purchases.iter().try_for_each(|it| purchase(it, false))
}

fn asset_json(asset: &Asset) -> Value {
    json!({
        "id": asset.id,
        "isd_as": asset.isd_as,
        "interface": asset.interface,
        "direction": if asset.ingress { "ingress" } else { "egress" },
        "bandwidth_bps": asset.rate().bps(),
        "start": asset.start,
        "end": asset.end,
    })
}

fn listings_json(listings: &[(u64, Listing)]) -> Value {
    let one = |(number, it): &(u64, Listing)| json!({ "listing": number, "price_mist": it.price, "asset": asset_json(&it.asset) });
    listings.iter().map(one).collect()
}

pub fn listings(listings: &[(u64, Listing)], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&listings_json(listings));
    }
    let row = |(number, Listing { price, asset, .. }): &(u64, Listing)| {
        cells([number, &asset.link(), &asset.rate(), &asset.starts_at(), &asset.ends_at(), &Mist(*price)])
    };
    Ok(output::table(["LISTING", "LINK", "BANDWIDTH", "START", "END", "PRICE"], listings.iter().map(row))?)
}

pub fn everything(bought: &[Purchase], holdings: &Holdings, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&json!({
            "purchases": Value::from_iter(bought.iter().map(purchase_json)),
            "assets": Value::from_iter(holdings.assets.iter().map(asset_json)),
            "listings": listings_json(&holdings.listings),
            "proceeds_mist": holdings.proceeds,
        }));
    }
    purchases(bought, false)?;
    if !holdings.assets.is_empty() {
        writeln!(io::stdout())?;
        let row = |it: &Asset| cells([&it.id, &it.link(), &it.rate(), &it.starts_at(), &it.ends_at()]);
        output::table(["ASSET", "LINK", "BANDWIDTH", "START", "END"], holdings.assets.iter().map(row))?;
    }
    if !holdings.listings.is_empty() {
        writeln!(io::stdout())?;
        listings(&holdings.listings, false)?;
    }
    if holdings.proceeds > 0 {
        writeln!(io::stdout(), "\nProceeds to take: {}", Mist(holdings.proceeds))?;
    }
    Ok(())
}
