//! The file that holds a [`TrustDomain`].

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use fulmar_keys::SecretSchedule;
use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, Problem};
use fulmar_wire::{BandwidthEncoding, IsdAs, MasterKey};
use serde::{Deserialize, Serialize};

use super::{DomainAs, PeerAs, SourceError, TrustDomain};

const FORMAT: JsonFormat = JsonFormat { name: "trust file", version: 1, limit: 4 << 20, access: Access::Private };

#[derive(Serialize, Deserialize)]
struct DomainFile {
    ases: Vec<AsEntry>,
    peers: Vec<PeerAs>,
}

#[derive(Serialize, Deserialize)]
struct AsEntry {
    isd_as: IsdAs,
    #[serde(with = "hex_master")]
    master_key: MasterKey,
    /// In seconds.
    secret_period: Option<NonZeroU32>,
    bandwidth_encoding: BandwidthEncoding,
}

impl TrustDomain {
    /// Reads and checks a trust file.
    pub fn load(file: &Path) -> Result<Self, FileError> {
        FORMAT.load::<DomainFile>(file)?.resolve().map_err(|cause| FileError {
            path: file.to_owned(),
            problem: Problem::Invalid { name: FORMAT.name, cause: format!("{cause}; run `fulmar init` again") },
        })
    }

    /// Creates or replaces a trust file, which only its owner can read.
    pub fn save(&self, file: &Path) -> Result<(), FileError> {
        let ases = self.ases().map(|shared| AsEntry {
            isd_as: shared.isd_as,
            master_key: shared.master.clone(),
            secret_period: shared.schedule.period().and_then(|period| NonZeroU32::new(period.as_secs() as u32)),
            bandwidth_encoding: shared.encoding,
        });
        FORMAT.save(file, &DomainFile { ases: ases.collect(), peers: self.peers().to_vec() }, Existing::Replace)
    }
}

impl DomainFile {
    fn resolve(self) -> Result<TrustDomain, SourceError> {
        let mut ases = Vec::new();
        for AsEntry { isd_as, master_key, secret_period, bandwidth_encoding } in self.ases {
            let schedule = SecretSchedule::new(secret_period.map(|secs| Duration::from_secs(secs.get().into())))?;
            ases.push(DomainAs { isd_as, master: master_key, schedule, encoding: bandwidth_encoding });
        }
        Ok(TrustDomain::new(ases, self.peers)?)
    }
}

mod hex_master {
    use fulmar_wire::MasterKey;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use zeroize::Zeroizing;

    pub fn serialize<S: Serializer>(key: &MasterKey, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Zeroizing::new(hex::encode(key.expose())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<MasterKey, D::Error> {
        // The libraries' own errors quote what they were given.
        let text = String::deserialize(deserializer).ok().map(Zeroizing::new);
        let key = text.and_then(|text| hex::decode(&*text).ok()).map(MasterKey::new);
        key.filter(|key| key.expose().len() >= 16)
            .ok_or_else(|| D::Error::custom("a master key must be at least 32 hex digits"))
    }
}
