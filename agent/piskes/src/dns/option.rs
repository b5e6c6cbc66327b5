//! The EDNS(0) option, always a message's last 28 bytes, where the guard finds it without parsing:
//! `code:2 | length:2 | message's length:2 | client's AS:4 | Unix ms:6 | tag:12`.

use std::net::IpAddr;

use aes::Aes128Enc;
use cmac::{Cmac, KeyInit, Mac};
use subtle::ConstantTimeEq;

use super::message::{self, HEADER_LEN, Layout, OPT, set_word, word};

const LEN: usize = 28;
const TAG_LEN: usize = 12;
/// Code 65401, length 24.
const START: [u8; 4] = [0xff, 0x79, 0, 24];
/// The OPT record that carries the option where the message does not end in one. Its payload size, 511, counts as
/// 512 (RFC 6891, 6.2.3), and tells the other proxy to remove the whole record.
const CARRIER: [u8; 11] = [0, 0, 41, 1, 0xff, 0, 0, 0, 0, 0, LEN as u8];

/// The most that signing adds to a message.
pub(super) const MAX_GROWTH: usize = CARRIER.len() + LEN;

pub(super) type Tag = [u8; TAG_LEN];

/// What a query's tag covers in place of a query's tag.
pub(super) const NO_QUERY: Tag = [0; TAG_LEN];

/// What an option claims.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub client_as: u32,
    pub millis: u64,
}

impl Stamp {
    /// The guard applies this very test (`dns_has_option`) to choose what it leaves to the proxy.
    pub fn read(message: &[u8]) -> Option<Self> {
        let option = message.get(HEADER_LEN..)?.last_chunk::<LEN>()?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        (option[..4] == START && number(&option[4..6]) == message.len() as u64)
            .then(|| Self { client_as: number(&option[6..10]) as u32, millis: number(&option[10..16]) })
    }
}

/// One client's key for one server.
#[derive(Clone)]
pub(super) struct Authenticator(Cmac<Aes128Enc>);

impl Authenticator {
    pub fn new(key: &[u8; 16], server: IpAddr) -> Self {
        let server = match server {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        Self(Cmac::new(key.into()).chain_update(server.octets()))
    }

    fn tag(&self, query: &Tag, before_tag: &[u8]) -> Tag {
        let mac = self.0.clone().chain_update(query).chain_update(before_tag).chain_update([0; TAG_LEN]).finalize();
        let mut tag = Tag::default();
        tag.copy_from_slice(&mac.into_bytes()[..TAG_LEN]);
        tag
    }

    /// Adds the option to a message of at most [`MAX_MESSAGE_LEN`](super::MAX_MESSAGE_LEN) bytes.
    pub fn sign(&self, message: &mut Vec<u8>, layout: &Layout, stamp: Stamp, query: &Tag) -> Tag {
        match layout.last.filter(|last| last.kind == OPT && message[last.start..] != empty_carrier()) {
            Some(opt) => {
                let len = message.len() - opt.data + LEN;
                set_word(message, opt.data - 2, len as u16);
            }
            None => message::append(message, layout, &CARRIER),
        }
        let len = (message.len() + LEN) as u16;
        message.extend(START);
        message.extend(len.to_be_bytes());
        message.extend(stamp.client_as.to_be_bytes());
        message.extend(&stamp.millis.to_be_bytes()[2..]);
        let tag = self.tag(query, message);
        message.extend(tag);
        tag
    }

    /// The message's tag, if it is the right one.
    pub fn verify(&self, message: &[u8], query: &Tag) -> Option<Tag> {
        let (covered, tag) = message.split_last_chunk()?;
        bool::from(self.tag(query, covered).ct_eq(tag)).then_some(*tag)
    }
}

/// A sender's own record that looks like this would be taken for a carrier once it held the option.
fn empty_carrier() -> [u8; CARRIER.len()] {
    let mut record = CARRIER;
    record[CARRIER.len() - 1] = 0;
    record
}

/// Undoes [`Authenticator::sign`] exactly. `None` if the last bytes are not inside an OPT record.
pub(super) fn remove(message: &mut Vec<u8>) -> Option<()> {
    let opt = Layout::of(message)?.last.filter(|last| last.kind == OPT)?;
    let others = word(message, opt.data - 2)?.checked_sub(LEN as u16)?;
    if message[opt.start..opt.data] == CARRIER {
        message::cut(message, opt);
    } else {
        set_word(message, opt.data - 2, others);
        message.truncate(opt.data + usize::from(others));
    }
    Some(())
}
