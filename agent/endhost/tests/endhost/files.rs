//! Path and reservation files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fulmar_endhost::{Path, Reservation};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::common;

fn path() -> Path {
    common::path(1_800_000_000, "[fd00::1]:30001".parse().unwrap())
}

/// A copy of a JSON file with one value replaced.
fn edited(file: &NamedTempFile, pointer: &str, value: Value) -> NamedTempFile {
    let mut json: Value = serde_json::from_str(&fulmar_keys::file::read_text(file.path(), 4096).unwrap()).unwrap();
    *json.pointer_mut(pointer).unwrap() = value;
    let copy = NamedTempFile::new().unwrap();
    fs::write(&copy, json.to_string()).unwrap();
    copy
}

#[test]
fn a_path_file_reads_back_unless_it_contradicts_itself() {
    let file = NamedTempFile::new().unwrap();
    path().save(file.path()).unwrap();
    fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', " \r\n"))).unwrap();
    assert_eq!(Path::load(file.path()).unwrap(), path());

    for (pointer, value, cause) in [
        ("/version", json!(2), "path file of version 2"),
        ("/destination", json!("0-9"), "\"destination\" disagrees"),
        ("/ases/1/egress", json!(9), "\"ases\" disagrees"),
        ("/ases", json!([]), "0 ASes are named, but the hop fields cross 4"),
        ("/path", json!("00002000"), "cut short"),
    ] {
        let copy = edited(&file, pointer, value);
        let error = Path::load(copy.path()).unwrap_err().to_string();
        assert!(error.contains(cause) && error.starts_with(copy.path().to_str().unwrap()), "{error}");
    }
}

#[test]
fn a_reservation_file_is_private_and_its_key_is_in_no_error() {
    let (file, reservation) = (NamedTempFile::new().unwrap(), common::reservation(path().ases()[1], 1_800_000_000));
    assert!(reservation.save_new(file.path()).is_err());
    reservation.save(file.path()).unwrap();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let loaded = Reservation::load(file.path()).unwrap();
    assert_eq!(
        (loaded.hop(), loaded.terms, loaded.bandwidth),
        (reservation.hop(), reservation.terms, reservation.bandwidth)
    );
    assert_eq!(loaded.key.expose(), reservation.key.expose());

    let key = hex::encode(reservation.key.expose());
    for (pointer, value, cause) in [
        ("/version", json!(0), "reservation file of version 0"),
        ("/key", json!(key[..31]), "32 hex digits"),
        ("/res_id", json!(1 << 22), "not a ResID"),
        ("/bandwidth", json!("fast"), "not a bandwidth"),
    ] {
        let error = Reservation::load(edited(&file, pointer, value).path()).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(&key[..8]), "{error}");
    }
}
