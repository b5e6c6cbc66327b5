//! Upstream's DRKey messages (`proto/control_plane/v1/drkey.proto`), which its daemon's API repeats.
//!
//! A field has the same number in every request that has it, and all responses are alike, so two types serve every
//! method.

use std::fmt;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, Protocol};
use fulmar_wire::{HostAddr, IsdAs, UnixTime};
use prost_types::Timestamp;
use zeroize::Zeroize;

/// The most bytes of a message.
pub const MESSAGE_LIMIT: usize = 1024;

/// The protocols that people may write by name.
pub const PROTOCOL_NAMES: [(&str, Protocol); 5] = [
    ("generic", Protocol::GENERIC),
    ("scmp", Protocol::SCMP),
    ("guard", Protocol::GUARD),
    ("dns", Protocol::DNS),
    ("glwp", Protocol::GLWP),
];

/// The protocol with this name, or this number in decimal or after `0x`.
pub fn parse_protocol(text: &str) -> Option<Protocol> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u16::from_str_radix(digits, 16));
    let named = PROTOCOL_NAMES.into_iter().find_map(|(name, protocol)| (name == text).then_some(protocol));
    named.or(number.ok().map(Protocol))
}

/// A method of the two services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A level-1 key for the AS that the caller's certificate names. The only method between ASes.
    Level1,
    /// A level-1 key for a service of the local AS.
    IntraLevel1,
    /// An AS-host key.
    AsHost,
    /// A host-AS key.
    HostAs,
    /// A host-host key.
    HostHost,
    /// A secret value.
    SecretValue,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 6] =
        [Self::Level1, Self::IntraLevel1, Self::AsHost, Self::HostAs, Self::HostHost, Self::SecretValue];

    /// The method by which a host asks its own AS for a key of this kind.
    pub const fn of(kind: KeyKind) -> Self {
        match kind {
            KeyKind::SecretValue => Self::SecretValue,
            KeyKind::Level1 { .. } => Self::IntraLevel1,
            KeyKind::AsHost { .. } => Self::AsHost,
            KeyKind::HostAs { .. } => Self::HostAs,
            KeyKind::HostHost { .. } => Self::HostHost,
        }
    }

    /// Its path at a key server or a control service.
    pub const fn path(self) -> &'static str {
        match self {
            Self::Level1 => "/proto.control_plane.v1.DRKeyInterService/DRKeyLevel1",
            Self::IntraLevel1 => "/proto.control_plane.v1.DRKeyIntraService/DRKeyIntraLevel1",
            Self::AsHost => "/proto.control_plane.v1.DRKeyIntraService/DRKeyASHost",
            Self::HostAs => "/proto.control_plane.v1.DRKeyIntraService/DRKeyHostAS",
            Self::HostHost => "/proto.control_plane.v1.DRKeyIntraService/DRKeyHostHost",
            Self::SecretValue => "/proto.control_plane.v1.DRKeyIntraService/DRKeySecretValue",
        }
    }

    /// Its path at upstream's daemon, which gives only keys of hosts.
    pub const fn daemon_path(self) -> Option<&'static str> {
        match self {
            Self::AsHost => Some("/proto.daemon.v1.DaemonService/DRKeyASHost"),
            Self::HostAs => Some("/proto.daemon.v1.DaemonService/DRKeyHostAS"),
            Self::HostHost => Some("/proto.daemon.v1.DaemonService/DRKeyHostHost"),
            Self::Level1 | Self::IntraLevel1 | Self::SecretValue => None,
        }
    }
}

/// The request of any method.
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeyRequest {
    /// A time in the epoch.
    #[prost(message, optional, tag = "1")]
    pub val_time: Option<Timestamp>,
    /// The protocol.
    #[prost(int32, tag = "2")]
    pub protocol_id: i32,
    /// The AS that derives the key.
    #[prost(uint64, tag = "3")]
    pub src_ia: u64,
    /// The AS that fetches it.
    #[prost(uint64, tag = "4")]
    pub dst_ia: u64,
    /// The first host: `dst_host` of an AS-host request, and `src_host` of a host-AS or host-host one.
    #[prost(string, tag = "5")]
    pub host: String,
    /// `dst_host` of a host-host request.
    #[prost(string, tag = "6")]
    pub second_host: String,
}

impl KeyRequest {
    /// The request that names no AS or host: for a secret value, or for a level-1 key from another AS.
    pub fn bare(protocol: Protocol, epoch: Epoch) -> Self {
        Self { val_time: Some(timestamp(epoch.begin)), protocol_id: protocol.0.into(), ..Self::default() }
    }

    /// The protocol, if it is in range.
    pub fn protocol(&self) -> Option<Protocol> {
        self.protocol_id.try_into().ok().map(Protocol)
    }

    /// The epoch, if there is a time and it is in range.
    pub fn epoch(&self) -> Option<Epoch> {
        seconds(self.val_time).map(|seconds| Epoch::at(UnixTime::from_secs(seconds.into())))
    }
}

impl From<&KeyId> for KeyRequest {
    fn from(id: &KeyId) -> Self {
        let (IsdAs(src_ia), IsdAs(dst_ia)) = id.kind.ases().unwrap_or_default();
        let mut hosts = <[Option<HostAddr>; 2]>::from(id.kind.hosts()).into_iter().flatten();
        let mut next = || hosts.next().map(|host| host.to_string()).unwrap_or_default();
        Self { src_ia, dst_ia, host: next(), second_host: next(), ..Self::bare(id.protocol, id.epoch) }
    }
}

/// The response of any method.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct KeyResponse {
    /// The epoch's first second.
    #[prost(message, optional, tag = "1")]
    pub epoch_begin: Option<Timestamp>,
    /// The next epoch's first second.
    #[prost(message, optional, tag = "2")]
    pub epoch_end: Option<Timestamp>,
    /// The key.
    #[prost(bytes = "vec", tag = "3")]
    pub key: Vec<u8>,
}

impl KeyResponse {
    /// The response that gives `key`.
    pub fn new(epoch: Epoch, key: &Key) -> Self {
        let [epoch_begin, epoch_end] = [epoch.begin, epoch.end].map(|second| Some(timestamp(second)));
        Self { epoch_begin, epoch_end, key: key.expose().to_vec() }
    }

    /// The key, if it has 16 bytes and is of exactly this epoch.
    pub fn key_of(&self, epoch: Epoch) -> Option<Key> {
        let matches = [self.epoch_begin, self.epoch_end].map(seconds) == [Some(epoch.begin), Some(epoch.end)];
        self.key.as_slice().try_into().ok().filter(|_| matches).map(Key::from_bytes)
    }
}

impl fmt::Debug for KeyResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyResponse").field("epoch_begin", &self.epoch_begin).finish_non_exhaustive()
    }
}

impl Drop for KeyResponse {
    fn drop(&mut self) {
        self.key.zeroize();
    }
}

fn timestamp(seconds: u32) -> Timestamp {
    Timestamp { seconds: seconds.into(), nanos: 0 }
}

fn seconds(time: Option<Timestamp>) -> Option<u32> {
    time?.seconds.try_into().ok()
}
