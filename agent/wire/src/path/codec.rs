//! The two encodings of a [`ForwardingPath`]. They differ in their meta header and in what its numbers count.

use crate::reader::Reader;
use crate::{ForwardingPath, HopField, InfoField, PacketStamp, PathSegment, WireError};

const MAX_SEGMENTS: usize = 3;
const CURR_INF_SHIFT: u32 = 30;

/// Where a path type keeps its numbers in the first word.
struct Layout {
    /// The bytes that one step of CurrHF or SegLen stands for.
    unit: usize,
    curr_hf_bits: u32,
    seg_len_bits: u32,
}

impl Layout {
    const fn of(hummingbird: bool) -> Self {
        if hummingbird {
            Self { unit: 4, curr_hf_bits: 8, seg_len_bits: 7 }
        } else {
            Self { unit: HopField::LEN, curr_hf_bits: 6, seg_len_bits: 6 }
        }
    }

    const fn curr_hf(&self) -> Field {
        Field { shift: CURR_INF_SHIFT - self.curr_hf_bits, bits: self.curr_hf_bits, unit: self.unit }
    }

    const fn seg_len(&self, segment: usize) -> Field {
        let shift = (MAX_SEGMENTS - 1 - segment) as u32 * self.seg_len_bits;
        Field { shift, bits: self.seg_len_bits, unit: self.unit }
    }

    /// The most bytes of hop fields: CurrHF must be able to point at the last one.
    const fn max_hop_bytes(&self) -> usize {
        self.unit << self.curr_hf_bits
    }
}

/// A number in the first word, read and written in bytes.
struct Field {
    shift: u32,
    bits: u32,
    unit: usize,
}

impl Field {
    const fn get(&self, word: u32) -> usize {
        (word >> self.shift & ((1 << self.bits) - 1)) as usize * self.unit
    }

    fn put(&self, bytes: usize) -> Option<u32> {
        let value = bytes / self.unit;
        (value < 1 << self.bits).then_some((value as u32) << self.shift)
    }
}

fn hop_bytes<'a>(hops: impl IntoIterator<Item = &'a HopField>) -> usize {
    hops.into_iter().map(HopField::encoded_len).sum()
}

impl ForwardingPath {
    /// Decodes a standard path. Bytes after its end are ignored.
    pub fn decode_standard(bytes: &[u8]) -> Result<Self, WireError> {
        Self::decode(bytes, false)
    }

    /// Decodes a Hummingbird path. Bytes after its end are ignored.
    pub fn decode_hummingbird(bytes: &[u8]) -> Result<Self, WireError> {
        Self::decode(bytes, true)
    }

    fn decode(bytes: &[u8], hummingbird: bool) -> Result<Self, WireError> {
        let layout = Layout::of(hummingbird);
        let mut reader = Reader::new(bytes, "path");
        let word = reader.u32()?;
        let stamp = hummingbird.then(|| PacketStamp::read(&mut reader)).transpose()?;

        let lens: [usize; MAX_SEGMENTS] = std::array::from_fn(|segment| layout.seg_len(segment).get(word));
        let (lens, unused) = lens.split_at(lens.iter().take_while(|&&len| len != 0).count());
        if unused.iter().any(|&len| len != 0) {
            return Err(WireError::Path("a segment follows an empty one"));
        }
        if lens.iter().sum::<usize>() > layout.max_hop_bytes() {
            return Err(WireError::TooLong("path"));
        }

        let mut infos = Reader::new(reader.take(lens.len() * InfoField::LEN)?, "path");
        let mut segments = Vec::with_capacity(lens.len());
        for &len in lens {
            let mut fields = Reader::new(reader.take(len)?, "last hop field of a segment");
            let mut hops = Vec::with_capacity(len / HopField::LEN);
            while !fields.rest().is_empty() {
                hops.push(HopField::read(&mut fields, hummingbird)?);
            }
            segments.push(PathSegment { info: InfoField::read(&mut infos)?, hops });
        }

        let mut path = Self { segments, current_hop: 0, stamp };
        let current = layout.curr_hf().get(word);
        path.current_hop = (0..path.hop_count())
            .find(|&hop| path.bytes_before(hop) == current)
            .ok_or(WireError::Path("CurrHF is not the start of a hop field"))?;
        match path.locate(path.current_hop) {
            Some((segment, _)) if segment == (word >> CURR_INF_SHIFT) as usize => Ok(path),
            _ => Err(WireError::Path("CurrHF lies outside segment CurrINF")),
        }
    }

    /// Appends the encoding to `out`, which after an error may hold part of it.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), WireError> {
        out.extend(self.meta_word()?.to_be_bytes());
        out.extend(self.stamp.into_iter().flat_map(PacketStamp::to_bytes));
        self.segments.iter().for_each(|segment| segment.info.write(out));
        self.hops().try_for_each(|(_, hop)| hop.write(out, self.stamp.is_some()))
    }

    /// The encoding.
    pub fn to_bytes(&self) -> Result<Vec<u8>, WireError> {
        let mut bytes = Vec::with_capacity(self.encoded_len());
        self.encode(&mut bytes)?;
        Ok(bytes)
    }

    /// The size of the encoding in bytes.
    pub fn encoded_len(&self) -> usize {
        self.hop_offset(self.hop_count())
    }

    /// Where the info field of `segment` starts in the encoding.
    pub fn info_offset(&self, segment: usize) -> usize {
        PacketStamp::OFFSET + self.stamp.map_or(0, |_| PacketStamp::LEN) + segment * InfoField::LEN
    }

    /// Where hop field `hop` starts in the encoding.
    pub fn hop_offset(&self, hop: usize) -> usize {
        self.info_offset(self.segments.len()) + self.bytes_before(hop)
    }

    fn bytes_before(&self, hop: usize) -> usize {
        hop_bytes(self.hops().take(hop).map(|(_, field)| field))
    }

    fn meta_word(&self) -> Result<u32, WireError> {
        if self.segments.len() > MAX_SEGMENTS || self.segments.iter().any(|segment| segment.hops.is_empty()) {
            return Err(WireError::Path("it needs one to three segments, each with a hop field"));
        }
        let (curr_inf, _) = self.locate(self.current_hop).ok_or(WireError::Path("it has no current hop"))?;
        let layout = Layout::of(self.stamp.is_some());
        let curr_hf = layout.curr_hf().put(self.bytes_before(self.current_hop));
        let fits = self.bytes_before(self.hop_count()) <= layout.max_hop_bytes();

        let mut word =
            (curr_inf as u32) << CURR_INF_SHIFT | curr_hf.filter(|_| fits).ok_or(WireError::TooLong("path"))?;
        for (index, segment) in self.segments.iter().enumerate() {
            word |= layout.seg_len(index).put(hop_bytes(&segment.hops)).ok_or(WireError::TooLong("segment"))?;
        }
        Ok(word)
    }
}
