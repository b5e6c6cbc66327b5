//! Which keys the signer holds as time passes and key servers come and go.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;

use fulmar_dataplane::xdp::XdpError;
use fulmar_keys::drkey::{AsName, Epoch, Key, KeyId, KeySource, KeyUnavailable, SourceStatus};
use fulmar_piskes::signer::{Clients, Config, KeyTable, Keyring, MAX_PAIRS, Pair, Standing};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::{IsdAs, UnixTime};

const DAY: u64 = 86_400;
const MIDNIGHT: u64 = 20_000 * DAY;
const NOON: u64 = MIDNIGHT + DAY / 2;
const PAIR: Pair = (IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2)), IsdAs(64496));

/// Gives one answer to everything: a key that is all one byte, or a reason.
#[derive(Debug)]
struct Source(Mutex<Result<u8, KeyUnavailable>>);

impl KeySource for Source {
    fn local_as(&self) -> IsdAs {
        IsdAs(64497)
    }

    fn get(&self, _: &KeyId) -> Result<Key, KeyUnavailable> {
        self.0.lock().unwrap().clone().map(|byte| Key::from_bytes([byte; 16]))
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

#[derive(Default)]
struct Table(RefCell<BTreeMap<(Pair, Epoch), u8>>);

impl KeyTable for Table {
    fn insert(&self, pair: Pair, epoch: Epoch, key: &HostKey) -> Result<(), XdpError> {
        self.0.borrow_mut().insert((pair, epoch), key.expose()[0]);
        Ok(())
    }

    fn remove(&self, pair: Pair, epoch: Epoch) -> Result<(), XdpError> {
        self.0.borrow_mut().remove(&(pair, epoch)).expect("only a key that is there is removed");
        Ok(())
    }
}

#[derive(Default)]
struct Rig {
    keyring: Keyring,
    table: Table,
    ahead: BTreeSet<Pair>,
}

impl Rig {
    fn with_pair_ahead() -> Self {
        Self { ahead: [PAIR].into(), ..Self::default() }
    }

    /// Refreshes, and gives the keys in the table: the day of each, counted from `MIDNIGHT`, and its byte.
    fn at(&mut self, secs: u64, answer: Result<u8, KeyUnavailable>) -> Vec<(u64, u8)> {
        let (now, source) = (UnixTime::from_secs(secs), Source(Mutex::new(answer)));
        self.keyring.refresh(&self.ahead, |_| true, now, &source, &self.table).unwrap();
        self.table
            .0
            .borrow()
            .iter()
            .map(|((_, epoch), &byte)| ((u64::from(epoch.begin) - MIDNIGHT) / DAY, byte))
            .collect()
    }

    fn standing(&self) -> Standing {
        self.keyring.standings().next().unwrap().1.clone()
    }
}

fn silence() -> KeyUnavailable {
    KeyUnavailable::Unreachable("timed out".into())
}

#[test]
fn both_keys_are_held_around_an_epoch_change() {
    let mut rig = Rig::with_pair_ahead();
    assert_eq!(rig.at(NOON, Ok(1)), [(0, 1)]);
    assert_eq!(rig.at(MIDNIGHT + DAY - 60, Ok(2)), [(0, 1), (1, 2)]);
    assert_eq!(rig.at(MIDNIGHT + DAY + 5, Ok(3)), [(0, 1), (1, 2)]);
    assert_eq!(rig.at(MIDNIGHT + DAY + 60, Ok(3)), [(1, 2)]);
}

#[test]
fn a_key_outlasts_its_servers_until_its_epoch_ends() {
    let mut rig = Rig::with_pair_ahead();
    rig.at(NOON, Ok(1));
    assert_eq!(rig.at(MIDNIGHT + DAY - 1, Err(silence())), [(0, 1)]);
    assert_eq!(rig.standing(), Standing::Ready);
    assert_eq!(rig.at(MIDNIGHT + DAY + 60, Err(silence())), []);
    assert_eq!(rig.standing(), Standing::Missing(silence()));
}

#[test]
fn only_an_answer_makes_an_as_plain_or_ends_that() {
    let mut rig = Rig::with_pair_ahead();
    let refusal = KeyUnavailable::Refused("not yours".into());
    for (answer, standing) in [
        (Err(silence()), Standing::Missing(silence())),
        (Err(KeyUnavailable::UnknownAs(PAIR.1)), Standing::Plain),
        (Err(KeyUnavailable::Pending), Standing::Plain),
        (Err(silence()), Standing::Plain),
        (Err(refusal.clone()), Standing::Missing(refusal)),
        (Ok(1), Standing::Ready),
    ] {
        rig.at(NOON, answer);
        assert_eq!(rig.standing(), standing);
    }
}

#[test]
fn an_earlier_runs_keys_serve_until_the_source_replaces_them() {
    let (mut rig, now) = (Rig::default(), UnixTime::from_secs(NOON));
    let left = [Epoch::at(now), Epoch::at(UnixTime::from_secs(NOON - DAY))].map(|epoch| (PAIR, epoch));
    rig.table.0.borrow_mut().extend(left.map(|id| (id, 9)));
    rig.keyring = Keyring::adopt(left, now);
    assert_eq!(rig.at(NOON, Err(silence())), [(0, 9)]);
    assert_eq!(rig.standing(), Standing::Ready);
    assert_eq!(rig.at(NOON, Ok(1)), [(0, 1)]);
    rig.keyring.doubt();
    assert_eq!(rig.at(NOON, Ok(2)), [(0, 2)]);
}

#[test]
fn a_client_seen_in_traffic_is_kept_fresh_for_a_week() {
    let (mut rig, now) = (Rig::default(), UnixTime::from_secs(NOON));
    rig.keyring.note_use(PAIR, now);
    for (answer, waits) in [(Err(KeyUnavailable::Pending), true), (Ok(1), false)] {
        rig.keyring.poll(now, &Source(Mutex::new(answer)), &rig.table).unwrap();
        assert_eq!(rig.keyring.is_waiting(), waits);
    }
    assert_eq!(rig.at(NOON + 6 * DAY, Ok(2)), [(6, 2)]);
    assert_eq!(rig.at(NOON + 7 * DAY, Ok(3)), []);
}

#[test]
fn made_up_clients_are_bounded_and_soon_forgotten() {
    let mut rig = Rig::with_pair_ahead();
    for host in 0..MAX_PAIRS as u32 + 100 {
        rig.keyring.note_use((Ipv4Addr::from(host).into(), PAIR.1), UnixTime::from_secs(NOON));
    }
    assert_eq!(rig.keyring.standings().count(), MAX_PAIRS);
    rig.at(NOON + 60, Err(silence()));
    assert_eq!(rig.keyring.standings().map(|(pair, _)| pair).collect::<Vec<_>>(), [PAIR]);
}

const TABLE: &str = r#"
    devices = ["eth0"]
    clients = ["192.0.2.128/30", "10.0.0.0/8"]
    destination = [{ prefix = "198.51.100.2", port = 53, as = 64496 }]
"#;

#[test]
fn few_clients_are_fetched_ahead_and_strangers_never() {
    let ip = |text: &str| text.parse::<IpAddr>().unwrap();
    let own = [("eth0", "192.0.2.2"), ("eth0", "2001:db8::2"), ("lo", "192.0.2.53")];
    let clients = Clients::new(&toml::from_str(TABLE).unwrap(), &own.map(|(device, text)| (device.into(), ip(text))));
    assert_eq!(clients.ahead, ["192.0.2.2", "192.0.2.129", "192.0.2.130"].map(|text| (ip(text), PAIR.1)).into());
    for (client, allowed) in [("10.1.2.3", true), ("192.0.2.53", true), ("192.0.2.9", false), ("2001:db8::2", false)] {
        assert_eq!(clients.allows((ip(client), PAIR.1)), allowed, "{client}");
    }
    assert!(!clients.allows((PAIR.0, IsdAs(64511))));
}

#[test]
fn a_wrong_table_names_its_fault() {
    let check = |from: &str, to: &str, local_as: &str| {
        let config: Config = toml::from_str(&TABLE.replace(from, to)).map_err(|error| error.message().to_owned())?;
        config.validate(local_as.parse::<AsName>().unwrap()).map_err(|error| error.to_string())
    };
    assert_eq!(check("", "", "64497"), Ok(64497));
    assert!(check("", "", "1-ff00:0:110").unwrap_err().contains("Internet AS number"));
    for (from, to, fault) in [
        ("\"eth0\"", "", "signer.devices has 0 entries"),
        ("100.2\"", "100.2/24\"", "write 198.51.100.0/24 or 198.51.100.2"),
        ("198.51.100.2", "example.org", "expected an address"),
        ("port = 53", "port = 0", "nonzero"),
        ("}]", "}, { prefix = \"198.51.100.2/32\", port = 53, as = 1 }]", "198.51.100.2/32 twice"),
    ] {
        let error = check(from, to, "64497").unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}
