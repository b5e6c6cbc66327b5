//! The stack of a program's deepest chain of calls, from the verifier's figure for each function.

use std::collections::BTreeMap;

use aya_obj::Function;
use aya_obj::generated::{BPF_CALL, BPF_JMP, BPF_PSEUDO_CALL, bpf_insn};

/// Linux 6.1 charges each frame in units of this many bytes. Later kernels charge no more.
const FRAME_UNIT: u32 = 32;
/// The kernel's limit on the length of a chain.
const MAX_FRAMES: u32 = 8;

/// `kept` has the BTF id of each function that the log gives a figure for.
pub fn deepest(code: &Function, kept: &[u32], log: &str) -> Option<u32> {
    stated(log).or_else(|| added_up(code, kept, log))
}

fn figures(log: &str) -> Option<&str> {
    log.lines().find_map(|line| line.strip_prefix("stack depth "))
}

/// Reads `stack depth max 112`, with which newer kernels add up the chain themselves.
fn stated(log: &str) -> Option<u32> {
    figures(log)?.split_whitespace().skip_while(|&word| word != "max").nth(1)?.parse().ok()
}

fn added_up(code: &Function, kept: &[u32], log: &str) -> Option<u32> {
    let depths = depths(log).filter(|depths| depths.len() == kept.len())?;
    let depths: BTreeMap<_, _> = kept.iter().zip(depths).collect();
    let starts = code.func_info.func_info.iter();
    let frames = starts.map(|function| (function.insn_off as usize, depths.get(&function.type_id).copied())).collect();
    Some(chain(&code.instructions, &frames, 0, MAX_FRAMES))
}

/// Reads `stack depth 40+0+16`.
fn depths(log: &str) -> Option<Vec<u32>> {
    figures(log)?.split('+').map(|figure| figure.parse().ok()).collect()
}

/// `frames` has each function's depth by its first instruction, or `None` if the verifier removed it.
fn chain(code: &[bpf_insn], frames: &BTreeMap<usize, Option<u32>>, start: usize, frames_left: u32) -> u32 {
    let (Some(&Some(depth)), 1..) = (frames.get(&start), frames_left) else { return 0 };
    let end = frames.range(start + 1..).next().map_or(code.len(), |(&next, _)| next);
    let mut callees: Vec<_> = (start..end).filter_map(|at| callee(code.get(at)?, at)).collect();
    callees.sort_unstable();
    callees.dedup();
    let below = callees.into_iter().map(|callee| chain(code, frames, callee, frames_left - 1)).max();
    depth.max(1).next_multiple_of(FRAME_UNIT) + below.unwrap_or(0)
}

fn callee(instruction: &bpf_insn, at: usize) -> Option<usize> {
    let is_call = u32::from(instruction.code) == BPF_JMP | BPF_CALL;
    let is_ours = u32::from(instruction.src_reg()) == BPF_PSEUDO_CALL;
    (at + 1).checked_add_signed(instruction.imm as isize).filter(|_| is_call && is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four functions of two instructions: the first calls the second and the third, and the third the fourth.
    fn stack_of(depths: [Option<u32>; 4]) -> u32 {
        let call = |source, imm| bpf_insn {
            code: (BPF_JMP | BPF_CALL) as u8,
            _bitfield_align_1: [],
            _bitfield_1: bpf_insn::new_bitfield_1(0, source),
            off: 0,
            imm,
        };
        // Were a helper's number taken for a distance, the second function would call the third.
        let helper = call(0, 1);
        let code = [call(1, 1), call(1, 2), helper, helper, helper, call(1, 0), helper, helper];
        chain(&code, &(0..).step_by(2).zip(depths).collect(), 0, MAX_FRAMES)
    }

    #[test]
    fn the_deepest_chain_counts_in_whole_frames() {
        assert_eq!(stack_of([Some(40), Some(96), Some(0), Some(8)]), 64 + 96);
        assert_eq!(stack_of([Some(40), Some(96), Some(0), Some(65)]), 64 + 32 + 96);
    }

    #[test]
    fn a_function_that_was_removed_does_not_count() {
        assert_eq!(stack_of([Some(40), Some(8), None, Some(200)]), 64 + 32);
    }

    #[test]
    fn both_formats_are_read_and_no_other() {
        assert_eq!(stated("verification time 9 usec\nstack depth max 112\nsubprog 0"), Some(112));
        assert_eq!(depths("verification time 9 usec\nstack depth 40+0+16\nprocessed"), Some(vec![40, 0, 16]));
        for log in ["", "stack depth ", "stack depth 40+", "stack depth max"] {
            assert_eq!((stated(log), depths(log)), (None, None), "{log}");
        }
    }
}
