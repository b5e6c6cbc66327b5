//! The facts: what the configuration asks of this machine, and what the machine has.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::net::UnixStream;

use anyhow::Context;
use fulmar_dataplane::engine::afxdp::{self, AfXdpError};
use fulmar_dataplane::kernel::{Device, Kernel, Obstacle, Route};
use fulmar_dataplane::survey::{Holder, KernelVersion, Nic, last_cpu};
use fulmar_dataplane::{Link, LinkId, xdp};
use fulmar_router::next_hops;

use super::finding::{About, Check, Finding};
use crate::config::{Config, Roles, Setup};
use crate::daemon::{self, Engine, Instance, Report, Status, control};

pub struct Site {
    /// The defaults, if only devices were named.
    pub config: Config,
    /// The router's, if there is one or only devices were named.
    pub engine: Option<Engine>,
    pub kernel: KernelVersion,
    /// Whether this process can see whose a pinned program is.
    pub privileged: bool,
    pub cpus: usize,
    /// The highest number of a CPU that can take an interrupt, whether or not this process may use it.
    pub last_cpu: u32,
    /// How much memory the afxdp engine would lock, if that is the engine and can start.
    pub locked_bytes: Option<u64>,
    pub agent: Agent,
    pub wires: Vec<Wire>,
    pub ports: Vec<Port>,
}

pub enum Agent {
    /// Only devices were named.
    Unasked,
    Stopped,
    Mute(String),
    Running(Box<Report>),
}

/// One of the router's links, on this machine.
pub struct Wire {
    pub link: Link,
    /// The device with the link's address, or by which its route leaves.
    pub device: Option<Device>,
    pub route: Option<Route>,
    /// The longest SCION packet that the topology promises.
    pub promised: Option<u32>,
    /// The indices of the ports that carry it.
    pub ports: Vec<u32>,
}

/// A device that a role sends and receives by. For a link on a VLAN or a bond, it is one under that.
#[derive(Default)]
pub struct Port {
    pub index: u32,
    pub nic: Nic,
    /// Whether the router's program belongs on it.
    pub routes: bool,
    /// Whether that of the guard and the signer does.
    pub guards: bool,
    /// Whether it needs a tc filter.
    pub filtered: bool,
    /// Whether another member of its bond can carry its links.
    pub spare: bool,
    /// The protocols of the VLAN tags that XDP must find in its frames.
    pub tags: BTreeSet<u16>,
    /// Why it is a VLAN device or a bond, and not the devices under that.
    pub obstacle: Option<Obstacle>,
    pub holder: Option<Holder>,
    pub has_other_guard: bool,
}

impl Site {
    /// Also returns what keeps parts of the site from being looked at.
    pub async fn survey(
        roles: Option<Roles>,
        devices: &[String],
        engine: Option<Engine>,
    ) -> anyhow::Result<(Self, Instance, Vec<Finding>)> {
        let (config, setup) = roles.map(|roles| (roles.config, roles.router)).unwrap_or_default();
        let instance = Instance::existing(&config)?;
        let agent = if devices.is_empty() && !config.is_account_only() { ask(&instance) } else { Agent::Unasked };
        let mut site = Self {
            config,
            engine: None,
            kernel: KernelVersion::current().context("cannot read the kernel's version")?,
            privileged: xdp::check_privileges().is_ok(),
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            last_cpu: last_cpu(),
            locked_bytes: None,
            agent,
            wires: Vec::new(),
            ports: Vec::new(),
        };
        let engine = engine.or(site.status().map(|status| status.engine)).unwrap_or(Engine::Xdp);
        site.engine = (setup.is_some() || !devices.is_empty()).then_some(engine);

        let mut kernel = Kernel::connect().await.context("cannot read the network's devices")?;
        let (mut ports, mut findings) = (BTreeMap::new(), Vec::new());
        if engine == Engine::Dpdk && site.status().is_none() {
            let text = "DPDK's ports and links can be seen only while the agent runs";
            findings.push(About(Check::Driver, "dpdk").unknown(text, "start it; it names what it lacks"));
        } else if let Some(setup) = &setup {
            site.wires = wires(setup, &mut kernel).await;
        }
        for link in site.wires.iter().map(|wire| &wire.link) {
            let shaped = !link.shaped_devices().is_empty();
            link.device.into_iter().for_each(|device| site.add_ports(device, shaped, &kernel, &mut ports));
            // Such a link has no port that could carry the finding.
            if let Some(obstacle @ Obstacle::NativeBond(bond)) = &link.device.and_then(|it| kernel.obstacle(it)) {
                findings.push(About(Check::Mode, bond).warning(obstacle, "then run `fulmar detach`, and start again"));
            }
        }
        for (device, guards) in site.named_devices(devices, &kernel) {
            match device {
                Ok(index) if guards => {
                    let port = ports.entry(index).or_default();
                    (port.guards, port.filtered) = (true, true);
                }
                Ok(index) => site.add_ports(index, true, &kernel, &mut ports),
                Err(finding) => findings.push(*finding),
            }
        }

        let routers = ports.iter().filter(|(_, port)| port.routes).filter_map(|(&index, _)| kernel.device(index));
        let routers = Vec::from_iter(routers);
        if site.router_uses_xdp()
            && site.privileged
            && let Err(error) = xdp::check_next(&site.config.xdp.next, &routers)
        {
            findings.push(About(Check::Mode, "xdp.next").error(error, "the agent does not start until that is mended"));
        }
        if site.engine == Some(Engine::Afxdp) {
            match afxdp::locked_bytes(&site.config.afxdp, &routers) {
                Ok(bytes) => site.locked_bytes = Some(bytes),
                // The check of that port says so.
                Err(AfXdpError::Queues { .. }) => {}
                Err(error) => findings.push(About(Check::Queues, "afxdp").error(error, "correct [afxdp]")),
            }
        }

        let (pins, guard_pins) = (instance.pins(), instance.guard_pins());
        for (index, port) in ports {
            match Nic::read(index) {
                Ok(nic) => {
                    let holder = Holder::of_link(index, &pins, &guard_pins);
                    let has_other_guard = Holder::has_other_guard(index, &guard_pins);
                    site.ports.push(Port { index, nic, holder, has_other_guard, ..port });
                }
                Err(error) => {
                    let about = About(Check::Driver, kernel.device(index).map_or("", |device| &device.name));
                    findings.push(about.unknown(format!("cannot be read: {error}"), "see `dmesg`, and try again"));
                }
            }
        }
        Ok((site, instance, findings))
    }

    /// Adds the ports under a device of the router's.
    fn add_ports(&self, device: u32, shaped: bool, kernel: &Kernel, ports: &mut BTreeMap<u32, Port>) {
        let stack = kernel.stack(device);
        for own in &stack.ports {
            let port = ports.entry(own.device).or_default();
            port.routes = self.router_uses_xdp();
            port.filtered |= shaped && self.engine != Some(Engine::Socket);
            port.spare = stack.ports.iter().any(|other| other.active && other.device != own.device);
            port.tags.extend(stack.vlan.map(|vlan| vlan.protocol));
            port.obstacle = port.obstacle.take().or(kernel.obstacle(device));
        }
    }

    /// The devices of the command line, and those of the guard and the signer, each with whether it is theirs.
    fn named_devices(&self, given: &[String], kernel: &Kernel) -> Vec<(Result<u32, Box<Finding>>, bool)> {
        let usable = |device: Option<&Device>, subject: &str, missing: &str| {
            let about = About(Check::Driver, subject);
            let device = device.ok_or_else(|| about.error(missing, "`ip -brief address` lists the devices"))?;
            let foreign = || about.error("XDP needs an Ethernet device", "name the one by which the traffic arrives");
            Ok(device.mac.map(|_| device.index).ok_or_else(foreign)?)
        };
        let named = |name: &String| usable(kernel.device_named(name), name, "there is no such device");
        let (guard, signer) = (self.config.guard.iter(), self.config.signer.iter());
        let theirs = guard.clone().flat_map(|guard| &guard.devices).chain(signer.flat_map(|signer| &signer.devices));
        let services = guard.filter(|guard| guard.devices.is_empty()).flat_map(|guard| guard.services.values());
        let addresses: BTreeSet<_> = services.flat_map(|it| &it.listen).map(|it| it.addresses.addr()).collect();
        let homes = addresses.into_iter().map(|ip| {
            usable(kernel.device_with(ip), &ip.to_string(), "no device has this address, and guard.devices names none")
        });
        let theirs = theirs.collect::<BTreeSet<_>>().into_iter().map(named).chain(homes);
        given.iter().map(|name| (named(name), false)).chain(theirs.map(|device| (device, true))).collect()
    }

    /// That of the running agent's router.
    pub fn status(&self) -> Option<&Status> {
        if let Agent::Running(report) = &self.agent { report.router.as_ref() } else { None }
    }

    pub fn router_uses_xdp(&self) -> bool {
        matches!(self.engine, Some(Engine::Xdp | Engine::Afxdp))
    }

    pub fn has_guard(&self) -> bool {
        self.config.guard.is_some() || self.config.signer.is_some()
    }

    pub fn ports_of<'a>(&'a self, wire: &'a Wire) -> impl Iterator<Item = &'a Port> {
        self.ports.iter().filter(|port| wire.ports.contains(&port.index))
    }
}

fn ask(instance: &Instance) -> Agent {
    let is_absent =
        |error: io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
    match control::request_status(instance) {
        Ok(report) => Agent::Running(Box::new(report)),
        Err(_) if UnixStream::connect(instance.control_socket()).is_err_and(is_absent) => Agent::Stopped,
        Err(error) => Agent::Mute(format!("{error:#}")),
    }
}

/// Resolves the links as the agent does.
async fn wires(setup: &Setup, kernel: &mut Kernel) -> Vec<Wire> {
    let mut links = setup.links();
    for link in links.iter_mut().filter(|link| link.local.ip().is_unspecified()) {
        link.local = daemon::choose_local(link.local, link.remote).unwrap_or(link.local);
    }
    next_hops::resolve_links(kernel, &mut links, true).await;

    let topology: serde_json::Value = serde_json::from_str(&setup.topology.text).unwrap_or_default();
    let mut wires = Vec::new();
    for link in links {
        let promised = match link.id {
            LinkId::External(id) => setup.view.interfaces.get(&id).map(|interface| interface.mtu),
            LinkId::Internal => topology["mtu"].as_u64().and_then(|mtu| mtu.try_into().ok()),
            LinkId::Sibling(_) => None,
        };
        let route = match link.remote {
            Some(std::net::SocketAddr::V6(remote)) if remote.scope_id() != 0 => {
                Some(Route { device: remote.scope_id(), via: Some((*remote.ip()).into()) })
            }
            Some(remote) => kernel.route(link.local.ip(), remote.ip()).await,
            None => None,
        };
        let home = kernel.device_with(link.local.ip());
        let by_route = route.filter(|_| home.is_some_and(|home| home.up)).and_then(|route| kernel.device(route.device));
        let ports = link.ports().iter().map(|port| port.device).collect();
        let (device, promised) = (by_route.or(home).cloned(), promised.filter(|&mtu| mtu > 0));
        wires.push(Wire { link, device, route, promised, ports });
    }
    wires
}
