//! Ctrl-C for commands that have something to finish first.

use nix::sys::signal::{SigSet, Signal};

/// Calls `finish` at the first SIGINT or SIGTERM, and exits at the second. It must come before any other thread starts.
pub fn on_interrupt(finish: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        if signals.wait().is_ok() {
            finish();
            let _ = signals.wait();
        }
        std::process::exit(1)
    })?;
    Ok(())
}
