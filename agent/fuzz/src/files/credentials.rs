//! Keys, certificates and TRCs.

use std::path::PathBuf;
use std::sync::LazyLock;

use fulmar_chain::hummingbird::registration::{self, Identity};
use fulmar_chain::hummingbird::x509::Certificate;
use fulmar_chain::{Account, Keystore};
use fulmar_keys::pki::{ALWAYS, Authority, Credentials};
use fulmar_keys::trc::roots_in_trc;
use fulmar_piskes::trust::{self, Anchor, Facts, PrivateKey, to_pem};

use super::{examples, file, saved};
use crate::fixture::{NOW, OUR_AS};

static PKI: LazyLock<(Authority, Credentials)> = LazyLock::new(|| {
    let authority = Authority::new([1; 32], OUR_AS, ALWAYS);
    let credentials = authority.issue(OUR_AS, ALWAYS);
    (authority, credentials)
});

/// A Sui keystore, a master key or a relay's key.
pub fn keys(input: &[u8]) -> bool {
    let path = file("key", input);
    let master = fulmar_keys::load_master_key(&path).inspect(|key| assert!(key.expose().len() >= 16));
    let keystore = Keystore::load(&path).inspect(|keystore| {
        assert!(keystore.accounts().iter().all(|account| keystore.account(Some(account.address())).is_ok()));
    });
    master.is_ok() | keystore.is_ok() | fulmar_spon::Identity::load(&path).is_ok()
}

pub fn key_seeds() -> Vec<Vec<u8>> {
    // After its scheme's flag, each is 32 bytes of 1.
    let schemes = ["AAEB", "AQEB", "AgEB"].map(|start| start.to_owned() + &"AQEB".repeat(10));
    let mut seeds = Vec::from(schemes.map(String::into_bytes));
    seeds.push(saved(|path| Keystore::add(path, &Account::from_seed([2; 32]))));
    seeds.push(saved(|path| fulmar_spon::Identity::from_secret(&[3; 32]).save(path)));
    seeds
}

/// Every loader of PEM, which the TRC's loaders also take as DER.
pub fn pem(input: &[u8]) -> bool {
    static CHAIN: LazyLock<PathBuf> = LazyLock::new(|| file("as.pem", PKI.1.chain_pem()));
    static KEY: LazyLock<PathBuf> = LazyLock::new(|| file("as.key", PKI.1.key_pem()));
    let path = file("credentials.pem", input);
    let roots = registration::load_roots(&path).inspect(|roots| assert!(!roots.usable.is_empty()));
    let loaded = [
        roots.is_ok(),
        Identity::load(&path, &KEY).is_ok(),
        Identity::load(&CHAIN, &path).is_ok(),
        Anchor::load_ca(&path).is_ok(),
        trust::load_trc(&path).is_ok(),
        trust::Identity::load(&path, &KEY).is_ok(),
        PrivateKey::load(&path).is_ok(),
    ];
    loaded.contains(&true)
}

/// As much of a TRC as is read.
fn trc() -> Vec<u8> {
    let element = |tag: u8, content: &[u8]| [&[tag, 0x82], &(content.len() as u16).to_be_bytes()[..], content].concat();
    let sequence = |nulls: usize, last: &[u8]| element(0x30, &[&[5, 0].repeat(nulls), last].concat());
    let payload = sequence(10, &sequence(0, PKI.0.root()));
    let signed_data = sequence(2, &sequence(1, &element(0xa0, &element(4, &payload))));
    sequence(1, &element(0xa0, &signed_data))
}

pub fn pem_seeds() -> Vec<Vec<u8>> {
    let upstream = ["pem", "key"].into_iter().flat_map(|end| examples("contracts/hummingbird/tests/certificates", end));
    let ours = [PKI.0.root_pem(), PKI.1.chain_pem(), PKI.1.key_pem().to_string(), to_pem("TRC", &trc())];
    upstream.chain(ours).map(String::into_bytes).chain([trc()]).collect()
}

/// A certificate as the contract and a key server get it, or a TRC. Only what the CA has signed may be trusted.
pub fn der(input: &[u8]) -> bool {
    static ANCHOR: LazyLock<Anchor> = LazyLock::new(|| Anchor::load_ca(&file("root.pem", PKI.0.root_pem())).unwrap());
    let (authority, genuine) = &*PKI;
    let verify = |leaf, ca| {
        Certificate::parse_as(leaf)?.verify_chain(
            &Certificate::parse_ca(ca)?,
            &[authority.root().into()],
            NOW.as_secs(),
        )
    };
    let chain = [input.into(), genuine.ca[..].into()];
    if verify(input, &genuine.ca).is_ok() || Anchor::verify([&*ANCHOR], &chain, OUR_AS, NOW).is_ok() {
        assert_eq!(Facts::of(input).unwrap().key, Facts::of(&genuine.certificate).unwrap().key);
    }
    let others = [verify(&genuine.certificate, input).is_ok(), Certificate::parse_root(input).is_ok()];
    Facts::of(input).is_ok() | others.contains(&true) | roots_in_trc(input).is_some()
}

pub fn der_seeds() -> Vec<Vec<u8>> {
    let read = |text| trust::load_certificates(&file("credentials.pem", text)).unwrap();
    let upstream = examples("contracts/hummingbird/tests/certificates", "pem").into_iter().flat_map(read);
    let ours = [PKI.0.root().into(), PKI.1.ca.clone(), PKI.1.certificate.clone(), trc()];
    upstream.map(|der| der.to_vec()).chain(ours).collect()
}
