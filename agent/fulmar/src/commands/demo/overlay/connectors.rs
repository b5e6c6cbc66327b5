//! The two reference connectors, with a payer and a payee.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::super::Stage;

const PATIENCE: Duration = Duration::from_secs(60);

/// A process that ends with its handle.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// What the others owe a connector.
#[derive(Serialize, Deserialize)]
pub struct Books {
    pub customer: i64,
    pub peer: i64,
}

#[derive(Serialize)]
pub struct Outcome {
    pub sent: u64,
    /// These two are known only if it completed.
    pub received: Option<u64>,
    pub books: Option<[Books; 2]>,
}

fn driver() -> PathBuf {
    PathBuf::from(env::var_os("FULMAR_ILP").unwrap_or_else(|| "tests/ilp".into())).join("peer.js")
}

pub fn check() -> anyhow::Result<()> {
    Command::new("node").arg("--version").output().context("this demo needs node: install the package nodejs")?;
    ensure!(
        driver().with_file_name("node_modules").is_dir(),
        "this demo needs the connectors from npm: run `make demo DEMO=overlay` in a checkout, or name its tests/ilp in FULMAR_ILP"
    );
    Ok(())
}

struct Side {
    _process: Process,
    lines: Receiver<Value>,
    log: PathBuf,
}

impl Side {
    fn start(stage: &Stage, host: &str, role: &str, options: &str, more: &[String]) -> anyhow::Result<Self> {
        let (mut command, log) = (stage.lab.command(host, "node")?, stage.file(format!("{role}.log")));
        command
            .arg(fs::canonicalize(driver())?)
            .arg(role)
            .arg(format!(r#"{{"plugin": "ilp-plugin-btp", "options": {options}}}"#));
        let mut child =
            command.args(more).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?).spawn()?;
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().context("it is piped")?), mpsc::channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).flat_map(|line| line.parse()).try_for_each(|line| sender.send(line))
        });
        Ok(Self { _process: Process(child), lines, log })
    }

    fn next(&self, patience: Duration) -> anyhow::Result<Option<Value>> {
        let line = self.lines.recv_timeout(patience);
        ensure!(
            line != Err(RecvTimeoutError::Disconnected),
            "a connector has ended: {}",
            fs::read_to_string(&self.log)?
        );
        Ok(line.ok())
    }
}

pub struct Payment {
    payer: Side,
    payee: Side,
    sent: u64,
}

impl Payment {
    /// Each connector peers with these options of its BTP plugin.
    pub fn start(stage: &Stage, [alice, bob]: [&str; 2], amount: u64) -> anyhow::Result<Self> {
        let payee = Side::start(stage, "bob", "payee", bob, &[])?;
        let credentials = payee.next(PATIENCE)?.context("Bob's connector did not start")?;
        Ok(Self {
            payer: Side::start(stage, "alice", "payer", alice, &[credentials.to_string(), amount.to_string()])?,
            payee,
            sent: 0,
        })
    }

    pub fn reach(&mut self, amount: u64) -> anyhow::Result<()> {
        while self.sent < amount {
            let progress = self.payer.next(PATIENCE)?.and_then(|line| line["progress"].as_u64());
            self.sent = progress.with_context(|| format!("the payment stalled at {} drops", self.sent))?;
        }
        Ok(())
    }

    pub fn finish(mut self, patience: Duration) -> anyhow::Result<Outcome> {
        while let Some(line) = self.payer.next(patience)? {
            if let Some(sent) = line["sent"].as_u64() {
                let last = self.payee.next(PATIENCE)?.context("Bob did not see the payment end")?;
                let books = [Books::deserialize(&line["books"])?, Books::deserialize(&last["books"])?];
                return Ok(Outcome { sent, received: last["received"].as_u64(), books: Some(books) });
            }
            self.sent = line["progress"].as_u64().unwrap_or(self.sent);
        }
        Ok(Outcome { sent: self.sent, received: None, books: None })
    }
}
