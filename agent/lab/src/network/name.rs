//! Names of ASes, routers and hosts.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Short enough to be part of the name of a device, which Linux limits to 15 bytes.
const MAX_LEN: usize = 12;

/// The name of an AS, a router or a host. It is safe as the name of a file or a device, and as an argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

/// Text that cannot be a [`Name`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a name: use up to {MAX_LEN} lower-case letters, digits and hyphens, starting with a letter")]
pub struct BadName(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;

    fn try_from(text: String) -> Result<Self, BadName> {
        let valid = text.len() <= MAX_LEN
            && text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if valid { Ok(Self(text)) } else { Err(BadName(text)) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
