//! What a router's files ask of this machine. Making a plan changes nothing, so a reload can still be refused.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_dataplane::kernel::Kernel;
use fulmar_dataplane::udp::{SocketOptions, Sockets};
use fulmar_dataplane::{LinkId, Settings, clock};
use fulmar_keys::KeyRecord;
use fulmar_router::bfd::Peer;
use fulmar_router::hindrances::Hindrances;
use fulmar_router::next_hops::{self, WantedHosts};
use fulmar_router::slow_path::{Authentication, Profile};
use fulmar_wire::UnixTime;

use super::Options;
use crate::config::Setup;

const DEFAULT_SOCKET_BUFFER: usize = 4 << 20;

pub struct Plan {
    pub setup: Arc<Setup>,
    pub options: Options,
    /// Every link is up here, and on no device.
    pub settings: Settings,
    pub peers: BTreeMap<LinkId, Peer>,
    pub key_record: KeyRecord,
    hindrances: Hindrances,
}

impl Plan {
    pub fn new(setup: Setup, options: Options, kernel: &Kernel, known: Option<&KeyRecord>) -> anyhow::Result<Self> {
        let mut settings = setup.settings();
        for link in settings.links.iter_mut().filter(|link| link.local.ip().is_unspecified()) {
            link.local =
                choose_local(link.local, link.remote).with_context(|| format!("{} has no local address", link.id))?;
        }
        next_hops::check_addresses(kernel, &settings.links)?;
        let now = settings.wall_offset.wall(clock::monotonic());
        let key_record = setup.key_record(known, now)?;
        settings.keys = setup.keys_in_force(&key_record, now);
        let hindrances = Hindrances::default();
        Ok(Self { peers: setup.bfd_peers(), setup: Arc::new(setup), options, settings, key_record, hindrances })
    }

    /// The plan for the files as they are now, unless they change what only a restart can.
    pub fn again(&self, kernel: &Kernel) -> anyhow::Result<Self> {
        let setup = Setup::load(&self.setup.path)?;
        let (old, new) = (&self.setup.config, &setup.config);
        for (key, same) in [
            ("general.id", old.general.id == new.general.id),
            ("isd_as in topology.json", self.setup.topology.isd_as == setup.topology.isd_as),
            ("log.console.format", old.log.console.format == new.log.console.format),
            ("metrics.prometheus", old.metrics == new.metrics),
            ("api.addr", old.api == new.api),
            ("router.num_processors", old.router.num_processors == new.router.num_processors),
            ("router.receive_buffer_size", old.router.receive_buffer_size == new.router.receive_buffer_size),
            ("router.send_buffer_size", old.router.send_buffer_size == new.router.send_buffer_size),
            ("[dpdk]", old.dpdk == new.dpdk),
            ("[gateway]", old.gateway == new.gateway),
            ("xdp.mode", old.xdp.mode == new.xdp.mode),
            ("xdp.spread", old.xdp.spread == new.xdp.spread),
            ("xdp.pin_dir", old.xdp.pin_dir == new.xdp.pin_dir),
            ("[afxdp]", old.afxdp == new.afxdp),
            ("agent.runtime_dir", old.agent.runtime_dir == new.agent.runtime_dir),
        ] {
            ensure!(same, "{key} has changed, which takes a restart");
        }
        Self::new(setup, self.options, kernel, Some(&self.key_record))
    }

    pub fn now(&self) -> UnixTime {
        self.settings.wall_offset.wall(clock::monotonic())
    }

    /// Follows a step of the wall clock, and lets go of a previous master key whose time is over.
    pub fn follow_clock(&mut self) {
        self.settings.wall_offset.follow(self.setup.config.agent.clock_offset);
        if self.key_record.activation(self.now()).is_none() && self.settings.keys.previous.take().is_some() {
            tracing::info!("the change of master key is over; master1.key is no longer accepted");
        }
    }

    /// Stores the key record, once the plan is in effect.
    pub fn record_keys(&self) {
        if self.settings.keys.previous.is_some() {
            tracing::info!("the master key is being changed; master1.key is still accepted");
        }
        if let Err(error) = self.setup.save_key_record(&self.key_record) {
            tracing::warn!("a change of master key will not last through a restart: {error:#}");
        }
    }

    /// The settings, with what the kernel says about devices and neighbours.
    pub async fn resolve(&self, kernel: &mut Kernel, hosts: &WantedHosts) -> Settings {
        let mut settings = self.settings.clone();
        next_hops::resolve_links(kernel, &mut settings.links, self.options.engine.forwards_frames()).await;
        self.hindrances.report(kernel, &settings.links);
        settings.hosts = next_hops::resolve_hosts(kernel, &settings.links, hosts).await;
        settings
    }

    /// Sockets for the links, sharing those that `open` has.
    pub fn bind(&self, open: &Sockets) -> anyhow::Result<Sockets> {
        let router = &self.setup.config.router;
        let or_default = |size| if size == 0 { DEFAULT_SOCKET_BUFFER } else { size };
        let options = SocketOptions {
            receive_buffer: or_default(router.receive_buffer_size),
            send_buffer: or_default(router.send_buffer_size),
            beside_xdp: self.options.engine.forwards_frames(),
        };
        Ok(open.rebind(&self.settings.links, options)?)
    }

    pub fn profile(&self) -> Profile {
        let authentication = match self.setup.config.features.experimental_scmp_authentication {
            false => Authentication::Off,
            true if self.options.scmp_zero_key => Authentication::ZeroKey,
            true => Authentication::Drkey(self.setup.keys.master0.clone()),
        };
        let glwp_services = self.setup.config.glwp.as_ref().map(|glwp| glwp.neighbours.clone()).unwrap_or_default();
        Profile { glwp_services, ..Profile::new(&self.setup.topology, &self.setup.view, authentication) }
    }
}

/// The address that the kernel would send from to `remote`, with the port of `local`.
pub fn choose_local(local: SocketAddr, remote: Option<SocketAddr>) -> std::io::Result<SocketAddr> {
    let probe = UdpSocket::bind((local.ip(), 0))?;
    probe.connect(remote.as_slice())?;
    let mut chosen = probe.local_addr()?;
    chosen.set_port(local.port());
    Ok(chosen)
}
