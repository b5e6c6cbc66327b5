#[test_only]
module hummingbird::x509_tests;

use hummingbird::{certificates::{Self, ca, leaf, root}, der, x509};
use std::unit_test::assert_eq;

/// 2030-01-01, when `leaf` begins. It lasts three days.
const START: u64 = 1_893_456_000;
const DAY: u64 = 86_400;

fun verify_at(now: u64, leaf: vector<u8>, ca: vector<u8>, roots: vector<vector<u8>>): u64 {
    x509::parse_as(&leaf).verify_chain(&x509::parse_ca(&ca), &roots, now)
}

fun verify(leaf: vector<u8>, ca: vector<u8>): u64 { verify_at(START + DAY, leaf, ca, vector[root()]) }

/// Overwrites the last place where `old` stands.
fun edit(mut bytes: vector<u8>, old: vector<u8>, new: vector<u8>): vector<u8> {
    let mut at = bytes.length() - old.length();
    while (bytes[at] != old[0] || vector::tabulate!(old.length(), |i| bytes[at + i]) != old) at = at - 1;
    new.length().do!(|i| *&mut bytes[at + i] = new[i]);
    bytes
}

fun with_last_bit_flipped(mut bytes: vector<u8>): vector<u8> {
    let last = bytes.pop_back();
    bytes.push_back(last ^ 1);
    bytes
}

#[test]
fun reads_upstreams_certificates() {
    let certificate = x509::parse_as(&leaf());
    assert_eq!(certificate.isd_as(), 0x0001_ff00_0000_0110);
    assert_eq!(certificate.not_before(), START);
    assert_eq!(x509::parse_as(&certificates::decimal()).isd_as(), (1 << 48) + 64512);
    assert_eq!(x509::parse_root(&certificates::foreign_root()).isd(), 2);
}

#[test]
fun verifies_signatures_with_either_s() {
    assert_eq!(verify(leaf(), ca()), START + 3 * DAY);
    assert_eq!(verify(certificates::renewed(), ca()), START + 7 * DAY);
}

#[test]
fun both_ends_of_the_validity_count() {
    vector[START, START + 3 * DAY].do!(|now| assert_eq!(verify_at(now, leaf(), ca(), vector[root()]), START + 3 * DAY));
}

#[test]
fun a_chain_ends_with_its_root() {
    assert_eq!(verify_at(START, leaf(), ca(), vector[certificates::short_root()]), START + 2 * DAY);
}

#[test]
fun finds_the_valid_root_among_others() {
    let roots = vector[certificates::other_root(), certificates::short_root(), root()];
    assert_eq!(verify_at(START + 2 * DAY + 1, leaf(), ca(), roots), START + 3 * DAY);
}

#[test]
fun a_signature_of_the_wrong_length_is_false() {
    assert!(!x509::parse_as(&leaf()).has_signed(&b"message", &x"00"));
}

#[test]
fun reads_the_extremes_of_isd_as() {
    assert_eq!(x509::parse_isd_as(b"1-1"), (1 << 48) + 1);
    assert_eq!(x509::parse_isd_as(b"64-4294967295"), (64 << 48) + 0xffff_ffff);
    assert_eq!(x509::parse_isd_as(b"64-1:0:0"), (64 << 48) + (1 << 32));
    assert_eq!(x509::parse_isd_as(b"65535-ffff:ffff:ffff"), std::u64::max_value!());
}

#[test, expected_failure(abort_code = der::ETruncated)]
fun cut_short() {
    let mut bytes = leaf();
    bytes.pop_back();
    x509::parse_as(&bytes);
}

#[test, expected_failure(abort_code = der::ETrailingBytes)]
fun two_certificates_as_one() {
    x509::parse_as(&vector[leaf(), ca()].flatten());
}

#[test, expected_failure(abort_code = x509::ETooLarge)]
fun over_the_limit() {
    x509::parse_as(&vector::tabulate!(2049, |_| 0x30));
}

#[test, expected_failure(abort_code = x509::EOnlyP256WithSha256)]
fun another_curve() {
    x509::parse_as(&certificates::p384());
}

#[test, expected_failure(abort_code = x509::EOnlyP256WithSha256)]
fun another_hash() {
    x509::parse_ca(&certificates::sha384_ca());
}

#[test, expected_failure(abort_code = x509::EBadVersion)]
fun version_2() {
    x509::parse_as(&edit(leaf(), x"a003020102", x"a003020101"));
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun subject_without_isd_as() {
    x509::parse_as(&edit(leaf(), x"83b01c010201", x"83b01c010202"));
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun wildcard_isd() {
    x509::parse_isd_as(b"0-1");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun wildcard_as() {
    x509::parse_isd_as(b"1-0");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun isd_over_16_bits() {
    x509::parse_isd_as(b"65536-1");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun decimal_as_over_32_bits() {
    x509::parse_isd_as(b"1-4294967296");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun hex_as_under_32_bits() {
    x509::parse_isd_as(b"1-0:0:110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun group_over_16_bits() {
    x509::parse_isd_as(b"1-1ff00:0:110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun leading_zero() {
    x509::parse_isd_as(b"1-ff00:0:0110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun upper_case() {
    x509::parse_isd_as(b"1-FF00:0:110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun two_groups() {
    x509::parse_isd_as(b"1-ff00:110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun four_groups() {
    x509::parse_isd_as(b"1-ff00:0:0:1");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun empty_group() {
    x509::parse_isd_as(b"1-ff00::110");
}

#[test, expected_failure(abort_code = x509::EBadIsdAs)]
fun hex_without_groups() {
    x509::parse_isd_as(b"1-ff");
}

#[test, expected_failure(abort_code = x509::EBadExtension)]
fun unknown_critical_extension() {
    x509::parse_as(&edit(leaf(), x"0603551d0f", x"0603551d1e"));
}

#[test, expected_failure(abort_code = x509::EBadExtension)]
fun repeated_extension() {
    x509::parse_as(&edit(leaf(), x"0603551d23", x"0603551d0e"));
}

#[test, expected_failure(abort_code = x509::ENotAsCertificate)]
fun ca_as_leaf() {
    x509::parse_as(&ca());
}

#[test, expected_failure(abort_code = x509::ENotAsCertificate)]
fun leaf_that_signs_certificates() {
    x509::parse_as(&edit(leaf(), x"040403020780", x"040403020284"));
}

#[test, expected_failure(abort_code = x509::ENotAsCertificate)]
fun leaf_without_time_stamping() {
    x509::parse_as(&edit(leaf(), x"2b06010505070308", x"2b06010505070309"));
}

#[test, expected_failure(abort_code = x509::ENotCaCertificate)]
fun leaf_as_ca() {
    x509::parse_ca(&leaf());
}

#[test, expected_failure(abort_code = x509::ENotCaCertificate)]
fun root_as_ca() {
    x509::parse_ca(&root());
}

#[test, expected_failure(abort_code = x509::ENotCaCertificate)]
fun ca_that_may_make_cas() {
    x509::parse_ca(&edit(ca(), x"0101ff020100", x"0101ff020101"));
}

#[test, expected_failure(abort_code = x509::ENotCaCertificate)]
fun ca_without_the_flag() {
    x509::parse_ca(&edit(ca(), x"0101ff020100", x"010100020100"));
}

#[test, expected_failure(abort_code = x509::ENotRootCertificate)]
fun ca_as_root() {
    x509::parse_root(&ca());
}

#[test, expected_failure(abort_code = x509::ENotRootCertificate)]
fun root_with_a_voting_usage() {
    x509::parse_root(&edit(root(), x"83b01c010303", x"83b01c010301"));
}

#[test, expected_failure(abort_code = x509::EDifferentIsd)]
fun as_of_another_isd() {
    verify(certificates::foreign(), ca());
}

#[test, expected_failure(abort_code = x509::EWrongIssuer)]
fun another_ca_of_the_same_name() {
    verify(leaf(), certificates::other_ca());
}

#[test, expected_failure(abort_code = x509::EBadSignature)]
fun leaf_changed_to_another_as() {
    verify(edit(leaf(), b"1-ff00:0:110", b"1-ff00:0:111"), ca());
}

#[test, expected_failure(abort_code = x509::EBadSignature)]
fun ca_with_a_forged_signature() {
    verify(leaf(), with_last_bit_flipped(ca()));
}

#[test, expected_failure(abort_code = x509::EUnknownRoot)]
fun another_root_of_the_same_name() {
    verify_at(START, leaf(), ca(), vector[certificates::other_root()]);
}

#[test, expected_failure(abort_code = x509::ENotYetValid)]
fun a_second_early() {
    verify_at(START - 1, leaf(), ca(), vector[root()]);
}

#[test, expected_failure(abort_code = x509::EExpired)]
fun a_second_late() {
    verify_at(START + 3 * DAY + 1, leaf(), ca(), vector[root()]);
}

#[test, expected_failure(abort_code = x509::EExpired)]
fun expired_ca() {
    verify_at(START + 2 * DAY + 1, leaf(), certificates::short_ca(), vector[root()]);
}

#[test, expected_failure(abort_code = x509::EExpired)]
fun expired_root() {
    verify_at(START + 2 * DAY + 1, leaf(), ca(), vector[certificates::short_root()]);
}

#[test, expected_failure(abort_code = x509::EOutlivesCa)]
fun leaf_that_outlives_its_ca() {
    verify(leaf(), certificates::short_ca());
}
