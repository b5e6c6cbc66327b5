//! BTP frames without their request id, and as much of the ILP packets in them as picks a service.

use bytes::Bytes;
use fulmar_wire::UnixTime;

const RESPONSE: u8 = 1;
const ERROR: u8 = 2;
const MESSAGE: u8 = 6;
const PREPARE: u8 = 12;
const FULFILL: u8 = 13;
const REJECT: u8 = 14;

/// A BTP frame's type, and then its body with the length before it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet(pub Bytes);

/// Splits off what OER's length prefix covers.
fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let (digits, rest) =
        rest.split_at_checked(usize::from(first.saturating_sub(0x80))).filter(|(digits, _)| digits.len() <= 4)?;
    rest.split_at_checked(if first < 0x80 {
        first.into()
    } else {
        digits.iter().fold(0, |len, &digit| len << 8 | usize::from(digit))
    })
}

fn prefixed(bytes: &[u8]) -> Vec<u8> {
    let digits = Vec::from_iter(bytes.len().to_be_bytes().into_iter().skip_while(|&digit| digit == 0));
    let prefix =
        if bytes.len() < 0x80 { vec![bytes.len() as u8] } else { [vec![0x80 + digits.len() as u8], digits].concat() };
    [&prefix, bytes].concat()
}

impl Packet {
    /// Reads a frame as a WebSocket carries it, and gives its request id too.
    pub fn from_btp(frame: &[u8]) -> Option<(u32, Self)> {
        let ([kind, id @ ..], body) = frame.split_first_chunk::<5>()?;
        split(body).map(|_| (u32::from_be_bytes(*id), Self([&[*kind], body].concat().into())))
    }

    /// The frame with this request id.
    pub fn to_btp(&self, id: u32) -> Vec<u8> {
        let (kind, body) = self.0.split_at(self.0.len().min(1));
        [kind, &id.to_be_bytes(), body].concat()
    }

    fn new(kind: u8, body: &[u8]) -> Self {
        Self([vec![kind], prefixed(body)].concat().into())
    }

    fn with_ilp(kind: u8, ilp: &[u8]) -> Self {
        Self::new(kind, &[&b"\x01\x01\x03ilp\x00"[..], &prefixed(ilp)].concat())
    }

    /// A request with an ILP packet.
    pub fn request(ilp: &[u8]) -> Self {
        Self::with_ilp(MESSAGE, ilp)
    }

    /// A reply with one.
    pub fn reply(ilp: &[u8]) -> Self {
        Self::with_ilp(RESPONSE, ilp)
    }

    /// A reply with nothing.
    pub fn empty_reply() -> Self {
        Self::new(RESPONSE, &[1, 0])
    }

    /// BTP's own error.
    pub fn error(code: &[u8; 3], name: &str, now: UnixTime) -> Self {
        let digits =
            format!("{}", humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + now.since(UnixTime::default())));
        let time = digits.replace(['-', ':', 'T'], "");
        Self::new(ERROR, &[code, &prefixed(name.as_bytes())[..], &prefixed(time.as_bytes()), &[0, 1, 0]].concat())
    }

    /// The answer to this request if no connector has seen it: T01, on which a sender tries again.
    pub fn unreachable(&self, why: &str, now: UnixTime) -> Self {
        if self.prepare().is_none() {
            return Self::error(b"T00", "UnreachableError", now);
        }
        let reject = [b"T01", &prefixed(b"peer.overlay")[..], &prefixed(why.as_bytes()), &[0]].concat();
        Self::reply(&[vec![REJECT], prefixed(&reject)].concat())
    }

    /// The same reply without the message, if it has a Reject. Every valid Reject then fits the overlay.
    pub fn without_message(&self) -> Option<Self> {
        let (body, _) = split(self.protocol("ilp")?.strip_prefix(&[REJECT])?)?;
        let (code, rest) = body.split_at_checked(3)?;
        let (triggered_by, rest) = split(rest)?;
        let (_message, data) = split(rest)?;
        let reject = [code, &prefixed(triggered_by)[..], &[0], data].concat();
        Some(Self::reply(&[vec![REJECT], prefixed(&reject)].concat()))
    }

    /// Whether it answers a request.
    pub fn is_reply(&self) -> bool {
        matches!(self.0.first(), Some(&(RESPONSE | ERROR)))
    }

    /// The data of a sub-protocol, in a Message or a Response.
    pub fn protocol(&self, name: &str) -> Option<&[u8]> {
        let body = self.0.strip_prefix(&[MESSAGE]).or(self.0.strip_prefix(&[RESPONSE]))?;
        let (_count, mut rest) = split(split(body)?.0)?;
        loop {
            let (found, after) = split(rest)?;
            let (data, after) = split(after.get(1..)?)?;
            if found == name.as_bytes() {
                return Some(data);
            }
            rest = after;
        }
    }

    /// The expiry and the destination, if it has a Prepare.
    fn prepare(&self) -> Option<(UnixTime, &[u8])> {
        let (body, _) = split(self.protocol("ilp")?.strip_prefix(&[PREPARE])?)?;
        let digits = str::from_utf8(body.get(8..25)?).ok().filter(|digits| digits.is_ascii())?;
        let parts = [0..4, 4..6, 6..8, 8..10, 10..12, 12..14, 14..17].map(|part| &digits[part]);
        let text =
            String::from_iter(parts.into_iter().zip(["-", "-", "T", ":", ":", ".", "Z"]).flat_map(<[_; 2]>::from));
        Some((humantime::parse_rfc3339(&text).ok()?.into(), split(body.get(57..)?)?.0))
    }

    /// When it expires, if it is a payment's Prepare. Routing and configuration go to `peer.` addresses.
    pub fn payment_expiry(&self) -> Option<UnixTime> {
        self.prepare().filter(|(_, destination)| !destination.starts_with(b"peer.")).map(|(expiry, _)| expiry)
    }

    /// A Fulfill that is late costs a connector money, and a Prepare that is late costs nothing.
    pub fn priority(&self) -> u8 {
        match self.protocol("ilp").and_then(<[u8]>::first) {
            Some(&FULFILL) => 10,
            _ if self.is_reply() => 8,
            _ => 5,
        }
    }
}
