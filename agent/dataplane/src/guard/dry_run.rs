//! Running frames through the guard's XDP program, on no device.

use std::sync::Arc;

use aya::programs::{TestRun, TestRunOptions};

use super::{Action, Capacity, Program, Settings, Tables};
use crate::bench::{Frame, Harness};
use crate::xdp::{self, XdpError};

const XDP_PASS: u32 = 2;
const XDP_TX: u32 = 3;

/// The programs as an agent loads them, with state of their own, in test runs of the kernel.
pub struct DryRun(Program);

impl DryRun {
    /// Loads the programs.
    pub fn new(capacity: Capacity, settings: Settings) -> Result<Self, XdpError> {
        Program::load(capacity, settings, None).map(Self)
    }

    /// Their tables.
    pub fn tables(&self) -> &Arc<Tables> {
        &self.0.tables
    }

    /// Runs an Ethernet frame, and returns what is left of it too.
    pub fn run(&mut self, frame: &[u8]) -> Result<(Action, Vec<u8>), XdpError> {
        let mut after = vec![0; frame.len()];
        let run = TestRunOptions { data_in: Some(frame), data_out: Some(&mut after), ..Default::default() };
        let result = self.0.xdp()?.test_run(run).map_err(XdpError::kernel("run the guard's XDP program"))?;
        after.truncate(result.data_size_out as usize);
        let action = match result.return_value {
            XDP_PASS => Action::Pass,
            XDP_TX => Action::Answer,
            _ => Action::Drop,
        };
        Ok((action, after))
    }

    /// The ns that one of `frames` takes, less the harness. `ready` is called once they are stored, to set the clock.
    pub fn cost(&mut self, frames: &[Frame], ready: impl FnOnce(&mut Settings)) -> Result<f64, XdpError> {
        let (mut harness, packets) = (Harness::new(frames)?, frames.len() as u32);
        let empty = harness.time(None, packets)?;
        self.0.tables.update(ready)?;
        let full = harness.time(Some(self.0.xdp()?), packets)?;
        Ok(full.saturating_sub(empty).as_nanos() as f64 / f64::from(packets))
    }

    /// The memory that the XDP program's maps take now, with one snapshot.
    pub fn map_bytes(&mut self) -> Result<u64, XdpError> {
        Ok(xdp::program_map_bytes(self.0.xdp()?, "")? + size_of::<crate::sys::guard_config>() as u64)
    }
}
