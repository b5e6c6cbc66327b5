//! `fulmar doctor`. [`site`] gathers the facts, and each other module judges some of them.

mod agent;
mod device;
mod finding;
mod link;
mod machine;
mod mode;
mod queues;
mod site;
#[cfg(test)]
mod tests;
mod traffic;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{anyhow, ensure};

use self::finding::{Check, Finding, Level, counted};
use self::site::Site;
use crate::config::{ConfigArg, Roles};
use crate::daemon::Engine;
use crate::exit::OrBadInput;
use crate::output;

const LONGEST_WATCH: Duration = Duration::from_secs(600);

/// Check this machine's kernel, devices, neighbours and clock, and say how to mend what is wrong
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sudo fulmar doctor\n  sudo fulmar doctor --device eth1 --device eth2\n  \
    sudo fulmar doctor --config /etc/scion/br.toml --only traffic --watch 10s --json\n\n\
    It attaches nothing and changes no setting, so it is safe beside a running agent. The exit status is 1 if it\n\
    finds an error.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Read no configuration, and check whether this device would do for a router
    #[arg(long, short, value_name = "NAME")]
    device: Vec<String>,
    /// The router's engine [default: that of the running agent, or xdp]
    #[arg(long, value_enum)]
    engine: Option<Engine>,
    /// Make only these checks
    #[arg(long, value_enum, value_delimiter = ',', value_name = "CHECKS")]
    only: Vec<Check>,
    /// How long to watch the counters, up to 10m
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = parse_watch)]
    watch: Duration,
    /// Also fail on a warning, or on a check that could not be made
    #[arg(long)]
    strict: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn parse_watch(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= LONGEST_WATCH, "the limit is {}", humantime::format_duration(LONGEST_WATCH));
    Ok(time)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = &args.config.config;
    if args.device.is_empty() && matches!(path.try_exists(), Ok(false)) {
        let advice = "name a configuration with --config, or check devices without one with --device";
        return Err(anyhow!("there is no {}; {advice}", path.display())).or_bad_input();
    }
    let roles = args.device.is_empty().then(|| Roles::load(path)).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let findings = runtime.block_on(examine(roles, &args))?;

    let count = |level| findings.iter().filter(|finding| finding.level == level).count();
    let ok = findings.iter().all(|finding| finding.level < if args.strict { Level::Unknown } else { Level::Error });
    let mut summary =
        format!("{}, {}", counted(count(Level::Error), "error"), counted(count(Level::Warning), "warning"));
    if count(Level::Unknown) > 0 {
        summary += &format!(", {} not made", counted(count(Level::Unknown), "check"));
    }
    let printed = if args.json {
        output::json(&serde_json::json!({"ok": ok, "findings": findings}))
    } else {
        let ending = if ok { format!("\n{summary}\n") } else { "\n".to_owned() };
        finding::print(&findings).and_then(|()| io::stdout().write_all(ending.as_bytes())).map_err(Into::into)
    };
    // A reader that has seen enough must not turn a failure into a success.
    ensure!(ok, summary);
    printed
}

async fn examine(roles: Option<Roles>, args: &Args) -> anyhow::Result<Vec<Finding>> {
    let wanted = |check| args.only.is_empty() || args.only.contains(&check);
    let (site, instance, mut findings) = Site::survey(roles, &args.device, args.engine).await?;
    // Every check skips a device that could not be looked at, so that is reported whatever was asked for.
    let unseen = Vec::from_iter(findings.extract_if(.., |finding| finding.check == Check::Driver));
    if wanted(Check::Kernel) {
        findings.extend(machine::kernel(&site));
    }
    findings.extend(machine::capabilities(&site)?);
    findings.extend(machine::clock(&site));
    findings.extend(agent::check(&site));
    findings.extend(mode::check(&site));
    findings.extend(site.ports.iter().flat_map(|port| device::check(&site, port)));
    findings.extend(queues::check(&site));
    findings.extend(site.wires.iter().flat_map(|wire| link::check(&site, wire)));
    if wanted(Check::Neighbours) {
        findings.extend(link::neighbours(&site).await?);
    }
    if wanted(Check::Traffic) {
        findings.extend(traffic::watch(&site, &instance, args.watch).await?);
    }
    findings.retain(|finding| wanted(finding.check));
    findings.splice(..0, unseen);
    findings.sort_by_key(|finding| finding.check);
    Ok(findings)
}
