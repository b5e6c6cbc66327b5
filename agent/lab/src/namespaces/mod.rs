//! A plan, built on this machine from network namespaces and veths.
//!
//! No device of a lab lies in the machine's own namespace, and every file and mount lies in the lab's directory. So
//! any number of labs can run side by side, and removing one leaves nothing.

mod dpdk;
mod error;
mod files;
mod interrupt;
mod inventory;
mod layout;
mod ledger;
mod market;
mod netns;
mod plain;
mod process;
mod queue;
mod router;
mod teardown;
mod wiring;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::unistd::Uid;

use crate::plan::{Plan, cabling};
use error::Doing;
use files::Files;
use layout::Layout;
use market::Opening;
use netns::Netns;

pub use error::Error;
pub use interrupt::Interrupt;
pub use inventory::{Inventory, MarketEntry, NodeEntry, PathEntry, QueueEntry};
pub use ledger::Ledger;
pub use nix::sys::signal::Signal;
pub use plain::PlainAs;
pub use queue::QueueReading;
pub use router::Router;

/// A running lab. It outlives this value and the process, until [`Lab::down`].
#[derive(Debug)]
pub struct Lab {
    layout: Layout,
    inventory: Inventory,
}

impl Lab {
    /// Builds a plan in `dir`, which must not exist, and returns once its routers forward and its gateways reach
    /// their peers. `fulmar` is the program that they run. A failure or an interrupt removes all that was built.
    pub fn up(plan: &Plan, dir: &Path, fulmar: &Path, interrupt: &Interrupt) -> Result<Self, Error> {
        let layout = Layout::new(dir)?;
        require_root()?;
        let files = Files::mint(plan)?;
        let market = Opening::mint(plan, &layout)?;
        let entry = market.as_ref().map(|market| market.entry.clone());
        let lab = Self { inventory: Inventory::new(&layout, plan, files.paths(), entry), layout };
        lab.create(dir, interrupt, |lab| lab.build(plan, &files, market, fulmar, interrupt))
    }

    /// Like [`Lab::up`], for hosts that have only IP and run nothing yet.
    pub fn plain(ases: &[PlainAs], dir: &Path, interrupt: &Interrupt) -> Result<Self, Error> {
        let layout = Layout::new(dir)?;
        require_root()?;
        let lab = Self { inventory: Inventory::of_hosts(ases.iter().flat_map(PlainAs::nodes).collect()), layout };
        lab.create(dir, interrupt, |lab| plain::build(lab, ases, interrupt))
    }

    fn create(
        self,
        dir: &Path,
        interrupt: &Interrupt,
        build: impl FnOnce(&Self) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        // Only root may enter it, for it holds the master keys.
        match DirBuilder::new().mode(0o700).create(dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(Error::Exists(dir.into())),
            created => created.doing(format_args!("create {}", dir.display()))?,
        }
        if let Err(error) = build(&self) {
            teardown::remove(&self.layout)?;
            // Ctrl-C also reaches `ip` and the like, whose failure is then not the cause.
            interrupt.check()?;
            return Err(error);
        }
        Ok(self)
    }

    /// Its own BPF file system.
    pub fn pins(&self) -> PathBuf {
        self.layout.pins()
    }

    fn mount_pins(&self) -> Result<(), Error> {
        let pins = self.pins();
        mount(Some("bpf"), &pins, Some("bpf"), MsFlags::empty(), Some("mode=0700"))
            .doing(format_args!("mount a bpffs on {}", pins.display()))
    }

    fn build(
        &self,
        plan: &Plan,
        files: &Files,
        market: Option<Opening>,
        fulmar: &Path,
        interrupt: &Interrupt,
    ) -> Result<(), Error> {
        files.write(plan, &self.inventory, &self.layout)?;
        self.mount_pins()?;
        wiring::build(self, plan, interrupt)?;
        market.map_or(Ok(()), |market| market.open(self, plan, fulmar, interrupt))?;

        let routers: Vec<_> = self.agents().filter(|agent| agent.is_planned).collect();
        routers.iter().try_for_each(|router| router.check(fulmar))?;
        let agents = routers.iter().map(|router| router.spawn(fulmar)).collect::<Result<Vec<_>, _>>()?;
        routers.iter().zip(agents).try_for_each(|(router, agent)| router.wait_until_linked(agent, fulmar, interrupt))
    }

    /// The lab that is in `dir`.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let layout = Layout::new(dir)?;
        require_root()?;
        Ok(Self { inventory: Inventory::load(&layout)?, layout })
    }

    /// Ends every process in the lab in `dir`, and removes its namespaces, pins and directory, even if it was left
    /// half built. Returns whether there was anything to remove. A directory that is not a lab's is refused.
    pub fn down(dir: &Path) -> Result<bool, Error> {
        let layout = Layout::new(dir)?;
        require_root()?;
        if !fs::exists(dir).doing(format_args!("look for {}", dir.display()))? {
            return Ok(false);
        }
        if !layout.inventory().is_file() {
            return Err(Error::NoLab(dir.into()));
        }
        teardown::remove(&layout).map(|()| true)
    }

    /// Its nodes, queues and paths.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// A router or a host.
    pub fn node(&self, name: &str) -> Result<&NodeEntry, Error> {
        find("router or host", name, self.inventory.nodes.iter().map(|node| (node.name.as_str(), node)))
    }

    /// The agent of a router, a gateway, or a host that has a configuration. That of a host waits to be started.
    pub fn router(&self, name: &str) -> Result<Router<'_>, Error> {
        find("router", name, self.agents().map(|router| (router.name.as_str(), router)))
    }

    /// The configuration file of a router, a gateway, or a host that has an account on the market.
    pub fn config(&self, name: &str) -> Result<&Path, Error> {
        find("router", name, self.inventory.nodes.iter().filter_map(|node| Some((&node.name, node.config.as_deref()?))))
    }

    /// The ledger of its market.
    pub fn ledger(&self) -> Result<Ledger<'_>, Error> {
        let market = self.inventory.market.as_ref().ok_or(Error::NoMarket)?;
        Ok(Ledger { market, netns: self.netns(market.ledger.as_str()), layout: &self.layout })
    }

    /// The paths between two ASes, shortest first; at least one. A router or a host stands for its AS.
    pub fn paths(&self, from: &str, to: &str) -> Result<Vec<&PathEntry>, Error> {
        let as_of = |name| {
            let nodes = self.inventory.nodes.iter();
            find(
                "AS, router or host",
                name,
                nodes.flat_map(|node| [(&node.name, &node.as_name), (&node.as_name, &node.as_name)]),
            )
        };
        let ends = (as_of(from)?, as_of(to)?);
        let paths: Vec<_> = self.inventory.paths.iter().filter(|path| (&path.from, &path.to) == ends).collect();
        if paths.is_empty() { Err(Error::NoPath { from: from.into(), to: to.into() }) } else { Ok(paths) }
    }

    /// A command that will run on a router, on a host, or in the namespace of a switch or a wire.
    pub fn command(&self, namespace: &str, program: impl AsRef<OsStr>) -> Result<Command, Error> {
        let Inventory { nodes, queues, market, .. } = &self.inventory;
        let names = (nodes.iter().flat_map(|node| [node.name.to_string(), cabling::switch_name(&node.as_name)]))
            .chain(queues.iter().map(|queue| queue.namespace.clone()))
            .chain(market.as_ref().map(|_| cabling::MARKET_SWITCH.to_owned()));
        find("namespace", namespace, names.map(|name| (name, ())))?;
        self.netns(namespace).command(program)
    }

    /// Calls a function on a router or a host. A socket that it opens stays there.
    pub fn within<T: Send>(&self, node: &str, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T, Error> {
        self.netns(self.node(node)?.name.as_str()).within(work).doing(format_args!("act on {node}"))
    }

    fn agents(&self) -> impl Iterator<Item = Router<'_>> {
        self.inventory.nodes.iter().filter_map(|node| {
            let netns = self.netns(node.name.as_str());
            Some(Router {
                name: &node.name,
                config: node.config.as_deref()?,
                engine: node.engine,
                is_planned: node.engine.is_some() || node.gateway,
                netns,
                layout: &self.layout,
            })
        })
    }

    fn netns(&self, name: &str) -> Netns {
        Netns::at(self.layout.namespaces().join(name))
    }
}

fn require_root() -> Result<(), Error> {
    if Uid::effective().is_root() { Ok(()) } else { Err(Error::NotRoot) }
}

/// Looks up a name that the user typed. The error lists those that would have worked.
fn find<T>(what: &'static str, name: &str, named: impl Iterator<Item = (impl ToString, T)>) -> Result<T, Error> {
    let mut known: BTreeMap<_, _> = named.map(|(name, item)| (name.to_string(), item)).collect();
    known.remove(name).ok_or_else(|| Error::UnknownName {
        what,
        name: name.into(),
        known: Vec::from_iter(known.into_keys()).join(", "),
    })
}
