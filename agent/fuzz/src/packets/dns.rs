//! The two DNS proxies back to back. The input is a query and its answer, which each end also gets as they are.

use std::net::SocketAddr;
use std::sync::Arc;

use fulmar_keys::drkey::AsName;
use fulmar_piskes::dns::{Datagram, End, MAX_MESSAGE_LEN, Reason, Sign, Signer, Unsigned, Verifier, Verify};
use fulmar_wire::IsdAs;

use crate::fixture::{NOW, v4};
use crate::input::{join, parts};
use crate::keys::AllKeys;

const STUB: SocketAddr = v4(1, 1, 4000);
const CLIENT: SocketAddr = v4(1, 2, 5000);
const SERVER: SocketAddr = v4(2, 1, 53);
const NAME_SERVER: SocketAddr = v4(2, 2, 53);

fn ends() -> (Signer, Verifier) {
    let (server_as, unsigned) = (IsdAs(64496), Unsigned::Pass);
    let sign = Sign { listen: STUB, server: SERVER, server_as: AsName(server_as), unsigned };
    let verify = Verify { listen: SERVER, name_server: NAME_SERVER, unsigned };
    (
        Signer::new(sign, Arc::new(AllKeys(IsdAs(64497))), CLIENT.ip()),
        Verifier::new(verify, Arc::new(AllKeys(server_as)), Arc::default()),
    )
}

fn from(peer: SocketAddr, bytes: &[u8]) -> Datagram {
    Datagram { bytes: bytes.to_vec(), peer, source: None }
}

/// The answer under the ID of a query.
fn answering(query: &Datagram, answer: &[u8]) -> Vec<u8> {
    [&query.bytes[..2], answer.get(2..).unwrap_or_default()].concat()
}

pub fn run(input: &[u8]) -> bool {
    let mut parts = parts(input);
    let (query, answer) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());

    let (mut signer, mut verifier) = ends();
    for (end, client, server) in [(&mut signer as &mut dyn End, STUB, SERVER), (&mut verifier, CLIENT, NAME_SERVER)] {
        let mut asked = from(client, query);
        if end.query(&mut asked, NOW, false).is_ok() {
            let mut answered = from(server, &answering(&asked, answer));
            if end.answer(&mut answered, NOW).is_ok() {
                assert_eq!((answered.peer, &answered.bytes[..2]), (client, &query[..2]));
            }
        }
    }

    let ((mut signer, mut verifier), mut asked) = (ends(), from(STUB, query));
    if signer.query(&mut asked, NOW, false) != Ok(Reason::SignedQuery) {
        return false;
    }
    let mut asked = from(CLIENT, &asked.bytes);
    assert_eq!(verifier.query(&mut asked, NOW, false), Ok(Reason::SignedQuery));
    assert_eq!(asked.bytes[2..], query[2..], "the query changed on its way");
    let mut answered = from(NAME_SERVER, &answering(&asked, answer));
    if verifier.answer(&mut answered, NOW).is_err() {
        return false;
    }
    let mut answered = from(SERVER, &answered.bytes);
    assert_eq!(signer.answer(&mut answered, NOW), Ok(Reason::SignedAnswer));
    assert!(answered.bytes[2..] == answer[2..] && answer.len() <= MAX_MESSAGE_LEN, "the answer changed on its way");
    true
}

/// With no additional record, with EDNS(0), with a signature, and as the signer sends it.
pub fn queries() -> Vec<Vec<u8>> {
    let records =
        [&b""[..], b"\0\0\x29\x04\xd0\0\0\x80\0\0\x0c\0\x0a\0\x08abcdefgh", b"\x01k\0\0\xfa\0\xff\0\0\0\0\0\x02ab"];
    let query = |record: &[u8]| {
        [
            &[1, 2, 1, 0, 0, 1, 0, 0, 0, 0, 0, u8::from(!record.is_empty())],
            &b"\x07example\x03org\0\0\x01\0\x01"[..],
            record,
        ]
        .concat()
    };
    let mut signed = from(STUB, &query(b""));
    ends().0.query(&mut signed, NOW, false).unwrap();
    records.map(query).into_iter().chain([signed.bytes]).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let answered = |query: Vec<u8>| {
        let mut answer = query.clone();
        (answer[2], answer[7]) = (0x85, 1);
        answer.splice(29..29, *b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x50");
        join([query, answer])
    };
    queries().into_iter().map(answered).collect()
}
