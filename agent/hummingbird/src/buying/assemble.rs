//! The one transaction that buys a quote's pieces, joins them and redeems them.

use fulmar_chain::hummingbird::{Calls, Deployment, Link, Slice};
use fulmar_chain::{Argument, Tx};

use super::Quote;
use super::cover::{Piece, columns};
use super::quote::links;

impl Quote {
    /// Buys every hop or none, and redeems them if there is a `public_key` to deliver to.
    ///
    /// It pays from a coin of exactly the quoted price, so a seller who raises a price meanwhile gets nothing.
    pub fn transaction(&self, deployment: Deployment, public_key: Option<&[u8]>) -> Tx {
        let mut tx = Tx::new();
        let payment = tx.coin(self.price);
        let mut calls = deployment.calls(&mut tx);
        let mut kept = Vec::new();
        for quoted in &self.hops {
            let [ingress, egress] = [0, 1].map(|side| {
                asset(&mut calls, links(quoted.hop)[side], quoted.slice(), &quoted.pieces[side], payment, &mut kept)
            });
            match ingress.zip(egress).zip(public_key) {
                Some(((ingress, egress), key)) => _ = calls.redeem(ingress, egress, key),
                None => kept.extend(ingress.into_iter().chain(egress)),
            }
        }
        // One command takes at most 511 objects.
        for assets in kept.chunks(256) {
            tx.keep(assets.to_vec());
        }
        tx.merge_into_gas(payment);
        tx
    }
}

/// Buys `pieces` and makes one asset of `wanted` from them, a stretch of time after another.
fn asset(
    calls: &mut Calls<'_>,
    link: Link,
    wanted: Slice,
    pieces: &[Piece],
    payment: Argument,
    surpluses: &mut Vec<Argument>,
) -> Option<Argument> {
    let mut rests = Vec::from_iter(pieces.iter().map(|piece| calls.buy(link, piece.listing, piece.slice, payment)));
    let mut whole = None;
    for column in columns(wanted, pieces.iter().map(|piece| piece.slice)) {
        let mut stack = None;
        for (Piece { slice, .. }, rest) in pieces.iter().zip(&mut rests) {
            if slice.start <= column.start && column.end <= slice.end {
                let part = *rest;
                if column.end < slice.end {
                    *rest = calls.split_time(part, column.end);
                }
                match stack {
                    Some(stack) => calls.fuse_bandwidth(stack, part),
                    None => stack = Some(part),
                }
            }
        }
        let stack = stack?;
        if column.bandwidth > wanted.bandwidth {
            surpluses.push(calls.split_bandwidth(stack, column.bandwidth - wanted.bandwidth));
        }
        match whole {
            Some(whole) => calls.fuse_time(whole, stack),
            None => whole = Some(stack),
        }
    }
    whole
}
