//! What can go wrong with a lab.

use std::io;
use std::path::PathBuf;

use super::layout::MAX_DIR_BYTES;
use crate::network::Name;

/// Why a lab could not be built, used or removed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("a lab makes network namespaces and loads XDP programs, which needs root: run this with sudo")]
    NotRoot,
    #[error("{} exists: if it is a lab, remove it with `fulmar lab down`, or choose another --dir", .0.display())]
    Exists(PathBuf),
    #[error("there is no lab in {}: start one with `fulmar lab up`, or name its directory with --dir", .0.display())]
    NoLab(PathBuf),
    #[error("{} cannot hold the routers' sockets: choose a --dir of at most {MAX_DIR_BYTES} bytes of UTF-8", .0.display())]
    UnusableDir(PathBuf),
    #[error("this lab has no {what} {name:?}: choose one of {known}")]
    UnknownName { what: &'static str, name: String, known: String },
    #[error("there is no path from {from} to {to}: link their ASes in the network file")]
    NoPath { from: String, to: String },
    #[error("cannot {action}")]
    Io { action: String, source: io::Error },
    #[error("`{command}` failed in {namespace}: {stderr}")]
    Command { command: String, namespace: String, stderr: String },
    #[error("the settings for router {router} are wrong: {stderr}")]
    Settings { router: Name, stderr: String },
    #[error("router {router} refused the reload, and runs as before: {cause}")]
    Reload { router: Name, cause: String },
    #[error("router {0} is already running")]
    Running(Name),
    #[error("router {0} is not running")]
    Stopped(Name),
    #[error("router {router} {what}; its log ends:\n{log}")]
    Router { router: Name, what: String, log: String },
    #[error("this lab has no ledger: add a [market] table to its network file")]
    NoMarket,
    #[error("the ledger {0}")]
    Ledger(String),
    #[error("process {0} did not end when it was told to")]
    Unstoppable(nix::unistd::Pid),
    #[error(transparent)]
    Accounts(#[from] crate::accounts::Error),
    #[error(transparent)]
    Key(#[from] fulmar_keys::KeyError),
    #[error(transparent)]
    File(#[from] fulmar_keys::file::FileError),
    #[error("cannot mint a path")]
    Path(#[from] fulmar_endhost::source::DomainError),
    #[error(transparent)]
    Plan(#[from] crate::plan::Error),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the fault lies in what the user typed or wrote.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::UnusableDir(_)
                | Self::Plan(_)
                | Self::UnknownName { .. }
                | Self::NoPath { .. }
                | Self::NoMarket
                | Self::Settings { .. }
                | Self::Reload { .. }
        )
    }
}

/// Says what was being done when the system refused.
pub(super) trait Doing<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|error| Error::Io { action: action.to_string(), source: error.into() })
    }
}
