//! Handing lines to the application. A line is never part of a command's arguments or environment.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::{Config, Error};

/// The pauses before a command is run again for a line.
const RETRIES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// Passes on lines that end in a newline. Returns false if the command refused them and they went to `refused`.
pub async fn pass(config: &Config, text: String, refused: &Path) -> Result<bool, Error> {
    let Some((program, arguments)) = config.command.as_deref().and_then(<[_]>::split_first) else {
        return write(config.output.clone(), text).await.map(|()| true);
    };
    let mut pauses = RETRIES.into_iter();
    while let Some(failure) = run(program, arguments, &text, config.command_timeout).await? {
        let Some(pause) = pauses.next() else {
            tracing::warn!("recipient.command {failure}; its line is kept in {}", refused.display());
            return write(Some(refused.to_owned()), text).await.map(|()| false);
        };
        sleep(pause).await;
    }
    Ok(true)
}

/// Says how the command failed, if it did. One that cannot start is an error, since no line is to blame for that.
async fn run(program: &str, arguments: &[String], line: &str, limit: Duration) -> Result<Option<String>, Error> {
    let broken = |cause| Error::Command { program: program.to_owned(), cause };
    let mut child =
        Command::new(program).args(arguments).stdin(Stdio::piped()).kill_on_drop(true).spawn().map_err(broken)?;
    let work = async {
        if let Some(mut input) = child.stdin.take() {
            // A command may end without reading. Its status decides.
            _ = input.write_all(line.as_bytes()).await;
        }
        child.wait().await
    };
    Ok(match timeout(limit, work).await {
        Ok(status) => Some(status.map_err(broken)?).filter(|it| !it.success()).map(|it| format!("failed ({it})")),
        Err(_) => Some("outlasted recipient.command_timeout".into()),
    })
}

/// The file is opened each time, so that it can be rotated.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}

/// On a thread of its own, so that a slow reader holds up no challenge.
async fn write(path: Option<PathBuf>, text: String) -> Result<(), Error> {
    let name = path.clone().unwrap_or_else(|| "standard output".into());
    let work = move || match path {
        None => io::stdout().write_all(text.as_bytes()),
        Some(path) => {
            let mut file = open(&path)?;
            file.write_all(text.as_bytes())?;
            if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
        }
    };
    let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|cause| Error::Write { path: name, cause })
}
