//! What can be wrong with text and with packets.

use crate::IsdAs;

/// Text that is not a value of the wanted type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {what}: write {hint}")]
pub struct ParseError {
    text: String,
    what: &'static str,
    hint: &'static str,
}

impl ParseError {
    /// How many characters of the offending text an error repeats.
    const QUOTED: usize = 80;

    pub(crate) fn new(text: &str, what: &'static str, hint: &'static str) -> Self {
        Self { text: text.chars().take(Self::QUOTED).collect(), what, hint }
    }
}

/// Bytes that are not a valid packet or path, or a value that has no encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The bytes end inside a field.
    #[error("the {0} is cut short")]
    Truncated(&'static str),
    /// A length field disagrees with the bytes present.
    #[error("the {0} does not match the bytes present")]
    Length(&'static str),
    /// A size does not fit the field that has to state it.
    #[error("the {0} is too long for a SCION packet")]
    TooLong(&'static str),
    /// The path type is none of [`PathType`](crate::PathType).
    #[error("path type {0} is unknown")]
    PathType(u8),
    /// A host address is not IPv4, IPv6 or a service.
    #[error("host address type {0} is unknown")]
    AddressType(u8),
    /// The path breaks a rule of its format.
    #[error("the path is malformed: {0}")]
    Path(&'static str),
    /// The upper layer is not the protocol asked for.
    #[error("the packet carries protocol {0}, not UDP")]
    NotUdp(u8),
    /// The upper layer is not SCMP.
    #[error("the packet carries protocol {0}, not SCMP")]
    NotScmp(u8),
    /// An SCMP message is of no known type and code.
    #[error("SCMP type {0} with code {1} is unknown")]
    ScmpType(u8, u8),
    /// A STUN message is not one that routers answer.
    #[error("the STUN message is refused: {0}")]
    Stun(&'static str),
    /// A notification or a schedule breaks a rule of Signet's.
    #[error("not valid for Signet: {0}")]
    Signet(&'static str),
    /// A packet or a message breaks a rule of GLWP's.
    #[error("not valid for GLWP: {0}")]
    Glwp(&'static str),
    /// The upper layer's checksum is wrong.
    #[error("the checksum is wrong")]
    Checksum,
    /// A segment was to be cut at an AS that it does not cross.
    #[error("{0} is not on the segment")]
    NotOnSegment(IsdAs),
}
