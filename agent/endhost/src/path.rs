//! A path as a sender needs it, and the file that holds one.

use std::net::SocketAddr;

use fulmar_keys::file::{Access, Existing, FileError, JsonFormat};
use fulmar_wire::{AsHop, ForwardingPath, IsdAs, UnixTime, WireError};
use serde::{Deserialize, Serialize};

const FORMAT: JsonFormat = JsonFormat { name: "path file", version: 1, limit: 64 << 10, access: Access::Public };

/// A path that contradicts itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// Routers would not accept it.
    #[error(transparent)]
    Wire(#[from] WireError),
    /// It is a Hummingbird path, or has been travelled in part.
    #[error("the path must be a standard SCION path that stands at its first hop")]
    NotAtSource,
    /// The number of ASes named is not the number crossed.
    #[error("{named} ASes are named, but the hop fields cross {crossed}")]
    AsCount {
        /// How many were named.
        named: usize,
        /// How many the hop fields cross.
        crossed: usize,
    },
    /// A member of the file disagrees with the others.
    #[error("\"{0}\" disagrees with the rest of the file; make the file again")]
    Inconsistent(&'static str),
}

/// A standard SCION path from this host's AS to another, with what a sender must know about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "PathFile", into = "PathFile")]
pub struct Path {
    forwarding: ForwardingPath,
    /// At least two, as a routable path crosses a link.
    ases: Vec<AsHop>,
    next_hop: SocketAddr,
    mtu: u16,
}

impl Path {
    /// Describes `forwarding`, which crosses `ases` in this order and begins at the router whose internal address is
    /// `next_hop`. `mtu` is the size of the largest SCION packet that it carries.
    pub fn new(forwarding: ForwardingPath, ases: &[IsdAs], next_hop: SocketAddr, mtu: u16) -> Result<Self, PathError> {
        forwarding.check_routable()?;
        if forwarding.stamp.is_some() || forwarding.current_hop != 0 {
            return Err(PathError::NotAtSource);
        }
        let crossings = forwarding.crossings();
        if crossings.len() != ases.len() {
            return Err(PathError::AsCount { named: ases.len(), crossed: crossings.len() });
        }
        let ases = ases.iter().zip(crossings);
        let ases = ases.map(|(&isd_as, at)| AsHop { isd_as, ingress: at.ingress, egress: at.egress }).collect();
        Ok(Self { forwarding, ases, next_hop, mtu })
    }

    /// Reads a path file.
    pub fn load(file: &std::path::Path) -> Result<Self, FileError> {
        FORMAT.load(file)
    }

    /// Creates or replaces a path file.
    pub fn save(&self, file: &std::path::Path) -> Result<(), FileError> {
        FORMAT.save(file, self, Existing::Replace)
    }

    /// The AS where it starts.
    pub fn source(&self) -> IsdAs {
        self.ases[0].isd_as
    }

    /// The AS where it ends.
    pub fn destination(&self) -> IsdAs {
        self.ases[self.ases.len() - 1].isd_as
    }

    /// The ASes that it crosses, source first.
    pub fn ases(&self) -> &[AsHop] {
        &self.ases
    }

    /// The underlay address of the first router.
    pub const fn next_hop(&self) -> SocketAddr {
        self.next_hop
    }

    /// The size of the largest SCION packet that it carries, headers included.
    pub const fn mtu(&self) -> u16 {
        self.mtu
    }

    /// The info and hop fields.
    pub const fn forwarding(&self) -> &ForwardingPath {
        &self.forwarding
    }

    /// When routers stop accepting it.
    pub fn expiry(&self) -> UnixTime {
        self.forwarding.expiry()
    }
}

#[derive(Serialize, Deserialize)]
struct PathFile {
    source: IsdAs,
    destination: IsdAs,
    next_hop: SocketAddr,
    mtu: u16,
    ases: Vec<AsHop>,
    #[serde(with = "hex")]
    path: Vec<u8>,
}

impl From<Path> for PathFile {
    fn from(path: Path) -> Self {
        Self {
            source: path.source(),
            destination: path.destination(),
            next_hop: path.next_hop,
            mtu: path.mtu,
            path: path.forwarding.to_bytes().expect("Path::new has encoded it before"),
            ases: path.ases,
        }
    }
}

impl TryFrom<PathFile> for Path {
    type Error = PathError;

    fn try_from(file: PathFile) -> Result<Self, PathError> {
        let ases: Vec<_> = file.ases.iter().map(|hop| hop.isd_as).collect();
        let path = Self::new(ForwardingPath::decode_standard(&file.path)?, &ases, file.next_hop, file.mtu)?;
        let agreement = [
            ("source", file.source == path.source()),
            ("destination", file.destination == path.destination()),
            ("ases", file.ases == path.ases),
            ("path", file.path.len() == path.forwarding.encoded_len()),
        ];
        match agreement.into_iter().find(|(_, agrees)| !agrees) {
            Some((member, _)) => Err(PathError::Inconsistent(member)),
            None => Ok(path),
        }
    }
}
