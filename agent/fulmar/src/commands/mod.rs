//! One module for each subcommand: its arguments, and how it prints its result.

mod account;
mod backup;
mod bench;
mod capture;
mod chain;
mod check;
mod completions;
mod demo;
mod detach;
mod doctor;
mod glwp;
mod grant;
mod init;
mod interrupt;
mod issuer;
mod key;
mod key_server;
mod lab;
mod ledger;
mod manual;
mod notifier;
mod object;
mod overlay;
mod perf;
mod recipient;
mod reload;
mod reserve;
mod roots;
mod run;
mod status;
mod top;
mod topic;
mod trace;
mod upgrade;
mod witness;

/// The subcommands.
#[derive(clap::Subcommand)]
pub enum Command {
    Account(account::Args),
    Backup(backup::Args),
    Capture(capture::Args),
    Check(check::Args),
    Detach(detach::Args),
    Doctor(doctor::Args),
    Manual(manual::Args),
    Object(object::Args),
    Restore(backup::restore::Args),
    Reload(reload::Args),
    Roots(roots::Args),
    Run(run::Args),
    Status(status::Args),
    Top(top::Args),
    Trace(trace::Args),
    Upgrade(upgrade::Args),
    Bench(bench::Args),
    Completions(completions::Args),
    Demo(demo::Args),
    Glwp(glwp::Args),
    Overlay(overlay::Args),
    Grant(grant::Args),
    Init(init::Args),
    Issuer(issuer::Args),
    Key(key::Args),
    KeyServer(key_server::Args),
    Lab(lab::Args),
    Ledger(ledger::Args),
    Notifier(Box<notifier::Args>),
    Perf(perf::Args),
    Recipient(recipient::Args),
    Reserve(Box<reserve::Args>),
    Topic(topic::Args),
    Witness(witness::Args),
}

impl Command {
    /// Runs the subcommand to its end.
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Account(args) => account::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Capture(args) => capture::run(args),
            Self::Check(args) => check::run(args),
            Self::Detach(args) => detach::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Manual(args) => manual::run(args),
            Self::Object(args) => object::run(args),
            Self::Restore(args) => backup::restore::run(args),
            Self::Reload(args) => reload::run(&args),
            Self::Roots(args) => roots::run(args),
            Self::Run(args) => run::run(args),
            Self::Status(args) => status::run(args),
            Self::Top(args) => top::run(args),
            Self::Trace(args) => trace::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Glwp(args) => glwp::run(args),
            Self::Overlay(args) => overlay::run(args),
            Self::Grant(args) => grant::run(args),
            Self::Init(args) => init::run(args),
            Self::Issuer(args) => issuer::run(args),
            Self::Key(args) => key::run(args),
            Self::KeyServer(args) => key_server::run(args),
            Self::Lab(args) => lab::run(args),
            Self::Ledger(args) => ledger::run(args),
            Self::Notifier(args) => notifier::run(*args),
            Self::Perf(args) => perf::run(args),
            Self::Recipient(args) => recipient::run(args),
            Self::Reserve(args) => reserve::run(*args),
            Self::Topic(args) => topic::run(args),
            Self::Upgrade(args) => upgrade::run(&args),
            Self::Witness(args) => witness::run(args),
        }
    }
}
