//! The pipeline keeps monotonic time, and adds an offset where it needs wall time.

use std::time::{Duration, SystemTime};

use fulmar_wire::{ClockOffset, UnixTime};
use nix::time::ClockId;

/// A reading of `CLOCK_MONOTONIC`, which is what BPF reads too.
pub fn monotonic() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from)
}

/// Wall time less monotonic time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WallOffset(pub(crate) u64);

impl WallOffset {
    /// Smaller differences between two measurements are noise.
    const STEP: Duration = Duration::from_millis(1);

    /// The offset under which the monotonic clock's `reading` stands for `wall`.
    pub fn between(reading: Duration, wall: UnixTime) -> Self {
        Self(wall.as_nanos().wrapping_sub(reading.as_nanos() as u64))
    }

    /// Measures the offset of this machine's wall clock, shifted by `shift`.
    pub fn measure(shift: ClockOffset) -> Self {
        loop {
            let (before, wall) = (monotonic(), SystemTime::now());
            // Being preempted between the two readings would look like a step.
            if monotonic() - before < Self::STEP / 4 {
                return Self::between(before, UnixTime::from(wall) + shift);
            }
        }
    }

    /// Measures again, and takes the new offset if the wall clock has stepped or the machine has slept.
    pub fn follow(&mut self, shift: ClockOffset) {
        let measured = Self::measure(shift);
        if u128::from((measured.0.wrapping_sub(self.0) as i64).unsigned_abs()) > Self::STEP.as_nanos() {
            *self = measured;
        }
    }

    /// The wall time at a reading of the monotonic clock.
    pub fn wall(self, reading: Duration) -> UnixTime {
        UnixTime::from_nanos((reading.as_nanos() as u64).wrapping_add(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_step_either_way_and_ignores_noise() {
        let mut offset = WallOffset::measure(ClockOffset::default());
        let first = offset;
        offset.follow(ClockOffset::from_nanos(100_000));
        assert_eq!(offset, first);

        for seconds in [-3600, 3600] {
            offset.follow(ClockOffset::from_nanos(seconds * 1_000_000_000));
            assert_eq!((offset.0.wrapping_sub(first.0) as i64 as f64 / 1e9).round(), seconds as f64);
        }
    }
}
