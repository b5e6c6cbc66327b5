//! The DRKeys that a client keeps over a restart.

#[allow(unused)]
#[path = "../../../piskes/src/client/cache.rs"]
mod cache;
#[allow(unused)]
#[path = "../../../piskes/src/client/store.rs"]
mod store;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, Protocol};

use self::cache::Cache;
use self::store::Stored;
use super::{file, saved};
use crate::fixture::{HOST, NOW, OUR_AS, SOURCE_AS};

fn restored(content: &[u8]) -> Cache {
    let mut cache = Cache::new(OUR_AS);
    store::restore(&file("drkeys.json", content), &mut cache);
    cache
}

pub fn run(input: &[u8]) -> bool {
    let mut cache = restored(input);
    let count = cache.keys().count();
    assert_eq!(restored(&saved(|path| Stored::of(&cache).save(path))).keys().count(), count);
    cache.expire(NOW);
    assert!(cache.begin_prefetches(NOW).len() <= count);
    count > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut cache = Cache::new(OUR_AS);
    for kind in [KeyKind::SecretValue, KeyKind::between(SOURCE_AS, OUR_AS, None, Some(HOST.ip().into()))] {
        cache.restore(KeyId { protocol: Protocol::GUARD, epoch: Epoch::at(NOW), kind }, Key::from_bytes([1; 16]));
    }
    vec![saved(|path| Stored::of(&cache).save(path))]
}
