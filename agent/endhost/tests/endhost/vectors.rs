//! The sender against what Hummingbird's reference implementation was recorded doing.

use std::net::SocketAddr;
use std::time::Duration;

use fulmar_endhost::{Flow, FlowOptions, Path, Reservation};
use fulmar_wire::{
    Bandwidth, BandwidthCode, BandwidthEncoding, ForwardingPath, IsdAs, MasterKey, Packet, PacketStamp, Protocol,
    ReservationKey, ReservationTerms, ScionSocketAddr, UnixTime,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// One section of the vector file, which is kept beside the repository.
fn section(name: &str) -> Option<Value> {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/vectors/hummingbird.json");
    if !std::fs::exists(file).unwrap() {
        eprintln!("skipped: ../shared/vectors/hummingbird.json is missing");
        return None;
    }
    Some(serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap()[name].take())
}

fn cases(section: &Value) -> &[Value] {
    section.as_array().filter(|cases| !cases.is_empty()).expect("some cases")
}

fn get<T: DeserializeOwned>(case: &Value, name: &str) -> T {
    T::deserialize(&case[name]).unwrap()
}

fn bytes(case: &Value, name: &str) -> Vec<u8> {
    hex::decode(get::<String>(case, name)).unwrap()
}

fn destination(case: &Value) -> IsdAs {
    IsdAs(u64::from_be_bytes(bytes(case, "dst_isd_as_hex").try_into().unwrap()))
}

fn terms(case: &Value) -> ReservationTerms {
    ReservationTerms {
        ingress: get(case, "ingress"),
        egress: get(case, "egress"),
        res_id: get(case, "res_id"),
        bandwidth_code: get(case, "bw"),
        start: get(case, "res_start"),
        duration: get(case, "res_duration"),
    }
}

#[test]
fn keys() {
    let Some(section) = section("keys") else { return };
    for case in cases(&section) {
        let master = MasterKey::new(bytes(case, "master_key"));
        assert_eq!(master.hop_key().expose()[..], bytes(case, "hop_key"));
        let secret = master.reservation_secret();
        assert_eq!(secret.expose()[..], bytes(case, "sv"));
        let key = secret.reservation_key(&terms(case));
        assert_eq!(key.expose()[..], bytes(case, "ak"));
        let stamp = PacketStamp { seconds: 0, millis: get(case, "millis"), counter: get(case, "counter") };
        let mac = key.cipher().mac(destination(case), get(case, "pkt_len"), get(case, "res_start_offset"), stamp);
        assert_eq!(mac.0[..], bytes(case, "mac"));
    }
}

#[test]
fn bandwidth_tables() {
    let Some(section) = section("bw") else { return };
    for (name, encoding) in [("float_kbps", BandwidthEncoding::Float), ("log_kbps", BandwidthEncoding::Log)] {
        let table: Vec<_> = get::<Vec<u64>>(&section[name], "decode").into_iter().map(Bandwidth::from_kbps).collect();
        assert_eq!(BandwidthCode::all().map(|code| encoding.decode(code)).collect::<Vec<_>>(), table);

        for case in cases(&section[name]["encode"]) {
            let wanted = Bandwidth::from_kbps(get(case, "kbps"));
            let Some(code) = get(case, "code") else {
                assert_eq!(encoding.code_at_least(wanted), None);
                continue;
            };
            // The reference rounds floats down, and logarithms up as far as they go.
            let ours = match encoding {
                BandwidthEncoding::Float => encoding.code_at_most(wanted),
                BandwidthEncoding::Log => encoding.code_at_least(wanted).or(Some(BandwidthCode::MAX)),
            };
            assert_eq!(ours, Some(code), "{name} {wanted}");
        }
    }
}

#[test]
fn sender() {
    let Some(section) = section("sender") else { return };
    for case in cases(&section) {
        let forwarding = ForwardingPath::decode_standard(&bytes(case, "scion_path")).unwrap();
        let flyovers: Vec<Value> = get(case, "flyovers");
        let reservations = flyovers.iter().map(|flyover| Reservation {
            isd_as: get(flyover, "isd_as"),
            terms: terms(flyover),
            bandwidth: Bandwidth::ZERO,
            key: ReservationKey::from_bytes(bytes(flyover, "ak").try_into().unwrap()),
        });
        let reservations: Vec<_> = reservations.collect();
        let now = UnixTime::from_secs(get(&case["now"], "sec")) + Duration::from_nanos(get(&case["now"], "nsec"));
        let (expected, packet_len) = (bytes(case, "hummingbird_path"), get::<usize>(case, "pkt_len"));

        let placed =
            flyovers.iter().zip(&reservations).map(|(at, with)| (get(at, "hop_index"), &with.terms, &with.key));
        let stamp = PacketStamp::new(now, get(case, "counter"));
        let by_hand =
            forwarding.clone().reserve(&Vec::from_iter(placed), stamp, destination(case), packet_len - expected.len());
        assert_eq!(by_hand.unwrap().to_bytes().unwrap(), expected, "{}", case["name"]);

        // Without reservations a flow keeps to the standard path, which every router knows.
        if reservations.is_empty() {
            continue;
        }
        // The vectors name only the ASes with a flyover, and the destination.
        let named =
            |hop| flyovers.iter().find(|flyover| flyover["hop_index"] == hop).map(|flyover| get(flyover, "isd_as"));
        let ases: Vec<_> = forwarding.crossings().iter().map(|at| named(at.hop).unwrap_or(destination(case))).collect();
        let host: SocketAddr = "10.0.0.1:31000".parse().unwrap();
        let path = Path::new(forwarding, &ases, host, u16::MAX).unwrap();
        let [from, to] = [path.source(), destination(case)].map(|isd_as| ScionSocketAddr::new(isd_as, host));
        let options = FlowOptions { first_counter: get(case, "counter"), ..FlowOptions::default() };
        let mut flow = Flow::with_options(from, to, &path, &reservations, options).unwrap();

        let mut packet = vec![0; packet_len];
        assert_eq!(flow.build(now, &vec![0; packet_len - flow.packet_len(0)], &mut packet), Ok(packet_len));
        assert_eq!(Packet::parse(&packet).unwrap().header.path_bytes, expected, "{}", case["name"]);
    }
}

#[test]
fn reversal() {
    let Some(section) = section("reversal") else { return };
    for case in cases(&section) {
        let mut path = ForwardingPath::decode_hummingbird(&bytes(case, "path")).unwrap();
        path.reverse();
        assert_eq!(path.to_bytes().unwrap(), bytes(case, "reversed"), "{}", case["name"]);
    }
}

#[test]
fn forwarded_packets_decode_and_encode_unchanged() {
    let Some(section) = section("packets") else { return };
    let (mut checksums, mut hop_macs) = (0, 0);
    for case in cases(&section).iter().filter(|case| case["expect"]["verdict"] == "forward") {
        let original = bytes(&case["expect"], "packet_out");
        let packet = Packet::parse(&original).unwrap();
        let payload = [packet.extensions, packet.upper_layer].concat();
        let header = packet.header.decode().unwrap();
        assert_eq!(header.build(packet.header.next_header, &payload).unwrap(), original, "{}", case["name"]);

        if packet.protocol == Protocol::UDP {
            assert!(packet.udp().is_ok(), "{}", case["name"]);
            checksums += 1;
        }
        // On delivery the last hop has its plain MAC, and the SegID that it was made with.
        if let (true, fulmar_wire::Path::Forwarding(path)) = (case["expect"]["to"] == "host", header.path) {
            let (info, hop) = path.current().unwrap();
            assert_eq!(MasterKey::new(bytes(&case["router"], "master_key")).hop_key().mac(info, hop), hop.mac);
            hop_macs += 1;
        }
    }
    assert!(checksums > 0 && hop_macs > 0);
}
