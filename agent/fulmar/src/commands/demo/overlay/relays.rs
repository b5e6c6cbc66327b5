//! The demo's relays, set up with the commands that an admin would type.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use fulmar_spon::relay::Status;
use serde_json::Value;

use super::super::Stage;
use super::super::gateway::wait_until;
use super::HOSTS;
use super::connectors::Process;

pub const TOKEN: &str = "demo";
pub const ADAPTER: &str = "127.0.0.1:7003";

fn fulmar(stage: &Stage, host: &str, arguments: &str) -> anyhow::Result<Command> {
    let mut command = stage.fulmar(host)?;
    command.current_dir(stage.file("")).env("FULMAR_CONFIG", format!("{host}.toml")).args(arguments.split(' '));
    Ok(command)
}

pub fn status(stage: &Stage, host: &str) -> anyhow::Result<Status> {
    Ok(serde_json::from_value(stage.ask::<Value>(&mut fulmar(stage, host, "status --json")?)?["overlay"].take())?)
}

/// Returns once every link is up.
pub fn start(stage: &Stage) -> anyhow::Result<BTreeMap<&'static str, Process>> {
    let admin = |arguments: &str| {
        anyhow::Ok(String::from_utf8(stage.run(&mut fulmar(stage, "alice", arguments)?)?)?.trim().to_owned())
    };
    let mut topology = "serial = 1\n".to_owned();
    for (number, host) in (1..).zip(HOSTS) {
        let (key, ip) = (admin(&format!("overlay key {host}.key"))?, stage.lab.node(host)?.ip);
        topology += &format!("[relays.{host}]\nnumber = {number}\nkey = '{key}'\naddresses = ['{ip}:30280']\n");
    }
    for (weight, host) in (1..).zip(&HOSTS[2..]) {
        topology.extend(
            HOSTS[..2].iter().map(|end| format!("[[links]]\nends = ['{end}', '{host}']\nweight = {}\n", 10 * weight)),
        );
    }
    fs::write(stage.file("overlay.toml"), topology)?;
    fs::write(stage.file("token"), TOKEN)?;
    let key = admin("overlay key admin.key")?;
    admin("overlay sign overlay.toml --key admin.key --out topology.json")?;

    let mut agents = BTreeMap::new();
    for host in HOSTS {
        let adapter = |peer| format!("[overlay.peers.{peer}]\nlisten = '{ADAPTER}'\ntoken = 'token'");
        let own = match host {
            "alice" => adapter("bob"),
            "bob" => adapter("alice"),
            // To her every Priority message has expired, and nothing that she says shows it.
            "mallory" => "clock_offset = '1h'".to_owned(),
            _ => String::new(),
        };
        let config = format!(
            "[overlay]\nkey = '{host}.key'\nadmin = '{key}'\ntopology = 'topology.json'\n\
             [agent]\nstate_dir = '{host}.state'\nruntime_dir = '{host}.run'\n{own}"
        );
        fs::write(stage.file(format!("{host}.toml")), config)?;
        let log = File::create(stage.file(format!("{host}.log")))?;
        agents.insert(
            host,
            Process(fulmar(stage, host, "run")?.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()?),
        );
    }
    let is_ready = |status: Status| {
        status.links.iter().all(|link| link.weight.is_some()) && status.peers.values().any(|peer| peer.session)
    };
    wait_until("the relays' links", || Ok(HOSTS[..2].iter().all(|host| status(stage, host).is_ok_and(is_ready))))?;
    Ok(agents)
}
