//! Arguments for module `registry`: good ones, wrong ones, damaged ones and used ones.

use fulmar_chain::Address;
use fulmar_chain::hummingbird::registration::{Identity, MAX_ROOTS};
use fulmar_chain::hummingbird::x509::MAX_CERTIFICATE;
use fulmar_keys::pki::{ALWAYS, Authority, Credentials, Validity};
use fulmar_wire::{IsdAs, UnixTime};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// The three byte strings that `register` and `renew` take.
#[derive(Clone)]
pub struct Shown {
    pub as_cert: Vec<u8>,
    pub ca_cert: Vec<u8>,
    pub proof: Vec<u8>,
}

/// Who registers which AS, and the state of the chain.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub isd_as: IsdAs,
    pub registry: Address,
    pub sender: Address,
    /// The member's count, or 0.
    pub registrations: u64,
    /// In Unix seconds.
    pub now: u64,
}

/// Remembers what was shown, to show it again.
#[derive(Default)]
pub struct Certificates {
    used: Vec<Shown>,
}

impl Certificates {
    /// What the registry accepts once it has [`true_roots`]: a chain that begins now and lasts `lifetime` seconds.
    pub fn good(&mut self, occasion: Occasion, lifetime: u64) -> Shown {
        let Occasion { isd_as, now, .. } = occasion;
        let shown = show(authority(isd_as.isd()).issue(isd_as, between(now, now + lifetime)), occasion);
        self.used.push(shown.clone());
        shown
    }

    /// Something that the registry most likely refuses.
    pub fn bad(&mut self, rng: &mut StdRng, occasion: Occasion) -> Shown {
        let Occasion { isd_as, now, registrations, .. } = occasion;
        let (isd, honest) = (isd_as.isd(), authority(isd_as.isd()));
        let valid = between(now, now + 3600);
        let issued = |by: &Authority, validity| show(by.issue(isd_as, validity), occasion);
        let good = issued(&honest, valid.clone());
        let proved = |occasion| show(honest.issue(isd_as, valid.clone()), occasion);
        match rng.random_range(0..17) {
            0 | 1 => self.used.choose(rng).cloned().unwrap_or(Shown { proof: Vec::new(), ..good }),
            2 => proved(Occasion { sender: Address::new(rng.random()), ..occasion }),
            3 => proved(Occasion { registrations: registrations ^ 1, ..occasion }),
            4 => issued(&honest, between(now + 1, now + 3600)),
            5 => issued(&honest, between(0, now.saturating_sub(1))),
            // Older than any other, and then longer than the CA's.
            6 => issued(&honest, between(0, now + 3600)),
            7 => issued(&honest, between(now, ALWAYS.end().as_secs() + 1)),
            8 => issued(&impostor(isd), valid),
            9 => issued(&authority(isd % 2 + 1), valid),
            10 => Shown { ca_cert: issued(&impostor(isd), valid).ca_cert, ..good },
            11 => Shown { as_cert: good.ca_cert.clone(), ..good },
            12 => Shown { ca_cert: honest.root().to_vec(), ..good },
            13 => show(honest.issue(IsdAs(isd_as.0 + 1), valid), occasion),
            14 => Shown { as_cert: damaged(rng, &good.as_cert), ..good },
            15 => Shown { ca_cert: damaged(rng, &good.ca_cert), ..good },
            _ => Shown { proof: damaged(rng, &good.proof), ..good },
        }
    }
}

/// The roots under which [`Certificates::good`] registers.
pub fn true_roots(isd: u16) -> Vec<Vec<u8>> {
    vec![authority(isd).root().to_vec()]
}

/// A list for `set_roots`, which may refuse it. If it does not, the true root may be gone.
pub fn any_roots(rng: &mut StdRng, isd: u16) -> Vec<Vec<u8>> {
    let root = authority(isd).root().to_vec();
    match rng.random_range(0..7) {
        0 => Vec::new(),
        1 => vec![Vec::new(); MAX_ROOTS + 1],
        2 => true_roots(isd % 2 + 1),
        3 => vec![authority(isd).issue(core(isd), ALWAYS).ca],
        4 => vec![damaged(rng, &root)],
        _ => vec![impostor(isd).root().to_vec(), root],
    }
}

/// `bytes` with one random change, which prefers the values that mean something in DER.
pub fn damaged(rng: &mut StdRng, bytes: &[u8]) -> Vec<u8> {
    const TELLING: &[u8] = b"\x00\x01\x02\x04\x13\x18\x30\x7f\x80\x81\x82\xff-:09afZ";
    let mut bytes = bytes.to_vec();
    let place = rng.random_range(0..bytes.len());
    match rng.random_range(0..40) {
        0 => bytes.truncate(place),
        1 => bytes.insert(place, rng.random()),
        2 => bytes.push(0),
        3 => bytes.resize(MAX_CERTIFICATE + 1, 0),
        4..16 => bytes[place] = TELLING[rng.random_range(0..TELLING.len())],
        16..28 => bytes[place] = bytes[place].wrapping_add_signed(if rng.random() { 1 } else { -1 }),
        _ => bytes[place] ^= 1 << rng.random_range(0..8),
    }
    bytes
}

fn show(credentials: Credentials, occasion: Occasion) -> Shown {
    let identity = Identity::try_from(credentials).unwrap();
    let proof = identity.proof(occasion.registry, occasion.sender, occasion.registrations);
    Shown { as_cert: identity.certificate, ca_cert: identity.ca, proof }
}

fn between(start: u64, end: u64) -> Validity {
    UnixTime::from_secs(start)..=UnixTime::from_secs(end)
}

fn core(isd: u16) -> IsdAs {
    IsdAs(u64::from(isd) << 48 | 0xff00_0000_0001)
}

fn authority(isd: u16) -> Authority {
    Authority::new([1; 32], core(isd), ALWAYS)
}

/// The same names, and other keys.
fn impostor(isd: u16) -> Authority {
    Authority::new([2; 32], core(isd), ALWAYS)
}
