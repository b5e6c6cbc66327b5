//! SCMP, SCION's control messages.

use crate::reader::Reader;
use crate::spao::{Signer, Spao};
use crate::{Header, InterfaceId, IsdAs, Packet, Protocol, WireError};

/// The longest packet that carries an SCMP error. Its quote is cut to fit.
pub const MAX_ERROR_LEN: usize = 1232;

const DESTINATION_UNREACHABLE: u8 = 1;
const PACKET_TOO_BIG: u8 = 2;
const PARAMETER_PROBLEM: u8 = 4;
/// The type of [`Problem::ExternalInterfaceDown`].
pub const EXTERNAL_INTERFACE_DOWN: u8 = 5;
/// The type of [`Problem::InternalConnectivityDown`].
pub const INTERNAL_CONNECTIVITY_DOWN: u8 = 6;
const ECHO_REQUEST: u8 = 128;
const ECHO_REPLY: u8 = 129;
const TRACEROUTE_REQUEST: u8 = 130;
const TRACEROUTE_REPLY: u8 = 131;

/// Why a packet was not delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// Type 1.
    DestinationUnreachable {
        /// Why. 0 is "no route".
        code: u8,
    },
    /// Type 2.
    PacketTooBig {
        /// The longest SCION packet that the next link carries.
        mtu: u16,
    },
    /// Type 4.
    Parameter {
        /// What is wrong.
        code: u8,
        /// The offset of the field at fault.
        pointer: u16,
    },
    /// Type 5: a link to another AS is down.
    ExternalInterfaceDown {
        /// The AS that reports it.
        isd_as: IsdAs,
        /// Its interface.
        interface: InterfaceId,
    },
    /// Type 6: two routers of an AS cannot reach each other.
    InternalConnectivityDown {
        /// The AS that reports it.
        isd_as: IsdAs,
        /// The interface by which the packet entered.
        ingress: InterfaceId,
        /// The one by which it should have left.
        egress: InterfaceId,
    },
}

/// An echo request or its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Echo<'a> {
    /// The port at which the asker awaits the reply.
    pub identifier: u16,
    /// The asker's number for this request.
    pub sequence: u16,
    /// What the reply repeats.
    pub data: &'a [u8],
}

/// A traceroute request or its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traceroute {
    /// The port at which the asker awaits the reply.
    pub identifier: u16,
    /// The asker's number for this request.
    pub sequence: u16,
    /// The AS that answers. Zero in a request.
    pub isd_as: IsdAs,
    /// The interface whose router alert was set. Zero in a request.
    pub interface: InterfaceId,
}

/// An SCMP message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// A problem, and the start of the packet that met it.
    Error(Problem, &'a [u8]),
    /// Type 128.
    EchoRequest(Echo<'a>),
    /// Type 129.
    EchoReply(Echo<'a>),
    /// Type 130.
    TracerouteRequest(Traceroute),
    /// Type 131.
    TracerouteReply(Traceroute),
}

impl<'a> Message<'a> {
    /// Parses an upper layer. Its checksum is not looked at; [`Packet::scmp`] does that.
    pub fn parse(upper_layer: &'a [u8]) -> Result<Self, WireError> {
        let reader = &mut Reader::new(upper_layer, "SCMP message");
        let [kind, code, _, _] = reader.array()?;
        let problem = match (kind, code) {
            (ECHO_REQUEST, 0) => return Echo::read(reader).map(Self::EchoRequest),
            (ECHO_REPLY, 0) => return Echo::read(reader).map(Self::EchoReply),
            (TRACEROUTE_REQUEST, 0) => return Traceroute::read(reader).map(Self::TracerouteRequest),
            (TRACEROUTE_REPLY, 0) => return Traceroute::read(reader).map(Self::TracerouteReply),
            (DESTINATION_UNREACHABLE, _) => reader.u32().map(|_unused| Problem::DestinationUnreachable { code })?,
            (PACKET_TOO_BIG, _) => Problem::PacketTooBig { mtu: reader.u32()? as u16 },
            (PARAMETER_PROBLEM, _) => Problem::Parameter { code, pointer: reader.u32()? as u16 },
            (EXTERNAL_INTERFACE_DOWN, _) => {
                Problem::ExternalInterfaceDown { isd_as: IsdAs(reader.u64()?), interface: read_interface(reader)? }
            }
            (INTERNAL_CONNECTIVITY_DOWN, _) => Problem::InternalConnectivityDown {
                isd_as: IsdAs(reader.u64()?),
                ingress: read_interface(reader)?,
                egress: read_interface(reader)?,
            },
            _ => return Err(WireError::ScmpType(kind, code)),
        };
        Ok(Self::Error(problem, reader.rest()))
    }

    /// Its type and code.
    pub const fn type_and_code(&self) -> [u8; 2] {
        match *self {
            Self::Error(Problem::DestinationUnreachable { code }, _) => [DESTINATION_UNREACHABLE, code],
            Self::Error(Problem::PacketTooBig { .. }, _) => [PACKET_TOO_BIG, 0],
            Self::Error(Problem::Parameter { code, .. }, _) => [PARAMETER_PROBLEM, code],
            Self::Error(Problem::ExternalInterfaceDown { .. }, _) => [EXTERNAL_INTERFACE_DOWN, 0],
            Self::Error(Problem::InternalConnectivityDown { .. }, _) => [INTERNAL_CONNECTIVITY_DOWN, 0],
            Self::EchoRequest(_) => [ECHO_REQUEST, 0],
            Self::EchoReply(_) => [ECHO_REPLY, 0],
            Self::TracerouteRequest(_) => [TRACEROUTE_REQUEST, 0],
            Self::TracerouteReply(_) => [TRACEROUTE_REPLY, 0],
        }
    }

    /// The upper layer of a packet with `header` and `extensions_len` bytes of extension headers.
    fn encode(&self, header: &Header, extensions_len: usize) -> Vec<u8> {
        let mut out = [self.type_and_code(), [0; 2]].concat();
        match self {
            Self::Error(problem, quote) => {
                problem.write(&mut out);
                let room = MAX_ERROR_LEN.saturating_sub(header.encoded_len() + extensions_len + out.len());
                out.extend(&quote[..quote.len().min(room)]);
            }
            Self::EchoRequest(echo) | Self::EchoReply(echo) => echo.write(&mut out),
            Self::TracerouteRequest(traceroute) | Self::TracerouteReply(traceroute) => traceroute.write(&mut out),
        }
        let checksum = header.checksum(Protocol::SCMP, &out);
        out[2..4].copy_from_slice(&checksum.to_be_bytes());
        out
    }
}

impl Problem {
    fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::DestinationUnreachable { .. } => out.extend([0; 4]),
            Self::PacketTooBig { mtu: number } | Self::Parameter { pointer: number, .. } => {
                out.extend(u32::from(number).to_be_bytes());
            }
            Self::ExternalInterfaceDown { isd_as, interface } => write_place(out, isd_as, &[interface]),
            Self::InternalConnectivityDown { isd_as, ingress, egress } => write_place(out, isd_as, &[ingress, egress]),
        }
    }
}

impl<'a> Echo<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, WireError> {
        Ok(Self { identifier: reader.u16()?, sequence: reader.u16()?, data: reader.rest() })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.identifier, self.sequence].map(u16::to_be_bytes).as_flattened());
        out.extend(self.data);
    }
}

impl Traceroute {
    fn read(reader: &mut Reader<'_>) -> Result<Self, WireError> {
        let (identifier, sequence) = (reader.u16()?, reader.u16()?);
        Ok(Self { identifier, sequence, isd_as: IsdAs(reader.u64()?), interface: read_interface(reader)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.identifier, self.sequence].map(u16::to_be_bytes).as_flattened());
        write_place(out, self.isd_as, &[self.interface]);
    }
}

/// SCMP gives an interface 64 bits, of which hop fields have 16.
fn read_interface(reader: &mut Reader<'_>) -> Result<InterfaceId, WireError> {
    reader.u64()?.try_into().map(InterfaceId).map_err(|_| WireError::TooLong("interface id"))
}

fn write_place(out: &mut Vec<u8>, isd_as: IsdAs, interfaces: &[InterfaceId]) {
    out.extend(isd_as.0.to_be_bytes());
    out.extend(interfaces.iter().flat_map(|interface| u64::from(interface.0).to_be_bytes()));
}

impl Header {
    /// An SCMP packet with a correct checksum, and with an authenticator option if there is a `signer`.
    pub fn build_scmp(&self, message: &Message<'_>, signer: Option<&Signer>) -> Result<Vec<u8>, WireError> {
        match signer {
            Some(signer) => signer.build(self, Protocol::SCMP, &message.encode(self, Spao::EXTENSION_LEN)),
            None => self.build(Protocol::SCMP, &message.encode(self, 0)),
        }
    }
}

impl<'a> Packet<'a> {
    /// The upper layer as an SCMP message, with its checksum verified.
    pub fn scmp(&self) -> Result<Message<'a>, WireError> {
        if self.protocol != Protocol::SCMP {
            return Err(WireError::NotScmp(self.protocol.0));
        }
        let message = Message::parse(self.upper_layer)?;
        if self.checksum_is_valid() { Ok(message) } else { Err(WireError::Checksum) }
    }

    /// Whether an SCMP error may answer this packet: it is none itself, of a known type or not.
    pub fn may_earn_error(&self) -> bool {
        self.protocol != Protocol::SCMP || matches!(self.upper_layer, [ECHO_REQUEST..=u8::MAX, _, _, _, ..])
    }

    /// The port that sent this packet, and so awaits the errors that quote it.
    pub fn sender_port(&self) -> Option<u16> {
        let port = match (self.protocol, self.upper_layer) {
            (Protocol::UDP | Protocol::TCP, &[high, low, ..])
            | (Protocol::SCMP, &[ECHO_REQUEST | TRACEROUTE_REQUEST, _, _, _, high, low, ..]) => [high, low],
            _ => return None,
        };
        Some(u16::from_be_bytes(port)).filter(|&port| port != 0)
    }
}
