//! Key files, small files and the secret schedule.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use fulmar_keys::file::{self, Access, Existing, JsonFormat, Problem};
use fulmar_keys::{MasterKeys, SecretSchedule, load_master_key};
use fulmar_wire::MasterKey;
use serde_json::{Value, json};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn every(secs: u64) -> SecretSchedule {
    SecretSchedule::new(Some(Duration::from_secs(secs))).unwrap()
}

#[test]
fn new_keys_are_private_and_never_replace_old_ones() {
    let folder = tempfile::tempdir().unwrap();
    let keys = MasterKeys::generate().unwrap();
    assert_ne!(keys.master0.expose(), keys.master1.expose());
    keys.write(folder.path()).unwrap();
    assert_eq!(mode(&folder.path().join("keys/master0.key")), 0o600);

    assert!(MasterKeys::generate().unwrap().write(folder.path()).is_err());
    let loaded = MasterKeys::load(folder.path()).unwrap();
    assert_eq!((loaded.master0.expose(), loaded.master1.expose()), (keys.master0.expose(), keys.master1.expose()));
    assert_eq!(fs::read_dir(folder.path().join("keys")).unwrap().count(), 2);
}

#[test]
fn a_key_saved_by_an_editor_reads_like_a_clean_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}AAECAwQFBgcI\r\nCQoLDA0ODw== \r\n\r\n").unwrap();
    assert_eq!(load_master_key(file.path()).unwrap().expose(), Vec::from_iter(0..16));
}

#[test]
fn a_bad_key_file_is_named_and_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("master0.key");
    assert!(load_master_key(&path).unwrap_err().to_string().contains("master0.key: the master key is missing"));
    for (content, cause) in [
        (b"c2VjcmV0!!".to_vec(), "not base64"),
        (b"c2VjcmV0".to_vec(), "has 6 bytes"),
        (b"".to_vec(), "has 0 bytes"),
        (b"c2VjcmV0\xff".to_vec(), "not UTF-8"),
        (b"c2VjcmV0".repeat(513), "limit of 4096 bytes"),
    ] {
        fs::write(&path, content).unwrap();
        let error = load_master_key(&path).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains("master0.key") && text.contains(cause) && !text.contains("c2Vj"), "{text}");
    }
}

#[test]
fn a_private_file_does_not_inherit_the_mode_of_the_one_it_replaces() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    file::write_private(file.path(), b"new").unwrap();
    assert_eq!((mode(file.path()), file::read_text(file.path(), 3).unwrap().as_str()), (0o600, "new"));
}

#[test]
fn a_json_file_keeps_to_its_version_and_limit() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let old = JsonFormat { name: "note", version: 1, limit: 64, access: Access::Public };
    old.save(file.path(), &json!({"text": "short"}), Existing::Replace).unwrap();

    let error = old.save(file.path(), &json!({"text": "long".repeat(16)}), Existing::Replace).unwrap_err();
    assert!(matches!(error.problem, Problem::TooLarge(64)));
    assert_eq!(old.load::<Value>(file.path()).unwrap(), json!({"version": 1, "text": "short"}));

    let error = JsonFormat { version: 2, ..old }.load::<Value>(file.path()).unwrap_err();
    assert!(error.to_string().contains("a note of version 1, and this Fulmar reads version 2"), "{error}");
}

#[test]
fn a_secret_belongs_to_one_period_of_one_length() {
    let master = MasterKey::new(Vec::from_iter(0..16));
    let secret =
        |schedule: SecretSchedule, start| u128::from_be_bytes(*schedule.secrets(&master).for_start(start).expose());
    // Worked out with other implementations of PBKDF2 and AES. Reservations already issued depend on it.
    let known = 0xe9a075de6c7c3e4382453bee0ba77c1d;
    assert_eq!(secret(every(3600), 1_800_000_000), known);
    assert_eq!(secret(every(3600), 1_800_003_599), known);
    assert_ne!(secret(every(3600), 1_800_003_600), known);
    assert_ne!(secret(every(1800), 900_000_000), known);

    let fixed = u128::from_be_bytes(*master.reservation_secret().expose());
    assert_eq!([0, u32::MAX].map(|start| secret(SecretSchedule::default(), start)), [fixed; 2]);
}

#[test]
fn the_period_bounds_the_duration() {
    let schedules = [every(1), every(546), every(547), every(u32::MAX.into()), SecretSchedule::default()];
    assert_eq!(schedules.map(|schedule| schedule.max_duration().as_secs()), [120, 65_520, 65_535, 65_535, 65_535]);
    for millis in [0, 999, 1500, u64::MAX] {
        assert!(SecretSchedule::new(Some(Duration::from_millis(millis))).is_err());
    }
}
