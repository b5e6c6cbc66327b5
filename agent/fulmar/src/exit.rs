//! Exit statuses: 0 success, 1 failure, 2 bad usage or configuration.

use std::io;
use std::process::ExitCode;

/// An error in what the user typed or wrote, as opposed to one met while doing the work.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct BadInput(anyhow::Error);

/// Marks the error of a `Result` as the user's input being at fault.
pub trait OrBadInput<T> {
    /// Makes the process exit with status 2 if this error ends it.
    fn or_bad_input(self) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrBadInput<T> for Result<T, E> {
    fn or_bad_input(self) -> anyhow::Result<T> {
        self.map_err(|error| BadInput(error.into()).into())
    }
}

/// Prints a command's error, if any, and chooses the exit status.
pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // The reader of our output has seen enough, as in `fulmar status | head`.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("fulmar: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
