//! The native build of the verifying half.

use std::collections::HashMap;
use std::ffi::c_void;
use std::net::IpAddr;
use std::ptr;
use std::time::Duration;

use fulmar_wire::IsdAs;
use fulmar_wire::drkey::{Epoch, HostKey};

use super::snapshot::{self, SlotOwner, Snapshot, Trie};
use super::tables::key_id;
use super::{Capacity, Counters, Reason, Roa, Settings};
use crate::sys;
use crate::xdp::XdpError;

/// What becomes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing more.
    Drop,
    /// It goes on to its receiver.
    Pass,
    /// It has become a reply, and goes back.
    Answer,
}

impl Action {
    fn from_raw(action: sys::guard_action) -> Self {
        match action {
            sys::GUARD_DELIVER => Self::Pass,
            sys::GUARD_ANSWER => Self::Answer,
            _ => Self::Drop,
        }
    }
}

/// One thread's guard, with tables of its own.
pub struct Native {
    snapshot: Snapshot,
    maps: Maps,
    meters: Box<sys::guard_meters>,
    counters: Box<[sys::guard_counters]>,
    caches: Box<sys::guard_caches>,
    replays: Box<[u64]>,
    replay_mask: u32,
    flows: Box<[sys::flow_set]>,
    vector_aes: bool,
}

struct Maps {
    tries: [Trie; sys::TRIE_COUNT as usize],
    client_keys: HashMap<[u64; 4], sys::aes_key>,
}

impl Native {
    /// A guard with these settings and ROAs.
    pub fn new(capacity: Capacity, settings: &Settings, roas: &[Roa]) -> Result<Self, XdpError> {
        let slots = snapshot::assign_slots(&settings.services, &mut [SlotOwner::default(); _])?;
        let mut snapshot = Snapshot::new(settings, &slots);
        (snapshot.raw.generation, snapshot.raw.hash_key) = (1, snapshot::hash_key());
        snapshot.raw.has_owners = u8::from(!roas.is_empty());
        let mut caches: Box<sys::guard_caches> = bytemuck::zeroed_box();
        // SAFETY: it only asks the CPU.
        caches.scratch.hardware_aes = unsafe { sys::fulmar_hardware_aes() }.into();
        let tries = [std::mem::take(&mut snapshot.rules), snapshot::owners_trie(roas)];
        Ok(Self {
            snapshot,
            maps: Maps { tries, client_keys: HashMap::new() },
            meters: bytemuck::zeroed_box(),
            counters: bytemuck::zeroed_slice_box(sys::GUARD_SLOTS as usize),
            caches,
            replays: bytemuck::zeroed_slice_box(capacity.replay_cells() as usize),
            replay_mask: capacity.replay_words() - 1,
            flows: bytemuck::zeroed_slice_box(capacity.flow_sets() as usize),
            // SAFETY: it only asks the CPU.
            vector_aes: unsafe { sys::fulmar_vector_aes() },
        })
    }

    /// Gives the signer's half a client's AS-host key for an AS.
    pub fn set_client_key(&mut self, client: IpAddr, server_as: IsdAs, epoch: Epoch, key: &HostKey) {
        self.maps.client_keys.insert(bytemuck::cast(key_id(client, server_as, epoch)), snapshot::expand(key.expose()));
    }

    /// Processes an Ethernet frame in place, at the monotonic time `now`. Returns what is left of it too.
    #[inline]
    pub fn process<'a>(&mut self, now: Duration, frame: &'a mut [u8]) -> (Action, &'a [u8]) {
        let mut env = self.env(now, frame);
        // SAFETY: `env` points to live tables of the sizes that the header states, and the guard stays inside the
        // frame, as the kernel's verifier proves of the same source.
        let action = Action::from_raw(unsafe { sys::fulmar_guard_frame(&mut env) });
        (action, &frame[..env.len as usize])
    }

    /// As [`Self::process`] for each frame in turn, but faster. Gives `each` what became of them, in order.
    pub fn process_burst(
        &mut self,
        now: Duration,
        frames: &mut [impl AsMut<[u8]>],
        mut each: impl FnMut(Action, Option<Reason>, &[u8]),
    ) {
        const BURST: usize = sys::GUARD_BURST as usize;
        let mut env = self.env(now, &mut []);
        for part in frames.chunks_mut(BURST) {
            let mut burst = [sys::guard_burst_frame { data: ptr::null_mut(), len: 0, action: 0, reason: 0 }; BURST];
            let burst = &mut burst[..part.len()];
            for (raw, frame) in burst.iter_mut().zip(part) {
                let frame = frame.as_mut();
                (raw.data, raw.len) = (frame.as_mut_ptr(), frame.len().min(u16::MAX.into()) as u32);
            }
            // SAFETY: as in `process`.
            unsafe { sys::fulmar_guard_burst(&mut env, burst.as_mut_ptr(), burst.len() as u32) };
            for raw in burst {
                // SAFETY: the frame is still borrowed, and the guard only ever shortens it.
                let frame = unsafe { std::slice::from_raw_parts(raw.data, raw.len as usize) };
                each(Action::from_raw(raw.action.into()), (raw.reason != 0).then_some(Reason(raw.reason)), frame);
            }
        }
    }

    fn env(&mut self, now: Duration, frame: &mut [u8]) -> sys::guard_env {
        sys::guard_env {
            config: &*self.snapshot.raw,
            meters: &mut *self.meters,
            counters: self.counters.as_mut_ptr(),
            caches: &mut *self.caches,
            replays: self.replays.as_mut_ptr(),
            maps: ptr::from_mut(&mut self.maps).cast(),
            longest_match: Some(longest_match),
            client_key: Some(client_key),
            now: now.as_nanos() as u64,
            data: frame.as_mut_ptr(),
            len: frame.len().min(u16::MAX.into()) as u32,
            replay_mask: self.replay_mask,
            flows: self.flows.as_mut_ptr(),
            flow_sets: self.flows.len() as u32,
            vector_aes: self.vector_aes,
            head_mac: ptr::null(),
        }
    }

    /// Why the last frame ended as it did, unless it was neither a service's nor a destination's.
    pub fn reason(&self) -> Option<Reason> {
        Some(Reason(self.caches.scratch.reason)).filter(|reason| reason.0 != 0)
    }

    /// The counters of all services and the signer together.
    pub fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.counters.iter().for_each(|slot| sum.add(&Counters(*slot)));
        sum
    }
}

unsafe extern "C" fn longest_match(maps: *mut c_void, trie: u32, key: *const sys::trie_key) -> *const sys::rule {
    // SAFETY: the guard hands back the pointer that `process` gave it, and a key on its stack.
    let (maps, key) = unsafe { (&*maps.cast::<Maps>(), &*key) };
    let address = u128::from_be_bytes(bytemuck::cast(key.address.word));
    let found = (0..=u128::BITS).rev().find_map(|bits| {
        let network = address & u128::MAX.checked_shl(u128::BITS - bits).unwrap_or(0);
        maps.tries[trie as usize].get(&snapshot::key(key.scope, network.to_be_bytes(), bits))
    });
    found.map_or(ptr::null(), ptr::from_ref)
}

unsafe extern "C" fn client_key(maps: *mut c_void, id: *const sys::client_key_id) -> *const sys::aes_key {
    // SAFETY: as in `longest_match`.
    let (maps, id) = unsafe { (&*maps.cast::<Maps>(), *id) };
    maps.client_keys.get(&bytemuck::cast::<_, [u64; 4]>(id)).map_or(ptr::null(), ptr::from_ref)
}
