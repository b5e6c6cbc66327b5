//! Trust root configurations, as upstream's tools write them.

use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{self, AnyRef, Decode, Encode};
use x509_cert::ext::pkix::ExtendedKeyUsage;

const ROOT_USAGE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.55324.1.3.3");

/// The root certificates of a TRC, all in DER. Its signatures are not checked.
///
/// A TRC is CMS SignedData around a payload whose eleventh field lists the ISD's root and voting certificates.
pub fn roots_in_trc(trc: &[u8]) -> Option<Vec<Vec<u8>>> {
    fn field(sequence: &[u8], place: usize) -> Option<AnyRef<'_>> {
        Vec::<AnyRef>::from_der(sequence).ok()?.get(place).copied()
    }
    let signed_data = field(trc, 1)?.value();
    let content_info = field(signed_data, 2)?.to_der().ok()?;
    let payload = AnyRef::from_der(field(&content_info, 1)?.value()).ok()?.value();
    let mut roots = Vec::new();
    for certificate in field(payload, 10)?.decode_as::<Vec<AnyRef>>().ok()? {
        if is_root(certificate).ok()? {
            roots.push(certificate.to_der().ok()?);
        }
    }
    Some(roots)
}

fn is_root(certificate: AnyRef) -> der::Result<bool> {
    let usages = certificate.decode_as::<x509_cert::Certificate>()?.tbs_certificate.get::<ExtendedKeyUsage>()?;
    Ok(usages.is_some_and(|(_, usages)| usages.0.contains(&ROOT_USAGE)))
}
