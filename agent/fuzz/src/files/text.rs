//! What people and other programs write: single values, a matrix, an RPKI export and an overlay's topology.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use fulmar_chain::Mist;
use fulmar_glwp::Matrix;
use fulmar_keys::drkey::AsName;
use fulmar_piskes::rpki::Export;
use fulmar_piskes::trust::Fingerprint;
use fulmar_spon::frame::Signed;
use fulmar_spon::{PublicKey, Topology};
use fulmar_wire::{
    Bandwidth, BandwidthEncoding, ClockOffset, HostAddr, InterfaceId, IsdAs, LinkType, ScionAddr, ScionSocketAddr,
    UnixTime,
};

use super::{file, saved};
use crate::fixture::NOW;
use crate::packets;

fn reads_back<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    assert_eq!(value.to_string().parse::<T>().unwrap(), value, "{text:?} as {}", std::any::type_name::<T>());
    true
}

/// Whatever is read is printed so that it reads the same again.
pub fn value(input: &[u8]) -> bool {
    let types = [
        reads_back::<AsName>,
        reads_back::<Bandwidth>,
        reads_back::<BandwidthEncoding>,
        reads_back::<ClockOffset>,
        reads_back::<Fingerprint>,
        reads_back::<HostAddr>,
        reads_back::<InterfaceId>,
        reads_back::<IsdAs>,
        reads_back::<LinkType>,
        reads_back::<Mist>,
        reads_back::<PublicKey>,
        reads_back::<ScionAddr>,
        reads_back::<ScionSocketAddr>,
        reads_back::<UnixTime>,
    ];
    str::from_utf8(input).is_ok_and(|text| types.map(|reads| reads(text)).contains(&true))
}

pub fn value_seeds() -> Vec<Vec<u8>> {
    let words = "AS64496 1.5mbit -1h3ms CS 1-ff00:0:110,[2001:db8::1]:53 1-64496,10.0.0.1 child 0.25 float";
    let printed = [NOW.to_string(), Fingerprint::of(b"").to_string(), Mist(1_500_000).to_string()];
    words.split(' ').map(Vec::from).chain(printed.map(String::into_bytes)).collect()
}

pub fn matrix(input: &[u8]) -> bool {
    let room = [0, 1, 2].map(|id| (InterfaceId(id), Bandwidth::from_mbps(100))).into();
    let Some(matrix) = str::from_utf8(input).ok().and_then(|text| Matrix::from_csv(text, &room).ok()) else {
        return false;
    };
    for (from, to, rate) in matrix.entries() {
        let values = matrix.values(from, to);
        assert!(room.contains_key(&from) && room.contains_key(&to));
        assert!(values.m == rate.bps() && values.m <= values.div.min(values.con));
    }
    true
}

pub fn matrix_seeds() -> Vec<Vec<u8>> {
    let texts = [
        "\"in \\ out (Mbit/s)\",0,1,2\n0,,\"2,5\",4\n1,3,,1.25\n2,5,0.5,\n",
        "sep=;\r\nTitle;;;\r\n;2;1;0\r\n2;0;500kbit;5 Mbps\r\n0;4mbit;2,5 Mbit/s;0\r\n1;1250 kbit/s;0;3000000bit\r\n",
    ];
    texts.map(Vec::from).into()
}

pub fn rpki(input: &[u8]) -> bool {
    let Ok(export) = Export::parse(input, NOW) else { return false };
    assert!(export.roas.is_sorted() && export.roas.iter().all(|roa| roa.prefix == roa.prefix.trunc()));
    assert!(export.next_expiry.is_none_or(|expiry| expiry > NOW.as_secs()));
    true
}

pub fn rpki_seeds() -> Vec<Vec<u8>> {
    let texts = [
        "ASN,IP Prefix,Max Length,Trust Anchor,Expires\nAS1,192.0.2.0/24,24,a,1900000000\n2,2001:db8::/32,48,b\n",
        r#"{"roas":[{"asn":"AS1","prefix":"192.0.2.0/24","expires":1},{"asn":2,"prefix":"2001:db8::/32"}]}"#,
    ];
    texts.map(Vec::from).into()
}

/// As the admin writes it, or as it is signed.
pub fn overlay(input: &[u8]) -> bool {
    let written = str::from_utf8(input).ok().and_then(|text| Topology::from_toml(text).ok());
    let signed = written.map(|topology| Signed::new(topology, &[], &fulmar_spon::Identity::from_secret(&[0; 32])));
    let Some(signed) = signed.or_else(|| Signed::load(&file("overlay.json", input)).ok()) else { return false };
    assert_eq!(*Signed::<Topology>::parse(signed.bytes().clone()).unwrap(), *signed);
    assert_eq!(Signed::load(&file("overlay.json", saved(|path| signed.save(path)))).unwrap().bytes(), signed.bytes());
    true
}

pub fn overlay_seeds() -> Vec<Vec<u8>> {
    let signed = packets::overlay(1);
    let relays = signed.relays.iter().map(|(number, relay)| {
        format!(
            "[relays.{}]\nnumber = {number}\nkey = '{}'\naddresses = ['{}']\n",
            relay.name, relay.key, relay.addresses[0]
        )
    });
    let written = format!(
        "serial = 1\n{}[[links]]\nends = ['r2', 'r1']\nweight = 5\nrate = '1mbit'\n",
        String::from_iter(relays)
    );
    vec![written.into(), saved(|path| signed.save(path))]
}
