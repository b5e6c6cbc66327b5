/// Verifies certificate chains of SCION's control-plane PKI: an AS certificate, signed by a CA certificate, signed by a
/// root.
module hummingbird::x509;

use hummingbird::der::{Self, Span};
use sui::{bcs, ecdsa_r1};

/// A certificate is longer than `MAX_CERTIFICATE`.
const ETooLarge: u64 = 1;
/// A key is on another curve, or a signature uses another hash. Sui can verify only P-256 with SHA-256.
const EOnlyP256WithSha256: u64 = 2;
/// A subject does not have exactly one ISD-AS, in its canonical form and without a wildcard.
const EBadIsdAs: u64 = 3;
/// An extension is repeated, or is critical and not understood.
const EBadExtension: u64 = 4;
/// The usages, constraints or key identifiers are not those of an AS certificate.
const ENotAsCertificate: u64 = 5;
/// They are not those of a CA certificate.
const ENotCaCertificate: u64 = 6;
/// They are not those of a root certificate.
const ENotRootCertificate: u64 = 7;
/// The AS certificate names another issuer than the CA.
const EWrongIssuer: u64 = 8;
/// A certificate was not signed by its issuer, or has been changed.
const EBadSignature: u64 = 9;
/// The AS and its CA belong to different ISDs.
const EDifferentIsd: u64 = 10;
/// A certificate's validity has not begun.
const ENotYetValid: u64 = 11;
/// A certificate's validity is over.
const EExpired: u64 = 12;
/// The AS certificate is valid at a time when the CA's is not.
const EOutlivesCa: u64 = 13;
/// None of the roots issued the CA certificate.
const EUnknownRoot: u64 = 14;
/// A certificate is not of version 3.
const EBadVersion: u64 = 15;

const MAX_CERTIFICATE: u64 = 2048;

const INTEGER: u8 = 0x02;
const OCTET_STRING: u8 = 0x04;
const UTF8_STRING: u8 = 0x0c;
const PRINTABLE_STRING: u8 = 0x13;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const KEY_IDENTIFIER: u8 = 0x80;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

// The contents of the two AlgorithmIdentifiers: ecdsa-with-SHA256, and id-ecPublicKey with prime256v1.
const ECDSA_WITH_SHA256: vector<u8> = x"06082a8648ce3d040302";
const P256_KEY: vector<u8> = x"06072a8648ce3d020106082a8648ce3d030107";
const P256_ORDER: u256 = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551;
// What `ecdsa_r1` calls SHA-256.
const SHA256: u8 = 1;

const ISD_AS: vector<u8> = x"2b0601040183b01c010201"; // 1.3.6.1.4.1.55324.1.2.1
const SUBJECT_KEY_ID: vector<u8> = x"551d0e";
const KEY_USAGE: vector<u8> = x"551d0f";
const BASIC_CONSTRAINTS: vector<u8> = x"551d13";
const AUTHORITY_KEY_ID: vector<u8> = x"551d23";
const EXTENDED_KEY_USAGE: vector<u8> = x"551d25";

// Bits of the key usage.
const DIGITAL_SIGNATURE: u8 = 0x80;
const CERT_SIGN: u8 = 0x04;

// The extended key usages that the profile speaks of. Each has the bit of its place in the list.
const PURPOSES: vector<vector<u8>> = vector[
    x"2b06010505070301", // serverAuth
    x"2b06010505070302", // clientAuth
    x"2b06010505070308", // timeStamping
    x"2b0601040183b01c010301", // sensitive voting
    x"2b0601040183b01c010302", // regular voting
    x"2b0601040183b01c010303", // root
];
const TLS: u8 = 0x03;
const TIME_STAMPING: u8 = 0x04;
const VOTING: u8 = 0x18;
const ROOT: u8 = 0x20;

public struct Certificate has drop {
    /// The TBSCertificate, which the signature covers.
    signed: vector<u8>,
    /// r and s, 32 bytes each, with the lower of the two s that verify.
    signature: vector<u8>,
    issuer: vector<u8>,
    subject: vector<u8>,
    isd_as: u64,
    not_before: u64,
    not_after: u64,
    /// The compressed point.
    key: vector<u8>,
    extensions: Extensions,
}

public struct Extensions has drop {
    key_id: vector<u8>,
    authority_key_id: vector<u8>,
    usage: u8,
    purposes: u8,
    is_ca: bool,
    /// Set only by critical constraints.
    path_length: Option<u256>,
}

public(package) fun parse_as(bytes: &vector<u8>): Certificate {
    let certificate = parse(bytes);
    let found = &certificate.extensions;
    assert!(
        found.usage & (DIGITAL_SIGNATURE | CERT_SIGN) == DIGITAL_SIGNATURE
            && found.purposes & (TIME_STAMPING | VOTING | ROOT) == TIME_STAMPING
            && !found.is_ca
            && !found.key_id.is_empty()
            && !found.authority_key_id.is_empty(),
        ENotAsCertificate,
    );
    certificate
}

public(package) fun parse_ca(bytes: &vector<u8>): Certificate {
    let certificate = parse(bytes);
    let found = &certificate.extensions;
    assert!(found.is_authority(0, 0) && !found.authority_key_id.is_empty(), ENotCaCertificate);
    certificate
}

/// A root is trusted because it is stored, so its own signature is not checked.
public(package) fun parse_root(bytes: &vector<u8>): Certificate {
    let certificate = parse(bytes);
    let found = &certificate.extensions;
    assert!(
        found.is_authority(1, ROOT)
            && certificate.issuer == certificate.subject
            && (found.authority_key_id.is_empty() || found.authority_key_id == found.key_id),
        ENotRootCertificate,
    );
    certificate
}

/// Checks the chain from an AS certificate through `ca` to one of `roots`, which are those of the AS's ISD. Returns the
/// last second at which all three are valid.
public(package) fun verify_chain(leaf: &Certificate, ca: &Certificate, roots: &vector<vector<u8>>, now: u64): u64 {
    assert!(leaf.isd() == ca.isd(), EDifferentIsd);
    assert!(leaf.names_issuer(ca), EWrongIssuer);
    assert!(ca.has_signed(&leaf.signed, &leaf.signature), EBadSignature);
    let root = find_root(ca, roots, now);
    assert!(root.has_signed(&ca.signed, &ca.signature), EBadSignature);
    root.check_validity(now);
    ca.check_validity(now);
    leaf.check_validity(now);
    assert!(ca.not_before <= leaf.not_before && leaf.not_after <= ca.not_after, EOutlivesCa);
    leaf.not_after.min(root.not_after)
}

/// Whether `signature`, r and the lower s in 32 bytes each, is the subject's over `message`.
public(package) fun has_signed(certificate: &Certificate, message: &vector<u8>, signature: &vector<u8>): bool {
    signature.length() == 64 && ecdsa_r1::secp256r1_verify(signature, &certificate.key, message, SHA256)
}

public(package) fun isd_as(certificate: &Certificate): u64 { certificate.isd_as }

public(package) fun isd(certificate: &Certificate): u16 { (certificate.isd_as >> 48) as u16 }

public(package) fun not_before(certificate: &Certificate): u64 { certificate.not_before }

/// Reads `1-64512` or `1-ff00:0:110`. Each AS has one spelling: the decimal one exactly if its number fits 32 bits.
public(package) fun parse_isd_as(text: vector<u8>): u64 {
    let is_hex = text.contains(&0x3a);
    let mut rest = text;
    rest.reverse();
    let isd = number(&mut rest, 10, 0xffff, option::some(0x2d)); // -
    let asn = if (is_hex) {
        let high = number(&mut rest, 16, 0xffff, option::some(0x3a)); // :
        let middle = number(&mut rest, 16, 0xffff, option::some(0x3a));
        assert!(high != 0, EBadIsdAs);
        (high << 32) | (middle << 16) | number(&mut rest, 16, 0xffff, option::none())
    } else {
        number(&mut rest, 10, 0xffff_ffff, option::none())
    };
    assert!(isd != 0 && asn != 0, EBadIsdAs);
    (isd << 48) | asn
}

/// Pops a number without leading zeros from reversed text, and the separator after it. None is the end of the text.
fun number(rest: &mut vector<u8>, radix: u64, max: u64, separator: Option<u8>): u64 {
    let alphabet = b"0123456789abcdef";
    let mut value = 0;
    let mut digits = 0u64;
    loop {
        let next = if (rest.is_empty()) option::none() else option::some(rest.pop_back());
        if (next == separator && digits > 0) return value;
        let (is_digit, digit) = alphabet.index_of(&next.get_with_default(0));
        assert!(is_digit && digit < radix && (digits == 0 || value != 0), EBadIsdAs);
        value = value * radix + digit;
        assert!(value <= max, EBadIsdAs);
        digits = digits + 1;
    }
}

/// A root may be stored twice, with one key and two periods. One that is valid now comes first.
fun find_root(ca: &Certificate, roots: &vector<vector<u8>>, now: u64): Certificate {
    let mut found = option::none();
    let mut i = 0;
    while (i < roots.length()) {
        let root = parse(&roots[i]);
        if (ca.names_issuer(&root)) {
            if (root.not_before <= now && now <= root.not_after) return root;
            found = option::some(root);
        };
        i = i + 1;
    };
    assert!(found.is_some(), EUnknownRoot);
    found.destroy_some()
}

fun names_issuer(certificate: &Certificate, issuer: &Certificate): bool {
    certificate.issuer == issuer.subject && certificate.extensions.authority_key_id == issuer.extensions.key_id
}

fun check_validity(certificate: &Certificate, now: u64) {
    assert!(certificate.not_before <= now, ENotYetValid);
    assert!(now <= certificate.not_after, EExpired);
}

fun is_authority(found: &Extensions, path_length: u256, purposes: u8): bool {
    found.usage & (DIGITAL_SIGNATURE | CERT_SIGN) == CERT_SIGN
        && found.purposes & (TLS | VOTING | ROOT) == purposes
        && found.is_ca
        && found.path_length == option::some(path_length)
        && !found.key_id.is_empty()
}

fun parse(bytes: &vector<u8>): Certificate {
    assert!(bytes.length() <= MAX_CERTIFICATE, ETooLarge);
    let mut outer = der::whole(bytes).last(bytes, SEQUENCE);
    let (mut body, signed) = outer.encoded_sequence(bytes);
    algorithm(&mut outer, bytes, ECDSA_WITH_SHA256);
    let signature = signature(outer.bit_string(bytes), bytes);
    outer.finish();

    assert!(body.next_is(bytes, VERSION) && body.read(bytes, VERSION).to_bytes(bytes) == x"020102", EBadVersion);
    body.read(bytes, INTEGER); // the serial number
    algorithm(&mut body, bytes, ECDSA_WITH_SHA256);
    let (_, issuer) = body.encoded_sequence(bytes);
    let mut validity = body.sequence(bytes);
    let not_before = validity.time(bytes);
    let not_after = validity.time(bytes);
    validity.finish();
    let (name, subject) = body.encoded_sequence(bytes);
    let isd_as = isd_as_in(name, bytes);
    let key = key(body.sequence(bytes), bytes);
    let extensions = extensions(body.last(bytes, EXTENSIONS).last(bytes, SEQUENCE), bytes);
    Certificate { signed, signature, issuer, subject, isd_as, not_before, not_after, key, extensions }
}

fun algorithm(span: &mut Span, bytes: &vector<u8>, expected: vector<u8>) {
    assert!(span.sequence(bytes).to_bytes(bytes) == expected, EOnlyP256WithSha256);
}

fun signature(span: Span, bytes: &vector<u8>): vector<u8> {
    let mut pair = span.last(bytes, SEQUENCE);
    let r = pair.unsigned(bytes);
    let s = pair.unsigned(bytes);
    pair.finish();
    // X.509 allows either of the two s that verify, and Sui only the lower.
    let s = if (s < P256_ORDER) s.min(P256_ORDER - s) else s;
    // BCS is little-endian.
    let mut signature = bcs::to_bytes(&s);
    signature.append(bcs::to_bytes(&r));
    signature.reverse();
    signature
}

fun key(mut info: Span, bytes: &vector<u8>): vector<u8> {
    algorithm(&mut info, bytes, P256_KEY);
    let point = info.bit_string(bytes).to_bytes(bytes);
    info.finish();
    assert!(point.length() == 65 && point[0] == 4, EOnlyP256WithSha256);
    vector::tabulate!(33, |i| if (i == 0) 2 + (point[64] & 1) else point[i])
}

fun isd_as_in(mut name: Span, bytes: &vector<u8>): u64 {
    let mut isd_as = 0;
    while (!name.is_empty()) {
        let mut set = name.read(bytes, SET);
        while (!set.is_empty()) {
            let mut attribute = set.sequence(bytes);
            if (attribute.oid(bytes) != ISD_AS) continue;
            assert!(isd_as == 0, EBadIsdAs);
            let tag = if (attribute.next_is(bytes, UTF8_STRING)) UTF8_STRING else PRINTABLE_STRING;
            isd_as = parse_isd_as(attribute.last(bytes, tag).to_bytes(bytes));
        };
    };
    assert!(isd_as != 0, EBadIsdAs);
    isd_as
}

fun extensions(mut list: Span, bytes: &vector<u8>): Extensions {
    let mut found = Extensions {
        key_id: vector[],
        authority_key_id: vector[],
        usage: 0,
        purposes: 0,
        is_ca: false,
        path_length: option::none(),
    };
    let mut seen = vector[];
    while (!list.is_empty()) {
        let mut extension = list.sequence(bytes);
        let oid = extension.oid(bytes);
        let critical = extension.flag(bytes);
        let mut value = extension.last(bytes, OCTET_STRING);
        assert!(!seen.contains(&oid), EBadExtension);
        seen.push_back(oid);
        if (oid == KEY_USAGE) {
            found.usage = value.first_bits(bytes);
            value.finish();
        } else if (oid == EXTENDED_KEY_USAGE) {
            found.purposes = purposes(value.last(bytes, SEQUENCE), bytes);
        } else if (oid == BASIC_CONSTRAINTS) {
            let mut constraints = value.last(bytes, SEQUENCE);
            found.is_ca = constraints.flag(bytes);
            if (!constraints.is_empty()) {
                let path_length = constraints.unsigned(bytes);
                if (critical) found.path_length = option::some(path_length);
            };
            constraints.finish();
        } else if (critical) {
            abort EBadExtension
        } else if (oid == SUBJECT_KEY_ID) {
            found.key_id = value.last(bytes, OCTET_STRING).to_bytes(bytes);
        } else if (oid == AUTHORITY_KEY_ID) {
            let mut identifiers = value.last(bytes, SEQUENCE);
            found.authority_key_id = identifiers.read(bytes, KEY_IDENTIFIER).to_bytes(bytes);
        };
    };
    found
}

fun purposes(mut list: Span, bytes: &vector<u8>): u8 {
    let known = PURPOSES;
    let mut purposes = 0;
    while (!list.is_empty()) {
        let (is_known, place) = known.index_of(&list.oid(bytes));
        if (is_known) purposes = purposes | (1 << (place as u8));
    };
    purposes
}
