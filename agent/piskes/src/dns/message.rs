//! As much of a DNS message as a proxy needs. Messages are never re-encoded, so they arrive byte for byte.

use std::hash::{DefaultHasher, Hasher};

pub(super) const HEADER_LEN: usize = 12;
pub(super) const OPT: u16 = 41;
const SIG: u16 = 24;
const TSIG: u16 = 250;
const ADDITIONAL_COUNT_AT: usize = 10;
/// Type, class, TTL and the data's length.
const FIXED_LEN: usize = 10;
const RESPONSE: u8 = 0x80;
const OPCODE_AND_RECURSION_DESIRED: u8 = 0x79;
const SERVER_FAILURE: u8 = 2;

pub(super) fn word(message: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*message.get(at..)?.first_chunk()?))
}

pub(super) fn set_word(message: &mut [u8], at: usize, value: u16) {
    message[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// A record of the additional section.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub kind: u16,
    pub start: usize,
    pub data: usize,
    /// How many of that section come before it.
    pub index: u16,
}

/// Where the parts of a well-formed message lie.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub id: u16,
    pub is_response: bool,
    questions_end: usize,
    opt: Option<Record>,
    pub last: Option<Record>,
}

/// Pointers are not followed, so the work is linear in the message's length.
fn name_end(message: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match *message.get(at)? {
            0 => return Some(at + 1),
            label @ 1..=63 => at += 1 + usize::from(label),
            0xc0.. => return Some(at + 2),
            _ => return None,
        }
    }
}

impl Layout {
    /// `None` unless the records end exactly where the message does.
    pub fn of(message: &[u8]) -> Option<Self> {
        let mut at = HEADER_LEN;
        for _ in 0..word(message, 4)? {
            at = name_end(message, at)? + 4;
        }
        let (id, is_response) = (word(message, 0)?, message[2] & RESPONSE != 0);
        let mut layout = Self { id, is_response, questions_end: at, opt: None, last: None };
        let before = u32::from(word(message, 6)?) + u32::from(word(message, 8)?);
        for number in 0..before + u32::from(word(message, ADDITIONAL_COUNT_AT)?) {
            let (start, fixed) = (at, name_end(message, at)?);
            let data = fixed + FIXED_LEN;
            at = data + usize::from(word(message, data - 2)?);
            if let Some(index) = number.checked_sub(before) {
                layout.last = Some(Record { kind: word(message, fixed)?, start, data, index: index as u16 });
                layout.opt = layout.opt.or(layout.last.filter(|record| record.kind == OPT));
            }
        }
        (at == message.len()).then_some(layout)
    }

    pub fn has_opt(&self) -> bool {
        self.opt.is_some()
    }

    /// Whether it ends in a TSIG or SIG(0) record, which covers every byte before it.
    pub fn is_sealed(&self) -> bool {
        self.last.is_some_and(|record| matches!(record.kind, SIG | TSIG))
    }

    /// A digest of the question, if there is one: some errors are sent without.
    pub fn question(&self, message: &[u8]) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        message[HEADER_LEN..self.questions_end].iter().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
        (self.questions_end > HEADER_LEN).then(|| hasher.finish())
    }

    /// Removes the OPT record, and the additional records after it, whose pointers would shift.
    pub fn cut_opt(&self, message: &mut Vec<u8>) {
        if let Some(opt) = self.opt {
            cut(message, opt);
        }
    }

    /// Turns a query into SERVFAIL.
    pub fn fail(&self, query: &mut Vec<u8>) {
        query.truncate(self.questions_end);
        query[2] = query[2] & OPCODE_AND_RECURSION_DESIRED | RESPONSE;
        query[3] = SERVER_FAILURE;
        query[6..HEADER_LEN].fill(0);
    }
}

/// Ends the message before `record`.
pub(super) fn cut(message: &mut Vec<u8>, record: Record) {
    message.truncate(record.start);
    set_word(message, ADDITIONAL_COUNT_AT, record.index);
}

/// Appends a record to the additional section.
pub(super) fn append(message: &mut Vec<u8>, layout: &Layout, record: &[u8]) {
    message.extend(record);
    set_word(message, ADDITIONAL_COUNT_AT, layout.last.map_or(1, |last| last.index + 2));
}
