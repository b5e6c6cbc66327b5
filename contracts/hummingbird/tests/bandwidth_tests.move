#[test_only]
module hummingbird::bandwidth_tests;

use hummingbird::bandwidth::is_expressible;

#[test]
fun every_float_code_but_zero_is_expressible() {
    31u64.do!(|mantissa| assert!(is_expressible(0, mantissa + 1)));
    31u8.do!(|shift| 32u64.do!(|mantissa| assert!(is_expressible(0, (32 + mantissa) << shift))));
}

#[test]
fun floats_have_gaps_and_an_end() {
    vector[0, 65, 127, 130, 1000, (63 << 30) + 1, 64 << 30, 1 << 63, std::u64::max_value!()].do!(|kbps| {
        assert!(!is_expressible(0, kbps))
    });
}

#[test]
fun the_log_encoding_runs_from_10_kbit_to_10_gbit() {
    vector[10, 69, 70, 71, 9_877_501, 10_000_000].do!(|kbps| assert!(is_expressible(1, kbps)));
    vector[0, 9, 9_877_500, 9_877_502, 10_000_001, 1 << 40].do!(|kbps| assert!(!is_expressible(1, kbps)));
}

#[test]
fun an_unknown_encoding_expresses_nothing() {
    assert!(!is_expressible(2, 32));
}
