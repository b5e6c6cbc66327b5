//! The witness: its keys, its receipts and its part on chain.

mod desk;
mod registrar;

use std::path::Path;
use std::time::{Duration, SystemTime};

use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_signet::witness::{Config, Site, Witness};
use fulmar_wire::{ClockOffset, IsdAs, MasterKey, UnixTime};

const AS: IsdAs = IsdAs(0x1_ff00_0000_0110);
/// The start of a chain, and of no DRKey epoch.
const T: u64 = 1_800_000_000_000;
/// The interval. A test ends well within it, so a witness's clock can be the real one with an offset.
const HOUR: u64 = 3_600_000;
const DELAY: u64 = HOUR / 2;
const CHAIN: u64 = 4 * HOUR;

fn masters(master0: u8, master1: u8) -> MasterKeys {
    MasterKeys { master0: MasterKey::new([master0; 16]), master1: MasterKey::new([master1; 16]) }
}

/// A site whose clock shows `now`.
fn site(state_dir: &Path, now: u64) -> Site {
    let [interval, delay, ahead] = [HOUR, DELAY, 2 * CHAIN].map(Duration::from_millis);
    let offset = UnixTime::from_millis(now).as_nanos().wrapping_sub(UnixTime::from(SystemTime::now()).as_nanos());
    Site {
        isd_as: AS,
        config: Config { interval, delay, length: 4, ahead, ..Config::default() },
        masters: masters(1, 9),
        record: KeyRecord::follow(None, &masters(1, 9), UnixTime::default()),
        state_dir: state_dir.to_owned(),
        clock_offset: ClockOffset::from_nanos(offset.cast_signed()),
    }
}

/// The same after a change of master key, whose activation is just after `last_start`.
fn rotated(site: Site, last_start: u64) -> Site {
    let record = KeyRecord::follow(Some(&site.record), &masters(2, 1), UnixTime::from_millis(last_start));
    Site { masters: masters(2, 1), record, ..site }
}

#[test]
fn a_table_out_of_bounds_is_refused_by_its_key() {
    let (ms, default) = (Duration::from_millis, Config::default);
    default().schedule().unwrap();
    for (key, config) in [
        ("witness.interval", Config { interval: ms(99), ..default() }),
        ("witness.interval", Config { interval: Duration::from_micros(100_500), ..default() }),
        ("witness.delay", Config { delay: ms(HOUR + 1), ..default() }),
        ("witness.length", Config { length: 0, ..default() }),
        ("witness.length", Config { length: 721, ..default() }),
        ("witness.ahead", Config { ahead: Duration::MAX, ..default() }),
        ("witness.ahead", Config { length: 10, ..default() }),
    ] {
        assert!(config.schedule().unwrap_err().to_string().starts_with(key), "{config:?}");
    }
}

#[test]
fn a_reload_takes_new_master_keys_and_no_new_schedule() {
    let folder = tempfile::tempdir().unwrap();
    let site = site(folder.path(), T);
    let witness = Witness::open(site.clone()).unwrap();
    let keys = || witness.stamp_keys(UnixTime::from_millis(T), 12);
    let before = keys();
    assert!(before.iter().map(|(number, _)| *number).eq(T / HOUR..T / HOUR + 12));

    assert!(witness.reload(Site { config: Config { length: 5, ..site.config }, ..site.clone() }).is_err());
    assert_eq!(keys(), before);
    witness.reload(rotated(site, T + CHAIN)).unwrap();
    assert_eq!(keys()[..8], before[..8]);
    assert!(keys()[8..].iter().all(|key| !before.contains(key)));
}
