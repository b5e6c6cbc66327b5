//! Lays the settings out as the programs read them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use bytemuck::Zeroable;
use fulmar_wire::drkey::Epoch;
use ipnet::IpNet;
use zeroize::Zeroize;

use super::{MAX_SERVICES, MAX_WINDOW, Rate, Roa, Rule, Service, Settings, Unsigned};
use crate::snapshot::ticks;
use crate::sys;
use crate::xdp::XdpError;

const SCOPE_BITS: u32 = 32;
/// Half of what a meter can hold.
const LONGEST_BURST: Duration = Duration::from_secs(300);

/// A key of a trie: the scope and the address as bytes, and how many of their bits count.
pub(super) type Prefix = ([u8; 20], u32);
/// The content of a trie.
pub(super) type Trie = BTreeMap<Prefix, sys::rule>;
/// The service that has a slot, or zeros.
pub(super) type SlotOwner = [u64; 3];
/// Who has each slot.
pub(super) type Slots = [SlotOwner; sys::GUARD_SLOTS as usize];

/// The configuration that the programs read. It holds secrets, and is wiped when dropped.
pub(super) struct Snapshot {
    pub raw: Box<sys::guard_config>,
    pub rules: Trie,
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.raw.secrets.iter_mut().for_each(|secret| secret.key.word.zeroize());
    }
}

impl Snapshot {
    /// `slots` has each service's slot. The generation and the hash keys are the caller's to fill in.
    pub fn new(settings: &Settings, slots: &[u8]) -> Self {
        let mut snapshot = Self { raw: bytemuck::zeroed_box(), rules: Trie::new() };
        let raw = &mut snapshot.raw;
        raw.wall_offset = settings.wall_offset.0;
        raw.window = settings.window.min(MAX_WINDOW).as_nanos() as u64;
        for (epoch, secret) in &settings.secrets {
            let epoch = epoch_number(*epoch);
            raw.secrets[(epoch % sys::GUARD_SECRETS) as usize] =
                sys::epoch_secret { key: expand(secret.expose()), epoch, valid: 1 };
        }

        // Each goes to the head of its port's list, so the longest prefix ends up first.
        let mut services: Vec<_> = settings.services.iter().zip(slots).collect();
        services.sort_by_key(|(service, _)| service.addresses.prefix_len());
        services.into_iter().for_each(|(service, &slot)| snapshot.add_service(service, slot));

        let (raw, signer) = (&mut snapshot.raw, &settings.signer);
        raw.signer_wall_offset = signer.wall_offset.0;
        raw.signer_as = signer.local_as.to_be();
        raw.has_destinations = u8::from(!signer.destinations.is_empty());
        for destination in &signer.destinations {
            let rule = sys::rule {
                id: destination.server_as.0,
                covered: destination.covered.into(),
                drop_unsignable: destination.drop_unsignable.into(),
                accept_unsigned: destination.accept_unsigned.into(),
                ..raw_rule(Rule::Admit)
            };
            let scope = sys::SCOPE_DESTINATION | u32::from(destination.port.unwrap_or(0).to_be()) << 8;
            insert(&mut snapshot.rules, scope, destination.addresses, rule);
            insert(&mut snapshot.rules, sys::SCOPE_ANY_DESTINATION, destination.addresses, raw_rule(Rule::Admit));
        }
        snapshot
    }

    fn add_service(&mut self, service: &Service, slot: u8) {
        let mut scopes = 0;
        let mut scope = |scope: u32| {
            scopes |= 1 << scope;
            scope | u32::from(slot) << 8
        };
        for &(prefix, rule) in &service.sources {
            let [high, low] = sys::address::from(prefix.network()).word;
            let id = high ^ low.rotate_left(17) ^ u64::from(prefix.prefix_len()) << 56;
            insert(&mut self.rules, scope(sys::SCOPE_SOURCE), prefix, sys::rule { id, ..raw_rule(rule) });
        }
        for &prefix in &service.exempt {
            insert(&mut self.rules, scope(sys::SCOPE_EXEMPT), prefix, raw_rule(Rule::Admit));
        }
        for &(asn, rule) in &service.ases {
            let address = (u128::from(asn) << 96).to_be_bytes();
            self.rules.insert(key(scope(sys::SCOPE_AS), address, u32::BITS), raw_rule(rule));
        }
        if service.other_ases == Rule::Block {
            self.rules.insert(key(scope(sys::SCOPE_AS), [0; 16], 0), raw_rule(Rule::Block));
        }

        let (unsigned_policy, per_prefix, in_all) = match service.unsigned {
            Unsigned::Pass => (sys::UNSIGNED_PASS, None, None),
            Unsigned::Limit { per_prefix, in_all } => (sys::UNSIGNED_LIMIT, Some(per_prefix), Some(in_all)),
            Unsigned::Drop => (sys::UNSIGNED_DROP, None, None),
        };
        let (network, bits) = mapped(service.addresses);
        let mask = u128::MAX.checked_shl(128 - bits).unwrap_or(0);
        self.raw.services[usize::from(slot)] = sys::service {
            network: sys::address { word: bytemuck::cast(network) },
            mask: sys::address { word: bytemuck::cast(mask.to_be_bytes()) },
            per_prefix: raw_rate(per_prefix),
            in_all: raw_rate(in_all),
            per_as: raw_rule(service.other_ases).rate,
            used: 1,
            next: std::mem::replace(&mut self.raw.ports[usize::from(service.port.to_be())], slot),
            ipv6: service.addresses.addr().is_ipv6().into(),
            unsigned_policy: unsigned_policy as u8,
            report_only: service.report_only.into(),
            require_covered: service.require_covered.into(),
            sign_replies: service.sign_replies.into(),
            dns: service.dns.into(),
            dns_proxy: service.dns_proxy.into(),
            scopes,
            unused: [0; 6],
        };
    }
}

/// Gives each service the slot that it had, so that its counters carry on, or else another. Updates `owners`.
pub(super) fn assign_slots(services: &[Service], owners: &mut Slots) -> Result<Vec<u8>, XdpError> {
    let wanted: Vec<SlotOwner> = services.iter().map(slot_owner).collect();
    if wanted.len() > MAX_SERVICES {
        let count = wanted.len();
        return Err(XdpError::Services(format!("{count} pairs of address and port, but it takes {MAX_SERVICES}")));
    }
    let mut slots = Vec::new();
    for (index, (owner, service)) in wanted.iter().zip(services).enumerate() {
        if wanted[..index].contains(owner) {
            return Err(XdpError::Services(format!("port {} of {} twice", service.port, service.addresses)));
        }
        // Its own, else an untouched one: a service that has just gone may still have packets in flight.
        let usable = (1..=MAX_SERVICES).filter(|&slot| owners[slot] == *owner || !wanted.contains(&owners[slot]));
        let slot = usable.min_by_key(|&slot| (owners[slot] != *owner, owners[slot] != SlotOwner::default()));
        let slot = slot.ok_or(XdpError::Missing("a free slot"))?;
        owners[slot] = *owner;
        slots.push(slot as u8);
    }
    Ok(slots)
}

fn slot_owner(service: &Service) -> SlotOwner {
    let (network, bits) = mapped(service.addresses);
    let [high, low] = bytemuck::cast(network);
    [1 << 32 | u64::from(bits) << 16 | u64::from(service.port), high, low]
}

/// Each prefix under its AS, and under zero, where the programs ask whether anybody has it.
pub(super) fn owners_trie(roas: &[Roa]) -> Trie {
    let mut trie = Trie::new();
    for roa in roas {
        for scope in [roa.asn.to_be(), 0] {
            insert(&mut trie, scope, roa.prefix, raw_rule(Rule::Admit));
        }
    }
    trie
}

/// Secret multipliers for the hashes that choose buckets and cache slots.
pub(super) fn hash_key() -> [u64; 5] {
    let hasher = RandomState::new();
    std::array::from_fn(|word| hasher.hash_one(word) | 1)
}

pub(super) fn epoch_number(epoch: Epoch) -> u32 {
    epoch.begin / sys::GUARD_EPOCH_SECONDS
}

pub(super) fn expand(key: &[u8; 16]) -> sys::aes_key {
    let (mut expanded, mut raw) = (sys::aes_key::zeroed(), sys::block { word: bytemuck::cast(*key) });
    // SAFETY: both are live and of the types that the function takes.
    unsafe { sys::fulmar_expand_key(&mut expanded, &raw) };
    raw.word.zeroize();
    expanded
}

fn mapped(prefix: IpNet) -> ([u8; 16], u32) {
    let skipped = if prefix.addr().is_ipv4() { 96 } else { 0 };
    (bytemuck::cast(sys::address::from(prefix.network()).word), skipped + u32::from(prefix.prefix_len()))
}

pub(super) fn key(scope: u32, address: [u8; 16], bits: u32) -> Prefix {
    let mut bytes = [0; 20];
    bytes[..4].copy_from_slice(&scope.to_ne_bytes());
    bytes[4..].copy_from_slice(&address);
    (bytes, SCOPE_BITS + bits)
}

fn insert(trie: &mut Trie, scope: u32, prefix: IpNet, rule: sys::rule) {
    let (address, bits) = mapped(prefix);
    trie.insert(key(scope, address, bits), rule);
    let ipv4 = Ipv4Addr::UNSPECIFIED.to_ipv6_mapped();
    if prefix.contains(&IpAddr::V6(ipv4)) {
        trie.entry(key(scope, ipv4.octets(), 96)).or_insert_with(sys::rule::zeroed);
    }
}

fn raw_rule(rule: Rule) -> sys::rule {
    let (action, rate) = match rule {
        Rule::Admit => (sys::RULE_ADMIT, None),
        Rule::Limit(rate) => (sys::RULE_ADMIT, Some(rate)),
        Rule::Block => (sys::RULE_BLOCK, None),
    };
    sys::rule { rate: raw_rate(rate), action: action as u8, ..Zeroable::zeroed() }
}

/// A meter admits while its backlog is under the burst, so that of the last packet is left out.
fn raw_rate(rate: Option<Rate>) -> sys::rate {
    let Some(rate) = rate else { return sys::rate { cost: 0, burst: 0 } };
    let cost = ticks(Duration::from_secs(1)).div_ceil(rate.per_second.max(1).into());
    let burst = cost.saturating_mul(rate.burst.saturating_sub(1).into()).min(ticks(LONGEST_BURST));
    sys::rate { cost, burst: burst + 1 }
}
