//! Trying what the roles need of the kernel, where nobody else is affected.

use std::collections::BTreeMap;
use std::io;
use std::time::SystemTime;

use aya::programs::tc::{self, NlOptions, TcAttachOptions};
use aya::programs::{SchedClassifier, TcAttachType, Xdp};
use fulmar_keys::SecretSchedule;
use fulmar_wire::{IsdAs, MasterKey};
use rtnetlink::LinkVeth;
use socket2::{Domain, Socket, Type};

use super::namespace::Namespace;
use crate::clock::WallOffset;
use crate::xdp::{self, Extras, XdpError};
use crate::{KeySet, Policy, Settings, guard};

/// What came of loading a role's programs, which are gone again.
pub struct Loaded {
    /// How many instructions the verifier went through, of its limit of a million.
    pub instructions: u32,
    /// Whether the kernel compiled them to machine code.
    pub compiled: bool,
    /// Whether a device took the tc filter.
    pub filter: io::Result<()>,
}

/// Loads the router's programs, with maps of their own and on no device.
pub fn load_router(extras: Extras) -> Result<Loaded, XdpError> {
    // The verifier does not see the settings, so any will do.
    let settings = Settings {
        isd_as: IsdAs::default(),
        links: Vec::new(),
        hosts: BTreeMap::new(),
        policy: Policy::default(),
        keys: KeySet::derive(&MasterKey::new([0; 16]), SecretSchedule::default()).into(),
        witness: None,
        glwp: None,
        wall_offset: WallOffset::default(),
    };
    let mut program = xdp::Program::load_with(settings, SystemTime::now().into(), None, false, extras)?;
    let filter = try_filter(program.egress()?);
    describe(program.xdp()?, filter)
}

/// The same for the guard and the signer.
pub fn load_guard(capacity: guard::Capacity) -> Result<Loaded, XdpError> {
    let mut program = guard::Program::load(capacity, guard::Settings::default(), None)?;
    let filter = try_filter(program.egress()?);
    describe(program.xdp()?, filter)
}

fn describe(program: &Xdp, filter: io::Result<()>) -> Result<Loaded, XdpError> {
    let info = program.info().map_err(XdpError::kernel("describe the XDP program"))?;
    let instructions = info.verified_instruction_count().unwrap_or_default();
    Ok(Loaded { instructions, compiled: info.size_jitted() > 0, filter })
}

fn try_filter(program: &mut SchedClassifier) -> io::Result<()> {
    Namespace::Scratch.ask(async |_| {
        tc::qdisc_add_clsact("lo").map_err(io::Error::other)?;
        let options = TcAttachOptions::Netlink(NlOptions::default());
        // Aya detaches by the device's index, so that must happen in this namespace too.
        let link = program.attach_with_options("lo", TcAttachType::Egress, options).map_err(io::Error::other)?;
        program.detach(link).map_err(io::Error::other)
    })
}

/// A part of the kernel that can be left out of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facility {
    /// AF_XDP sockets.
    AfXdp,
    /// TUN and TAP devices.
    Tun,
    /// veth pairs.
    Veth,
}

impl Facility {
    /// Uses it once. The error is `PermissionDenied` if this process may not.
    pub fn try_out(self) -> io::Result<()> {
        match self {
            Self::AfXdp => Socket::new(Domain::from(libc::AF_XDP), Type::from(libc::SOCK_RAW), None).map(drop),
            Self::Tun => std::fs::File::options().read(true).write(true).open("/dev/net/tun").map(drop),
            Self::Veth => Namespace::Scratch.ask(async |handle| {
                handle.link().add(LinkVeth::new("a", "b").build()).execute().await.map_err(io::Error::other)
            }),
        }
    }
}
