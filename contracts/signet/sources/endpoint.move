/// SCION addresses, and the message that a witness's stamp binds them to.
module signet::endpoint;

/// The host has neither 4 nor 16 bytes.
const EBadHost: u64 = 0;

const MESSAGE_PREFIX: u8 = 1;

public struct Endpoint has copy, drop, store {
    isd_as: u64,
    /// An IPv4 or IPv6 address.
    host: vector<u8>,
    port: u16,
}

public(package) fun new(isd_as: u64, host: vector<u8>, port: u16): Endpoint {
    assert!(host.length() == 4 || host.length() == 16, EBadHost);
    Endpoint { isd_as, host, port }
}

/// M(ts), of which a stamp is the HMAC.
public(package) fun message(source: &Endpoint, destination: &Endpoint, ts: u64, notification: vector<u8>): vector<u8> {
    let mut bytes = vector[MESSAGE_PREFIX, destination.address_type() << 4 | source.address_type()];
    put(&mut bytes, ts, 6);
    put(&mut bytes, source.port as u64, 2);
    put(&mut bytes, destination.port as u64, 2);
    put(&mut bytes, destination.isd_as, 8);
    put(&mut bytes, source.isd_as, 8);
    bytes.append(destination.host);
    bytes.append(source.host);
    bytes.append(notification);
    bytes
}

/// As in SCION's common header: type 0, and the length in words less one.
fun address_type(endpoint: &Endpoint): u8 { (endpoint.host.length() / 4 - 1) as u8 }

/// Appends the low `width` bytes, big-endian.
fun put(bytes: &mut vector<u8>, value: u64, width: u8) {
    width.do!(|i| bytes.push_back((value >> (8 * (width - 1 - i)) & 0xff) as u8));
}
