//! The name of a DRKey, and its place in the hierarchy.

use std::fmt;

use fulmar_wire::drkey::{Epoch, HostKey, Level1Key, Protocol, SecretValue};
use fulmar_wire::{HostAddr, IsdAs};
use zeroize::Zeroizing;

/// Who shares a key. `src` is the AS from whose secret value it derives, and `dst` the AS that fetches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the fields are the same in every variant")]
pub enum KeyKind {
    /// The local AS's secret value.
    SecretValue,
    /// Two ASes.
    Level1 { src: IsdAs, dst: IsdAs },
    /// The AS `src` and a host in `dst`.
    AsHost { src: IsdAs, dst: IsdAs, dst_host: HostAddr },
    /// A host in `src` and the AS `dst`.
    HostAs { src: IsdAs, dst: IsdAs, src_host: HostAddr },
    /// A host in each.
    HostHost { src: IsdAs, dst: IsdAs, src_host: HostAddr, dst_host: HostAddr },
}

impl KeyKind {
    /// The source and the destination AS, which a secret value does not name.
    pub const fn ases(self) -> Option<(IsdAs, IsdAs)> {
        match self {
            Self::SecretValue => None,
            Self::Level1 { src, dst }
            | Self::AsHost { src, dst, .. }
            | Self::HostAs { src, dst, .. }
            | Self::HostHost { src, dst, .. } => Some((src, dst)),
        }
    }

    /// The host in the source AS and the one in the destination AS, where it names them.
    pub const fn hosts(self) -> (Option<HostAddr>, Option<HostAddr>) {
        match self {
            Self::SecretValue | Self::Level1 { .. } => (None, None),
            Self::AsHost { dst_host, .. } => (None, Some(dst_host)),
            Self::HostAs { src_host, .. } => (Some(src_host), None),
            Self::HostHost { src_host, dst_host, .. } => (Some(src_host), Some(dst_host)),
        }
    }

    /// The kind that names these ASes and hosts.
    pub const fn between(src: IsdAs, dst: IsdAs, src_host: Option<HostAddr>, dst_host: Option<HostAddr>) -> Self {
        match (src_host, dst_host) {
            (None, None) => Self::Level1 { src, dst },
            (None, Some(dst_host)) => Self::AsHost { src, dst, dst_host },
            (Some(src_host), None) => Self::HostAs { src, dst, src_host },
            (Some(src_host), Some(dst_host)) => Self::HostHost { src, dst, src_host, dst_host },
        }
    }
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SecretValue => f.write_str("secret value"),
            Self::Level1 { src, dst } => write!(f, "level-1 key from {src} to {dst}"),
            Self::AsHost { src, dst, dst_host } => write!(f, "AS-host key from {src} to {dst},{dst_host}"),
            Self::HostAs { src, dst, src_host } => write!(f, "host-AS key from {src},{src_host} to {dst}"),
            Self::HostHost { src, dst, src_host, dst_host } => {
                write!(f, "host-host key from {src},{src_host} to {dst},{dst_host}")
            }
        }
    }
}

/// Names one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId {
    /// What it is for.
    pub protocol: Protocol,
    /// When it holds.
    pub epoch: Epoch,
    /// Who shares it.
    pub kind: KeyKind,
}

impl KeyId {
    /// This key, given the level-1 key of its two ASes. There is none for a secret value.
    pub fn derive_from_level1(&self, level1: &Level1Key) -> Option<Key> {
        Some(match self.kind {
            KeyKind::SecretValue => return None,
            KeyKind::Level1 { .. } => level1.into(),
            KeyKind::AsHost { dst_host, .. } => (&level1.as_host(self.protocol, dst_host)).into(),
            KeyKind::HostAs { src_host, .. } => (&level1.host_as(self.protocol, src_host)).into(),
            KeyKind::HostHost { src_host, dst_host, .. } => {
                (&level1.host_host(self.protocol, src_host, dst_host)).into()
            }
        })
    }

    /// This key, given its source AS's secret value.
    pub fn derive_from_secret(&self, secret: &SecretValue) -> Key {
        self.kind
            .ases()
            .and_then(|(_, dst)| self.derive_from_level1(&secret.level1(dst)))
            .unwrap_or_else(|| secret.into())
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of protocol {} for the epoch from {}", self.kind, self.protocol.0, self.epoch.begin)
    }
}

/// A DRKey of any kind. It is wiped when dropped, and `Debug` shows only its type.
#[derive(Clone)]
pub struct Key(Zeroizing<[u8; 16]>);

impl Key {
    /// The key with these bytes.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    /// The raw key. It must not reach any output.
    pub fn expose(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

macro_rules! conversions {
    ($($typed:ident),+) => {$(
        impl From<&$typed> for Key {
            fn from(key: &$typed) -> Self {
                Self::from_bytes(*key.expose())
            }
        }

        impl From<Key> for $typed {
            fn from(key: Key) -> Self {
                Self::from_bytes(*key.expose())
            }
        }
    )+};
}

conversions!(SecretValue, Level1Key, HostKey);
