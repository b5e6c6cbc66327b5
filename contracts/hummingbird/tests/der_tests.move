#[test_only]
module hummingbird::der_tests;

use hummingbird::der;
use std::unit_test::assert_eq;

fun octets(bytes: vector<u8>): vector<u8> { der::whole(&bytes).last(&bytes, 0x04).to_bytes(&bytes) }

fun unsigned(bytes: vector<u8>): u256 { der::whole(&bytes).unsigned(&bytes) }

fun flag(bytes: vector<u8>): bool { der::whole(&bytes).flag(&bytes) }

fun time(tag: u8, text: vector<u8>): u64 {
    let bytes = vector[vector[tag, text.length() as u8], text].flatten();
    der::whole(&bytes).time(&bytes)
}

fun padded(mut head: vector<u8>, length: u64): vector<u8> {
    length.do!(|_| head.push_back(7));
    head
}

#[test]
fun reads_each_form_of_length() {
    assert_eq!(octets(x"0400"), x"");
    assert_eq!(octets(padded(x"047f", 127)).length(), 127);
    assert_eq!(octets(padded(x"048180", 128)).length(), 128);
    assert_eq!(octets(padded(x"04820100", 256)).length(), 256);
}

#[test]
fun walks_nested_values() {
    let bytes = x"300e300306012a030200ab030205a000";
    let mut outer = der::whole(&bytes).sequence(&bytes);
    let (mut inner, encoded) = outer.encoded_sequence(&bytes);
    assert_eq!(encoded, x"300306012a");
    assert_eq!(inner.oid(&bytes), x"2a");
    inner.finish();
    assert!(inner.is_empty() && !inner.next_is(&bytes, 0x03) && outer.next_is(&bytes, 0x03));
    assert_eq!(outer.bit_string(&bytes).to_bytes(&bytes), x"ab");
    assert_eq!(outer.first_bits(&bytes), 0xa0);
    assert_eq!(outer.to_bytes(&bytes), x"00");
}

#[test]
fun reads_integers_and_flags() {
    assert_eq!(unsigned(x"020100"), 0);
    assert_eq!(unsigned(x"02020080"), 128);
    assert_eq!(unsigned(x"022100ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"), std::u256::max_value!());
    assert!(flag(x"0101ff") && !flag(x"010100") && !flag(x"0400") && !flag(x""));
}

#[test]
fun reads_times() {
    assert_eq!(time(0x17, b"700101000000Z"), 0);
    assert_eq!(time(0x17, b"691231235959Z"), 0);
    assert_eq!(time(0x17, b"000229120000Z"), 951_825_600);
    assert_eq!(time(0x17, b"491231235959Z"), 2_524_607_999);
    assert_eq!(time(0x18, b"21000301000000Z"), 4_107_542_400);
    assert_eq!(time(0x18, b"99991231235959Z"), 253_402_300_799);
    assert_eq!(time(0x18, b"00000101000000Z"), 0);
}

#[test, expected_failure(abort_code = der::ETruncated)]
fun nothing() {
    octets(x"");
}

#[test, expected_failure(abort_code = der::ETruncated)]
fun half_a_length() {
    octets(x"048201");
}

#[test, expected_failure(abort_code = der::ETruncated)]
fun content_past_the_end() {
    octets(x"040201");
}

#[test, expected_failure(abort_code = der::ETruncated)]
fun content_past_its_parent() {
    let bytes = x"30020602aabb";
    der::whole(&bytes).sequence(&bytes).oid(&bytes);
}

#[test, expected_failure(abort_code = der::EUnexpectedTag)]
fun another_type() {
    octets(x"0500");
}

#[test, expected_failure(abort_code = der::EBadLength)]
fun indefinite_length() {
    octets(x"04800000");
}

#[test, expected_failure(abort_code = der::EBadLength)]
fun padded_short_length() {
    octets(x"04810100");
}

#[test, expected_failure(abort_code = der::EBadLength)]
fun padded_long_length() {
    octets(padded(x"04820080", 128));
}

#[test, expected_failure(abort_code = der::EBadLength)]
fun huge_length() {
    octets(x"0488ffffffffffffffff");
}

#[test, expected_failure(abort_code = der::ETrailingBytes)]
fun bytes_after_the_end() {
    octets(x"040000");
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun empty_integer() {
    unsigned(x"0200");
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun negative_integer() {
    unsigned(x"020180");
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun padded_integer() {
    unsigned(x"02020001");
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun integer_over_256_bits() {
    unsigned(padded(x"0221", 33));
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun boolean_of_one() {
    flag(x"010101");
}

#[test, expected_failure(abort_code = der::EBadValue)]
fun bits_that_fill_no_byte() {
    let bytes = x"03020100";
    der::whole(&bytes).bit_string(&bytes);
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun time_without_seconds() {
    time(0x17, b"3001010000Z");
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun time_in_another_zone() {
    time(0x17, b"300101000000A");
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun time_with_a_sign() {
    time(0x17, b"30-101000000Z");
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun month_zero() {
    time(0x17, b"300001000000Z");
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun leap_day_of_a_common_century() {
    time(0x18, b"21000229000000Z");
}

#[test, expected_failure(abort_code = der::EBadTime)]
fun hour_24() {
    time(0x17, b"300101240000Z");
}
