//! Keystores, settings and amounts as people write them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use base64::prelude::{BASE64_STANDARD, Engine};
use fulmar_chain::{Account, Address, BadAmount, Config, Keystore, Mist};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sui_crypto::simple::SimpleKeypair;
use tempfile::TempDir;

use crate::{SUI, World, payment};

fn key(flag: u8, byte: u8) -> String {
    BASE64_STANDARD.encode([&[flag][..], &[byte; 32]].concat())
}

fn load(text: &str) -> Result<Vec<Address>, String> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("sui.keystore");
    fs::write(&path, text).unwrap();
    let keystore = Keystore::load(&path).map_err(|error| error.to_string())?;
    Ok(keystore.accounts().iter().map(Account::address).collect())
}

#[test]
fn a_keystore_reads_the_same_however_it_was_saved() {
    for flag in 0..3 {
        let base64 = key(flag, 7);
        let pair = SimpleKeypair::from_base64(&base64).unwrap();
        let bech32 = pair.to_suiprivkey().unwrap();
        for text in [
            format!("[\n  \"{base64}\"\n]"),
            format!("\u{feff}[\r\n\t\" {base64} \" \r\n]\r\n\r\n"),
            format!("[\"{bech32}\"]"),
            format!("[\"{}\", \"{base64}\"]", bech32.to_uppercase()),
            format!("{bech32}\r\n"),
        ] {
            assert_eq!(load(&text).unwrap(), [pair.verifying_key().derive_address()], "{text}");
        }
    }
    assert_eq!([load("[]"), load(" \n")], [Ok(vec![]), Ok(vec![])]);
}

#[test]
fn a_damaged_keystore_is_refused_without_its_keys_and_left_alone() {
    let (good, folder) = (key(0, 7), TempDir::new().unwrap());
    let path = folder.path().join("sui.keystore");
    for (text, expected) in [
        (format!("[\n\"{good}\""), "line 2"),
        (format!("\"{good}\""), "expected a JSON list"),
        (format!("[\"{good}\", \"{}\"]", &good[..40]), "entry 2"),
        (format!("[\"{}\"]", key(3, 7)), "entry 1"),
        (format!("[\"{}\"]", key(1, 0)), "entry 1"),
        (format!("[\"{}\"]", key(2, 0xff)), "entry 1"),
        (" ".repeat((1 << 20) + 1), "larger than the limit"),
    ] {
        fs::write(&path, &text).unwrap();
        let error = Keystore::add(&path, &Account::generate().unwrap()).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains(&good[4..20]), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn keys_added_at_once_and_through_a_link_are_all_kept() {
    let folder = TempDir::new().unwrap();
    let (path, link) = (folder.path().join("new/sui.keystore"), folder.path().join("link"));
    Keystore::add(&path, &Account::from_seed([0; 32])).unwrap();
    symlink(&path, &link).unwrap();
    std::thread::scope(|scope| {
        for (seed, path) in (0..12).zip([&path, &link].into_iter().cycle()) {
            scope.spawn(move || Keystore::add(path, &Account::from_seed([seed; 32])).unwrap());
        }
    });
    let mut stored: Vec<String> = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored.sort_by_key(|entry| BASE64_STANDARD.decode(entry).unwrap());
    assert_eq!(stored, (0..12).map(|seed| key(0, seed)).collect::<Vec<_>>());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    let through = |path| Config { keystore: Some(path), ..Config::default() }.journal_path().unwrap();
    assert_eq!(through(link), through(path));
}

#[tokio::test]
async fn every_scheme_can_pay() {
    let (world, folder) = (World::new().await, TempDir::new().unwrap());
    let path = folder.path().join("sui.keystore");
    fs::write(&path, serde_json::to_string(&[key(0, 7), key(1, 7), key(2, 7)]).unwrap()).unwrap();
    let config = Config { keystore: Some(path.clone()), ..Config::at(world.ledger.url()) };
    assert!(config.wallet().unwrap_err().to_string().contains("several keys"));
    for account in Keystore::load(&path).unwrap().accounts() {
        let wallet = Config { address: Some(account.address()), ..config.clone() }.wallet().unwrap();
        wallet.client().fund(wallet.address()).await.unwrap();
        wallet.send(&payment(SUI)).await.unwrap();
    }
    assert_eq!(world.paid().await, 3 * SUI);
}

#[test]
fn amounts_need_a_unit_and_are_exact() {
    for (text, expected) in [
        ("1.5 SUI", Ok(1_500_000_000)),
        (" .25sui\n", Ok(250_000_000)),
        ("2000 Mist", Ok(2000)),
        ("0.0000000010 SUI", Ok(1)),
        ("0.0000000001 SUI", Err(BadAmount::TooFine)),
        ("1.5 MIST", Err(BadAmount::TooFine)),
        ("18446744073.709551616 SUI", Err(BadAmount::TooLarge)),
        ("15", Err(BadAmount::Form)),
        ("-1 SUI", Err(BadAmount::Form)),
        ("1,5 SUI", Err(BadAmount::Form)),
        (". SUI", Err(BadAmount::Form)),
    ] {
        assert_eq!(text.parse(), expected.map(Mist), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_amount_reads_back_as_printed(mist: u64, zeros in 0..20u32) {
        let amount = Mist(mist - mist % 10u64.pow(zeros));
        prop_assert_eq!(amount.to_string().parse(), Ok(amount));
    }

    #[test]
    fn an_entry_is_a_key_or_is_refused(flag in 0..8u8, bytes in prop::collection::vec(any::<u8>(), 30..35)) {
        let entry = BASE64_STANDARD.encode([&[flag][..], &bytes].concat());
        prop_assert_eq!(load(&format!("[\"{entry}\"]")).is_ok(), flag < 3 && bytes.len() == 32);
    }
}
