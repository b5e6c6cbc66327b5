//! When the client's cache fetches, prefetches and forgets.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, KeyUnavailable, Protocol};
use fulmar_piskes::client::{Cache, fetch_offset};
use fulmar_wire::{HostAddr, IsdAs, UnixTime};

const LOCAL: IsdAs = IsdAs(64497);
const REMOTE: IsdAs = IsdAs(64496);
const TODAY: Epoch = Epoch::at(UnixTime::from_secs(1_800_000_000));
const SECOND: Duration = Duration::from_secs(1);

fn host(number: u32) -> HostAddr {
    IpAddr::from(Ipv4Addr::from_bits(0x0a00_0000 + number)).into()
}

fn id(number: u32, epoch: Epoch) -> KeyId {
    KeyId {
        protocol: Protocol::GUARD,
        epoch,
        kind: KeyKind::AsHost { src: REMOTE, dst: LOCAL, dst_host: host(number) },
    }
}

fn key(byte: u8) -> Result<Key, KeyUnavailable> {
    Ok(Key::from_bytes([byte; 16]))
}

fn held(cache: &Cache, id: KeyId, now: UnixTime) -> Result<u8, KeyUnavailable> {
    cache.look_up(&id, now).key.map(|key| key.expose()[0])
}

fn silence() -> KeyUnavailable {
    KeyUnavailable::Unreachable("silence".into())
}

#[test]
fn the_offset_is_the_specified_hash_and_spreads_hosts_over_23_hours() {
    assert_eq!(fetch_offset(REMOTE, LOCAL, None).as_secs(), 70781);
    let mut hours = [0; 23];
    (0..23_000).for_each(|n| hours[fetch_offset(REMOTE, LOCAL, Some(host(n))).as_secs() as usize / 3600] += 1);
    assert!(hours.iter().all(|count| (850..1150).contains(count)), "{hours:?}");
}

#[test]
fn a_key_in_use_is_prefetched_at_its_offset_and_an_idle_one_is_let_go() {
    let (mut cache, tomorrow) = (Cache::new(LOCAL), id(1, TODAY.next()));
    assert!(cache.begin(id(1, TODAY), TODAY.start()));
    cache.finish(&id(1, TODAY), key(1), TODAY.start());

    let due = TODAY.start() + fetch_offset(REMOTE, LOCAL, Some(host(1)));
    assert_eq!(cache.begin_prefetches(due - SECOND), []);
    assert_eq!(cache.begin_prefetches(due), [tomorrow]);
    assert_eq!(cache.begin_prefetches(due), []);
    cache.finish(&tomorrow, Err(silence()), due);
    assert_eq!(cache.begin_prefetches(due), []);
    assert_eq!(cache.begin_prefetches(due + SECOND), [tomorrow]);
    cache.finish(&tomorrow, key(2), due + SECOND);

    let late_tomorrow = TODAY.next().next().start() - SECOND;
    assert_eq!(cache.begin_prefetches(late_tomorrow), []);
    assert_eq!(held(&cache, tomorrow, late_tomorrow), Ok(2));
    assert_eq!(cache.begin_prefetches(late_tomorrow), [id(1, TODAY.next().next())]);
}

#[test]
fn a_failed_fetch_is_retried_ever_more_slowly() {
    for (problem, longest) in [(silence(), 8000), (KeyUnavailable::UnknownAs(REMOTE), 64_000)] {
        let (mut cache, mut now, id) = (Cache::new(LOCAL), TODAY.start(), id(1, TODAY));
        for round in 0..300 {
            assert!(cache.begin(id, now) && !cache.begin(id, now));
            cache.finish(&id, Err(problem.clone()), now);
            assert_eq!(held(&cache, id, now), Err(problem.clone()));
            now = now + Duration::from_millis(longest.min(250 << round.min(20)));
            assert!(!cache.begin(id, now - Duration::from_millis(1)));
        }
        assert!(cache.begin(id, now - 3600 * SECOND), "a clock that is set back stalls it");
    }
}

#[test]
fn a_restored_key_serves_until_a_server_replaces_it_or_it_ends() {
    let (mut cache, now, id) = (Cache::new(LOCAL), TODAY.start(), id(1, TODAY));
    cache.restore(id, key(1).unwrap());
    assert!(cache.begin(id, now));
    cache.finish(&id, Err(silence()), now);
    cache.expire(now + 3600 * SECOND);
    assert_eq!(held(&cache, id, now), Ok(1));
    assert!(cache.begin(id, now + SECOND));
    cache.finish(&id, key(2), now + SECOND);

    // Packets of the epoch before are still on their way when one begins.
    cache.expire(TODAY.next().start());
    assert_eq!(held(&cache, id, now), Ok(2));
    cache.expire(TODAY.next().next().start());
    assert_eq!(held(&cache, id, now), Err(KeyUnavailable::Pending));
}

#[test]
fn a_flood_of_new_names_is_bounded() {
    let (mut cache, now) = (Cache::new(LOCAL), TODAY.start());
    assert_eq!((0..10_000).filter(|&n| cache.begin(id(n, TODAY), now)).count(), 4096);
    cache.finish(&id(0, TODAY), Err(silence()), now);
    assert!(cache.begin(id(9_999, TODAY), now));
    cache.expire(now + 70 * SECOND);
    assert_eq!(held(&cache, id(0, TODAY), now), Err(KeyUnavailable::Pending));
}
