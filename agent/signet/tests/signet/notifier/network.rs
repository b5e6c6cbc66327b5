//! Five ASes, of which two are witnesses that behave as a test says.

use std::net::SocketAddr;
use std::sync::LazyLock;

use fulmar_endhost::Path;
use fulmar_endhost::source::{PathSource, SourceError};
use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, KeySource, KeyUnavailable, Master, Protocol, SourceStatus};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::signet::{KeyChain, Notification, Receipt, Schedule};
use fulmar_wire::{
    ForwardingPath, Header, HopKey, InterfaceId, IsdAs, MasterKey, Packet, ScionAddr, Segment, UnixTime,
};

pub const HOME: IsdAs = IsdAs(1);
pub const WITNESSES: [IsdAs; 2] = [IsdAs(2), IsdAs(3)];
pub const FAR: IsdAs = IsdAs(4);
pub const BYSTANDER: IsdAs = IsdAs(5);

/// The start of a chain.
pub const START: u64 = 1_800_000_000_000;
pub const INTERVAL: u64 = 10_000;
pub const DELAY: u64 = 2000;

pub fn schedule() -> Schedule {
    Schedule::new(INTERVAL, DELAY, 200).unwrap()
}

pub fn master(isd_as: IsdAs) -> MasterKey {
    MasterKey::new([isd_as.0 as u8; 16])
}

pub fn chain(isd_as: IsdAs) -> &'static KeyChain {
    static CHAINS: LazyLock<[KeyChain; 2]> =
        LazyLock::new(|| WITNESSES.map(|it| KeyChain::derive(&master(it), schedule(), schedule().key_at(START).chain)));
    &CHAINS[usize::from(isd_as == WITNESSES[1])]
}

/// From [`HOME`] through `transit` to [`FAR`]. Interface `n` leads to AS `n`.
pub fn path(transit: &[IsdAs], router: SocketAddr) -> Path {
    let ases = [&[HOME], transit, &[FAR]].concat();
    let towards = |at: usize| InterfaceId(ases.get(at).map_or(0, |isd_as| isd_as.0 as u16));
    let segment = ases.iter().enumerate().fold(Segment::new((START / 1000) as u32, 7), |segment, (at, &isd_as)| {
        segment.extend(isd_as, &HopKey::from_bytes([7; 16]), towards(at.wrapping_sub(1)), towards(at + 1))
    });
    Path::new(ForwardingPath::combine([segment.down()]).unwrap(), &ases, router, 1400).unwrap()
}

/// No path crosses both witnesses, and the best crosses neither.
pub struct Paths(pub SocketAddr);

impl PathSource for Paths {
    fn paths(&mut self, to: IsdAs, _: UnixTime) -> Result<Vec<Path>, SourceError> {
        let transit = [BYSTANDER, WITNESSES[0], WITNESSES[1]].into_iter().filter(|_| to == FAR);
        Ok(transit.map(|via| path(&[via], self.0)).collect())
    }
}

#[derive(Debug)]
pub struct Keys;

impl KeySource for Keys {
    fn local_as(&self) -> IsdAs {
        HOME
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        static MASTERS: LazyLock<[Master; 6]> =
            LazyLock::new(|| [0, 1, 2, 3, 4, 5].map(IsdAs).map(|owner| Master::new(owner, master(owner))));
        MASTERS[id.kind.ases().unwrap().0.0 as usize].get(id)
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Honest,
    Silent,
    /// Authentic receipts for stamps that are wrong.
    Lying,
    /// Receipts under another AS's key.
    Impersonated,
    /// Right stamps, dated this far from now.
    Skewed(i64),
}

/// The receipts that a packet draws.
pub fn receipts(bytes: &[u8], now: u64, conduct: [Conduct; 2]) -> Vec<Vec<u8>> {
    let packet = Packet::parse(bytes).unwrap();
    let Notification { slots, message } = Notification::parse(&packet).unwrap();
    let (time, host) = (UnixTime::from_millis(now), message.source);
    let drkey = |src| {
        let kind = KeyKind::AsHost { src, dst: host.isd_as, dst_host: host.host };
        HostKey::from(Keys.get(&KeyId { protocol: Protocol::SIGNET, epoch: Epoch::at(time), kind }).unwrap())
    };
    let mut receipts = Vec::new();
    for slot in slots {
        assert!(message.is_requested_by(&slot, &drkey(slot.witness)));
        let conduct = conduct[WITNESSES.iter().position(|&it| it == slot.witness).unwrap()];
        let ts = if let Conduct::Skewed(by) = conduct { now.strict_add_signed(by) } else { now };
        let mut tag = chain(slot.witness).key(schedule().key_at(ts).index).unwrap().stamp_key().tag(&message, ts);
        tag[0] ^= u8::from(conduct == Conduct::Lying);
        let key = drkey(if conduct == Conduct::Impersonated { BYSTANDER } else { slot.witness });
        let header = Header::new(ScionAddr::new(slot.witness, host.host), host, fulmar_wire::Path::Empty);
        let ports = (message.destination_port, message.source_port);
        let receipt = Receipt { request: slot.tag, ts, tag }.build(&header, ports, key, time).unwrap();
        receipts.extend((conduct != Conduct::Silent).then_some(receipt));
    }
    receipts
}
