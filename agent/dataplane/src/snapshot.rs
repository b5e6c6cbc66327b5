//! [`Settings`] laid out as the pipeline reads them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use bytemuck::Zeroable;
use fulmar_wire::{Bandwidth, BandwidthCode, LinkType, UnixTime};
use zeroize::Zeroize;

use crate::kernel::Vlan;
use crate::settings::{KeySet, Link, LinkId, NextHop, Settings, Shaping};
use crate::sys;

/// The most links that a router has, its internal link and siblings included.
pub const MAX_LINKS: usize = sys::NO_LINK as usize;
/// The most local hosts that XDP delivers to by itself. The agent delivers to the rest.
pub const MAX_HOSTS: usize = (sys::HOST_WAYS as usize) << sys::HOST_BUCKET_BITS;

/// The virtual queue drains at this share of the link's rate, so that the real one can catch up.
const DRAIN: f64 = 0.97;
/// How many packets a second each link may hand to the agent.
const BFD_PER_SECOND: u32 = 2000;
const ONE_HOP_PER_SECOND: u32 = 20_000;
/// How far ahead secrets are written, which is how long forwarding outlives the agent.
const SECRETS_AHEAD: Duration = Duration::from_secs(7 * 86_400);

const ETHERNET_LEN: u16 = 14;
const VLAN_LEN: u8 = 4;

/// Keys the pipeline's hashes, so that nobody outside can aim at a bucket.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A link's place in the pipeline's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(crate) u8);

impl Slot {
    /// The internal link's.
    pub const INTERNAL: Self = Self(sys::INTERNAL_LINK as u8);
    /// Counts what arrived on no link.
    pub const NONE: Self = Self(sys::NO_LINK as u8);

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// The settings have more links than the pipeline has room for.
#[derive(Debug, thiserror::Error)]
#[error("the router has {0} links, counting its internal link and each sibling, and the limit is {MAX_LINKS}")]
pub struct TooManyLinks(pub usize);

/// One configuration of the pipeline. It never changes, so no packet sees half of an update.
pub struct Snapshot {
    pub(crate) raw: Box<sys::config>,
    settings: Settings,
    slots: Vec<Slot>,
}

impl Snapshot {
    /// Lays out `settings`, with the secrets that are due around `now`, and each link in its one of `slots`.
    pub(crate) fn new(settings: Settings, slots: Vec<Slot>, now: UnixTime) -> Self {
        let mut snapshot = Self { raw: bytemuck::zeroed_box(), settings, slots };
        snapshot.raw.isd_as = snapshot.settings.isd_as.0.to_be();
        snapshot.raw.wall_offset = snapshot.settings.wall_offset.0;
        snapshot.write_policy();
        snapshot.write_keys(now);
        if let Some(keys) = &snapshot.settings.witness {
            snapshot.raw.witness.write(keys);
        }
        snapshot.write_links();
        snapshot.write_ingress();
        snapshot.write_hosts();
        snapshot
    }

    /// What it was made from.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Every link, with its slot.
    pub fn links(&self) -> impl Iterator<Item = (Slot, &Link)> {
        self.slots.iter().copied().zip(&self.settings.links)
    }

    /// The link in a slot.
    pub fn link(&self, slot: Slot) -> Option<&Link> {
        self.links().find_map(|(its, link)| (its == slot).then_some(link))
    }

    /// The slot of a link.
    pub fn slot(&self, id: LinkId) -> Option<Slot> {
        self.links().find_map(|(slot, link)| (link.id == id).then_some(slot))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&*self.raw)
    }

    fn write_policy(&mut self) {
        let (raw, policy) = (&mut *self.raw, &self.settings.policy);
        raw.freshness = policy.freshness.as_nanos() as u64;
        raw.burst = ticks(policy.burst);
        raw.priority_tos = policy.dscp << 2;
        (raw.first_port, raw.last_port) = policy.dispatched_ports.clone().into_inner();
        for (cost, code) in raw.reservation_byte_cost.iter_mut().zip(BandwidthCode::all()) {
            *cost = byte_cost(policy.encoding.decode(code));
        }
        for (queue, rate) in [
            (sys::QUEUE_BFD, BFD_PER_SECOND),
            (sys::QUEUE_ONE_HOP, ONE_HOP_PER_SECOND),
            (sys::QUEUE_REPLY, policy.replies_per_second),
        ] {
            raw.queue_cost[queue as usize] = ticks(Duration::from_secs(1) / rate.max(1));
        }
    }

    fn write_keys(&mut self, now: UnixTime) {
        let (raw, keys) = (&mut *self.raw, &self.settings.keys);
        let period = keys.current.secrets.schedule().period();
        raw.secret_period = period.map_or(0, |period| period.as_secs() as u32);
        write_key_set(&mut raw.keys[0], &keys.current, now);
        if let Some((previous, activation)) = &keys.previous {
            raw.has_previous_key = 1;
            raw.activation = *activation;
            write_key_set(&mut raw.keys[1], previous, now);
        }
        // A hop key stands for its master key, and with the period and activation that settles every cached result.
        raw.generation =
            HASHER.hash_one((raw.keys[0].hop_key.word, raw.keys[1].hop_key.word, raw.activation, period)) | 1;
    }

    fn write_links(&mut self) {
        let links = &self.settings.links;
        let internal = links.iter().find(|link| link.id == LinkId::Internal).and_then(|link| link.shaping);
        self.raw.shaped_devices.as_flattened_mut().fill(Slot::NONE.0);
        for (slot, link) in self.slots.iter().zip(links) {
            let buckets = link.shaped_devices().into_iter().map(|device| device % sys::SHAPED_BUCKETS);
            for bucket in buckets.collect::<BTreeSet<_>>() {
                // With more links than this on one device, the first ones hold the kernel back for all.
                let bucket = &mut self.raw.shaped_devices[bucket as usize];
                bucket.iter_mut().filter(|way| **way == Slot::NONE.0).take(1).for_each(|way| *way = slot.0);
            }
            let mut raw = sys::link::zeroed();
            let (kind, queue_slot, shaping) = match link.id {
                LinkId::Internal => (sys::LINK_INTERNAL, Slot::INTERNAL, internal),
                LinkId::Sibling(_) => (sys::LINK_SIBLING, Slot::INTERNAL, internal),
                LinkId::External(_) => (sys::LINK_EXTERNAL, *slot, link.shaping),
            };
            raw.tuple = sys::tuple::new(link.remote.unwrap_or((Ipv6Addr::UNSPECIFIED, 0).into()), link.local);
            (raw.kind, raw.queue_slot) = (kind as u8, queue_slot.0);
            (raw.up, raw.ipv6) = (link.up.into(), link.local.is_ipv6().into());
            // The frames of a bond's further members go through the kernel.
            let mut ports = link.ports().into_iter().filter(|port| port.active).map(|port| port.device);
            (raw.port, raw.tag) = (ports.next().unwrap_or(0), raw_tag(link.vlan()));
            self.raw.other_ports[slot.index()].iter_mut().zip(ports).for_each(|(way, port)| *way = port);
            if let Some(next_hop) = link.next_hop {
                raw.next_hop = raw_next_hop(next_hop, link.local.ip());
            }
            if let Some(shaping) = shaping {
                raw.byte_cost = byte_cost(shaping.rate.scaled(DRAIN));
                raw.allowance_byte_cost = byte_cost(Shaping::allowance(shaping.rate));
                raw.frame_overhead = shaping.overhead.saturating_add(link.vlan().map_or(0, |_| VLAN_LEN));
                raw.threshold = ticks(shaping.queue);
                raw.overhead = ETHERNET_LEN + ip_and_udp_len(link.local.ip()) + u16::from(raw.frame_overhead);
            }
            for &(interface, link_type) in &link.interfaces {
                let type_ = raw_link_type(link_type);
                self.raw.interfaces[usize::from(interface.0)] = sys::interface { link: slot.0, type_ };
                if link.id == LinkId::External(interface) {
                    (raw.interface, raw.type_) = (interface.0, type_);
                }
            }
            self.raw.links[slot.index()] = raw;
        }
    }

    /// Tries hash keys until the links collide under none. At the most links, one key in seven does.
    fn write_ingress(&mut self) {
        let mut tuples: Vec<(SocketAddr, SocketAddr, Slot)> =
            self.links().filter_map(|(slot, link)| Some((link.remote?, link.local, slot))).collect();
        // Two links with the same ends would collide under every key.
        tuples.sort_unstable();
        tuples.dedup_by_key(|&mut (remote, local, _)| (remote.ip(), remote.port(), local.ip(), local.port()));

        for attempt in 0u32..1000 {
            self.raw.hash_key = std::array::from_fn(|word| HASHER.hash_one((attempt, word)) | 1);
            self.raw.ingress.fill(Slot::INTERNAL.0);
            let placed = tuples.iter().all(|&(remote, local, slot)| {
                // SAFETY: it reads the two structs, and returns an index into `ingress`.
                let index = unsafe { sys::fulmar_ingress_index(&*self.raw, &sys::tuple::new(remote, local)) };
                std::mem::replace(&mut self.raw.ingress[index as usize], slot.0) == Slot::INTERNAL.0
            });
            if placed {
                return;
            }
        }
    }

    fn write_hosts(&mut self) {
        for (&ip, &next_hop) in &self.settings.hosts {
            let address = ip.into();
            // SAFETY: it reads the two structs, and returns an index into `hosts`.
            let bucket = unsafe { sys::fulmar_host_bucket(&*self.raw, &address) };
            if let Some(free) = self.raw.hosts[bucket as usize].iter_mut().find(|host| host.next_hop.device == 0) {
                *free = sys::host { address, next_hop: raw_next_hop(next_hop, ip) };
            }
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.raw.witness.wipe();
        self.raw.glwp.wipe();
        for keys in &mut self.raw.keys {
            keys.hop_key.word.zeroize();
            keys.secrets.iter_mut().for_each(|secret| secret.key.word.zeroize());
        }
    }
}

/// Writes the hop key, and the secrets from that of the oldest reservation that can be live to some way ahead.
fn write_key_set(raw: &mut sys::key_set, keys: &KeySet, now: UnixTime) {
    let block = |bytes: &[u8; 16]| sys::block { word: bytemuck::cast(*bytes) };
    // SAFETY: it writes one struct from the other.
    unsafe { sys::fulmar_expand_hop_key(&mut raw.hop_key, &block(keys.hop.expose())) };

    let schedule = keys.secrets.schedule();
    let first = schedule.period_number((now - schedule.max_duration()).wire_secs()).saturating_sub(1);
    let last = schedule.period_number((now + SECRETS_AHEAD).wire_secs());
    for period in (first..=last).take(raw.secrets.len()) {
        let secret = &mut raw.secrets[(period % sys::SECRET_SLOTS) as usize];
        (secret.period, secret.valid) = (period, 1);
        // SAFETY: as above.
        unsafe { sys::fulmar_expand_key(&mut secret.key, &block(keys.secrets.of_period(period).expose())) };
    }
}

pub(crate) fn ticks(time: Duration) -> u64 {
    (time.as_nanos() << sys::TICK_BITS) as u64
}

/// Rounded up, so that no meter lets more through than it should. Zero stands for no rate.
pub(crate) fn byte_cost(rate: Bandwidth) -> u64 {
    let at_one_bit_per_second = u128::from(ticks(Duration::from_secs(8))) << sys::BYTE_COST_BITS;
    if rate == Bandwidth::ZERO { 0 } else { at_one_bit_per_second.div_ceil(rate.bps().into()) as u64 }
}

fn ip_and_udp_len(ip: IpAddr) -> u16 {
    if ip.is_ipv4() { 20 + 8 } else { 40 + 8 }
}

fn raw_next_hop(next_hop: NextHop, family: IpAddr) -> sys::next_hop {
    sys::next_hop {
        device: next_hop.device,
        max_len: next_hop.mtu.saturating_sub(ip_and_udp_len(family).into()),
        macs: bytemuck::cast([next_hop.destination, next_hop.source]),
        tag: raw_tag(next_hop.vlan),
    }
}

/// The four bytes of a tag, as the pipeline reads them from a frame.
fn raw_tag(vlan: Option<Vlan>) -> u32 {
    vlan.map_or(0, |vlan| (u32::from(vlan.protocol) << 16 | u32::from(vlan.id)).to_be())
}

fn raw_link_type(link_type: LinkType) -> u8 {
    (match link_type {
        LinkType::Core => sys::TYPE_CORE,
        LinkType::Parent => sys::TYPE_PARENT,
        LinkType::Child => sys::TYPE_CHILD,
        LinkType::Peer => sys::TYPE_PEER,
    }) as u8
}
