//! One typed builder for each of the package's functions.

use fulmar_wire::signet::{KeyId, Schedule};
use fulmar_wire::{IsdAs, ScionSocketAddr};

use super::{Endpoint, Evidence, Terms};
use crate::{Address, Argument, Tx};

/// Adds calls to a transaction. None returns a value: a [`Receipt`](crate::Receipt) names the new objects.
#[derive(Debug)]
pub struct Calls<'a> {
    /// The transaction, for the commands that are Sui's own.
    pub tx: &'a mut Tx,
    pub(super) package: Address,
}

/// Module `witness`.
impl Calls<'_> {
    /// Shares a `Witness` with its first chain.
    pub fn register_witness(&mut self, isd_as: IsdAs, timing: Schedule, chain: u64, anchor: &[u8]) {
        let numbers = [isd_as.0, timing.interval(), timing.delay(), timing.length(), chain];
        let mut arguments = numbers.map(|number| self.tx.pure(&number)).to_vec();
        arguments.push(self.tx.pure(anchor));
        self.call("witness", "register_witness", arguments);
    }

    /// Fixes the anchor of a later chain. Chains that are skipped can never be added.
    pub fn add_chain(&mut self, witness: Address, chain: u64, anchor: &[u8]) {
        let arguments = vec![self.tx.object(witness), self.tx.pure(&chain), self.tx.pure(anchor)];
        self.call("witness", "add_chain", arguments);
    }

    /// Makes a key public. So does a simulation or an abort: wait until the chain's clock shows its release time.
    pub fn disclose(&mut self, witness: Address, id: KeyId, key: &[u8]) {
        let tx = &mut *self.tx;
        let arguments = vec![tx.object(witness), tx.pure(&id.chain), tx.pure(&id.index), tx.pure(key), tx.clock()];
        self.call("witness", "disclose", arguments);
    }
}

/// Modules `topic` and `proof`.
impl Calls<'_> {
    /// Gives the sender a `Topic`.
    pub fn create_topic(&mut self) {
        self.call("topic", "create_topic", Vec::new());
    }

    /// Freezes an `Event` of one of the sender's topics.
    pub fn publish(&mut self, topic: Address, data: &[u8]) {
        let arguments = vec![self.tx.object(topic), self.tx.pure(data), self.tx.clock()];
        self.call("topic", "publish", arguments);
    }

    /// Freezes a `Root`.
    pub fn commit(&mut self, hash: &[u8]) {
        let arguments = vec![self.tx.pure(hash), self.tx.clock()];
        self.call("proof", "commit", arguments);
    }
}

/// Module `profile`.
impl Calls<'_> {
    /// Shares a `Profile` without witnesses.
    pub fn create_profile(&mut self, source: ScionSocketAddr, terms: Terms) {
        let Terms { fee, deposit, bond, term, sla, window, timeout } = terms;
        let mut arguments = self.endpoint(source).to_vec();
        arguments.extend([fee, deposit, bond, term, sla, window, timeout].map(|number| self.tx.pure(&number)));
        self.call("profile", "create_profile", arguments);
    }

    /// Copies a witness's schedule into the sender's profile, or renews the copy.
    pub fn add_witness(&mut self, profile: Address, witness: Address) {
        let arguments = vec![self.tx.object(profile), self.tx.read_only(witness)];
        self.call("profile", "add_witness", arguments);
    }
}

/// Module `subscription`. A function that pays adds three commands, and takes at most the given MIST from the sender.
impl Calls<'_> {
    /// Pays the fee, and shares a `Subscription`.
    pub fn subscribe(
        &mut self,
        profile: Address,
        topics: &[Address],
        witnesses: &[Address],
        address: ScionSocketAddr,
        fee: u64,
    ) {
        let mut arguments = vec![self.tx.object(profile), self.tx.pure(topics), self.tx.pure(witnesses)];
        arguments.extend(self.endpoint(address));
        self.pay("subscribe", arguments, fee, None);
    }

    /// Takes back the fee of a subscription that has not been accepted.
    pub fn retract(&mut self, subscription: Address) {
        self.on("retract", subscription, []);
    }

    /// Locks the deposit and starts the term. It goes by the profile's copies of the witnesses' schedules, which
    /// [`add_witness`](Self::add_witness) can renew earlier in the same transaction.
    pub fn accept(&mut self, subscription: Address, profile: Address, deposit: u64) {
        let (arguments, clock) = (vec![self.tx.object(subscription), self.tx.read_only(profile)], self.tx.clock());
        self.pay("accept", arguments, deposit, Some(clock));
    }

    /// Asks for a new address.
    pub fn propose_address(&mut self, subscription: Address, address: ScionSocketAddr) {
        let fields = self.endpoint(address);
        self.on("propose_address", subscription, fields);
    }

    /// Agrees to the proposed address, if it is still this one.
    pub fn accept_address(&mut self, subscription: Address, address: ScionSocketAddr) {
        let ([isd_as, host, port], clock) = (self.endpoint(address), self.tx.clock());
        self.on("accept_address", subscription, [isd_as, host, port, clock]);
    }

    /// Stakes the bond on the notifier having no proof for the event.
    pub fn challenge(&mut self, subscription: Address, event: Address, bond: u64) {
        let (arguments, clock) = (vec![self.tx.object(subscription), self.tx.read_only(event)], self.tx.clock());
        self.pay("challenge", arguments, bond, Some(clock));
    }

    /// Answers a challenge.
    pub fn dispute(&mut self, subscription: Address, event: Address, evidence: &Evidence) {
        let tx = &mut *self.tx;
        let siblings: Vec<&[u8]> = evidence.siblings.iter().map(|hash| hash.as_slice()).collect();
        let [event, witness, root] = [event, evidence.witness, evidence.root].map(|id| tx.read_only(id));
        let (ts, siblings, sides) = (tx.pure(&evidence.ts), tx.pure(&siblings), tx.pure(&evidence.sides));
        let clock = tx.clock();
        self.on("dispute", subscription, [event, witness, root, ts, siblings, sides, clock]);
    }

    /// Ends the subscription over an unanswered challenge, and pays the recipient.
    pub fn claim(&mut self, subscription: Address, event: Address) {
        let rest = [self.tx.pure(&event), self.tx.clock()];
        self.on("claim", subscription, rest);
    }

    /// Ends a subscription that can no longer be challenged, and pays the notifier.
    pub fn close(&mut self, subscription: Address) {
        let clock = self.tx.clock();
        self.on("close", subscription, [clock]);
    }

    fn endpoint(&mut self, address: ScionSocketAddr) -> [Argument; 3] {
        let (isd_as, host, port) = Endpoint(address).fields();
        [self.tx.pure(&isd_as), self.tx.pure(&host), self.tx.pure(&port)]
    }

    fn pay(&mut self, function: &'static str, mut arguments: Vec<Argument>, mist: u64, clock: Option<Argument>) {
        let payment = self.tx.coin(mist);
        arguments.push(payment);
        arguments.extend(clock);
        self.call("subscription", function, arguments);
        self.tx.merge_into_gas(payment);
    }

    fn on<const N: usize>(&mut self, function: &'static str, subscription: Address, rest: [Argument; N]) {
        let arguments = [self.tx.object(subscription)].into_iter().chain(rest).collect();
        self.call("subscription", function, arguments);
    }

    fn call(&mut self, module: &'static str, function: &'static str, arguments: Vec<Argument>) {
        self.tx.call(self.package, module, function, arguments);
    }
}
