//! What tells one running agent from another on this machine: its network namespace, its id and its AS.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use fulmar_dataplane::xdp::Pins;
use fulmar_router::topology::Topology;
use nix::unistd::geteuid;

use super::services;
use crate::config::Config;
use crate::exit::OrBadInput;

/// The places of one router's lock, control socket and pins.
pub struct Instance {
    id: String,
    role: &'static str,
    /// Unique on this machine, and fit for a file name in the BPF file system.
    name: String,
    runtime_dir: PathBuf,
    pin_dir: PathBuf,
}

impl Instance {
    /// Routers of different ASes may have the same id, so this reads the topology too.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let distinction = match &config.gateway {
            Some(gateway) => gateway.listen.isd_as.0,
            None if config.has_router() => {
                Topology::load(&config.general.config_dir.join("topology.json")).or_bad_input()?.isd_as.0
            }
            // The other roles have no id, and two agents with the same roles cannot share their state.
            None => crc32fast::hash(config.agent.state_dir.as_os_str().as_encoded_bytes()).into(),
        };
        let mut instance = Self::of_any_as(config)?;
        instance.name += &format!("{distinction:x}");
        Ok(instance)
    }

    /// As [`Instance::new`], but the topology may be broken or gone, if only one router here has this id.
    pub fn existing(config: &Config) -> anyhow::Result<Self> {
        Self::new(config).or_else(|error| {
            let any = Self::of_any_as(config)?;
            let files = [&any.runtime_dir, &any.pin_dir].into_iter().flat_map(fs::read_dir).flatten().flatten();
            let names = files.filter_map(|file| Some(file.file_name().to_str()?.trim_end_matches(".sock").to_owned()));
            let is_ours =
                |name: &String| name.strip_prefix(&any.name).is_some_and(|isd_as| !isd_as.contains(['-', '.']));
            let mut ours: BTreeSet<_> = names.filter(is_ours).collect();
            match ours.pop_first() {
                None => Ok(any),
                Some(name) if ours.is_empty() => Ok(Self { name, ..any }),
                Some(_) => Err(error),
            }
        })
    }

    fn of_any_as(config: &Config) -> anyhow::Result<Self> {
        let (role, id) = match &config.gateway {
            _ if config.has_router() => ("router", config.general.id.clone()),
            Some(gateway) => ("gateway", gateway.device.clone()),
            None => {
                // A role with pins gives the name, so that it finds them again after another role is added.
                let names = services::configured(config).map(|kind| kind.name);
                let name = names.min_by_key(|&name| (name != "guard", name != "signer"));
                ("role", name.unwrap_or_default().to_owned())
            }
        };
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let escaped = id.bytes().map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02x}") });
        let namespace = namespace_cookie().context("cannot identify this network namespace")?;
        Ok(Self {
            name: format!("{namespace}-{}-", escaped.collect::<String>()),
            id,
            role,
            runtime_dir: config.agent.runtime_dir.clone().unwrap_or_else(default_runtime_dir),
            pin_dir: config.xdp.pin_dir.clone(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn pins(&self) -> Pins {
        Pins::new(&self.pin_dir, &self.name)
    }

    /// The pins of its guard and signer.
    pub fn guard_pins(&self) -> Pins {
        Pins::new(&self.pin_dir, &format!("{}-piskes", self.name))
    }

    /// An XDP program that an earlier agent left would take this router's packets before any socket does.
    pub fn refuse_if_attached(&self) -> anyhow::Result<()> {
        ensure!(
            !self.pins().is_attached(),
            "router {:?} is still forwarding in XDP; end that with `fulmar detach`",
            self.id
        );
        Ok(())
    }

    pub fn control_socket(&self) -> PathBuf {
        self.runtime_dir.join(format!("{}.sock", self.name))
    }

    pub fn overlay_socket(&self) -> PathBuf {
        self.runtime_dir.join(format!("{}.relay", self.name))
    }

    /// Makes sure that no other agent acts for this router until the file is closed.
    pub fn lock(&self) -> anyhow::Result<File> {
        let dir = &self.runtime_dir;
        let unusable = || format!("cannot use {} (agent.runtime_dir)", dir.display());
        DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(unusable)?;
        let owner = fs::metadata(dir).with_context(unusable)?.uid();
        ensure!(geteuid().is_root() || owner == geteuid().as_raw(), "{}: it belongs to another user", unusable());

        // Whoever can open the lock can hold it, and so keep the agent from starting.
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(dir.join(format!("{}.lock", self.name))).with_context(unusable)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!("the agent of {self} is running here; stop it first"),
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }
}

impl std::fmt::Display for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.role, self.id)
    }
}

fn default_runtime_dir() -> PathBuf {
    if geteuid().is_root() { "/run/fulmar".into() } else { std::env::temp_dir().join(format!("fulmar-{}", geteuid())) }
}

/// Unlike a namespace's inode number, its cookie is never reused.
pub fn namespace_cookie() -> io::Result<u64> {
    let socket = UnixDatagram::unbound()?;
    let (mut cookie, mut len) = (0u64, size_of::<u64>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes to `cookie`.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_NETNS_COOKIE,
            (&raw mut cookie).cast(),
            &mut len,
        )
    };
    if result == 0 { Ok(cookie) } else { Err(io::Error::last_os_error()) }
}
