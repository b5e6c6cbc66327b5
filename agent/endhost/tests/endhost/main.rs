//! The sender library. The tests are modules of one program, so that `--skip` can name a whole file.

mod allocations;
mod common;
mod files;
mod flow;
mod loopback;
mod pacer;
mod sources;
mod vectors;
