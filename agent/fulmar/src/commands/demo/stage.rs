//! What every demo needs: a lab that is removed afterwards, programs run in it, and somewhere to tell the story.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, thread};

use anstream::AutoStream;
use anyhow::{Context, ensure};
use fulmar_lab::namespaces::{self, Interrupt, Lab, PlainAs};
use fulmar_lab::plan::Plan;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A demo's lab, while it runs.
pub struct Stage {
    pub lab: Lab,
    dir: PathBuf,
    fulmar: PathBuf,
    interrupt: Interrupt,
    /// Standard output is kept for JSON.
    quiet_stdout: bool,
}

impl Stage {
    /// Builds the network, plays the demo on it, and removes it whatever happened.
    pub fn host<T>(network: &str, json: bool, play: fn(&Self) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let plan = Plan::new(network.parse()?);
        Self::host_on(|dir, fulmar, interrupt| Lab::up(&plan, dir, fulmar, interrupt), json, play)
    }

    /// The same on a network without SCION.
    pub fn host_plain<T>(ases: &[PlainAs], json: bool, play: fn(&Self) -> anyhow::Result<T>) -> anyhow::Result<T> {
        Self::host_on(|dir, _, interrupt| Lab::plain(ases, dir, interrupt), json, play)
    }

    fn host_on<T>(
        build: impl FnOnce(&Path, &Path, &Interrupt) -> Result<Lab, namespaces::Error>,
        json: bool,
        play: fn(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (fulmar, interrupt) = (env::current_exe()?, Interrupt::catch()?);
        let dir = PathBuf::from(format!("/run/fulmar-demo.{}", process::id()));
        let lab = build(&dir, &fulmar, &interrupt)?;
        let stage = Self { lab, dir, fulmar, interrupt, quiet_stdout: json };

        let findings = play(&stage);
        Lab::down(&stage.dir)?;
        // Ctrl-C also reaches the programs in the lab, whose failure is then not the cause.
        stage.interrupt.check()?;
        findings
    }

    /// Fails once the user has asked the demo to end.
    pub fn check_interrupt(&self) -> anyhow::Result<()> {
        Ok(self.interrupt.check()?)
    }

    /// Shows a line of the story. Colours are left out unless it goes to a terminal.
    pub fn say(&self, line: impl Display) -> io::Result<()> {
        if self.quiet_stdout {
            writeln!(AutoStream::auto(io::stderr()), "{line}")
        } else {
            writeln!(AutoStream::auto(io::stdout()), "{line}")
        }
    }

    /// The name for a file that is removed with the lab.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    /// A `fulmar` command that will run on a node, at a priority that keeps a sender's rate up on a busy machine.
    pub fn fulmar(&self, node: &str) -> anyhow::Result<Command> {
        let mut command = self.lab.command(node, "nice")?;
        command.args(["-n", "-10"]).arg(&self.fulmar);
        Ok(command)
    }

    /// Runs a command to its end, and reads the JSON that it prints.
    pub fn ask<T: DeserializeOwned>(&self, command: &mut Command) -> anyhow::Result<T> {
        serde_json::from_slice(&self.run(command)?).with_context(|| format!("cannot read the output of {command:?}"))
    }

    /// Runs a command that must succeed, and returns what it prints.
    pub fn run(&self, command: &mut Command) -> anyhow::Result<Vec<u8>> {
        self.interrupt.check()?;
        let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    /// How much a device of a node has received, by the kernel's count.
    pub fn received_bytes(&self, node: &str, device: &str) -> anyhow::Result<u64> {
        let show = ["-json", "-statistics", "link", "show", "dev", device];
        let devices: serde_json::Value = self.ask(self.lab.command(node, "ip")?.args(show))?;
        Ok(u64::deserialize(&devices[0]["stats64"]["rx"]["bytes"])?)
    }

    /// Starts a command that ends with the lab.
    pub fn start(&self, command: &mut Command) -> anyhow::Result<()> {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
        thread::spawn(move || child.wait());
        Ok(())
    }

    /// Starts the agent of a host, and waits until it answers.
    pub fn start_agent(&self, host: &str) -> anyhow::Result<()> {
        Ok(self.lab.router(host)?.start(&self.fulmar, &self.interrupt)?)
    }

    /// Starts a server that ends with the lab, and waits until it says that it is listening.
    pub fn serve(&self, command: &mut Command) -> anyhow::Result<()> {
        let mut server = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let mut greeting = String::new();
        BufReader::new(server.stderr.as_mut().expect("it is piped")).read_line(&mut greeting)?;
        thread::spawn(move || server.wait());
        ensure!(greeting.starts_with("Listening"), "{command:?} failed: {}", greeting.trim());
        Ok(())
    }
}
