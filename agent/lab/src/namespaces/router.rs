//! Starting, reloading and stopping the agent of one router or gateway.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;

use super::error::{Doing, Error};
use super::layout::Layout;
use super::netns::Netns;
use super::process::{self, PATIENCE, POLL_INTERVAL};
use super::{Interrupt, dpdk};
use crate::network::{Engine, Name};

/// The agent on a router of a lab, or on a host.
#[derive(Debug)]
pub struct Router<'a> {
    pub(super) name: &'a Name,
    pub(super) config: &'a Path,
    /// A host has none.
    pub(super) engine: Option<Engine>,
    /// Whether the network file gave it a role. If not, only its edited configuration leads to its agent.
    pub(super) is_planned: bool,
    pub(super) netns: Netns,
    pub(super) layout: &'a Layout,
}

/// The part of `fulmar status --json` that tells whether a router can forward, and how its reloads went.
#[derive(Deserialize)]
struct Status {
    #[serde(default)]
    links: Vec<LinkStatus>,
    #[serde(default)]
    reloads: Reloads,
    gateway: Option<GatewayStatus>,
    issuer: Option<IssuerStatus>,
}

#[derive(Deserialize)]
struct IssuerStatus {
    listings: u64,
    last_error: Option<String>,
}

#[derive(Deserialize)]
struct GatewayStatus {
    peers: Vec<PeerStatus>,
}

#[derive(Deserialize)]
struct PeerStatus {
    name: String,
    state: String,
}

#[derive(Default, Deserialize)]
struct Reloads {
    done: u64,
    refused: u64,
    last_error: Option<String>,
}

#[derive(Deserialize)]
struct LinkStatus {
    interface: u16,
    up: bool,
    resolved: bool,
}

impl Status {
    /// What keeps it from carrying traffic, if anything.
    fn obstacle(&self) -> Option<String> {
        let link = self.links.iter().find(|link| !(link.up && link.resolved));
        let peer = self.gateway.iter().flat_map(|gateway| &gateway.peers).find(|peer| peer.state == "unreachable");
        let idle = self.issuer.as_ref().filter(|issuer| issuer.listings == 0);
        (link.map(|link| format!("did not reach the neighbour on interface {}", link.interface)))
            .or(peer.map(|peer| format!("did not reach the gateway {}", peer.name)))
            .or(idle.map(|issuer| format!("listed nothing ({})", issuer.last_error.as_deref().unwrap_or("no error"))))
    }
}

impl Router<'_> {
    /// Its configuration file.
    pub fn config(&self) -> &Path {
        self.config
    }

    /// The file that collects what its agents print.
    pub fn log(&self) -> PathBuf {
        self.layout.log(self.name)
    }

    /// Starts `fulmar run`, and waits until it answers.
    pub fn start(&self, fulmar: &Path, interrupt: &Interrupt) -> Result<(), Error> {
        let agent = self.spawn(fulmar)?;
        self.wait_for(agent, fulmar, interrupt, |_| None)
    }

    /// Has the agent read its files again, and waits until it has taken or refused them.
    pub fn reload(&self, fulmar: &Path, interrupt: &Interrupt) -> Result<(), Error> {
        let pid = self.pid().ok_or_else(|| Error::Stopped(self.name.clone()))?;
        let before = self.status(fulmar)?.reloads;
        kill(pid, Signal::SIGHUP).doing(format_args!("signal process {pid}"))?;
        self.poll(interrupt, || {
            let Reloads { done, refused, last_error } = self.status(fulmar)?.reloads;
            if refused > before.refused {
                return Err(Error::Reload { router: self.name.clone(), cause: last_error.unwrap_or_default() });
            }
            Ok(if done > before.done { Break(()) } else { Continue("did not reload".into()) })
        })
    }

    /// Ends the agent with a signal, and waits until it is gone. What it attached goes on forwarding.
    pub fn stop(&self, signal: Signal) -> Result<(), Error> {
        let pid = self.pid().ok_or_else(|| Error::Stopped(self.name.clone()))?;
        process::end(&self.netns, pid, signal)
    }

    /// Has `fulmar check` judge the settings that the network file passed through.
    pub(super) fn check(&self, fulmar: &Path) -> Result<(), Error> {
        match self.netns.run(fulmar, ["check", "--config", &self.config.to_string_lossy()]) {
            Err(Error::Command { stderr, .. }) => Err(Error::Settings { router: self.name.clone(), stderr }),
            other => other.map(drop),
        }
    }

    pub(super) fn spawn(&self, fulmar: &Path) -> Result<Child, Error> {
        if self.pid().is_some() {
            return Err(Error::Running(self.name.clone()));
        }
        let mut command = self.netns.command(fulmar)?;
        command.args(["run", "--config"]).arg(self.config);
        command.args(self.engine.iter().flat_map(|engine| ["--engine", engine.as_str()]));
        if self.engine == Some(Engine::Dpdk) {
            command.envs(dpdk::environment(&self.layout.runtime_dir(self.name), &self.layout.pins()));
        }
        process::detach(&mut command, &self.log(), &self.layout.pid_file(self.name))
            .doing(format_args!("start router {}", self.name))
    }

    /// Waits until every link of the router is up, which takes BFD, and knows its neighbour's MAC address.
    /// A gateway must have had an answer from every peer, and an issuer must have something on sale.
    pub(super) fn wait_until_linked(&self, agent: Child, fulmar: &Path, interrupt: &Interrupt) -> Result<(), Error> {
        self.wait_for(agent, fulmar, interrupt, Status::obstacle)
    }

    fn wait_for(
        &self,
        mut agent: Child,
        fulmar: &Path,
        interrupt: &Interrupt,
        obstacle: impl Fn(&Status) -> Option<String>,
    ) -> Result<(), Error> {
        self.poll(interrupt, || {
            if let Some(exit) = agent.try_wait().doing("wait for a router")? {
                return Err(self.failure(format!("ended with {exit}")));
            }
            Ok(match self.status(fulmar) {
                Ok(status) => obstacle(&status).map_or(Break(()), Continue),
                Err(error) => Continue(format!("did not become ready ({error})")),
            })
        })?;
        // Leaves no zombie in a caller that outlives the agent.
        thread::spawn(move || agent.wait());
        Ok(())
    }

    /// Repeats an attempt for as long as it names an obstacle, or until patience runs out.
    fn poll<T>(
        &self,
        interrupt: &Interrupt,
        mut attempt: impl FnMut() -> Result<ControlFlow<T, String>, Error>,
    ) -> Result<T, Error> {
        let started = Instant::now();
        loop {
            interrupt.check()?;
            match attempt()? {
                Break(outcome) => return Ok(outcome),
                Continue(obstacle) if started.elapsed() > PATIENCE => return Err(self.failure(obstacle)),
                Continue(_) => thread::sleep(POLL_INTERVAL),
            }
        }
    }

    fn status(&self, fulmar: &Path) -> Result<Status, Error> {
        let config = if self.is_planned { self.layout.first_config(self.name) } else { self.config.into() };
        let json = self.netns.run(fulmar, ["status", "--json", "--config", &config.to_string_lossy()])?;
        serde_json::from_slice(&json).doing("read the output of fulmar status")
    }

    fn pid(&self) -> Option<Pid> {
        process::recorded(&self.netns, &self.layout.pid_file(self.name))
    }

    fn failure(&self, what: String) -> Error {
        Error::Router { router: self.name.clone(), what, log: process::log_tail(&self.log()) }
    }
}
