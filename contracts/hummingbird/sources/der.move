/// Reads the part of ASN.1's Distinguished Encoding Rules that certificates use.
///
/// A `Span` points into bytes that the caller keeps, so descending into a value copies nothing. Every read checks its
/// bounds first: no input ends in an error of the virtual machine.
module hummingbird::der;

/// A value runs past the end of what holds it.
const ETruncated: u64 = 1;
/// A value is not of the type that belongs in its place.
const EUnexpectedTag: u64 = 2;
/// A length is indefinite, not in its shortest form, or over 65,535.
const EBadLength: u64 = 3;
/// Bytes follow the last value.
const ETrailingBytes: u64 = 4;
/// A boolean, integer or bit string breaks the rules of its type.
const EBadValue: u64 = 5;
/// A time is not a date and time of day in UTC, to the second.
const EBadTime: u64 = 6;

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OID: u8 = 0x06;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;

/// The bytes not yet read.
public struct Span has copy, drop {
    start: u64,
    end: u64,
}

public(package) fun whole(bytes: &vector<u8>): Span {
    Span { start: 0, end: bytes.length() }
}

public(package) fun is_empty(span: &Span): bool {
    span.start == span.end
}

public(package) fun finish(span: &Span) {
    assert!(span.is_empty(), ETrailingBytes);
}

public(package) fun to_bytes(span: &Span, bytes: &vector<u8>): vector<u8> {
    vector::tabulate!(span.end - span.start, |i| bytes[span.start + i])
}

public(package) fun next_is(span: &Span, bytes: &vector<u8>, tag: u8): bool {
    !span.is_empty() && bytes[span.start] == tag
}

/// Takes the next value, which must have this tag, and returns its content.
public(package) fun read(span: &mut Span, bytes: &vector<u8>, tag: u8): Span {
    assert!(span.byte(bytes) == tag, EUnexpectedTag);
    let mut length = span.byte(bytes) as u64;
    if (length == 0x81) {
        length = span.byte(bytes) as u64;
        assert!(length >= 0x80, EBadLength);
    } else if (length == 0x82) {
        length = (span.byte(bytes) as u64) << 8;
        length = length | (span.byte(bytes) as u64);
        assert!(length >= 0x100, EBadLength);
    } else {
        assert!(length < 0x80, EBadLength);
    };
    assert!(length <= span.end - span.start, ETruncated);
    let start = span.start;
    span.start = start + length;
    Span { start, end: start + length }
}

/// As `read`, for a value that nothing may follow.
public(package) fun last(mut span: Span, bytes: &vector<u8>, tag: u8): Span {
    let content = span.read(bytes, tag);
    span.finish();
    content
}

public(package) fun sequence(span: &mut Span, bytes: &vector<u8>): Span {
    span.read(bytes, SEQUENCE)
}

/// Takes a sequence, and returns its content and a copy of its whole encoding.
public(package) fun encoded_sequence(span: &mut Span, bytes: &vector<u8>): (Span, vector<u8>) {
    let start = span.start;
    let content = span.sequence(bytes);
    (content, Span { start, end: content.end }.to_bytes(bytes))
}

/// Takes an object identifier, and returns it still encoded.
public(package) fun oid(span: &mut Span, bytes: &vector<u8>): vector<u8> {
    span.read(bytes, OID).to_bytes(bytes)
}

/// Takes a `BOOLEAN DEFAULT FALSE`. DER leaves a false one out, but some CAs write it.
public(package) fun flag(span: &mut Span, bytes: &vector<u8>): bool {
    if (!span.next_is(bytes, BOOLEAN)) return false;
    let value = span.read(bytes, BOOLEAN).to_bytes(bytes);
    assert!(value == x"00" || value == x"ff", EBadValue);
    value == x"ff"
}

/// Takes an integer from 0 to 2^256 - 1.
public(package) fun unsigned(span: &mut Span, bytes: &vector<u8>): u256 {
    let Span { mut start, end } = span.read(bytes, INTEGER);
    assert!(start < end && bytes[start] < 0x80, EBadValue);
    if (bytes[start] == 0 && end - start > 1) {
        start = start + 1;
        assert!(bytes[start] >= 0x80, EBadValue);
    };
    assert!(end - start <= 32, EBadValue);
    let mut value = 0u256;
    start.range_do!(end, |i| value = (value << 8) | (bytes[i] as u256));
    value
}

/// Takes a bit string of whole bytes.
public(package) fun bit_string(span: &mut Span, bytes: &vector<u8>): Span {
    let mut content = span.read(bytes, BIT_STRING);
    assert!(content.byte(bytes) == 0, EBadValue);
    content
}

/// Takes a bit string that is not empty, and returns its first eight bits.
public(package) fun first_bits(span: &mut Span, bytes: &vector<u8>): u8 {
    let mut content = span.read(bytes, BIT_STRING);
    assert!(content.byte(bytes) < 8, EBadValue);
    content.byte(bytes)
}

/// Takes a time in either form of RFC 5280, and returns Unix seconds: 0 for any time before 1970.
public(package) fun time(span: &mut Span, bytes: &vector<u8>): u64 {
    let short = span.next_is(bytes, UTC_TIME);
    let mut text = span.read(bytes, if (short) UTC_TIME else GENERALIZED_TIME);
    assert!(text.end - text.start == (if (short) 13 else 15), EBadTime);
    let first = text.two_digits(bytes);
    let year = if (!short) first * 100 + text.two_digits(bytes) else if (first < 50) 2000 + first else 1900 + first;
    let month = text.two_digits(bytes);
    let day = text.two_digits(bytes);
    let hour = text.two_digits(bytes);
    let minute = text.two_digits(bytes);
    let second = text.two_digits(bytes);
    assert!(text.byte(bytes) == 0x5a, EBadTime); // Z

    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let months: vector<u64> = vector[31, if (leap) 29 else 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    assert!(1 <= month && month <= 12 && 1 <= day && day <= months[month - 1], EBadTime);
    assert!(hour < 24 && minute < 60 && second < 60, EBadTime);
    if (year < 1970) return 0;
    let mut days = (year - 1970) * 365 + leap_years_before(year) - leap_years_before(1970) + day - 1;
    (month - 1).do!(|earlier| days = days + months[earlier]);
    ((days * 24 + hour) * 60 + minute) * 60 + second
}

fun leap_years_before(year: u64): u64 {
    (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400
}

fun two_digits(span: &mut Span, bytes: &vector<u8>): u64 {
    let tens = span.byte(bytes);
    let ones = span.byte(bytes);
    assert!(0x30 <= tens && tens <= 0x39 && 0x30 <= ones && ones <= 0x39, EBadTime);
    ((tens - 0x30) * 10 + (ones - 0x30)) as u64
}

fun byte(span: &mut Span, bytes: &vector<u8>): u8 {
    assert!(!span.is_empty(), ETruncated);
    span.start = span.start + 1;
    bytes[span.start - 1]
}
