//! What the targets share in reading their input.

use std::cell::RefCell;
use std::thread::LocalKey;

/// Unlike a length, a separator survives a mutation that inserts or removes bytes.
const SEPARATOR: [u8; 4] = *b"\xfa~|\xfb";
const MAX_PARTS: usize = 32;

/// Several messages as one input.
pub fn join(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    Vec::from_iter(parts).join(&SEPARATOR[..])
}

/// The messages of an input.
pub fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    let next = move || {
        let all = rest?;
        let end = all.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &all[end + SEPARATOR.len()..]);
        Some(&all[..end.unwrap_or(all.len())])
    };
    std::iter::from_fn(next).take(MAX_PARTS)
}

/// The same, each split into the bytes that say how to deliver it and the message itself.
pub fn steps<const N: usize>(input: &[u8]) -> impl Iterator<Item = ([u8; N], &[u8])> {
    parts(input).filter_map(<[u8]>::split_first_chunk).map(|(control, message)| (*control, message))
}

/// A message as [`steps`] reads it.
pub fn step<const N: usize>(control: [u8; N], message: &[u8]) -> Vec<u8> {
    [&control, message].concat()
}

/// State that takes far longer to make than to use, and how often it has been used.
pub type Warm<T> = RefCell<Option<(T, usize)>>;

/// Lends the state, which is made anew after so many uses.
pub fn warm<T, R>(
    key: &'static LocalKey<Warm<T>>,
    uses: usize,
    make: impl Fn() -> T,
    run: impl FnOnce(&mut T) -> R,
) -> R {
    key.with_borrow_mut(|slot| {
        slot.take_if(|(_, used)| *used >= uses);
        let (state, used) = slot.get_or_insert_with(|| (make(), 0));
        *used += 1;
        run(state)
    })
}
