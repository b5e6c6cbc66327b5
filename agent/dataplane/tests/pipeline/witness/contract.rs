//! Stamps that XDP made in the kernel, judged by the real Move code in contracts/signet.

use std::net::{IpAddr, Ipv4Addr};
use std::process::Command;
use std::time::Duration;

use fulmar_wire::signet::{ChainKey, KeyChain, Notification, Slot};
use fulmar_wire::{IsdAs, Packet, ScionAddr};

use super::{Letter, witness};
use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;

// These are what contract.move and the contract's test world have.
const EVENT: &str = "3b634fce8b5f23847a58aff54471e5a4afa85aded518299618840a8eb21c5f25";
const RECIPIENT_AS: IsdAs = IsdAs(0x0001_ff00_0000_0112);
const LAST_KEY: [u8; 32] = [0x11; 32];
const CHAIN_LENGTH: u64 = 10;
const EVENT_AT: Duration = Duration::from_secs(10);
const SLA: Duration = Duration::from_secs(5);

const V4: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2))];
const V6: [IpAddr; 2] = [v6(1, 1, 0).ip(), v6(2, 2, 0).ip()];

fn rig() -> Rig {
    let chain = KeyChain::ending_in(ChainKey::from_bytes(LAST_KEY), CHAIN_LENGTH);
    let mut settings = witness();
    settings.witness.as_mut().unwrap().stamps[0].1 = chain.key(1).unwrap().stamp_key();
    Rig::new(settings)
}

/// Sends a notification through the router, and writes the Move call that disputes with the stamp that it got.
fn defence(rig: &mut Rig, mut draft: Draft, [from, to]: [IpAddr; 2], data: &[u8], alter: fn(&mut Slot)) -> String {
    (draft.source, draft.destination) = (ScionAddr::new(SOURCE_AS, from), ScionAddr::new(RECIPIENT_AS, to));
    let letter = Letter { draft, data: [&hex::decode(EVENT).unwrap(), data].concat(), slots: Vec::new() };
    let letter = letter.asking(RECIPIENT_AS, rig.now).asking(OUR_AS, rig.now);
    let forwarded = rig.run(&letter.sealed().sent_at(rig.now).frame());
    let mut stamp = Notification::parse(&Packet::parse(forwarded.packet()).unwrap()).unwrap().slots[1];
    alter(&mut stamp);

    let [from, to] = [from, to].map(|host| match host {
        IpAddr::V4(host) => hex::encode(host.octets()),
        IpAddr::V6(host) => hex::encode(host.octets()),
    });
    let (data, leaf) = (hex::encode(data), hex::encode(letter.message().leaf(stamp.ts, &stamp.tag)));
    format!(r#"defend(x"{from}", x"{to}", @0x{EVENT}, x"{data}", {}, x"{leaf}")"#, stamp.ts)
}

#[test]
fn a_stamp_from_xdp_settles_a_dispute_in_move() {
    let (mut rig, plain) = (rig(), || Draft::through(PARENT, CHILD));
    let longest: Vec<u8> = (0..=255).cycle().take(480).collect();
    let mut cases = Vec::new();
    let mut case = |rig: &mut Rig, draft, hosts, data: &[u8], alter, abort| {
        cases.push((defence(rig, draft, hosts, data, alter), abort));
    };
    let untouched: fn(&mut Slot) = |_| ();

    rig.wait(EVENT_AT);
    case(&mut rig, plain(), V4, b"", untouched, None);
    case(&mut rig, plain().reserved(), V6, &longest, untouched, None);
    case(&mut rig, plain().with(|it| it.epic = true), [V4[0], V6[1]], b"odd", untouched, None);
    case(&mut rig, plain(), V4, b"news", |stamp| stamp.tag[15] ^= 1, Some("EBadProof"));
    rig.wait(SLA);
    case(&mut rig, plain(), [V6[0], V4[1]], b"news", untouched, None);
    rig.wait(MS);
    case(&mut rig, plain(), V4, b"news", untouched, Some("EStampTooLate"));
    case(&mut rig, plain(), V4, b"news", |stamp| stamp.ts -= 1, Some("EBadProof"));

    let mut module = include_str!("contract.move").to_owned();
    for (number, (call, abort)) in cases.iter().enumerate() {
        let failure = abort.map(|code| format!(", expected_failure(abort_code = signet::subscription::{code})"));
        module += &format!("#[test{}]\nfun case_{number}() {{ {call} }}\n", failure.unwrap_or_default());
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("from_xdp.move"), &module).unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/move"));
    let run = command.args(["test", "signet", "--with"]).arg(folder.path()).arg("from_xdp").output().unwrap();
    let output = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    assert!(output.contains(&format!("passed: {}; failed: 0", cases.len())), "{module}\n{output}");
}
