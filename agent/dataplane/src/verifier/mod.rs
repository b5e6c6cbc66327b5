//! What each BPF program costs the running kernel's verifier.
//!
//! The verifier tells a program's stack depth only in its log, and Aya asks for a log only after a refusal. So Aya makes
//! the maps, and the programs are linked against them and loaded here.

mod load;
mod stack;

use std::os::fd::{AsFd, AsRawFd};

use aya::maps::{Map, MapData};
use aya::{Ebpf, EbpfLoader};
use aya_obj::Object;
use serde::Serialize;

use crate::xdp::XdpError;
use crate::{guard, xdp};

/// The switches that leave the verifier the most to do: it skips a stage that is off.
type Switches = [(&'static str, u32)];

/// The verifier's answer for one program.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The program's name in its object.
    pub name: String,
    /// Whether the kernel took it.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The verifier's statistics, or its way to the instruction that it refused.
    pub log: String,
}

/// Whether the kernel took a program.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// It did.
    Accepted {
        /// How many instructions the verifier went through, of its limit of a million.
        instructions: u32,
        /// The stack of the deepest chain of calls, of the limit of 512. `None` if the log's format is unknown.
        stack_bytes: Option<u32>,
    },
    /// It did not.
    Refused {
        /// The error of the system call.
        error: String,
    },
}

/// Has the kernel verify every program of the router, the guard and the signer, with every stage switched on.
pub fn verify_all() -> Result<Vec<Verdict>, XdpError> {
    xdp::check_privileges()?;
    let mut router = EbpfLoader::new();
    router.override_global("steering", &1u8, true);
    let mut verdicts = verify(router, xdp::OBJECT, &[("spread_count", 2)])?;
    verdicts.extend(verify(EbpfLoader::new(), guard::OBJECT, &[("replay_mask", 0xffff), ("flow_sets", 1024)])?);
    verdicts.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(verdicts)
}

fn verify<'a>(mut loader: EbpfLoader<'a>, elf: &[u8], switches: &'a Switches) -> Result<Vec<Verdict>, XdpError> {
    for (name, value) in switches {
        loader.override_global(name, value, true);
    }
    let ebpf = loader.btf(None).load(elf).map_err(XdpError::kernel("create the maps"))?;
    let mut object = Object::parse(elf).map_err(XdpError::kernel("read the BPF object"))?;
    let features = aya::features().btf().ok_or("this kernel takes no BTF");
    let features = features.map_err(XdpError::kernel("load the object's types"))?;
    let types = object.fixup_and_sanitize_btf(features).map_err(XdpError::kernel("read the object's types"))?;
    let types = load::types(&types.ok_or(XdpError::Missing("BTF"))?.to_bytes());
    let types = types.map_err(XdpError::kernel("load the object's types"))?;
    link(&mut object, &ebpf)?;

    let verify_one = |(name, program): (&String, &aya_obj::Program)| {
        let function = object.functions.get(&program.function_key()).ok_or(XdpError::Missing("a program's code"))?;
        let (loaded, log) = load::program(program, function, types.as_fd());
        let outcome = match loaded {
            Ok(loaded) => {
                let info = load::describe(loaded.as_fd(), function).map_err(XdpError::kernel("describe a program"))?;
                let stack_bytes = stack::deepest(function, &info.functions, &log);
                Outcome::Accepted { instructions: info.verified_instructions, stack_bytes }
            }
            Err(error) => Outcome::Refused { error: error.to_string() },
        };
        Ok(Verdict { name: name.clone(), outcome, log })
    };
    object.programs.iter().map(verify_one).collect()
}

/// Points the object's code at the maps of `ebpf`, and appends to each program the functions that it calls.
fn link(object: &mut Object, ebpf: &Ebpf) -> Result<(), XdpError> {
    let declared = std::mem::take(&mut object.maps);
    let mut maps = Vec::new();
    for (name, map) in &declared {
        let made = ebpf.map(name).and_then(data).ok_or(XdpError::Missing("a map of a known type"))?;
        maps.push((name.as_str(), made.fd().as_fd().as_raw_fd(), map));
    }
    let code = object.functions.keys().map(|&(section, _)| section).collect();
    object.relocate_maps(maps.into_iter(), &code).map_err(XdpError::kernel("link the maps"))?;
    object.relocate_calls(&code).map_err(XdpError::kernel("link the functions"))
}

fn data(map: &Map) -> Option<&MapData> {
    match map {
        Map::Array(data)
        | Map::ArrayOfMaps(data)
        | Map::CpuMap(data)
        | Map::DevMap(data)
        | Map::DevMapHash(data)
        | Map::HashMap(data)
        | Map::HashOfMaps(data)
        | Map::LpmTrie(data)
        | Map::LruHashMap(data)
        | Map::PerCpuArray(data)
        | Map::PerCpuHashMap(data)
        | Map::PerCpuLruHashMap(data)
        | Map::ProgramArray(data)
        | Map::RingBuf(data)
        | Map::XskMap(data) => Some(data),
        _ => None,
    }
}
