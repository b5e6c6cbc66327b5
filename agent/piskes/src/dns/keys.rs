//! The proxies' source of keys, which a reload replaces under their threads.

use std::sync::Arc;

use arc_swap::ArcSwap;
use fulmar_keys::drkey::{Fetch, Key, KeyId, KeySource, KeyUnavailable, SourceStatus};
use fulmar_wire::IsdAs;

#[derive(Debug)]
pub(super) struct Current(pub ArcSwap<Arc<dyn KeySource>>);

impl KeySource for Current {
    fn local_as(&self) -> IsdAs {
        self.0.load().local_as()
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        self.0.load().get(id)
    }

    fn fetch<'a>(&'a self, &id: &KeyId) -> Fetch<'a> {
        Box::pin(async move { self.0.load_full().fetch(&id).await })
    }

    fn status(&self) -> SourceStatus {
        self.0.load().status()
    }
}
