//! Two witnesses, a topic and a profile on random terms, and the transactions around them.

use fulmar_chain::signet::{Endpoint, Event, Profile, Root, Subscription, Terms, Topic, Witness};
use fulmar_wire::signet::{KeyChain, KeyId, Message, Schedule};
use fulmar_wire::{MasterKey, ScionSocketAddr};
use rand::RngExt;
use sha2::{Digest, Sha256};
use sui_sdk_types::Address;

use super::world::{GENESIS, NOTIFIER, OPERATOR, PUBLISHER, Pay, RECIPIENT, World, script, tx};
use crate::script::{Script, call};

/// How many chains a witness has at first.
const CHAINS: u64 = 3;

/// A witness, with its secrets.
#[derive(Clone, Copy)]
pub struct Stamper {
    pub id: Address,
    pub timing: Schedule,
    seed: [u8; 16],
}

/// A stamp's place under a root.
#[derive(Clone)]
pub struct Proof {
    pub subscription: Address,
    pub event: Address,
    pub witness: Address,
    pub root: Address,
    pub ts: u64,
    pub siblings: Vec<Vec<u8>>,
    pub sides: u32,
}

impl Stamper {
    /// Registers a witness with the chain of `GENESIS`.
    pub fn register(w: &mut World, interval: u64, delay: u64, length: u64) -> Self {
        let mut this =
            Self { id: Address::ZERO, timing: Schedule::new(interval, delay, length).unwrap(), seed: w.rng.random() };
        let (isd_as, chain) = (w.rng.random::<u64>(), this.first());
        let script = tx!("witness::register_witness", isd_as, interval, delay, length, chain, this.anchor(chain));
        this.id = w.makes::<Witness>(OPERATOR, script);
        this
    }

    pub fn first(&self) -> u64 {
        self.timing.key_at(GENESIS).chain
    }

    fn chain(&self, chain: u64) -> KeyChain {
        KeyChain::derive(&MasterKey::new(self.seed), self.timing, chain)
    }

    pub fn anchor(&self, chain: u64) -> Vec<u8> {
        self.chain(chain).anchor().to_vec()
    }

    pub fn add_chain(&self, w: &World, chain: u64) -> Script {
        tx!("witness::add_chain", w.object(self.id), chain, self.anchor(chain))
    }

    pub fn disclose(&self, w: &World, KeyId { chain, index }: KeyId) -> Script {
        let key = self.chain(chain).key(index).unwrap().expose().to_vec();
        tx!("witness::disclose", w.object(self.id), chain, index, key, w.clock())
    }

    /// When the key of stamps with this time may be out.
    pub fn release(&self, ts: u64) -> u64 {
        self.timing.release(self.timing.key_at(ts))
    }

    /// Stamps the event's notification, and commits it now, `depth` levels below a root.
    pub fn prove(&self, w: &mut World, subscription: Address, event: Address, ts: u64, depth: usize) -> Proof {
        let (terms, published) = (w.read::<Subscription>(subscription), w.read::<Event>(event));
        let to = terms.destination(published.ts).unwrap_or(terms.addresses[0].endpoint);
        self.prove_to(w, subscription, event, ts, depth, to.0)
    }

    pub fn prove_to(
        &self,
        w: &mut World,
        subscription: Address,
        event: Address,
        ts: u64,
        depth: usize,
        to: ScionSocketAddr,
    ) -> Proof {
        let notification = w.read::<Event>(event).notification();
        let message = Message::new(w.read::<Subscription>(subscription).source.0, to, &notification);
        let KeyId { chain, index } = self.timing.key_at(ts);
        let tag = self.chain(chain).key(index).unwrap().stamp_key().tag(&message, ts);
        let (siblings, sides): (Vec<_>, u32) = ((0..depth).map(|_| w.bytes(32)).collect(), w.rng.random());
        let top = (0..).zip(&siblings).fold(message.leaf(ts, &tag).to_vec(), |hash, (level, sibling)| {
            let pair = if sides & (1 << level) == 0 { [&hash[..], sibling] } else { [sibling, &hash[..]] };
            Sha256::new().chain_update([1]).chain_update(pair.concat()).finalize().to_vec()
        });
        let root = w.makes::<Root>(NOTIFIER, tx!("proof::commit", top, w.clock()));
        Proof { subscription, event, witness: self.id, root, ts, siblings, sides }
    }
}

impl Proof {
    pub fn dispute(&self, w: &World) -> Script {
        let [this, event, witness, root] =
            [self.subscription, self.event, self.witness, self.root].map(|id| w.object(id));
        tx!("subscription::dispute", this, event, witness, root, self.ts, self.siblings.clone(), self.sides, w.clock())
    }
}

pub fn create_profile(source: ScionSocketAddr, terms: Terms) -> Script {
    let ((isd_as, host, port), Terms { fee, deposit, bond, term, sla, window, timeout }) =
        (Endpoint(source).fields(), terms);
    tx!("profile::create_profile", isd_as, host, port, fee, deposit, bond, term, sla, window, timeout)
}

pub struct Market {
    /// The second has the longer interval and delay.
    pub witnesses: [Stamper; 2],
    pub topic: Address,
    pub profile: Address,
    pub terms: Terms,
}

impl Market {
    /// The witnesses' chains last for at least 40 s, and a term for 10 to 12 s.
    pub fn open(w: &mut World) -> Self {
        let witnesses = [2000, 3000].map(|least| {
            let (interval, delay) = (least + w.rng.random_range(0..500), least / 2 + w.rng.random_range(0..400));
            Stamper::register(w, interval, delay, 10)
        });
        let mut chains = script();
        for witness in witnesses {
            for chain in witness.first() + 1..witness.first() + CHAINS {
                call!(chains, "witness::add_chain", w.object(witness.id), chain, witness.anchor(chain));
            }
        }
        w.succeeds(OPERATOR, chains);

        let [fee, deposit, bond] = [(); 3].map(|()| w.rng.random_range(1..1 << 40));
        let [term, sla, window, timeout] =
            [10_000..12_000, 600..900, 7000..8000, 2000..3000].map(|range| w.rng.random_range(range));
        let (terms, source) = (Terms { fee, deposit, bond, term, sla, window, timeout }, w.address());
        let profile = w.makes::<Profile>(NOTIFIER, create_profile(source, terms));
        let market = Self { witnesses, topic: w.makes::<Topic>(PUBLISHER, tx!("topic::create_topic")), profile, terms };
        w.succeeds(NOTIFIER, market.add_witnesses(w));
        market
    }

    pub fn add_witnesses(&self, w: &World) -> Script {
        let mut script = script();
        for witness in self.witnesses {
            call!(script, "profile::add_witness", w.object(self.profile), w.object(witness.id));
        }
        script
    }

    pub fn publish(&self, w: &mut World) -> Address {
        let length = w.rng.random_range(0..100);
        let data = w.bytes(length);
        w.makes::<Event>(PUBLISHER, tx!("topic::publish", w.object(self.topic), data, w.clock()))
    }

    pub fn request(&self, w: &mut World, topics: Vec<Address>, witnesses: Vec<Address>, mist: u64) -> Script {
        let (isd_as, host, port) = Endpoint(w.address()).fields();
        tx!("subscription::subscribe", w.object(self.profile), topics, witnesses, isd_as, host, port, Pay(mist))
    }

    /// A subscription that waits to be accepted.
    pub fn subscribe(&self, w: &mut World, sender: Address, witnesses: &[Stamper]) -> Address {
        let script = self.request(w, vec![self.topic], witnesses.iter().map(|it| it.id).collect(), self.terms.fee);
        w.makes::<Subscription>(sender, script)
    }

    pub fn accept(&self, w: &World, subscription: Address, mist: u64) -> Script {
        tx!("subscription::accept", w.object(subscription), w.object(self.profile), Pay(mist), w.clock())
    }

    /// A subscription whose term begins now.
    pub fn start(&self, w: &mut World, witnesses: &[Stamper]) -> Address {
        let subscription = self.subscribe(w, RECIPIENT, witnesses);
        w.succeeds(NOTIFIER, self.accept(w, subscription, self.terms.deposit + 1));
        subscription
    }

    pub fn challenge(&self, w: &World, subscription: Address, event: Address) -> Script {
        tx!("subscription::challenge", w.object(subscription), w.object(event), Pay(self.terms.bond), w.clock())
    }
}

pub fn propose(w: &World, subscription: Address, to: ScionSocketAddr) -> Script {
    let (isd_as, host, port) = Endpoint(to).fields();
    tx!("subscription::propose_address", w.object(subscription), isd_as, host, port)
}

pub fn agree(w: &World, subscription: Address, to: ScionSocketAddr) -> Script {
    let (isd_as, host, port) = Endpoint(to).fields();
    tx!("subscription::accept_address", w.object(subscription), isd_as, host, port, w.clock())
}

pub fn retract(w: &World, subscription: Address) -> Script {
    tx!("subscription::retract", w.object(subscription))
}

pub fn claim(w: &World, subscription: Address, event: Address) -> Script {
    tx!("subscription::claim", w.object(subscription), event, w.clock())
}

pub fn close(w: &World, subscription: Address) -> Script {
    tx!("subscription::close", w.object(subscription), w.clock())
}
