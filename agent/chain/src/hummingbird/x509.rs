//! Module `x509`, line for line: the same input gives the same value or the same abort code.
//!
//! The local ledger runs this in the place of the Move code, and a client runs it to learn of a refusal before it pays.

use fulmar_wire::IsdAs;
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};

use super::der::{INTEGER, OCTET_STRING, PRINTABLE_STRING, SEQUENCE, SET, Span, UTF8_STRING, ensure};
use super::{Code, X509Code};

type Result<T> = std::result::Result<T, Code>;

/// The most bytes that a certificate may have.
pub const MAX_CERTIFICATE: usize = 2048;

const KEY_IDENTIFIER: u8 = 0x80;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

const ECDSA_WITH_SHA256: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02";
const P256_KEY: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

const ISD_AS: &[u8] = b"\x2b\x06\x01\x04\x01\x83\xb0\x1c\x01\x02\x01";
const SUBJECT_KEY_ID: &[u8] = b"\x55\x1d\x0e";
const KEY_USAGE: &[u8] = b"\x55\x1d\x0f";
const BASIC_CONSTRAINTS: &[u8] = b"\x55\x1d\x13";
const AUTHORITY_KEY_ID: &[u8] = b"\x55\x1d\x23";
const EXTENDED_KEY_USAGE: &[u8] = b"\x55\x1d\x25";

const DIGITAL_SIGNATURE: u8 = 0x80;
const CERT_SIGN: u8 = 0x04;

/// The extended key usages that the profile speaks of. Each has the bit of its place in the list.
const PURPOSES: [&[u8]; 6] = [
    b"\x2b\x06\x01\x05\x05\x07\x03\x01",
    b"\x2b\x06\x01\x05\x05\x07\x03\x02",
    b"\x2b\x06\x01\x05\x05\x07\x03\x08",
    b"\x2b\x06\x01\x04\x01\x83\xb0\x1c\x01\x03\x01",
    b"\x2b\x06\x01\x04\x01\x83\xb0\x1c\x01\x03\x02",
    b"\x2b\x06\x01\x04\x01\x83\xb0\x1c\x01\x03\x03",
];
const TLS: u8 = 0x03;
const TIME_STAMPING: u8 = 0x04;
const VOTING: u8 = 0x18;
const ROOT: u8 = 0x20;

/// A certificate of SCION's control-plane PKI.
pub struct Certificate<'a> {
    /// Whose it is.
    pub isd_as: IsdAs,
    /// Its first valid second, in Unix time.
    pub not_before: u64,
    /// Its last valid second.
    pub not_after: u64,
    /// `None` if it is not on the curve.
    pub key: Option<VerifyingKey>,
    signed: &'a [u8],
    /// With the lower s. `None` if r or s is out of range.
    signature: Option<Signature>,
    issuer: &'a [u8],
    subject: &'a [u8],
    extensions: Extensions<'a>,
}

#[derive(Default)]
struct Extensions<'a> {
    key_id: &'a [u8],
    authority_key_id: &'a [u8],
    usage: u8,
    purposes: u8,
    is_ca: bool,
    path_length: Option<[u8; 32]>,
}

impl<'a> Certificate<'a> {
    /// Reads an AS certificate from DER.
    pub fn parse_as(bytes: &'a [u8]) -> Result<Self> {
        let certificate = Self::parse(bytes)?;
        let found = &certificate.extensions;
        let fits = found.usage & (DIGITAL_SIGNATURE | CERT_SIGN) == DIGITAL_SIGNATURE
            && found.purposes & (TIME_STAMPING | VOTING | ROOT) == TIME_STAMPING
            && !found.is_ca
            && !found.key_id.is_empty()
            && !found.authority_key_id.is_empty();
        ensure(fits, X509Code::NotAsCertificate)?;
        Ok(certificate)
    }

    /// Reads a CA certificate from DER.
    pub fn parse_ca(bytes: &'a [u8]) -> Result<Self> {
        let certificate = Self::parse(bytes)?;
        let found = &certificate.extensions;
        ensure(found.is_authority(0, 0) && !found.authority_key_id.is_empty(), X509Code::NotCaCertificate)?;
        Ok(certificate)
    }

    /// Reads a root certificate from DER.
    pub fn parse_root(bytes: &'a [u8]) -> Result<Self> {
        let certificate = Self::parse(bytes)?;
        let found = &certificate.extensions;
        let fits = found.is_authority(1, ROOT)
            && certificate.issuer == certificate.subject
            && (found.authority_key_id.is_empty() || found.authority_key_id == found.key_id);
        ensure(fits, X509Code::NotRootCertificate)?;
        Ok(certificate)
    }

    /// Checks the chain from this AS certificate through `ca` to one of `roots`, which are those of the AS's ISD.
    /// Returns the last second at which all three are valid.
    pub fn verify_chain(&self, ca: &Certificate, roots: &[Vec<u8>], now: u64) -> Result<u64> {
        ensure(self.isd_as.isd() == ca.isd_as.isd(), X509Code::DifferentIsd)?;
        ensure(self.names_issuer(ca), X509Code::WrongIssuer)?;
        ensure(ca.verifies(self.signed, self.signature), X509Code::BadSignature)?;
        let root = ca.find_root(roots, now)?;
        ensure(root.verifies(ca.signed, ca.signature), X509Code::BadSignature)?;
        root.check_validity(now)?;
        ca.check_validity(now)?;
        self.check_validity(now)?;
        ensure(ca.not_before <= self.not_before && self.not_after <= ca.not_after, X509Code::OutlivesCa)?;
        Ok(self.not_after.min(root.not_after))
    }

    /// Whether `signature`, r and the lower s in 32 bytes each, is the subject's over `message`.
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.verifies(message, Signature::from_slice(signature).ok().filter(|low| low.normalize_s().is_none()))
    }

    fn verifies(&self, message: &[u8], signature: Option<Signature>) -> bool {
        self.key.zip(signature).is_some_and(|(key, signature)| key.verify(message, &signature).is_ok())
    }

    fn find_root<'r>(&self, roots: &'r [Vec<u8>], now: u64) -> Result<Certificate<'r>> {
        let mut found = None;
        for root in roots {
            let root = Certificate::parse(root)?;
            if self.names_issuer(&root) {
                if root.check_validity(now).is_ok() {
                    return Ok(root);
                }
                found = Some(root);
            }
        }
        found.ok_or(X509Code::UnknownRoot.into())
    }

    fn names_issuer(&self, issuer: &Certificate) -> bool {
        self.issuer == issuer.subject && self.extensions.authority_key_id == issuer.extensions.key_id
    }

    fn check_validity(&self, now: u64) -> Result<()> {
        ensure(self.not_before <= now, X509Code::NotYetValid)?;
        Ok(ensure(now <= self.not_after, X509Code::Expired)?)
    }

    fn parse(bytes: &'a [u8]) -> Result<Self> {
        ensure(bytes.len() <= MAX_CERTIFICATE, X509Code::TooLarge)?;
        let mut outer = Span(bytes).last(SEQUENCE)?;
        let (mut body, signed) = outer.encoded_sequence()?;
        algorithm(&mut outer, ECDSA_WITH_SHA256)?;
        let signature = signature(outer.bit_string()?)?;
        outer.finish()?;

        ensure(body.next_is(VERSION) && body.read(VERSION)?.0 == [INTEGER, 1, 2], X509Code::BadVersion)?;
        body.read(INTEGER)?;
        algorithm(&mut body, ECDSA_WITH_SHA256)?;
        let (_, issuer) = body.encoded_sequence()?;
        let mut validity = body.sequence()?;
        let (not_before, not_after) = (validity.time()?, validity.time()?);
        validity.finish()?;
        let (name, subject) = body.encoded_sequence()?;
        let isd_as = isd_as_in(name)?;
        let key = key(body.sequence()?)?;
        let extensions = Extensions::parse(body.last(EXTENSIONS)?.last(SEQUENCE)?)?;
        Ok(Self { isd_as, not_before, not_after, key, signed, signature, issuer, subject, extensions })
    }
}

fn algorithm(span: &mut Span, expected: &[u8]) -> Result<()> {
    Ok(ensure(span.sequence()?.0 == expected, X509Code::OnlyP256WithSha256)?)
}

fn signature(span: Span) -> Result<Option<Signature>> {
    let mut pair = span.last(SEQUENCE)?;
    let (r, s) = (pair.unsigned()?, pair.unsigned()?);
    pair.finish()?;
    Ok(Signature::from_scalars(r, s).ok().map(|signature| signature.normalize_s().unwrap_or(signature)))
}

fn key(mut info: Span) -> Result<Option<VerifyingKey>> {
    algorithm(&mut info, P256_KEY)?;
    let point = info.bit_string()?.0;
    info.finish()?;
    ensure(point.len() == 65 && point[0] == 4, X509Code::OnlyP256WithSha256)?;
    // Sui takes the compressed point, so only the last bit of y counts.
    Ok(VerifyingKey::from_sec1_bytes(&[&[2 + (point[64] & 1)], &point[1..33]].concat()).ok())
}

fn isd_as_in(mut name: Span) -> Result<IsdAs> {
    let mut isd_as = None;
    while !name.is_empty() {
        let mut set = name.read(SET)?;
        while !set.is_empty() {
            let mut attribute = set.sequence()?;
            if attribute.oid()? != ISD_AS {
                continue;
            }
            ensure(isd_as.is_none(), X509Code::BadIsdAs)?;
            let tag = if attribute.next_is(UTF8_STRING) { UTF8_STRING } else { PRINTABLE_STRING };
            isd_as = Some(parse_isd_as(attribute.last(tag)?.0).ok_or(X509Code::BadIsdAs)?);
        }
    }
    isd_as.ok_or(X509Code::BadIsdAs.into())
}

fn parse_isd_as(text: &[u8]) -> Option<IsdAs> {
    let isd_as: IsdAs = str::from_utf8(text).ok()?.parse().ok()?;
    (isd_as.isd() != 0 && isd_as.asn() != 0 && isd_as.to_string().as_bytes() == text).then_some(isd_as)
}

impl<'a> Extensions<'a> {
    fn parse(mut list: Span<'a>) -> Result<Self> {
        let mut found = Self::default();
        let mut seen = Vec::new();
        while !list.is_empty() {
            let mut extension = list.sequence()?;
            let (oid, critical) = (extension.oid()?, extension.flag()?);
            let mut value = extension.last(OCTET_STRING)?;
            ensure(!seen.contains(&oid), X509Code::BadExtension)?;
            seen.push(oid);
            match oid {
                KEY_USAGE => {
                    found.usage = value.first_bits()?;
                    value.finish()?;
                }
                EXTENDED_KEY_USAGE => found.purposes = purposes(value.last(SEQUENCE)?)?,
                BASIC_CONSTRAINTS => {
                    let mut constraints = value.last(SEQUENCE)?;
                    found.is_ca = constraints.flag()?;
                    if !constraints.is_empty() {
                        found.path_length = Some(constraints.unsigned()?).filter(|_| critical);
                    }
                    constraints.finish()?;
                }
                _ if critical => return Err(X509Code::BadExtension.into()),
                SUBJECT_KEY_ID => found.key_id = value.last(OCTET_STRING)?.0,
                AUTHORITY_KEY_ID => found.authority_key_id = value.last(SEQUENCE)?.read(KEY_IDENTIFIER)?.0,
                _ => {}
            }
        }
        Ok(found)
    }

    fn is_authority(&self, path_length: u8, purposes: u8) -> bool {
        self.usage & (DIGITAL_SIGNATURE | CERT_SIGN) == CERT_SIGN
            && self.purposes & (TLS | VOTING | ROOT) == purposes
            && self.is_ca
            && self.path_length.is_some_and(|[high @ .., low]| high == [0; 31] && low == path_length)
            && !self.key_id.is_empty()
    }
}

fn purposes(mut list: Span) -> Result<u8> {
    let mut purposes = 0;
    while !list.is_empty() {
        let oid = list.oid()?;
        purposes |= PURPOSES.iter().position(|known| *known == oid).map_or(0, |place| 1 << place);
    }
    Ok(purposes)
}
