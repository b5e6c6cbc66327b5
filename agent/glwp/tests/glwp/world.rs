//! Real services on a virtual clock, joined by links on which a test can watch and meddle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fulmar_glwp::{Agreed, Guarantee, Link, Matrix, Node, Site, Store};
use fulmar_keys::drkey::{Key, KeyId, KeyKind, KeySource, KeyUnavailable, Master, SourceStatus};
use fulmar_wire::drkey::{Epoch, Level1Key, Protocol};
use fulmar_wire::glwp::{Answer, Discovery, HopValues, Outcome, PairKey, Query};
use fulmar_wire::{AsHop, Bandwidth, InterfaceId, IsdAs, MasterKey, UnixTime};
use tempfile::TempDir;

/// Early in an epoch of DRKeys.
pub const START: UnixTime = UnixTime::from_secs(1_800_060_000);
pub const LIFETIME: Duration = Duration::from_secs(200);
pub const STEP: Duration = Duration::from_millis(10);
pub const SECOND: Duration = Duration::from_secs(1);

pub const fn isd_as(number: usize) -> IsdAs {
    IsdAs(0x1_ff00_0000_0100 + number as u64)
}

/// The interface by which any AS reaches the one with this number.
pub const fn towards(number: usize) -> InterfaceId {
    InterfaceId(number as u16 + 1)
}

pub fn route(ases: &[usize]) -> Vec<AsHop> {
    let interface = |at: usize| ases.get(at).copied().map_or(InterfaceId::INTERNAL, towards);
    let hop = |at: usize| AsHop {
        isd_as: isd_as(ases[at]),
        ingress: interface(at.wrapping_sub(1)),
        egress: interface(at + 1),
    };
    (0..ases.len()).map(hop).collect()
}

pub fn master(of: IsdAs) -> MasterKey {
    MasterKey::new(of.0.to_be_bytes().repeat(2))
}

/// Stands in for the key servers, and notes whose keys were asked for.
#[derive(Debug)]
pub struct Keys {
    local: IsdAs,
    pub asked: Mutex<Vec<IsdAs>>,
    pub missing: Mutex<Option<IsdAs>>,
    /// An AS whose new master key it has caught up with.
    pub renewed: Mutex<Option<(IsdAs, MasterKey)>>,
}

fn key(id: &KeyId) -> Key {
    static MASTERS: Mutex<BTreeMap<IsdAs, Master>> = Mutex::new(BTreeMap::new());
    let (src, _) = id.kind.ases().unwrap();
    MASTERS.lock().unwrap().entry(src).or_insert_with(|| Master::new(src, master(src))).get(id).unwrap()
}

impl KeySource for Keys {
    fn local_as(&self) -> IsdAs {
        self.local
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        let (src, dst) = id.kind.ases().unwrap();
        assert_eq!(dst, self.local, "no key server would give this key");
        self.asked.lock().unwrap().push(src);
        if let Some((_, master)) = self.renewed.lock().unwrap().clone().filter(|(of, _)| *of == src) {
            return Master::new(src, master).get(id);
        }
        if *self.missing.lock().unwrap() == Some(src) { Err(KeyUnavailable::Pending) } else { Ok(key(id)) }
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

pub fn pair_key(sender: usize, receiver: usize) -> PairKey {
    let kind = KeyKind::Level1 { src: isd_as(receiver), dst: isd_as(sender) };
    Level1Key::from(key(&KeyId { protocol: Protocol::GLWP, epoch: Epoch::at(START), kind })).into()
}

/// As the AS at position `at` can: puts other values into a message, with MACs for them in the slots at `slots`.
pub fn rewrite(message: &mut Discovery, at: usize, values: HopValues, slots: std::ops::Range<usize>) {
    let number = |message: &Discovery, at: usize| (message.entries[at].hop.isd_as.0 - isd_as(0).0) as usize;
    for values in [message.entries[at].values, values].into_iter().filter(HopValues::is_known) {
        message.entries[at].values = values;
        for other in slots.clone().filter(|&other| other != at) {
            let mac = message.values_mac(&pair_key(number(message, at), number(message, other)), at);
            message.entries[other].slot.iter_mut().zip(mac).for_each(|(byte, mac)| *byte ^= mac);
        }
    }
}

/// A message on its way from one AS to another.
#[derive(Clone)]
pub struct Sent {
    pub from: usize,
    pub to: usize,
    pub bytes: Vec<u8>,
}

impl Sent {
    pub fn discovery(&self) -> Option<Discovery> {
        Discovery::parse(&self.bytes).ok()
    }
}

pub struct World {
    pub now: UnixTime,
    pub nodes: Vec<Node>,
    pub keys: Vec<Arc<Keys>>,
    /// All that was sent.
    pub log: Vec<Sent>,
    /// Sees each message before it arrives. It may change it, or empty it to lose it.
    pub meddle: Box<dyn FnMut(&mut Sent)>,
    pub allowance: Bandwidth,
    links: Vec<(usize, usize)>,
    state: TempDir,
}

impl World {
    /// ASes with the default matrix for 10 Mbit/s a link, once they have heard from each other.
    pub fn new(links: &[(usize, usize)]) -> Self {
        Self::with_allowance(links, Bandwidth::from_mbps(100))
    }

    pub fn with_allowance(links: &[(usize, usize)], allowance: Bandwidth) -> Self {
        let count = links.iter().map(|&(a, b)| a.max(b) + 1).max().unwrap();
        let keys = |number| {
            Arc::new(Keys {
                local: isd_as(number),
                asked: Mutex::default(),
                missing: Mutex::default(),
                renewed: Mutex::default(),
            })
        };
        let (keys, state) = ((0..count).map(keys).collect(), tempfile::tempdir().unwrap());
        let (nodes, log, links) = (Vec::new(), Vec::new(), links.to_vec());
        let mut world = Self { now: START, nodes, keys, log, meddle: Box::new(|_| ()), allowance, links, state };
        world.nodes =
            (0..count).map(|number| Node::new(world.site(number), Agreed::default(), Vec::new(), START)).collect();
        world.run(SECOND);
        world
    }

    /// Four ASes in a row.
    pub fn chain() -> Self {
        Self::new(&[(0, 1), (1, 2), (2, 3)])
    }

    pub fn site(&self, number: usize) -> Site {
        let mut site = Site::new(&master(isd_as(number)), Arc::clone(&self.keys[number]) as _, LIFETIME);
        let (address, allowance) = ("192.0.2.1:1".parse().unwrap(), self.allowance);
        for &(a, b) in self.links.iter().filter(|&&(a, b)| a == number || b == number) {
            let other = a + b - number;
            site.links.insert(
                towards(other),
                Link { neighbour: isd_as(other), service: address, router: address, allowance },
            );
        }
        site.matrix =
            Matrix::of_shares(&site.links.keys().map(|&link| (link, Bandwidth::from_mbps(10))).collect()).unwrap();
        site
    }

    pub fn reload(&mut self, number: usize, change: impl FnOnce(&mut Site)) {
        let mut site = self.site(number);
        change(&mut site);
        self.nodes[number].reload(site, self.now);
    }

    /// Starts a service again from its files, with the matrix that it was last given.
    pub fn restart(&mut self, number: usize) {
        let (store, mut site) = (self.store(number), self.site(number));
        site.matrix = self.nodes[number].site().matrix.clone();
        self.nodes[number] = Node::new(site, store.agreed().unwrap(), store.guarantees().unwrap(), self.now);
    }

    pub fn store(&self, number: usize) -> Store {
        Store::new(self.state.path(), isd_as(number))
    }

    pub fn deliver(&mut self, sent: &Sent) {
        if let Some(node) = self.nodes.get_mut(sent.to).filter(|_| !sent.bytes.is_empty()) {
            node.receive(towards(sent.from), &sent.bytes, self.now);
        }
    }

    pub fn step(&mut self) {
        self.now = self.now + STEP;
        let mut all = Vec::new();
        for from in 0..self.nodes.len() {
            let sent = self.nodes[from].poll(self.now).into_iter();
            all.extend(sent.map(|(link, bytes)| Sent { from, to: usize::from(link.0) - 1, bytes }));
            let news = self.nodes[from].news(self.now);
            self.store(from).save(news).unwrap();
        }
        for mut sent in all {
            (self.meddle)(&mut sent);
            self.deliver(&sent);
            self.log.push(sent);
        }
    }

    pub fn run(&mut self, time: Duration) {
        (0..time.as_millis() / STEP.as_millis()).for_each(|_| self.step());
    }

    /// What a host of the path's first AS is told now.
    pub fn ask(&mut self, ases: &[usize]) -> Answer {
        self.nodes[ases[0]].answer(&Query { token: 1, route: route(ases) }, self.now)
    }

    /// What it is told a second after it first asks.
    pub fn discover(&mut self, ases: &[usize]) -> Outcome {
        self.ask(ases);
        self.run(SECOND);
        self.ask(ases).outcome
    }

    pub fn guarantee(&mut self, ases: &[usize]) -> Option<Arc<Guarantee>> {
        let interfaces = route(ases).iter().map(|hop| (hop.ingress, hop.egress)).collect();
        self.nodes[ases[0]].guarantee(&interfaces, self.now)
    }

    pub fn counted(&self, number: usize, outcome: &str) -> u64 {
        self.nodes[number].status(self.now).messages[outcome]
    }

    /// Has every discovery on one link changed.
    pub fn on_link(&mut self, from: usize, to: usize, change: impl Fn(&mut Discovery) + 'static) {
        self.meddle = Box::new(move |sent| {
            if let Some(mut message) = sent.discovery().filter(|_| (sent.from, sent.to) == (from, to)) {
                change(&mut message);
                sent.bytes = message.encode();
            }
        });
    }

    /// A request as the first AS of a path would send it now, if it had these values.
    pub fn request(&self, ases: &[usize], values: HopValues, nanos_ago: u64) -> Sent {
        let time = self.now - Duration::from_nanos(nanos_ago);
        let mut message =
            Discovery { receiver: 1, ..Discovery::new(&route(ases), (self.now + LIFETIME).wire_secs(), time) };
        rewrite(&mut message, 0, values, 0..ases.len());
        Sent { from: ases[0], to: ases[1], bytes: message.encode() }
    }

    /// The values that each AS of a path gives now.
    pub fn values(&self, ases: &[usize]) -> Vec<HopValues> {
        ases.iter()
            .zip(route(ases))
            .map(|(&number, hop)| self.nodes[number].schedule().values(hop.ingress, hop.egress))
            .collect()
    }
}
