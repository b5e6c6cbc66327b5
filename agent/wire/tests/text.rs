//! Values as people type them.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use fulmar_wire::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each `(typed, printed)` pair reads as one value, and each refusal quotes its text.
fn table<T: FromStr<Err = ParseError> + Display + Debug + PartialEq>(accepted: &[(&str, &str)], refused: &[&str]) {
    for (typed, printed) in accepted {
        let value: T = typed.parse().unwrap();
        assert_eq!(value.to_string(), *printed);
        assert_eq!(printed.parse(), Ok(value));
    }
    for text in refused {
        assert!(text.parse::<T>().unwrap_err().to_string().starts_with(&format!("{text:?} is not")));
    }
}

#[test]
fn isd_as() {
    assert_eq!("1-ff00:0:110".parse(), Ok(IsdAs(0x0001_ff00_0000_0110)));
    table::<IsdAs>(
        &[("1-FF00:0000:110", "1-ff00:0:110"), (" 64-559 ", "64-559"), ("1-0:1:0", "1-65536")],
        &["", "1", "65536-1", "1-4294967296", "1-ff00:0", "1-1:2:3:4", "1-10000:0:0"],
    );
}

#[test]
fn addresses() {
    table::<HostAddr>(
        &[("CS", "CS"), ("SVC:1", "DS"), ("SVC:9", "SVC:9"), ("fd00:0::1", "fd00::1")],
        &["host", "SVC:"],
    );
    table::<ScionAddr>(&[("1-1, 10.0.0.1", "1-1,10.0.0.1")], &["10.0.0.1"]);
    table::<ScionSocketAddr>(
        &[("1-1,10.0.0.1:80", "1-1,10.0.0.1:80"), ("[1-ff00:0:1,fd00::1]:80", "1-ff00:0:1,[fd00::1]:80")],
        &["10.0.0.1:80", "1-1,10.0.0.1", "1-1,10.0.0.1:65536", "[1-1,CS]:80"],
    );
}

#[test]
fn link_types() {
    table::<LinkType>(&[("CHILD", "child"), ("Parent", "parent"), ("core", "core"), ("PEER", "peer")], &["sibling"]);
}

#[test]
fn bandwidths() {
    assert_eq!("1.5 Gbps".parse(), Ok(Bandwidth::from_bps(1_500_000_000)));
    table::<Bandwidth>(
        &[("100mbit", "100 Mbit/s"), ("10240Kbit", "10.24 Mbit/s"), ("0bit", "0 bit/s"), ("0.0010 kbps", "1 bit/s")],
        &["100", "mbit", "-1mbit", "10 MBps", "10MB/s", "1.5bit", "1.2.3mbit", "20000000tbit", "1e3kbit"],
    );
}

#[test]
fn times() {
    table::<UnixTime>(
        &[("1800000000", "2027-01-15T08:00:00Z"), ("2027-01-15 08:00:00", "2027-01-15T08:00:00Z")],
        &["noon"],
    );
    table::<ClockOffset>(&[("-5s", "-5s"), ("+90s", "1m 30s"), ("0s", "0s")], &["5", "--5s", "300years"]);
    assert_eq!(UnixTime::from_secs(10) + "-4s".parse::<ClockOffset>().unwrap(), UnixTime::from_secs(6));
}

#[test]
fn bandwidth_codes_round_in_the_direction_asked() {
    use BandwidthEncoding::{Float, Log};
    let rows = [(Float, 31, 31, 31), (Float, 65, 64, 66), (Float, 10_000, 9_984, 10_240), (Log, 70, 70, 70)];
    for (encoding, kbps, below, above) in rows {
        let wanted = Bandwidth::from_kbps(kbps);
        assert_eq!(encoding.decode(encoding.code_at_most(wanted).unwrap()), Bandwidth::from_kbps(below));
        assert_eq!(encoding.decode(encoding.code_at_least(wanted).unwrap()), Bandwidth::from_kbps(above));
    }
    assert_eq!(Log.code_at_least(Bandwidth::from_mbps(10_000)), Some(BandwidthCode::MAX));
    assert_eq!(Log.code_at_least(Bandwidth::from_bps(10_000_000_001)), None);
    assert_eq!(Log.code_at_most(Bandwidth::from_kbps(9)), None);
}

#[test]
fn numbers_too_wide_for_the_header_are_refused() {
    assert_eq!(serde_json::from_str::<ResId>("4194303").unwrap(), ResId::MAX);
    assert!(serde_json::from_str::<ResId>("4194304").is_err());
    assert!(serde_json::from_str::<BandwidthCode>("1024").is_err());
}

#[test]
fn keys_print_only_their_type() {
    let master = MasterKey::new([0xab; 16]);
    let key = ReservationKey::from_bytes([0xab; 16]);
    let printed = format!("{:?}", (&master, master.hop_key(), master.reservation_secret(), &key, key.cipher()));
    let expected =
        "(MasterKey { .. }, HopKey { .. }, ReservationSecret { .. }, ReservationKey { .. }, FlyoverCipher { .. })";
    assert_eq!(printed, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_printed_reads_back(number: u64, shift in 0..64) {
        let number = number >> shift;
        prop_assert_eq!(IsdAs(number).to_string().parse(), Ok(IsdAs(number)));
        prop_assert_eq!(Bandwidth::from_bps(number).to_string().parse(), Ok(Bandwidth::from_bps(number)));
        prop_assert_eq!(UnixTime::from_nanos(number).to_string().parse(), Ok(UnixTime::from_nanos(number)));
        let offset = ClockOffset::from_nanos(number as i64);
        prop_assert_eq!(offset.to_string().parse(), Ok(offset));
    }

    #[test]
    fn any_bandwidth_that_reads_prints_as_itself(text in "[0-9.]{0,22} ?[kKmMgGtTé]?(bit|bps|Bps|bit/s)") {
        if let Ok(bandwidth) = text.parse::<Bandwidth>() {
            prop_assert_eq!(bandwidth.to_string().parse(), Ok(bandwidth));
        }
    }
}
