//! The DRKey hierarchy. Every key derives from a secret value of AS A, the side that can derive on the fly, and is
//! shared with AS B or its hosts, who fetch it. Each is wiped when dropped, and `Debug` shows only its type.

use std::fmt;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::keys::{aes_key, cbc_mac, opaque_debug, stretch};
use crate::{HostAddr, IsdAs, MasterKey, UnixTime};

const AS_AS: u8 = 0;
const AS_HOST: u8 = 1;
const HOST_AS: u8 = 2;
const HOST_HOST: u8 = 3;

/// What a key is for. Keys of different protocols are unrelated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Protocol(pub u16);

impl Protocol {
    /// The hierarchy that serves every protocol without one of its own.
    pub const GENERIC: Self = Self(0);
    /// SCMP.
    pub const SCMP: Self = Self(1);
    /// The guard's trailer.
    pub const GUARD: Self = Self(0xf001);
    /// The guard's DNS option.
    pub const DNS: Self = Self(0xf002);
    /// GLWP.
    pub const GLWP: Self = Self(0xf003);
    /// Signet's requests and receipts.
    pub const SIGNET: Self = Self(0x5347);

    /// Whether this is one of 0xF000 to 0xF0FF, to which Fulmar gives a secret value each. Upstream does not.
    pub const fn has_own_secret(self) -> bool {
        self.0 >> 8 == 0xf0
    }

    /// The protocol whose secret value and level-1 keys this one uses.
    pub const fn hierarchy(self) -> Self {
        if matches!(self, Self::SCMP) || self.has_own_secret() { self } else { Self::GENERIC }
    }
}

/// The time for which a secret value and its keys hold, in Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch {
    /// Its first second.
    pub begin: u32,
    /// The next epoch's first second.
    pub end: u32,
}

impl Epoch {
    /// The length of upstream's epochs.
    pub const LEN: Duration = Duration::from_secs(86_400);

    /// The epoch of that length in which `time` lies.
    pub const fn at(time: UnixTime) -> Self {
        let len = Self::LEN.as_secs() as u32;
        let begin = time.wire_secs() / len * len;
        Self { begin, end: begin.saturating_add(len) }
    }

    /// When it begins.
    pub const fn start(self) -> UnixTime {
        UnixTime::from_secs(self.begin as u64)
    }

    /// The epoch after it.
    pub const fn next(self) -> Self {
        Self::at(UnixTime::from_secs(self.end as u64))
    }

    /// The epoch before it.
    pub const fn previous(self) -> Self {
        Self::at(UnixTime::from_secs(self.begin.saturating_sub(1) as u64))
    }
}

opaque_debug!(SecretValue, Level1Key, HostKey);

aes_key! {
    /// SV_A, the root of one epoch's keys.
    SecretValue
}

impl SecretValue {
    /// The secret value that `protocol` uses in `epoch`. It takes a thousand hash rounds, so keep it.
    pub fn derive(master: &MasterKey, protocol: Protocol, epoch: Epoch) -> Self {
        let master = master.expose();
        let input = [
            &(master.len() as u64).to_be_bytes()[..],
            master,
            &protocol.hierarchy().0.to_be_bytes(),
            &epoch.begin.to_be_bytes(),
            &epoch.end.to_be_bytes(),
        ];
        Self(stretch(&Zeroizing::new(input.concat()), "Derive DRKey Key"))
    }

    /// K_A,B.
    pub fn level1(&self, b: IsdAs) -> Level1Key {
        Level1Key::from_bytes(cbc_mac(&self.0, &[&[AS_AS][..], &b.0.to_be_bytes()].concat()))
    }
}

aes_key! {
    /// K_A,B, which two ASes share.
    Level1Key
}

impl Level1Key {
    /// K_A,B:Hb, which AS A shares with a host in B.
    pub fn as_host(&self, protocol: Protocol, host_in_b: HostAddr) -> HostKey {
        self.level2(AS_HOST, protocol, host_in_b)
    }

    /// K_A:Ha,B, which a host in A shares with AS B.
    pub fn host_as(&self, protocol: Protocol, host_in_a: HostAddr) -> HostKey {
        self.level2(HOST_AS, protocol, host_in_a)
    }

    /// K_A:Ha,B:Hb, which two hosts share.
    pub fn host_host(&self, protocol: Protocol, host_in_a: HostAddr, host_in_b: HostAddr) -> HostKey {
        self.host_as(protocol, host_in_a).host_host(host_in_b)
    }

    /// [`Self::as_host`] from protocol 0's key, as upstream derives it even where [`Protocol::has_own_secret`].
    pub fn generic_as_host(&self, protocol: Protocol, host_in_b: HostAddr) -> HostKey {
        self.generic(AS_HOST, protocol, host_in_b)
    }

    /// [`Self::host_as`] from protocol 0's key, as upstream derives it even where [`Protocol::has_own_secret`].
    pub fn generic_host_as(&self, protocol: Protocol, host_in_a: HostAddr) -> HostKey {
        self.generic(HOST_AS, protocol, host_in_a)
    }

    fn level2(&self, kind: u8, protocol: Protocol, host: HostAddr) -> HostKey {
        match protocol.hierarchy() {
            Protocol::GENERIC => self.generic(kind, protocol, host),
            _ => derive_for_host(&self.0, vec![kind], host),
        }
    }

    fn generic(&self, kind: u8, protocol: Protocol, host: HostAddr) -> HostKey {
        derive_for_host(&self.0, [&[kind][..], &protocol.0.to_be_bytes()].concat(), host)
    }
}

aes_key! {
    /// An AS-host, host-AS or host-host key.
    HostKey
}

impl HostKey {
    /// K_A:Ha,B:Hb, if this is the host-AS key K_A:Ha,B.
    pub fn host_host(&self, host_in_b: HostAddr) -> Self {
        derive_for_host(&self.0, vec![HOST_HOST], host_in_b)
    }
}

fn derive_for_host(key: &[u8; 16], mut input: Vec<u8>, host: HostAddr) -> HostKey {
    // An IPv4 host has one key, however its address is written.
    let host = host.ip().map_or(host, |ip| ip.to_canonical().into());
    input.push(host.type_bits());
    host.write(&mut input);
    HostKey::from_bytes(cbc_mac(key, &input))
}
