//! One typed builder for each of the package's functions.

use fulmar_wire::{InterfaceId, IsdAs};

use super::{Deployment, Link, Rules, Slice};
use crate::{Address, Argument, Tx};

/// Adds calls to a transaction. An asset that a call returns must be used up, or kept with [`Tx::keep`].
#[derive(Debug)]
pub struct Calls<'a> {
    /// The transaction, for the commands that are Sui's own.
    pub tx: &'a mut Tx,
    pub(super) ids: Deployment,
}

/// Module `registry`.
impl Calls<'_> {
    /// Replaces an ISD's root certificates, which are in DER.
    pub fn set_roots(&mut self, root_cap: Address, isd: u16, roots: &[Vec<u8>]) {
        let tx = &mut *self.tx;
        let arguments = vec![tx.object(self.ids.registry), tx.read_only(root_cap), tx.pure(&isd), tx.pure(&roots)];
        self.call("registry", "set_roots", arguments);
    }

    /// Registers the sender for the AS in `as_cert`, and returns its `AsCap`.
    pub fn register(&mut self, as_cert: &[u8], ca_cert: &[u8], proof: &[u8]) -> Argument {
        let tx = &mut *self.tx;
        let arguments =
            vec![tx.object(self.ids.registry), tx.pure(&as_cert), tx.pure(&ca_cert), tx.pure(&proof), tx.clock()];
        self.call("registry", "register", arguments)
    }

    /// Extends a registration with a new certificate.
    pub fn renew(&mut self, cap: Address, as_cert: &[u8], ca_cert: &[u8], proof: &[u8]) {
        let tx = &mut *self.tx;
        let (registry, cap) = (tx.object(self.ids.registry), tx.read_only(cap));
        let arguments = vec![registry, cap, tx.pure(&as_cert), tx.pure(&ca_cert), tx.pure(&proof), tx.clock()];
        self.call("registry", "renew", arguments);
    }
}

/// Module `asset`.
impl Calls<'_> {
    /// Makes `rules` a value of the transaction, which any number of [`issue`](Self::issue) calls can use.
    pub fn rules(&mut self, rules: Rules) -> Argument {
        let numbers = [rules.granularity, rules.min_bandwidth, rules.max_duration, rules.answer_time];
        let mut arguments = numbers.map(|number| self.tx.pure(&number)).to_vec();
        arguments.push(self.tx.pure(&rules.encoding));
        self.call("asset", "rules", arguments)
    }

    /// Returns a new asset of the AS whose `AsCap` is `cap`.
    pub fn issue(
        &mut self,
        cap: Address,
        interface: InterfaceId,
        ingress: bool,
        slice: Slice,
        rules: Argument,
    ) -> Argument {
        let tx = &mut *self.tx;
        let mut arguments = vec![tx.read_only(self.ids.registry), tx.read_only(cap)];
        arguments.extend([tx.pure(&interface), tx.pure(&ingress)]);
        arguments.extend([tx.pure(&slice.bandwidth), tx.pure(&slice.start), tx.pure(&slice.end), rules, tx.clock()]);
        self.call("asset", "issue", arguments)
    }

    /// Ends `asset` at `at`, and returns the later part.
    pub fn split_time(&mut self, asset: Argument, at: u64) -> Argument {
        let at = self.tx.pure(&at);
        self.call("asset", "split_time", vec![asset, at])
    }

    /// Takes `amount` kbit/s off `asset`, and returns them.
    pub fn split_bandwidth(&mut self, asset: Argument, amount: u64) -> Argument {
        let amount = self.tx.pure(&amount);
        self.call("asset", "split_bandwidth", vec![asset, amount])
    }

    /// Extends `asset` by `other`, which comes just before or after it.
    pub fn fuse_time(&mut self, asset: Argument, other: Argument) {
        self.call("asset", "fuse_time", vec![asset, other]);
    }

    /// Adds to `asset` the bandwidth of `other`, which has the same time.
    pub fn fuse_bandwidth(&mut self, asset: Argument, other: Argument) {
        self.call("asset", "fuse_bandwidth", vec![asset, other]);
    }

    /// Destroys `asset`.
    pub fn burn(&mut self, asset: Argument) {
        self.call("asset", "burn", vec![asset]);
    }
}

/// Module `redemption`.
impl Calls<'_> {
    /// Asks the AS for the reservation that a pair of assets stands for, and returns the request's number.
    pub fn redeem(&mut self, ingress: Argument, egress: Argument, public_key: &[u8]) -> Argument {
        let tx = &mut *self.tx;
        let arguments = vec![tx.object(self.ids.desk), ingress, egress, tx.pure(&public_key), tx.clock()];
        self.call("redemption", "redeem", arguments)
    }

    /// Answers a request to the AS whose `AsCap` is `cap`.
    pub fn deliver(&mut self, cap: Address, request: u64, sealed: &[u8]) {
        let tx = &mut *self.tx;
        let (desk, registry) = (tx.object(self.ids.desk), tx.read_only(self.ids.registry));
        let arguments = vec![desk, registry, tx.read_only(cap), tx.pure(&request), tx.pure(&sealed)];
        self.call("redemption", "deliver", arguments);
    }

    /// Takes back an overdue request, and returns its ingress and egress assets.
    pub fn withdraw(&mut self, isd_as: IsdAs, request: u64) -> (Argument, Argument) {
        let pair = self.on_request("withdraw", isd_as, request);
        (Tx::nth(pair, 0), Tx::nth(pair, 1))
    }

    /// Destroys a request whose assets have ended.
    pub fn sweep(&mut self, isd_as: IsdAs, request: u64) {
        self.on_request("sweep", isd_as, request);
    }

    /// Destroys a delivery.
    pub fn discard(&mut self, delivery: Address) {
        let delivery = self.tx.object(delivery);
        self.call("redemption", "discard", vec![delivery]);
    }

    fn on_request(&mut self, function: &'static str, isd_as: IsdAs, request: u64) -> Argument {
        let tx = &mut *self.tx;
        let arguments = vec![tx.object(self.ids.desk), tx.pure(&isd_as.0), tx.pure(&request), tx.clock()];
        self.call("redemption", function, arguments)
    }
}

/// Module `market`. A function that takes a [`Link`] adds two commands, the first of which makes the link.
impl Calls<'_> {
    /// Opens the sender's account with the market.
    pub fn register_seller(&mut self) {
        let market = self.tx.object(self.ids.market);
        self.call("market", "register_seller", vec![market]);
    }

    /// Puts `asset` on sale at `price` MIST per Mbit/s and hour, and returns the listing's number.
    pub fn list(&mut self, asset: Argument, price: u64) -> Argument {
        let tx = &mut *self.tx;
        let arguments = vec![tx.object(self.ids.market), asset, tx.pure(&price), tx.clock()];
        self.call("market", "list", arguments)
    }

    /// Changes the price of one of the sender's listings.
    pub fn reprice(&mut self, link: Link, listing: u64, price: u64) {
        let price = self.tx.pure(&price);
        self.on_listing("reprice", link, listing, [price]);
    }

    /// Ends one of the sender's listings, and returns its asset.
    pub fn cancel(&mut self, link: Link, listing: u64) -> Argument {
        self.on_listing("cancel", link, listing, [])
    }

    /// Destroys a listing whose asset has ended.
    pub fn clear(&mut self, link: Link, listing: u64) {
        let clock = self.tx.clock();
        self.on_listing("clear", link, listing, [clock]);
    }

    /// Buys `slice` of a listing, takes its cost out of the coin `payment`, and returns the asset.
    pub fn buy(&mut self, link: Link, listing: u64, slice: Slice, payment: Argument) -> Argument {
        let tx = &mut *self.tx;
        let rest = [tx.pure(&slice.start), tx.pure(&slice.end), tx.pure(&slice.bandwidth), payment, tx.clock()];
        self.on_listing("buy", link, listing, rest)
    }

    /// Returns the sender's takings as a coin.
    pub fn collect(&mut self) -> Argument {
        let market = self.tx.object(self.ids.market);
        self.call("market", "collect", vec![market])
    }

    fn on_listing<const N: usize>(
        &mut self,
        name: &'static str,
        link: Link,
        listing: u64,
        rest: [Argument; N],
    ) -> Argument {
        let tx = &mut *self.tx;
        let fields = vec![tx.pure(&link.isd_as.0), tx.pure(&link.interface), tx.pure(&link.ingress)];
        let link = self.call("market", "link", fields);
        let mut arguments = vec![self.tx.object(self.ids.market), link, self.tx.pure(&listing)];
        arguments.extend(rest);
        self.call("market", name, arguments)
    }

    fn call(&mut self, module: &'static str, function: &'static str, arguments: Vec<Argument>) -> Argument {
        self.tx.call(self.ids.package, module, function, arguments)
    }
}
