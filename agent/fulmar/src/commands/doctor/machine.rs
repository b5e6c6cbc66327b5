//! The kernel, this process's privileges, and the clock.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use caps::{CapSet, Capability, CapsHashSet};
use fulmar_dataplane::survey::{self, Clock, Facility, KernelVersion, Loaded};
use fulmar_dataplane::xdp::{Extras, XdpError};
use fulmar_wire::ClockOffset;
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::finding::{About, Check, Finding};
use super::site::{Agent, Site};
use crate::daemon::Engine;

const AS_ROOT: &str = "run doctor as root";
const USUAL_BPF_MOUNT: &str = "/sys/fs/bpf";
/// Clock sources that take a microsecond or so to read.
const SLOW_SOURCES: [&str; 2] = ["hpet", "acpi_pm"];

pub fn kernel(site: &Site) -> Vec<Finding> {
    let mut findings = vec![version(site)];
    if needs_bpf(site) && site.kernel >= KernelVersion::new(6, 1, 0) {
        findings.push(pins(&site.config.xdp.pin_dir));
        findings.extend(programs(site));
    }
    let tun = site.config.gateway.is_some() || site.engine == Some(Engine::Dpdk);
    for (needed, facility, name, option) in [
        (site.engine == Some(Engine::Afxdp), Facility::AfXdp, "AF_XDP", "use a kernel with CONFIG_XDP_SOCKETS"),
        (tun, Facility::Tun, "/dev/net/tun", "load the module tun (CONFIG_TUN), and give a container the device"),
        (site.has_guard(), Facility::Veth, "veth", "load the module veth (CONFIG_VETH)"),
    ] {
        findings.extend(needed.then(|| tried(name, &facility.try_out(), option)));
    }
    findings
}

fn needs_bpf(site: &Site) -> bool {
    site.engine.is_some_and(|engine| engine != Engine::Socket) || site.has_guard()
}

pub fn version(site: &Site) -> Finding {
    let about = About(Check::Kernel, "Linux");
    if needs_bpf(site) && site.kernel < KernelVersion::new(6, 1, 0) {
        about.error(format!("{} is older than 6.1", site.kernel), "upgrade it, or route with `--engine socket`")
    } else {
        about.ok(site.kernel)
    }
}

fn tried(subject: &str, outcome: &io::Result<()>, fix: &str) -> Finding {
    let about = About(Check::Kernel, subject);
    match outcome {
        Ok(()) => about.ok("works"),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => about.unknown("may not be tried", AS_ROOT),
        Err(error) => about.error(error, fix),
    }
}

fn pins(dir: &Path) -> Finding {
    let (about, shown) = (About(Check::Kernel, "pins"), dir.display());
    if dir.ancestors().find_map(|dir| statfs(dir).ok()).is_some_and(|found| found.filesystem_type() == BPF_FS_MAGIC) {
        about.ok(format!("{shown} is on a BPF file system"))
    } else if dir.starts_with(USUAL_BPF_MOUNT) {
        let text =
            format!("nothing is mounted on {USUAL_BPF_MOUNT}, and the agent can do that only with CAP_SYS_ADMIN");
        let fix = "mount it; under `ip netns exec`, which hides it, use `nsenter --net` instead";
        about.warning(text, fix).with(format!("mount -t bpf bpf {USUAL_BPF_MOUNT}"))
    } else {
        about.error(format!("{shown} is not on a BPF file system"), "correct xdp.pin_dir, or mount one there")
    }
}

/// Loads each role's programs as the agent would, but with maps of their own and on no device.
fn programs(site: &Site) -> Vec<Finding> {
    if !site.privileged {
        return vec![About(Check::Kernel, "programs").unknown("this process may not load them", AS_ROOT)];
    }
    let mut trials = Vec::new();
    if site.engine.is_some_and(|engine| engine != Engine::Socket) {
        let extras = match site.engine {
            Some(Engine::Afxdp) => Extras { steering: true, workers: 1, ..Extras::default() },
            _ => Extras { spread: site.config.xdp.spread, ..Extras::default() },
        };
        trials.push(("router", survey::load_router(extras)));
    }
    if site.has_guard() {
        let capacity = site.config.guard.as_ref().map(|guard| guard.capacity()).unwrap_or_default();
        trials.push(("guard", survey::load_guard(capacity)));
    }
    let mut findings = Vec::from_iter(trials.iter().map(|(role, trial)| program(role, trial)));
    let loaded = trials.iter().find_map(|(_, trial)| trial.as_ref().ok());
    if let Some(loaded) = loaded.filter(|_| site.ports.iter().any(|port| port.filtered)) {
        let fix = "load the modules sch_ingress and cls_bpf (CONFIG_NET_SCH_INGRESS, CONFIG_NET_CLS_BPF)";
        findings.push(tried("tc filter", &loaded.filter, fix));
    }
    findings
}

pub fn program(role: &str, trial: &Result<Loaded, XdpError>) -> Finding {
    let subject = format!("the {role}'s program");
    let about = About(Check::Kernel, &subject);
    match trial {
        Ok(Loaded { compiled: false, .. }) => about
            .warning("it would be interpreted, which is several times slower", "switch the BPF compiler on")
            .with("sysctl net.core.bpf_jit_enable=1".to_owned()),
        Ok(loaded) => about.ok(format!("verified in {} of 1000000 instructions", loaded.instructions)),
        Err(error @ XdpError::NoSuchCpu(_)) => about.error(error, "correct xdp.spread"),
        Err(error) => {
            // A verifier's log has thousands of lines, and its verdict is at the end.
            let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            let causes = causes.map(|cause| cause.to_string().trim_end().lines().last().unwrap_or_default().to_owned());
            let fix = "it needs CONFIG_BPF_SYSCALL, memory for its maps, and no lockdown or seccomp filter against \
                       bpf(); `fulmar trace --engine xdp --verifier` shows the whole refusal";
            about.error(Vec::from_iter(causes).join(": "), fix)
        }
    }
}

pub fn capabilities(site: &Site) -> anyhow::Result<Vec<Finding>> {
    let held = caps::read(None, CapSet::Effective).context("cannot read this process's capabilities")?;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the kernel fills in the struct.
    nix::errno::Errno::result(unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &raw mut limit) })?;
    Ok([privileges(site, &held)].into_iter().chain(locked_memory(site, &held, limit.rlim_cur)).collect())
}

pub fn privileges(site: &Site, held: &CapsHashSet) -> Finding {
    use Capability::{CAP_BPF, CAP_NET_ADMIN, CAP_NET_BIND_SERVICE, CAP_NET_RAW, CAP_PERFMON, CAP_SYS_ADMIN};
    let (config, bpf) = (&site.config, needs_bpf(site));
    let (verifies, signs) = config.dns.as_ref().map(|dns| (&dns.verify[..], &dns.sign[..])).unwrap_or_default();
    let mut ports = verifies.iter().map(|it| it.listen.port()).chain(signs.iter().map(|it| it.listen.port()));
    let needs = [
        (CAP_BPF, bpf),
        (CAP_NET_ADMIN, bpf || config.gateway.is_some() || !verifies.is_empty()),
        (CAP_PERFMON, bpf),
        (CAP_NET_RAW, site.engine == Some(Engine::Afxdp)),
        (CAP_NET_BIND_SERVICE, ports.any(|port| port < 1024)),
    ];
    let needed = Vec::from_iter(needs.into_iter().filter_map(|(capability, needed)| needed.then_some(capability)));
    let has =
        |it: &Capability| held.contains(it) || [CAP_BPF, CAP_PERFMON].contains(it) && held.contains(&CAP_SYS_ADMIN);
    let missing = Vec::from_iter(needed.iter().copied().filter(|it| !has(it)));
    let list = |all: &[Capability]| Vec::from_iter(all.iter().map(ToString::to_string)).join(" ");
    let about = About(Check::Capabilities, "this process");
    if needed.is_empty() {
        about.ok("needs none")
    } else if missing.is_empty() {
        about.ok(format!("has {}", list(&needed)))
    } else {
        let fix = format!("run as root, or give the agent's unit AmbientCapabilities={}", list(&needed));
        about.error(format!("lacks {}", list(&missing)), fix)
    }
}

/// Since Linux 5.11 maps are not charged to this limit, so only AF_XDP's buffers are.
pub fn locked_memory(site: &Site, held: &CapsHashSet, limit: u64) -> Option<Finding> {
    let needed = site.locked_bytes?;
    let about = About(Check::Capabilities, "locked memory");
    if held.contains(&Capability::CAP_IPC_LOCK) || limit == libc::RLIM_INFINITY {
        return Some(about.ok("unlimited"));
    }
    let text = format!("the limit is {} KiB, and AF_XDP locks {} KiB", limit >> 10, needed >> 10);
    let fix = "give the agent's unit LimitMEMLOCK=infinity, or grant CAP_IPC_LOCK";
    Some(match site.agent {
        _ if limit >= needed => about.ok(text),
        Agent::Running(_) => about.note(format!("{text}; the running agent may have another limit"), fix),
        _ => about.error(text, fix),
    })
}

pub fn clock(site: &Site) -> Vec<Finding> {
    match Clock::read() {
        Ok(clock) => judge_clock(site, &clock),
        Err(error) => vec![About(Check::Clock, "time").unknown(error, "allow the system call adjtimex")],
    }
}

pub fn judge_clock(site: &Site, clock: &Clock) -> Vec<Finding> {
    let (about, config) = (About(Check::Clock, "time"), &site.config);
    let windows = [site.engine.map(|_| config.hummingbird.freshness), config.guard.as_ref().map(|guard| guard.window)];
    let window = windows.into_iter().flatten().min().unwrap_or(config.hummingbird.freshness);
    let shown = |time: Duration| humantime::format_duration(Duration::from_millis(time.as_millis().max(1) as u64));
    let stakes = format!("packets stamped more than {} from it lose their priority or are refused", shown(window));
    let mut findings = vec![match clock.max_error {
        None => {
            about.warning(format!("nothing synchronises the clock, and {stakes}"), "run chrony or another NTP client")
        }
        Some(error) if error > window => about.note(
            format!("the clock may be off by {}, and {stakes}", shown(error)),
            "have the NTP client ask more often, or ask a nearer server",
        ),
        Some(error) => about.ok(format!("synchronised to within {}", shown(error))),
    }];
    if config.agent.clock_offset != ClockOffset::default() {
        let text = format!("it shifts the agent's clock by {}", config.agent.clock_offset);
        findings.push(About(Check::Clock, "agent.clock_offset").warning(text, "remove it; it is for tests"));
    }
    if let Some(source) = clock.source.as_deref().filter(|source| SLOW_SOURCES.contains(source)) {
        findings.push(About(Check::Clock, "source").warning(
            format!("{source} takes longer to read than a packet takes to forward, and it is read for each"),
            "`dmesg | grep clocksource` says why the kernel gave up on a faster one",
        ));
    }
    findings
}
