//! DRKeys in a network with one owner, where no key server is needed.

use std::collections::BTreeMap;

use fulmar_keys::drkey::{Key, KeyId, KeySource, KeyUnavailable, Master, SourceStatus};
use fulmar_wire::IsdAs;

use super::TrustDomain;

/// Derives the keys of every AS of a [`TrustDomain`], which are the ones that its key servers would issue.
#[derive(Debug)]
pub struct DomainKeys {
    local: IsdAs,
    masters: BTreeMap<IsdAs, Master>,
}

impl DomainKeys {
    /// For a host in the AS `local`.
    pub fn new(domain: &TrustDomain, local: IsdAs) -> Self {
        let masters = domain.ases().map(|shared| (shared.isd_as, Master::new(shared.isd_as, shared.master.clone())));
        Self { local, masters: masters.collect() }
    }
}

impl KeySource for DomainKeys {
    fn local_as(&self) -> IsdAs {
        self.local
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        let owner = id.kind.ases().map_or(self.local, |(src, _)| src);
        self.masters.get(&owner).ok_or(KeyUnavailable::UnknownAs(owner))?.get(id)
    }

    fn status(&self) -> SourceStatus {
        SourceStatus { master: true, ..SourceStatus::default() }
    }
}
