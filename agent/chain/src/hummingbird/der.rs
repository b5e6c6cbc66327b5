//! Module `der`, line for line: the same input gives the same value or the same abort code.

use super::DerCode;

type Result<T> = std::result::Result<T, DerCode>;

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const UTF8_STRING: u8 = 0x0c;
pub const PRINTABLE_STRING: u8 = 0x13;
pub const UTC_TIME: u8 = 0x17;
pub const GENERALIZED_TIME: u8 = 0x18;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

/// Move's `assert!`.
pub fn ensure<E>(condition: bool, otherwise: E) -> std::result::Result<(), E> {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// The bytes not yet read.
#[derive(Clone, Copy)]
pub struct Span<'a>(pub &'a [u8]);

impl<'a> Span<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> Result<()> {
        ensure(self.is_empty(), DerCode::TrailingBytes)
    }

    pub fn next_is(self, tag: u8) -> bool {
        self.0.first() == Some(&tag)
    }

    /// Takes the next value, which must have this tag, and returns its content.
    pub fn read(&mut self, tag: u8) -> Result<Self> {
        ensure(self.byte()? == tag, DerCode::UnexpectedTag)?;
        let (length, least) = match self.byte()? {
            short @ 0..=0x7f => (short.into(), 0),
            0x81 => (self.byte()?.into(), 0x80),
            0x82 => (u16::from_be_bytes([self.byte()?, self.byte()?]), 0x100),
            _ => return Err(DerCode::BadLength),
        };
        ensure(length >= least, DerCode::BadLength)?;
        self.0.split_off(..usize::from(length)).map(Span).ok_or(DerCode::Truncated)
    }

    /// As `read`, for a value that nothing may follow.
    pub fn last(mut self, tag: u8) -> Result<Self> {
        let content = self.read(tag)?;
        self.finish()?;
        Ok(content)
    }

    pub fn sequence(&mut self) -> Result<Self> {
        self.read(SEQUENCE)
    }

    /// Takes a sequence, and returns its content and its whole encoding.
    pub fn encoded_sequence(&mut self) -> Result<(Self, &'a [u8])> {
        let before = self.0;
        let content = self.sequence()?;
        Ok((content, &before[..before.len() - self.0.len()]))
    }

    pub fn oid(&mut self) -> Result<&'a [u8]> {
        Ok(self.read(OID)?.0)
    }

    /// Takes a `BOOLEAN DEFAULT FALSE`.
    pub fn flag(&mut self) -> Result<bool> {
        if !self.next_is(BOOLEAN) {
            return Ok(false);
        }
        match self.read(BOOLEAN)?.0 {
            [0x00] => Ok(false),
            [0xff] => Ok(true),
            _ => Err(DerCode::BadValue),
        }
    }

    /// Takes an integer from 0 to 2^256 - 1, and returns it big-endian.
    pub fn unsigned(&mut self) -> Result<[u8; 32]> {
        let digits = match self.read(INTEGER)?.0 {
            [] | [0x80..=0xff, ..] | [0, 0..=0x7f, ..] => return Err(DerCode::BadValue),
            [0, digits @ ..] | digits => digits,
        };
        let mut value = [0; 32];
        let start = value.len().checked_sub(digits.len()).ok_or(DerCode::BadValue)?;
        value[start..].copy_from_slice(digits);
        Ok(value)
    }

    /// Takes a bit string of whole bytes.
    pub fn bit_string(&mut self) -> Result<Self> {
        let mut content = self.read(BIT_STRING)?;
        ensure(content.byte()? == 0, DerCode::BadValue)?;
        Ok(content)
    }

    /// Takes a bit string that is not empty, and returns its first eight bits.
    pub fn first_bits(&mut self) -> Result<u8> {
        let mut content = self.read(BIT_STRING)?;
        ensure(content.byte()? < 8, DerCode::BadValue)?;
        content.byte()
    }

    /// Takes a time in either form of RFC 5280, and returns Unix seconds: 0 for any time before 1970.
    pub fn time(&mut self) -> Result<u64> {
        let short = self.next_is(UTC_TIME);
        let mut text = self.read(if short { UTC_TIME } else { GENERALIZED_TIME })?;
        ensure(text.0.len() == if short { 13 } else { 15 }, DerCode::BadTime)?;
        let year = match text.two_digits()? {
            century if !short => century * 100 + text.two_digits()?,
            year @ ..50 => 2000 + year,
            year => 1900 + year,
        };
        let (month, day) = (text.two_digits()? as usize, text.two_digits()?);
        let (hour, minute, second) = (text.two_digits()?, text.two_digits()?, text.two_digits()?);
        ensure(text.byte()? == b'Z', DerCode::BadTime)?;

        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let months = [31, if leap { 29 } else { 28 }, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        ensure((1..=12).contains(&month) && (1..=months[month - 1]).contains(&day), DerCode::BadTime)?;
        ensure(hour < 24 && minute < 60 && second < 60, DerCode::BadTime)?;
        if year < 1970 {
            return Ok(0);
        }
        let leap_years_before = |year: u64| (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
        let days = (year - 1970) * 365 + leap_years_before(year) - leap_years_before(1970) + day - 1;
        let days = days + months[..month - 1].iter().sum::<u64>();
        Ok(((days * 24 + hour) * 60 + minute) * 60 + second)
    }

    fn two_digits(&mut self) -> Result<u64> {
        let (tens, ones) = (self.byte()?, self.byte()?);
        ensure(tens.is_ascii_digit() && ones.is_ascii_digit(), DerCode::BadTime)?;
        Ok(((tens - b'0') * 10 + (ones - b'0')).into())
    }

    fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(DerCode::Truncated)
    }
}
