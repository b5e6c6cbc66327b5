//! What requests, stamps and leaves cover.

use aes::Aes128Enc;
use aes::cipher::KeyInit;
use cmac::{Cmac, Mac as _};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Slot, State, Tag, time_bytes};
use crate::drkey::HostKey;
use crate::{Header, IsdAs, Path, ScionAddr, ScionSocketAddr};

const MESSAGE_PREFIX: u8 = 1;
const LEAF_PREFIX: u8 = 0;

/// A notification with its addresses and ports. With a time, it makes the bytes M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// The notifier's host.
    pub source: ScionAddr,
    /// The notifier's port.
    pub source_port: u16,
    /// The recipient's host.
    pub destination: ScionAddr,
    /// The recipient's port.
    pub destination_port: u16,
    /// The UDP payload: an event's id, then its data.
    pub notification: &'a [u8],
}

impl<'a> Message<'a> {
    /// `notification` on its way between two sockets.
    pub fn new(from: ScionSocketAddr, to: ScionSocketAddr, notification: &'a [u8]) -> Self {
        Self {
            source: from.addr(),
            source_port: from.port,
            destination: to.addr(),
            destination_port: to.port,
            notification,
        }
    }

    /// The bytes M at time `ts`.
    pub fn bytes(&self, ts: u64) -> Vec<u8> {
        let header = Header::new(self.source, self.destination, Path::Empty);
        let mut bytes = Vec::with_capacity(header.path_offset() + self.notification.len());
        bytes.extend([MESSAGE_PREFIX, header.address_types()]);
        bytes.extend(time_bytes(ts));
        bytes.extend(self.source_port.to_be_bytes());
        bytes.extend(self.destination_port.to_be_bytes());
        header.write_addresses(&mut bytes);
        bytes.extend(self.notification);
        bytes
    }

    /// The slot that asks `witness` for a stamp. `key` is the AS-host DRKey from that AS to the notifier's host, of
    /// [`Protocol::SIGNET`](crate::drkey::Protocol::SIGNET) and of the epoch that holds `ts`.
    pub fn request(&self, witness: IsdAs, key: &HostKey, ts: u64) -> Slot {
        let cmac = Cmac::<Aes128Enc>::new(key.expose().into()).chain_update(self.bytes(ts));
        Slot { witness, state: State::Request, ts, tag: cmac.finalize().into_bytes().into() }
    }

    /// Whether `slot` is a request for this message that `key` made. Judging its time is up to the caller.
    pub fn is_requested_by(&self, slot: &Slot, key: &HostKey) -> bool {
        slot.state == State::Request && bool::from(self.request(slot.witness, key, slot.ts).tag.ct_eq(&slot.tag))
    }

    /// The Merkle leaf of the stamp made at `ts` with `tag`.
    pub fn leaf(&self, ts: u64, tag: &Tag) -> [u8; 32] {
        Sha256::new().chain_update([LEAF_PREFIX]).chain_update(tag).chain_update(self.bytes(ts)).finalize().into()
    }
}
