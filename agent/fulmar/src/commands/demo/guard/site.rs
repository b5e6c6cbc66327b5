//! The demo's machines, set up with the commands that an admin would type.

use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::thread;

use anyhow::Context;
use fulmar_lab::namespaces::PlainAs;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::super::Stage;
use super::super::gateway::wait_until;

pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 2);
pub const VICTIM: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 99);
pub const OFFICE_AS: u32 = 64497;
const SITE_AS: u32 = 64496;
/// When nsd and the agents stop by themselves, should nothing end them.
const TIME_LIMIT: &str = "3m";

pub fn network() -> anyhow::Result<Vec<PlainAs>> {
    let plain = |name: &str, number: u32, router: &str, hosts: &[(&str, Ipv4Addr)]| {
        let hosts =
            hosts.iter().map(|&(name, ip)| Ok((name.to_owned().try_into()?, ip))).collect::<anyhow::Result<_>>()?;
        anyhow::Ok(PlainAs {
            name: name.to_owned().try_into()?,
            isd_as: format!("0-{number}").parse()?,
            router: router.parse()?,
            hosts,
        })
    };
    let office = [("alice", [192, 0, 2, 2].into()), ("office-keys", [192, 0, 2, 11].into()), ("victim", VICTIM)];
    let site = [("ns", NAME_SERVER), ("site-keys", [198, 51, 100, 11].into())];
    let elsewhere = [("mallory", [203, 0, 113, 2].into()), ("carol", [203, 0, 113, 3].into())];
    Ok(vec![
        plain("office", OFFICE_AS, "192.0.2.1/24", &office)?,
        plain("site", SITE_AS, "198.51.100.1/24", &site)?,
        plain("elsewhere", 64498, "203.0.113.1/24", &elsewhere)?,
    ])
}

/// Beside `example.org`, nsd has a zone `CLIENT.test` for each client, which it shows to that one's address only.
pub fn start_name_server(stage: &Stage, clients: &[&str]) -> anyhow::Result<()> {
    let dir = stage.file("nsd");
    let mut config = format!(
        "{}server:\n ip-address: {NAME_SERVER}\n zonesdir: {dir:?}\n xfrdir: {dir:?}\n",
        include_str!("nsd.conf")
    );
    for client in clients {
        let ip = stage.lab.node(client)?.ip;
        config += &format!("zone:\n name: {client}.test\n zonefile: example.org.zone\n allow-query: {ip} NOKEY\n");
    }
    fs::create_dir(&dir)?;
    fs::write(dir.join("nsd.conf"), config)?;
    fs::write(dir.join("example.org.zone"), include_str!("example.org.zone"))?;
    let mut nsd = stage.lab.command("ns", "timeout")?;
    stage.start(nsd.args([TIME_LIMIT, "nsd", "-d", "-c"]).arg(dir.join("nsd.conf")).stderr(Stdio::null()))
}

/// Gives each of the two ASes a key server, lets them trust each other, and enrols the name server and Alice.
pub fn start_key_servers(stage: &Stage) -> anyhow::Result<()> {
    let admin = |node: &str, arguments: String| {
        stage.run(stage.fulmar(node)?.current_dir(stage.file("")).arg("key-server").args(arguments.split(' ')))
    };
    let address = |node| anyhow::Ok(format!("{}:30260", stage.lab.node(node)?.ip));
    let (office, site) = (("office-keys", OFFICE_AS, "192.0.2.0/24"), ("site-keys", SITE_AS, "198.51.100.0/24"));
    for (node, number, prefix) in [office, site] {
        admin(node, format!("init --dir {node} --as {number} --prefix {prefix} --address {}", address(node)?))?;
    }
    for ((node, ..), (peer, number, _)) in [(office, site), (site, office)] {
        let server = address(peer)?;
        admin(node, format!("trust --config {node}/fulmar.toml --as {number} --ca {peer}/ca.pem --server {server}"))?;
    }
    admin("site-keys", "enrol ns --config site-keys/fulmar.toml --out ns --protocol guard".into())?;
    admin("office-keys", "enrol alice --config office-keys/fulmar.toml --out alice".into())?;
    for node in ["office-keys", "site-keys"] {
        let mut config = File::options().append(true).open(stage.file(node).join("fulmar.toml"))?;
        config.write_all(own_folders(stage, node).as_bytes())?;
        start_agent(stage, node)?;
    }
    Ok(())
}

pub fn start_signer(stage: &Stage) -> anyhow::Result<()> {
    let destination = format!("prefix = '{NAME_SERVER}/32'\nport = 53\nas = {SITE_AS}");
    configure(stage, "alice", &format!("[signer]\ndevices = ['eth0']\n[[signer.destination]]\n{destination}"))?;
    start_agent(stage, "alice")?;
    wait_until("Alice's key", || Ok(status(stage, "alice")?["signer"]["keys"]["ready"].as_u64() > Some(0)))
}

/// The agent beside the name server.
pub struct Guard(Pid);

impl Guard {
    /// Starts it with `unsigned = "drop"`.
    pub fn start_dropping(stage: &Stage) -> anyhow::Result<Self> {
        Self::configure(stage, "unsigned = 'drop'")?;
        start_agent(stage, "ns").map(Self)
    }

    /// Asks it to reload a configuration that names no policy.
    pub fn use_default_policy(&self, stage: &Stage) -> anyhow::Result<()> {
        Self::configure(stage, "")?;
        Ok(kill(self.0, Signal::SIGHUP)?)
    }

    fn configure(stage: &Stage, policy: &str) -> anyhow::Result<()> {
        configure(stage, "ns", &format!("[guard.services.dns]\nlisten = ['{NAME_SERVER}:53']\n{policy}"))
    }
}

pub fn status(stage: &Stage, node: &str) -> anyhow::Result<Value> {
    stage.ask(stage.fulmar(node)?.args(["status", "--json", "--config"]).arg(stage.file(node).join("fulmar.toml")))
}

/// Writes the configuration of a machine that has been enrolled.
fn configure(stage: &Stage, node: &str, role: &str) -> anyhow::Result<()> {
    let dir = stage.file(node);
    let keys = fs::read_to_string(dir.join("keys.toml"))?;
    Ok(fs::write(dir.join("fulmar.toml"), format!("{keys}\n{role}\n{}", own_folders(stage, node)))?)
}

fn own_folders(stage: &Stage, node: &str) -> String {
    let [state, runtime] = ["state", "run"].map(|name| stage.file(node).join(name));
    format!("\n[agent]\nstate_dir = {state:?}\nruntime_dir = {runtime:?}\n[xdp]\npin_dir = {:?}\n", stage.lab.pins())
}

/// Returns once it answers. Signals to the process that it returns reach the agent.
fn start_agent(stage: &Stage, node: &str) -> anyhow::Result<Pid> {
    let (config, log) = (stage.file(node).join("fulmar.toml"), stage.file(node).join("log"));
    let mut command = stage.lab.command(node, "timeout")?;
    command.args(["--foreground", TIME_LIMIT]).arg(std::env::current_exe()?).args(["run", "--config"]).arg(config);
    let mut agent = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?;
    let pid = Pid::from_raw(agent.id().try_into()?);
    let ended = thread::spawn(move || agent.wait());
    wait_until("it to answer", || {
        anyhow::ensure!(!ended.is_finished(), "it ended");
        Ok(status(stage, node).is_ok())
    })
    .with_context(|| format!("the agent on {node} did not start: {}", fs::read_to_string(&log).unwrap_or_default()))?;
    Ok(pid)
}
