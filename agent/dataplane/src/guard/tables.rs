//! The maps of the guard and the signer, as the agent uses them.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aya::Ebpf;
use aya::maps::lpm_trie::{Key, LpmTrie};
use aya::maps::{Array, ArrayOfMaps, HashMap, MapData, MapError, PerCpuArray, PerCpuValues};
use aya_obj::generated::BPF_F_NO_PREALLOC;
use bytemuck::Zeroable;
use fulmar_wire::drkey::{Epoch, HostKey};
use fulmar_wire::{IsdAs, UnixTime};
use zeroize::Zeroize;

use super::snapshot::{self, SlotOwner, Slots, Snapshot, Trie};
use super::{Counters, Report, Roa, Settings};
use crate::sys;
use crate::tap::{self, Role, Tap};
use crate::xdp::{XdpError, take_map};

type SnapshotMap = Array<MapData, sys::guard_config>;
type TrieMap = LpmTrie<MapData, [u8; 20], sys::rule>;

/// The configuration, keys and counters of a loaded program.
pub struct Tables {
    inner: Mutex<Inner>,
    tap: Arc<Tap>,
}

struct Inner {
    settings: Settings,
    /// Each service's slot.
    slots: Vec<u8>,
    published: Option<Snapshot>,
    has_owners: bool,
    generation: u64,
    hash_key: [u64; 5],
    snapshot: ArrayOfMaps<MapData, SnapshotMap>,
    tries: ArrayOfMaps<MapData, TrieMap>,
    slot_owners: Array<MapData, SlotOwner>,
    counters: PerCpuArray<MapData, sys::guard_counters>,
    client_keys: HashMap<MapData, sys::client_key_id, sys::aes_key>,
}

impl Tables {
    pub(super) fn new(ebpf: &mut Ebpf, settings: Settings) -> Result<Self, XdpError> {
        let mut slot_owners = take_map(ebpf, "service_slots")?;
        let mut inner = Inner {
            settings: Settings::default(),
            slots: Vec::new(),
            published: None,
            has_owners: false,
            generation: 1,
            hash_key: lasting_hash_key(&mut slot_owners).map_err(XdpError::kernel("store the hash keys"))?,
            snapshot: take_map(ebpf, "guard_snapshot")?,
            tries: take_map(ebpf, "guard_tries")?,
            slot_owners,
            counters: take_map(ebpf, "guard_counters")?,
            client_keys: take_map(ebpf, "client_keys")?,
        };
        inner.publish(settings)?;
        Ok(Self { inner: Mutex::new(inner), tap: Tap::new(Role::Guard, Some(tap::Kernel::take(ebpf, Role::Guard)?)) })
    }

    /// The way to see the packets that arrive.
    pub fn tap(&self) -> &Arc<Tap> {
        &self.tap
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the settings, between two packets. Costs little if nothing has changed. On an error the old ones stay.
    pub fn update(&self, change: impl FnOnce(&mut Settings)) -> Result<(), XdpError> {
        let mut inner = self.lock();
        let mut settings = inner.settings.clone();
        change(&mut settings);
        inner.publish(settings)
    }

    /// Replaces the ROAs, and has every cached host checked again. With none, any AS may vouch for any address.
    ///
    /// A full export takes seconds to store, during which the old ones hold and other calls go through.
    pub fn set_owners(&self, roas: &[Roa]) -> Result<(), XdpError> {
        let trie = trie_map(&snapshot::owners_trie(roas)).map_err(XdpError::kernel("store the ROAs"))?;
        let mut inner = self.lock();
        inner.tries.set(sys::TRIE_OWNERS, &trie, 0).map_err(XdpError::kernel("replace the ROAs"))?;
        inner.has_owners = !roas.is_empty();
        inner.generation += 1;
        let settings = inner.settings.clone();
        inner.publish(settings)
    }

    /// The counters, summed over all CPUs.
    pub fn counters(&self) -> Result<Report, XdpError> {
        let inner = self.lock();
        let read = |slot: u32| {
            let cpus = inner.counters.get(&slot, 0).map_err(XdpError::kernel("read the counters"))?;
            let mut sum = Counters::default();
            cpus.iter().for_each(|cpu| sum.add(&Counters(*cpu)));
            Ok::<_, XdpError>(sum)
        };
        let services = inner.settings.services.iter().zip(&inner.slots);
        let services = services.map(|(service, &slot)| Ok((service.clone(), read(slot.into())?)));
        Ok(Report {
            services: services.collect::<Result<_, XdpError>>()?,
            signer: read(sys::GUARD_SIGNER)?,
            other: read(sys::GUARD_NO_SERVICE)?,
        })
    }

    /// Gives the signer a client's AS-host key for an AS.
    pub fn set_client_key(
        &self,
        client: IpAddr,
        server_as: IsdAs,
        epoch: Epoch,
        key: &HostKey,
    ) -> Result<(), XdpError> {
        let mut key = snapshot::expand(key.expose());
        let stored = self.lock().client_keys.insert(key_id(client, server_as, epoch), key, 0);
        key.word.zeroize();
        stored.map_err(XdpError::kernel("store a client's key"))
    }

    /// Takes a key away that the signer has.
    pub fn remove_client_key(&self, client: IpAddr, server_as: IsdAs, epoch: Epoch) -> Result<(), XdpError> {
        let removed = self.lock().client_keys.remove(&key_id(client, server_as, epoch));
        removed.map_err(XdpError::kernel("remove a client's key"))
    }

    /// The keys that the signer has, a predecessor's too.
    pub fn client_keys(&self) -> Vec<(IpAddr, IsdAs, Epoch)> {
        let named = |id: sys::client_key_id| {
            let start = UnixTime::from_secs(u64::from(id.epoch) * u64::from(sys::GUARD_EPOCH_SECONDS));
            (id.client.with_port(0).ip(), IsdAs(id.server_as), Epoch::at(start))
        };
        self.lock().client_keys.keys().map_while(Result::ok).map(named).collect()
    }
}

impl Inner {
    fn publish(&mut self, settings: Settings) -> Result<(), XdpError> {
        let slots = self.assign_slots(&settings)?;
        let mut new = Snapshot::new(&settings, &slots);
        let old = self.published.as_ref();
        if old.is_some_and(|old| bytemuck::bytes_of(&old.raw.secrets) != bytemuck::bytes_of(&new.raw.secrets)) {
            self.generation += 1;
        }
        (new.raw.generation, new.raw.hash_key) = (self.generation, self.hash_key);
        new.raw.has_owners = self.has_owners.into();

        let mut swap = || {
            if old.is_none_or(|old| !entries(&old.rules).eq(entries(&new.rules))) {
                self.tries.set(sys::TRIE_RULES, &trie_map(&new.rules)?, 0)?;
            }
            if old.is_none_or(|old| bytemuck::bytes_of(&*old.raw) != bytemuck::bytes_of(&*new.raw)) {
                let mut map = SnapshotMap::create(1, 0)?;
                map.set(0, new.raw.as_ref(), 0)?;
                self.snapshot.set(0, &map, 0)?;
            }
            Ok::<_, MapError>(())
        };
        swap().map_err(XdpError::kernel("configure the guard's program"))?;
        (self.settings, self.slots, self.published) = (settings, slots, Some(new));
        Ok(())
    }

    /// The slots are noted in a pinned map, so a successor finds each service's counters. A new one's start at zero.
    fn assign_slots(&mut self, settings: &Settings) -> Result<Vec<u8>, XdpError> {
        if settings.services == self.settings.services {
            return Ok(self.slots.clone());
        }
        let mut before: Slots = [SlotOwner::default(); _];
        for (owner, stored) in before.iter_mut().zip(self.slot_owners.iter()) {
            *owner = stored.map_err(XdpError::kernel("read the services' slots"))?;
        }
        let mut owners = before;
        let slots = snapshot::assign_slots(&settings.services, &mut owners)?;
        let mut hand_over = |slot: u8| -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
            self.counters.set(slot.into(), PerCpuValues::try_from(vec![sys::guard_counters::zeroed(); cpus])?, 0)?;
            Ok(self.slot_owners.set(slot.into(), owners[usize::from(slot)], 0)?)
        };
        for &slot in slots.iter().filter(|&&slot| owners[usize::from(slot)] != before[usize::from(slot)]) {
            hand_over(slot).map_err(XdpError::kernel("clear the counters"))?;
        }
        Ok(slots)
    }
}

/// The first agent's, so that a successor finds the flows and the buckets where they were.
fn lasting_hash_key(slots: &mut Array<MapData, SlotOwner>) -> Result<[u64; 5], MapError> {
    if slots.get(&sys::GUARD_SIGNER, 0)? == SlotOwner::default() {
        let [a, b, c, d, e] = snapshot::hash_key();
        slots.set(sys::GUARD_NO_SERVICE, [a, b, c], 0)?;
        slots.set(sys::GUARD_SIGNER, [d, e, 0], 0)?;
    }
    let ([a, b, c], [d, e, _]) = (slots.get(&sys::GUARD_NO_SERVICE, 0)?, slots.get(&sys::GUARD_SIGNER, 0)?);
    Ok([a, b, c, d, e])
}

fn entries(trie: &Trie) -> impl Iterator<Item = (&snapshot::Prefix, &[u8])> {
    trie.iter().map(|(prefix, rule)| (prefix, bytemuck::bytes_of(rule)))
}

fn trie_map(trie: &Trie) -> Result<TrieMap, MapError> {
    let mut map = TrieMap::create(trie.len().max(1) as u32, BPF_F_NO_PREALLOC)?;
    trie.iter().try_for_each(|(&(bytes, bits), rule)| map.insert(&Key::new(bits, bytes), rule, 0))?;
    Ok(map)
}

pub(super) fn key_id(client: IpAddr, server_as: IsdAs, epoch: Epoch) -> sys::client_key_id {
    sys::client_key_id {
        client: client.into(),
        server_as: server_as.0,
        epoch: snapshot::epoch_number(epoch),
        unused: 0,
    }
}
