//! The JSON files that Fulmar writes itself, and that come back from another machine or a damaged disk.

#[allow(unused)]
#[path = "../../../gateway/src/buying/budget.rs"]
mod budget;
#[allow(unused)]
#[path = "../../../fulmar/src/commands/backup/manifest.rs"]
mod manifest;

use std::fs;
use std::path::Component;

use fulmar_endhost::source::{PathSource, ReservationSource, TrustDomain};
use fulmar_endhost::{Flow, Path, Reservation, traceroute};
use fulmar_gateway::BudgetConfig;
use fulmar_glwp::Store;
use fulmar_hummingbird::Standing;
use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_lab::plan::ResIds;
use fulmar_wire::{Bandwidth, IsdAs, MasterKey, Packet, ScionSocketAddr};

use self::budget::Budget;
use self::manifest::Manifest;
use super::configuration::plans;
use super::{file, saved, scratch};
use crate::fixture::{HOST, KEYS, NOW, OUR_AS, SECOND};
use crate::input::{join, parts};
use crate::keys::master;
use crate::{draft, packets};

/// Whether a packet can be made for them, which must then be one.
fn send(path: &Path, reservations: &[Reservation]) -> bool {
    let [from, to] = [path.source(), path.destination()].map(|isd_as| ScionSocketAddr::new(isd_as, HOST));
    let mut buffer = [0; 2048];
    let sent = Flow::new(from, to, path, reservations).and_then(|mut flow| flow.build(NOW, b"hello", &mut buffer));
    sent.inspect(|&len| assert_eq!(Packet::parse(&buffer[..len]).unwrap().udp().unwrap().payload, b"hello")).is_ok()
}

pub fn path(input: &[u8]) -> bool {
    let Ok(path) = Path::load(&file("path.json", input)) else { return false };
    assert_eq!(serde_json::from_value::<Path>(serde_json::to_value(&path).unwrap()).unwrap(), path);
    assert!(traceroute::stops(&path).count() <= 2 * path.ases().len());
    send(&path, &[])
}

pub fn path_seeds() -> Vec<Vec<u8>> {
    vec![saved(|file| packets::scion::path().save(file))]
}

pub fn example_reservation() -> Reservation {
    let (hop, bandwidth) = (packets::scion::path().ases()[1], Bandwidth::from_kbps(1024));
    let terms = draft::terms(hop.ingress, hop.egress, 7, bandwidth);
    Reservation { isd_as: OUR_AS, terms, bandwidth, key: KEYS.secrets.reservation_key(&terms) }
}

pub fn reservation(input: &[u8]) -> bool {
    Reservation::load(&file("reservation.json", input)).is_ok_and(|it| send(&packets::scion::path(), &[it]))
}

pub fn reservation_seeds() -> Vec<Vec<u8>> {
    vec![saved(|file| example_reservation().save(file))]
}

pub fn trust(input: &[u8]) -> bool {
    let Ok(mut domain) = TrustDomain::load(&file("trust.json", input)) else { return false };
    let Some(peer) = domain.peers().first().map(|peer| peer.isd_as) else { return false };
    let paths = domain.paths(peer, NOW).unwrap_or_default();
    paths.first().is_some_and(|path| send(path, &domain.reservations(path, NOW).unwrap_or_default()))
}

pub fn trust_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for plan in plans() {
        let (sites, network) = (plan.sites(&mut ResIds::default()).unwrap(), plan.network());
        let keys = Vec::from_iter(network.ases().iter().map(|_| MasterKeys { master0: master(), master1: master() }));
        let domains = network.gateways().iter().map(|gateway| sites.trust_domain(gateway, &keys).unwrap());
        seeds.extend(domains.map(|domain| saved(|file| domain.save(file))));
    }
    seeds
}

const GLWP_FILES: [&str; 2] = ["glwp-matrices-0-1.json", "glwp-guarantees-0-1.json"];

pub fn glwp(input: &[u8]) -> bool {
    GLWP_FILES.into_iter().zip(parts(input).chain([&[][..]])).for_each(|(name, content)| drop(file(name, content)));
    let store = Store::new(scratch(), IsdAs(1));
    let (Ok(agreed), Ok(guarantees)) = (store.agreed(), store.guarantees()) else { return false };
    packets::restore_glwp(agreed, guarantees)
}

pub fn glwp_seeds() -> Vec<Vec<u8>> {
    Store::new(scratch(), IsdAs(1)).save(packets::glwp_conversation().0.news(NOW + 2 * SECOND)).unwrap();
    vec![join(GLWP_FILES.map(|name| fs::read(scratch().join(name)).unwrap()))]
}

fn budget() -> BudgetConfig {
    toml::from_str("amount = '1 SUI'\nperiod = '1day'").unwrap()
}

fn masters(first: u8) -> MasterKeys {
    MasterKeys { master0: MasterKey::new([first; 16]), master1: MasterKey::new([first - 1; 16]) }
}

/// A backup's manifest, a record of keys or of spending, or a list of standing reservations.
pub fn state(input: &[u8]) -> bool {
    let path = file("manifest.json", input);
    let manifest = Manifest::load(scratch()).inspect(|manifest| {
        assert!(manifest.files().all(|(path, _)| path.components().all(|part| part != Component::ParentDir)));
    });
    let record = KeyRecord::load(&path).ok().flatten().inspect(|record| {
        assert!(record.activation(NOW).is_none() || record.change_ends().is_some());
        KeyRecord::follow(Some(record), &masters(3), NOW).master_for(&masters(3), NOW, NOW);
    });
    let spent = Budget::open(budget(), path).inspect(|it| assert!(it.left(NOW) <= budget().amount.0));
    file(Standing::FILE, input);
    manifest.is_ok() | record.is_some() | spent.is_ok() | Standing::load(scratch()).is_ok()
}

pub fn state_seeds() -> Vec<Vec<u8>> {
    let manifest = r#"{"version":1,"taken":"2030-01-01T00:00:00Z","config":"/e/f","grants":null,"entries":{
        "/e/f":{"kind":"file","sha256":"00","mode":384,"user":0,"group":0}}}"#;
    let record = KeyRecord::follow(Some(&KeyRecord::follow(None, &masters(1), NOW)), &masters(2), NOW);
    let mut seeds = vec![manifest.into(), saved(|file| record.save(file))];
    seeds.push(saved(|file| Budget::open(budget(), file.into())?.charge(5, NOW)));
    for plan in plans() {
        Standing::save(plan.sites(&mut ResIds::default()).unwrap().standing(0), scratch()).unwrap();
        seeds.extend(fs::read(scratch().join(Standing::FILE)).ok());
    }
    seeds
}
