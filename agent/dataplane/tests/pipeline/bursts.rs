//! The native pipeline in bursts, which must do what it does one frame at a time.

use fulmar_dataplane::Settings;
use fulmar_dataplane::trace::{Build, Outcome, Tracer};
use fulmar_wire::UnixTime;

use crate::fixture::NOW;

pub const BUILDS: [Build; 3] = [Build::Native, Build::Narrow, Build::Portable];

/// Runs again, as one burst, all the frames that a rig has run at one instant.
pub struct Echo {
    tracers: [Tracer; 3],
    at: UnixTime,
    frames: Vec<Vec<u8>>,
    expected: Vec<Outcome>,
}

impl Echo {
    pub fn new(settings: &Settings) -> Self {
        let tracers = BUILDS.map(|build| Tracer::new(build, settings.clone(), NOW).unwrap());
        Self { tracers, at: NOW, frames: Vec::new(), expected: Vec::new() }
    }

    pub fn expect(&mut self, frame: &[u8], at: UnixTime, outcome: &Outcome) {
        if at != self.at {
            self.caught_up();
            self.at = at;
        }
        self.frames.push(frame.to_vec());
        self.expected.push(outcome.clone());
    }

    /// The routers, once they have run all frames so far.
    pub fn caught_up(&mut self) -> &mut [Tracer; 3] {
        let (frames, expected) = (std::mem::take(&mut self.frames), std::mem::take(&mut self.expected));
        for (build, tracer) in BUILDS.iter().zip(&mut self.tracers).filter(|_| !frames.is_empty()) {
            let outcomes = tracer.run_burst(&frames, self.at).unwrap();
            for ((frame, burst), single) in frames.iter().zip(outcomes).zip(&expected) {
                assert!(burst == *single, "a burst of {build:?} differs on {frame:02x?}:\n{burst:02x?}\n{single:02x?}");
            }
        }
        &mut self.tracers
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.caught_up();
        }
    }
}
