//! The hop-by-hop option that claims a guarantee, and the keys behind its authenticators.

use std::fmt;
use std::time::Duration;

use aes::Aes128Enc;
use aes::cipher::KeyInit;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::hop_bytes;
use crate::header::LINE;
use crate::keys::{aes_key, cbc_mac, encrypt, opaque_debug, stretch};
use crate::{
    AsHop, Bandwidth, Header, HeaderView, InterfaceId, IsdAs, MasterKey, Protocol, UNDERLAY_OVERHEAD, UnixTime,
    WireError,
};

const OPTION_TYPE: u8 = 254;
const MAGIC: [u8; 4] = *b"GLW1";
/// The extension's header, the option's, and its fixed fields.
const FIXED_LEN: usize = 32;
const AUTHENTICATOR_LEN: usize = 6;
const PAD_N: [u8; 2] = [1, 0];
const NEXT_HEADER_OFFSET: usize = 4;

/// How many bytes the option adds to a packet whose path has so many ASes.
pub const fn option_len(ases: usize) -> usize {
    (FIXED_LEN + ases * AUTHENTICATOR_LEN).next_multiple_of(LINE)
}

/// AID, which names a path. It displays in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub [u8; 8]);

impl AllocationId {
    /// That of the path through these ASes.
    pub fn of(route: &[AsHop]) -> Self {
        let hash = Sha256::digest(Vec::from_iter(route.iter().flat_map(hop_bytes)));
        Self(std::array::from_fn(|at| hash[at]))
    }
}

impl fmt::Display for AllocationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

/// What every AS of a path has granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The AS that holds the guarantee.
    pub source: IsdAs,
    /// Its path.
    pub id: AllocationId,
    /// Beta.
    pub kbps: u32,
    /// The Unix second at which it ends.
    pub expiry: u32,
}

impl Terms {
    /// The terms for a path whose allocation is `allocation`. The path must not be empty.
    pub fn new(route: &[AsHop], allocation: Bandwidth, expiry: u32) -> Self {
        let kbps = (allocation.bps() / 1000).try_into().unwrap_or(u32::MAX);
        Self { source: route[0].isd_as, id: AllocationId::of(route), kbps, expiry }
    }

    /// Beta as a bandwidth.
    pub const fn bandwidth(&self) -> Bandwidth {
        Bandwidth::from_kbps(self.kbps as u64)
    }

    /// When it ends.
    pub const fn ends_at(&self) -> UnixTime {
        UnixTime::from_secs(self.expiry as u64)
    }

    /// How much of its second a packet takes, whose length includes the option.
    pub fn cost(&self, packet_len: usize) -> Duration {
        let bits = (packet_len as u64 + UNDERLAY_OVERHEAD as u64) * 8;
        Duration::from_nanos((bits * 1_000_000).checked_div(self.kbps.into()).unwrap_or(u64::MAX))
    }

    fn bytes(&self) -> impl Iterator<Item = u8> + use<> {
        self.id.0.into_iter().chain(self.kbps.to_be_bytes()).chain(self.expiry.to_be_bytes())
    }
}

opaque_debug!(Secret, HopKey, Stamper);

aes_key! {
    /// K, from which an AS's service and its routers derive hop keys.
    Secret
}

impl Secret {
    /// That of the AS with this master key.
    pub fn derive(master: &MasterKey) -> Self {
        Self(stretch(master.expose(), "Derive GLWP Key"))
    }

    /// The key for crossing this AS under these terms.
    pub fn hop_key(&self, terms: &Terms, ingress: InterfaceId, egress: InterfaceId) -> HopKey {
        let interfaces = [ingress, egress].into_iter().flat_map(|interface| interface.0.to_be_bytes());
        let input = Vec::from_iter(terms.source.0.to_be_bytes().into_iter().chain(terms.bytes()).chain(interfaces));
        HopKey::from_bytes(cbc_mac(&self.0, &input))
    }
}

aes_key! {
    /// HK, with which a source proves its guarantee to one AS.
    HopKey
}

/// A guarantee with its hop keys expanded.
#[derive(Clone)]
pub struct Stamper {
    terms: Terms,
    keys: Vec<Aes128Enc>,
}

impl Stamper {
    /// `keys` has one for each AS of the path, in order.
    pub fn new(terms: Terms, keys: &[HopKey]) -> Self {
        Self { terms, keys: keys.iter().map(|key| Aes128Enc::new(key.expose().into())).collect() }
    }

    /// What it claims.
    pub const fn terms(&self) -> &Terms {
        &self.terms
    }

    /// How many bytes it adds to a packet.
    pub const fn added_len(&self) -> usize {
        option_len(self.keys.len())
    }

    /// A copy of a packet with the option after its SCION header. No two packets may get the same time.
    pub fn stamp(&self, packet: &[u8], time: UnixTime) -> Result<Vec<u8>, WireError> {
        let (view, payload) = HeaderView::parse(packet)?;
        if view.next_header == Protocol::HOP_BY_HOP {
            return Err(WireError::Glwp("the packet has a hop-by-hop header already"));
        }
        let len = u16::try_from(packet.len() + self.added_len()).map_err(|_| WireError::TooLong("payload"))?;
        let mut out = Vec::with_capacity(len.into());
        out.extend(&packet[..packet.len() - payload.len()]);
        out[NEXT_HEADER_OFFSET] = Protocol::HOP_BY_HOP.0;
        let payload_len = len - out.len() as u16;
        out[Header::PAYLOAD_LEN_OFFSET..][..2].copy_from_slice(&payload_len.to_be_bytes());

        let unpadded = FIXED_LEN + self.keys.len() * AUTHENTICATOR_LEN;
        out.extend([view.next_header.0, (self.added_len() / LINE - 1) as u8, OPTION_TYPE, (unpadded - LINE) as u8]);
        out.extend(MAGIC.into_iter().chain(self.terms.bytes()).chain(time.as_nanos().to_be_bytes()));
        let input = u128::from(time.as_nanos()) << 64 | u128::from(len) << 48;
        self.keys.iter().for_each(|key| out.extend(&encrypt(key, input)[..AUTHENTICATOR_LEN]));
        out.extend(&PAD_N[..self.added_len() - unpadded]);
        out.extend(payload);
        Ok(out)
    }
}
