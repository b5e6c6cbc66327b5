//! Validators' exports.

use std::io::{self, Read};

use fulmar_piskes::rpki::{Export, Roa, SIZE_LIMIT};
use fulmar_wire::UnixTime;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);

const FORMATS: [&str; 5] = [
    r#"{"metadata": {"generated": 1}, "roas": [
        {"asn": "AS64497", "prefix": "192.0.2.0/24", "maxLength": 24, "ta": "ripe"},
        {"asn": "AS0", "prefix": "2001:db8::/32", "maxLength": 48, "ta": "arin"}]}"#,
    r#"{"roas": [{"asn": 0, "prefix": "2001:db8::/32", "maxLength": 48, "expires": 1900000000},
        {"asn": 64497, "prefix": "192.0.2.0/24", "maxLength": 24, "expires": 1900000000}], "aspas": []}"#,
    "ASN,IP Prefix,Max Length,Trust Anchor\nAS64497,192.0.2.0/24,24,ripe\nAS64497,192.0.2.0/24,25,ripe\n\
     AS0,2001:db8::/32,48,arin\n",
    "ASN,IP Prefix,Max Length,Trust Anchor,Expires\nAS64497,192.0.2.0/24,24,ripe,1900000000\n\
     AS0,2001:db8::/32,48,arin,1900000000\n",
    "\"ASN\",\"IP Prefix\",\"Max Length\",\"Trust Anchor\"\n\"64497\",\"192.0.2.0/24\",\"24\",\"ripe\"\n\
     \"0\",\"2001:db8::/32\",\"48\",\"arin\"\n",
];

fn parse(text: &str) -> Result<Export, String> {
    Export::parse(text.as_bytes(), NOW).map_err(|problem| problem.to_string())
}

fn roa(prefix: &str, asn: u32) -> Roa {
    Roa { prefix: prefix.parse().unwrap(), asn }
}

#[test]
fn every_format_reads_alike_however_it_was_saved() {
    for text in FORMATS {
        for saved in [text.to_owned(), format!("\u{feff}\r\n{}\r\n \r\n", text.replace('\n', " \r\n"))] {
            assert_eq!(parse(&saved).unwrap().roas, [roa("192.0.2.0/24", 64497), roa("2001:db8::/32", 0)], "{saved}");
        }
    }
}

#[test]
fn an_expired_record_is_left_out() {
    let text = "AS1,10.1.0.0/16,16,x,1800000000\nAS2,10.2.0.0/16,16,x,1800000009\nAS3,10.3.0.0/16,16,x,1800000001\n";
    let roas = vec![roa("10.2.0.0/16", 2), roa("10.3.0.0/16", 3)];
    assert_eq!(parse(text), Ok(Export { roas, expired: 1, next_expiry: Some(1_800_000_001) }));
}

#[test]
fn a_bad_export_is_refused_whole_with_its_cause() {
    for (text, cause) in [
        ("", "no records"),
        (r#"{"roas": []}"#, "no records"),
        (r#"{"routes": []}"#, "missing field `roas`"),
        (&FORMATS[0][..120], "EOF"),
        (r#"{"roas": [{"asn": 4294967296, "prefix": "10.0.0.0/8"}]}"#, "an AS number"),
        ("AS1,10.0.0.0/8,8,x\nAS1,10.0.0.0/33,8,x\n", "expected a prefix at line 2"),
        ("AS1,10.0.0.0/8,8,x\nAS1,192.0.2.0/2", "Trust Anchor at line 2"),
        ("AS1,10.0.0.0/8,8,x,soon\n", "expiry"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_file_past_the_limit_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(SIZE_LIMIT + 1).unwrap();
    assert!(Export::load(file.path(), NOW).unwrap_err().to_string().contains("limit of 512 MiB"));
}

#[test]
fn an_endless_record_is_refused_and_many_short_ones_are_not() {
    for start in ["AS1,", r#"{"roas": [{"asn": ""#] {
        let error = Export::parse(start.as_bytes().chain(io::repeat(b'a')), NOW).unwrap_err().to_string();
        assert!(error.contains("limit of 1 MiB for a record"), "{start}: {error}");
    }
    let records = vec![r#"{"asn": 1, "prefix": "10.0.0.0/8"}"#; 70_000].join(",");
    for text in ["AS1,10.0.0.0/8,8,x\n".repeat(120_000), format!(r#"{{"roas": [{records}]}}"#)] {
        assert_eq!(parse(&text).unwrap().roas, [roa("10.0.0.0/8", 1)]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_byte_adds_no_record_but_its_own(format in 0..FORMATS.len(), at: prop::sample::Index, byte: u8) {
        let mut bytes = FORMATS[format].as_bytes().to_vec();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(export) = Export::parse(&bytes[..], NOW) {
            let whole = parse(FORMATS[format]).unwrap().roas;
            prop_assert!(export.roas.iter().filter(|roa| !whole.contains(roa)).count() <= 1);
        }
    }
}
