use std::fs;

use fulmar_keys::pki::{self, ALWAYS, Authority};
use fulmar_wire::UnixTime;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use x509_cert::der::{AnyRef, Encode};

use super::*;
use crate::hummingbird::der::Span;

/// 2030-01-02, within the validity of upstream's certificates.
const NOW: u64 = 1_893_542_400;

/// A file that upstream's scion-pki made for the Move tests.
fn upstream(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contracts/hummingbird/tests/certificates").join(name)
}

fn identity(name: &str) -> Result<Identity, RegistrationError> {
    Identity::load(&upstream(&format!("{name}.pem")), &upstream(&format!("{name}.key")))
}

fn roots(name: &str) -> Vec<Vec<u8>> {
    load_roots(&upstream(name)).unwrap().usable.into_iter().map(|root| root.der).collect()
}

#[test]
fn upstreams_chains_verify_under_their_own_root_only() {
    for (name, isd_as) in [("leaf", "1-ff00:0:110"), ("renewed", "1-ff00:0:110"), ("decimal", "1-64512")] {
        let identity = identity(name).unwrap();
        assert_eq!(identity.isd_as.to_string(), isd_as);
        assert_eq!(identity.check(&roots("root.pem"), None, NOW).unwrap(), identity.not_after);
        let refusal = identity.check(&roots("other_root.pem"), None, NOW).unwrap_err();
        assert_eq!(refusal.code(), Some(X509Code::UnknownRoot.into()));
    }
}

#[test]
fn refusals_say_what_is_wrong() {
    let says = |error: RegistrationError, part: &str| assert!(error.to_string().contains(part), "{error}");
    says(identity("p384").unwrap_err(), "p384.pem: Sui can verify only P-256 with SHA-256");
    says(identity("root").unwrap_err(), "needs two certificates");
    let with_key = |name| Identity::load(&upstream("leaf.pem"), &upstream(name)).unwrap_err();
    says(with_key("renewed.key"), "not the one in the certificate of 1-ff00:0:110");
    says(with_key("p384.key"), "not a P-256 key");
    says(with_key("leaf.pem"), "no unencrypted PRIVATE KEY");
    says(load_roots(&upstream("leaf.pem")).unwrap_err(), "ENotRootCertificate");
    says(load_roots(&upstream("leaf.key")).unwrap_err(), "neither a TRC nor a CERTIFICATE");
    let late = identity("leaf").unwrap().check(&roots("root.pem"), None, NOW + 10 * 86_400).unwrap_err();
    says(late, "EExpired): the chain's time is 2030-01-12T00:00:00Z, and the AS certificate is valid from 2030-01-01");
}

#[test]
fn files_read_the_same_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let resave = |name: &str, edit: &dyn Fn(String) -> String| {
        let path = folder.path().join(name);
        fs::write(&path, edit(fs::read_to_string(upstream(name)).unwrap())).unwrap();
        path
    };
    let windows = |text: String| format!("\u{feff}{}", text.replace('\n', " \r\n"));
    let read = Identity::load(&resave("leaf.pem", &windows), &resave("leaf.key", &windows)).unwrap();
    assert_eq!(read.certificate, identity("leaf").unwrap().certificate);
    assert_eq!(load_roots(&resave("root.pem", &windows)).unwrap().usable[0].der, roots("root.pem")[0]);

    let cut = resave("root.pem", &|text| format!("{text}{}", &text[..200]));
    assert!(load_roots(&cut).unwrap_err().to_string().contains("cut short"));
}

#[test]
fn a_trc_gives_the_roots_that_sui_can_verify() {
    let wrap = |tag: u8, content: &[u8]| AnyRef::new(tag.try_into().unwrap(), content).unwrap().to_der().unwrap();
    let nulls = |count| b"\x05\x00".repeat(count);
    let load = |names: &[&str]| {
        let der = |name: &&str| pem::parse(fs::read(upstream(name)).unwrap()).unwrap().into_contents();
        let certificates: Vec<u8> = names.iter().flat_map(der).collect();
        let payload = wrap(0x30, &[nulls(10), wrap(0x30, &certificates)].concat());
        let content_info = wrap(0x30, &[nulls(1), wrap(0xa0, &wrap(0x04, &payload))].concat());
        let signed_data = wrap(0x30, &[nulls(2), content_info].concat());
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, wrap(0x30, &[nulls(1), wrap(0xa0, &signed_data)].concat())).unwrap();
        load_roots(file.path())
    };
    let mixed = load(&["p384_root.pem", "sha384_ca.pem", "root.pem"]).unwrap();
    assert_eq!((mixed.usable, mixed.unverifiable), (load_roots(&upstream("root.pem")).unwrap().usable, 1));
    assert_eq!(load(&["p384_root.pem"]).unwrap_err().code(), Some(X509Code::OnlyP256WithSha256.into()));
    assert!(load(&["ca.pem"]).unwrap_err().to_string().contains("no root certificate"));
}

#[test]
fn generated_credentials_register_and_prove_for_one_sender_once() {
    let (isd_as, folder) = ("7-ff00:0:1".parse().unwrap(), tempfile::tempdir().unwrap());
    let authority = Authority::new([1; 32], isd_as, ALWAYS);
    authority.issue(isd_as, UnixTime::from_secs(10)..=UnixTime::from_secs(20)).install(folder.path()).unwrap();
    let chain = folder.path().join("crypto/as/ISD7-ASff00_0_1.pem");
    let identity = Identity::load(&chain, &pki::key_path(folder.path())).unwrap();
    let at = |now| identity.check(&[authority.root().to_vec()], None, now).map_err(|error| error.code().unwrap());
    assert_eq!(
        [9, 10, 20, 21].map(at),
        [Err(X509Code::NotYetValid.into()), Ok(20), Ok(20), Err(X509Code::Expired.into())]
    );

    let certificate = Certificate::parse_as(&identity.certificate).unwrap();
    let (registry, alice, bob) = (Address::ZERO, Address::TWO, Address::THREE);
    for count in 0..8 {
        let proof = identity.proof(registry, alice, count);
        assert!(certificate.has_signed(&proof_message(registry, alice, count), &proof));
        assert!(!certificate.has_signed(&proof_message(registry, alice, count + 1), &proof));
        assert!(!certificate.has_signed(&proof_message(registry, bob, count), &proof));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_changed_chain_verifies(in_ca: bool, place: Index, flip in 1..=255u8, cut in prop::bool::weighted(0.1)) {
        let mut identity = identity("leaf").unwrap();
        let bytes = if in_ca { &mut identity.ca } else { &mut identity.certificate };
        let place = place.index(bytes.len());
        if cut { bytes.truncate(place) } else { bytes[place] ^= flip }
        prop_assert!(identity.check(&roots("root.pem"), None, NOW).is_err());
    }

    #[test]
    fn times_agree_with_a_calendar(seconds in 0..=253_402_300_799u64) {
        let text = date(seconds).replace(['-', ':', 'T'], "");
        prop_assert_eq!(Span(&[b"\x18\x0f", text.as_bytes()].concat()).time(), Ok(seconds));
    }
}
