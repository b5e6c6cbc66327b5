//! Holds the Rust model of `der` and `x509` to the Move code, on many more damaged certificates than a replay has.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use fulmar_chain::hummingbird::Code;
use fulmar_chain::hummingbird::registration::{Identity, load_roots};
use fulmar_chain::hummingbird::x509::Certificate;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::certificates::damaged;

const CASES: usize = 300;
const CASES_IN_A_MODULE: usize = 100;
/// 2030-01-02, within the validity of upstream's certificates.
const NOW: u64 = 1_893_542_400;

const VERIFY: &str = "
use hummingbird::{certificates, x509};
fun verify(leaf: vector<u8>, ca: vector<u8>, root: vector<u8>, now: u64): u64 {
    x509::parse_root(&root);
    x509::parse_as(&leaf).verify_chain(&x509::parse_ca(&ca), &vector[root], now)
}
";

fn verify([leaf, ca, root]: &[Vec<u8>; 3]) -> Result<u64, Code> {
    Certificate::parse_root(root)?;
    Certificate::parse_as(leaf)?.verify_chain(&Certificate::parse_ca(ca)?, std::slice::from_ref(root), NOW)
}

#[test]
fn damaged_certificates_meet_the_same_fate_in_move() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let upstream = repository.join("contracts/hummingbird/tests/certificates");
    let identity = Identity::load(&upstream.join("leaf.pem"), &upstream.join("leaf.key")).unwrap();
    let root = load_roots(&upstream.join("root.pem")).unwrap().usable.remove(0).der;
    let whole = [identity.certificate, identity.ca, root];

    let mut rng = StdRng::seed_from_u64(1);
    let (mut source, mut fates) = (String::new(), HashSet::new());
    for first in (0..CASES).step_by(CASES_IN_A_MODULE) {
        writeln!(source, "#[test_only] module hummingbird::damaged_{first} {{{VERIFY}").unwrap();
        for case in first..first + CASES_IN_A_MODULE {
            let (mut chain, place) = (whole.clone(), case % 3);
            chain[place] = damaged(&mut rng, &chain[place]);
            let mut arguments = ["leaf", "ca", "root"].map(|name| format!("certificates::{name}()"));
            arguments[place] = format!("x\"{}\"", hex::encode(&chain[place]));
            let call = format!("verify({}, {NOW})", arguments.join(", "));
            let fate = verify(&chain);
            fates.insert(fate.err());
            source += &match fate {
                Ok(end) => format!("#[test] fun damaged_{case}() {{ assert!({call} == {end}) }}\n"),
                Err(code) => {
                    let code = format!("hummingbird::{}::{}", code.module(), code.name());
                    format!("#[test, expected_failure(abort_code = {code})] fun damaged_{case}() {{ {call}; }}\n")
                }
            };
        }
        source += "}\n";
    }
    assert!(fates.len() >= 16, "the damage reaches too few checks: {fates:?}");

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("damaged.move"), source).unwrap();
    let mut runner = Command::new(repository.join("scripts/move"));
    let run = runner.args(["test", "hummingbird", "--with"]).arg(folder.path()).arg("damaged_").output().unwrap();
    let report = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    assert!(run.status.success() && report.contains(&format!("passed: {CASES};")), "{report}");
}
