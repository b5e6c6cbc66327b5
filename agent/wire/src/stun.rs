//! STUN's binding exchange (RFC 8489), by which a host behind a NAT learns its address from its router.

use std::net::{IpAddr, SocketAddr};

use crate::WireError;
use crate::reader::Reader;

const BINDING_REQUEST: u16 = 0x0001;
const BINDING_SUCCESS: u16 = 0x0101;
const COOKIE: u32 = 0x2112_a442;
const XOR_MAPPED_ADDRESS: u16 = 0x0020;
const FINGERPRINT: u16 = 0x8028;
const FINGERPRINT_MASK: u32 = 0x5354_554e;
const ATTRIBUTE_HEADER_LEN: usize = 4;
const FINGERPRINT_LEN: usize = ATTRIBUTE_HEADER_LEN + 4;

/// A binding request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindingRequest {
    /// The asker's random number, which the response repeats.
    pub transaction: [u8; 12],
}

impl BindingRequest {
    /// Parses a request. It must end in a correct fingerprint, which tells it from other traffic on the port.
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes, "STUN message");
        let (kind, len, cookie, transaction) = (reader.u16()?, reader.u16()?, reader.u32()?, reader.array()?);
        if (kind, cookie) != (BINDING_REQUEST, COOKIE) {
            return Err(WireError::Stun("it is no binding request"));
        }
        if usize::from(len) != reader.rest().len() {
            return Err(WireError::Length("STUN message length"));
        }
        let mut last = None;
        while !reader.rest().is_empty() {
            let (kind, len) = (reader.u16()?, usize::from(reader.u16()?));
            last = Some((kind, &reader.take(len.next_multiple_of(4))?[..len]));
        }
        match last {
            Some((FINGERPRINT, value)) if value == fingerprint(&bytes[..bytes.len() - FINGERPRINT_LEN]) => {
                Ok(Self { transaction })
            }
            _ => Err(WireError::Stun("it does not end in a correct fingerprint")),
        }
    }

    /// The encoding, with a fingerprint.
    pub fn to_bytes(self) -> Vec<u8> {
        let mut message = self.message(BINDING_REQUEST, FINGERPRINT, &[0; 4]);
        let value = fingerprint(&message[..message.len() - FINGERPRINT_LEN]);
        message.splice(message.len() - value.len().., value);
        message
    }

    /// The response that tells the asker that its request came from `seen`.
    pub fn response(self, seen: SocketAddr) -> Vec<u8> {
        let (family, address) = match seen.ip() {
            IpAddr::V4(ip) => (1, ip.octets().to_vec()),
            IpAddr::V6(ip) => (2, ip.octets().to_vec()),
        };
        let mask = COOKIE.to_be_bytes().into_iter().chain(self.transaction);
        let mut value = vec![0, family];
        value.extend((seen.port() ^ (COOKIE >> 16) as u16).to_be_bytes());
        value.extend(address.into_iter().zip(mask).map(|(byte, mask)| byte ^ mask));
        self.message(BINDING_SUCCESS, XOR_MAPPED_ADDRESS, &value)
    }

    /// A message of this transaction with one attribute.
    fn message(self, kind: u16, attribute: u16, value: &[u8]) -> Vec<u8> {
        let header = [kind, (ATTRIBUTE_HEADER_LEN + value.len()) as u16].map(u16::to_be_bytes);
        let attribute = [attribute, value.len() as u16].map(u16::to_be_bytes);
        [header.as_flattened(), &COOKIE.to_be_bytes(), &self.transaction, attribute.as_flattened(), value].concat()
    }
}

fn fingerprint(before: &[u8]) -> [u8; 4] {
    (crc32fast::hash(before) ^ FINGERPRINT_MASK).to_be_bytes()
}
