//! What the signer says about itself.

use std::collections::BTreeMap;

use fulmar_dataplane::guard::Attachment;
use fulmar_keys::drkey::{AsName, SourceStatus};
use serde::Serialize;

use super::keyring::{Keyring, Standing};

/// The signer's part of `fulmar status`.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The devices that run its programs.
    pub devices: Vec<Attachment>,
    /// Its keys, in all.
    pub keys: KeyCounts,
    /// The same for each server's AS.
    pub ases: BTreeMap<AsName, KeyCounts>,
    /// Requests and replies, by what became of them. Those at zero are left out.
    pub reasons: BTreeMap<&'static str, u64>,
    /// Where the keys come from.
    pub source: SourceStatus,
    /// What keeps the programs from a device or from the right time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
}

/// Pairs of a client and a server's AS, by how they stand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KeyCounts {
    /// Their requests are signed.
    pub ready: u64,
    /// The key server knows no keys for the AS.
    pub plain: u64,
    /// The fallback applies.
    pub missing: u64,
    /// Why, for the first of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl KeyCounts {
    /// Counts for each server's AS.
    pub(super) fn by_as(keyring: &Keyring) -> BTreeMap<AsName, Self> {
        let mut ases = BTreeMap::<_, Self>::new();
        for ((client, server_as), standing) in keyring.standings() {
            let counts = ases.entry(AsName(server_as)).or_default();
            match standing {
                Standing::Ready => counts.ready += 1,
                Standing::Plain => counts.plain += 1,
                Standing::Missing(why) => {
                    counts.missing += 1;
                    counts.problem.get_or_insert_with(|| format!("{client}: {why}"));
                }
            }
        }
        ases
    }

    pub(super) fn total<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            ready: sum.ready + part.ready,
            plain: sum.plain + part.plain,
            missing: sum.missing + part.missing,
            problem: None,
        })
    }

    /// Whether the AS takes no part, so that its traffic is not meant to be signed.
    pub(super) fn is_plain(&self) -> bool {
        self.plain > 0 && self.ready == 0
    }
}
