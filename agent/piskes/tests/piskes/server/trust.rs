//! Which certificates get a level-1 key, over real TLS.

use fulmar_keys::drkey::KeyKind;
use fulmar_keys::pki;
use fulmar_piskes::trust::{Anchor, Distrust, Identity, load_certificates};
use tonic::Code;
use x509_cert::der::{AnyRef, Encode};

use super::*;

fn level1(src: IsdAs, dst: IsdAs) -> KeyId {
    KeyId { protocol: Protocol::GUARD, epoch: TODAY, kind: KeyKind::Level1 { src, dst } }
}

#[tokio::test]
async fn an_unknown_or_expired_certificate_gets_nothing() {
    let (a, b, impostor, c) = (Site::new(A), Site::new(B), Site::new(B), Site::new(C));
    b.certify("old", |key| b.authority.server(key, &(NOON - 2 * DAY..=NOON - DAY)).unwrap());
    b.enrol("host", &ALWAYS);
    let server = a.start(&b.entry(&[]));
    assert_eq!(server.level1(&a.connector(Some((&b, "server")))).await.unwrap(), a.derive(&level1(A, B)));
    for (shown, cause) in [
        (Some((&b, "old")), "expired at"),
        (Some((&b, "host")), "unknown here"),
        (Some((&impostor, "server")), "unknown here"),
        (Some((&c, "server")), "unknown here"),
        (None, "only to a key server"),
    ] {
        let status = server.level1(&a.connector(shown)).await.unwrap_err();
        assert!(status.code() == Code::Unauthenticated && status.message().contains(cause), "{status}");
    }
    // The certificate alone names the requester, and a peer gets nothing from the service for hosts.
    let peer = a.connector(Some((&b, "server")));
    assert_eq!(server.call(&peer, Method::Level1, (&level1(A, C)).into()).await.unwrap(), a.derive(&level1(A, B)));
    assert_eq!(server.fetch(&peer, &level1(A, C)).await.unwrap_err().code(), Code::PermissionDenied);
}

#[tokio::test]
async fn an_authority_certifies_only_its_listed_ases_and_a_pin_only_its_key() {
    let (a, b) = (Site::new(A), Site::new(B));
    let authority = pki::Authority::new([1; 32], B, ALWAYS);
    fs::write(a.path("root.pem"), authority.root_pem()).unwrap();
    for (name, isd_as) in [("a", A), ("b", B), ("c", C)] {
        install(&a, name, &authority.issue(isd_as, ALWAYS));
    }
    let pin = PrivateKey::load(&b.path("server.key")).unwrap().fingerprint();
    let listed = |ases| format!("[[authority]]\nca = 'root.pem'\nases = {ases}\n");
    for (table, served) in [
        (listed("[64497]"), [false, true, false, false]),
        (listed("['64496..AS64498']"), [false, true, true, false]),
        (listed("['64496..64498']") + &format!("[[peer]]\nas = 64497\nkeys = ['{pin}']"), [false, false, true, true]),
    ] {
        let server = a.start(&table);
        for (shown, served) in [(&a, "a"), (&a, "b"), (&a, "c"), (&b, "server")].into_iter().zip(served) {
            assert_eq!(server.level1(&a.connector(Some(shown))).await.is_ok(), served, "{table}: {}", shown.1);
        }
    }
}

fn install(site: &Site, name: &str, credentials: &pki::Credentials) {
    fs::write(site.path(&format!("{name}.pem")), credentials.chain_pem()).unwrap();
    fs::write(site.path(&format!("{name}.key")), credentials.key_pem()).unwrap();
}

#[tokio::test]
async fn a_trc_certifies_only_its_own_isd() {
    let (a, [inside, outside]) = (Site::new(A), ["1-ff00:0:111", "2-ff00:0:111"].map(|text| text.parse().unwrap()));
    let authority = pki::Authority::new([1; 32], inside, ALWAYS);
    let wrap = |tag: u8, content: &[u8]| AnyRef::new(tag.try_into().unwrap(), content).unwrap().to_der().unwrap();
    let after = |nulls, field: Vec<u8>| wrap(0x30, &[b"\x05\x00".repeat(nulls), field].concat());
    let payload = wrap(0x04, &after(10, wrap(0x30, authority.root())));
    fs::write(a.path("isd.trc"), after(1, wrap(0xa0, &after(2, after(1, wrap(0xa0, &payload)))))).unwrap();
    install(&a, "inside", &authority.issue(inside, ALWAYS));
    install(&a, "outside", &authority.issue(outside, ALWAYS));
    let server = a.start("[[authority]]\ntrc = 'isd.trc'");
    assert_eq!(server.level1(&a.connector(Some((&a, "inside")))).await.unwrap(), a.derive(&level1(A, inside)));
    assert_eq!(server.level1(&a.connector(Some((&a, "outside")))).await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_server_is_believed_only_for_the_as_in_its_certificate() {
    let (a, impostor) = (Site::new(A), Site::new(A));
    let id = KeyId { kind: KeyKind::between(A, A, None, "127.0.0.1".parse().ok()), ..level1(A, A) };
    let server = a.start("");
    assert_eq!(server.fetch(&a.connector(None), &id).await.unwrap(), a.derive(&id));
    let as_b = Connector::load(&a.path("ca.pem"), None, B, a.offset()).unwrap();
    for (connector, cause) in [(as_b, "OtherAs"), (impostor.connector(None), "Unknown")] {
        let status = format!("{:?}", server.fetch(&connector, &id).await.unwrap_err());
        assert!(status.contains(cause), "{status}");
    }
    assert_eq!(server.server.status().requests["served"], 1);
}

#[test]
fn a_chain_from_upstreams_tools_verifies_under_its_own_root_only() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../contracts/hummingbird/tests/certificates");
    let facts = Identity::load(&folder.join("leaf.pem"), &folder.join("leaf.key")).unwrap().facts;
    let (chain, isd_as) = (load_certificates(&folder.join("leaf.pem")).unwrap(), "1-ff00:0:110".parse().unwrap());
    for (root, verdict) in [("root.pem", Ok(())), ("p384_root.pem", Err(Distrust::Unknown))] {
        let anchor = Anchor::load_ca(&folder.join(root)).unwrap();
        assert_eq!(Anchor::verify([&anchor], &chain, isd_as, *facts.validity.start()), verdict);
    }
}

#[test]
fn files_read_alike_however_they_were_saved_and_not_when_cut_short() {
    let site = Site::new(A);
    let (certificate, key) = (site.path("server.pem"), site.path("server.key"));
    let clean = Identity::load(&certificate, &key).unwrap().facts;
    let text = fs::read_to_string(&certificate).unwrap();
    for path in [&certificate, &key] {
        fs::write(path, format!("\u{feff}{}", fs::read_to_string(path).unwrap().replace('\n', " \r\n"))).unwrap();
    }
    assert_eq!(Identity::load(&certificate, &key).unwrap().facts.key, clean.key);
    fs::write(&certificate, format!("{text}{}", &text[..200])).unwrap();
    assert!(Identity::load(&certificate, &key).err().unwrap().to_string().contains("cut short"));
}
