/// Who may speak for an AS. An address that shows the AS's certificate chain, and that it has the AS's key, gets the
/// `AsCap` with which assets are issued and reservations delivered.
///
/// The holder of the `RootCap` says which roots each ISD has, and is trusted as far as those roots are.
module hummingbird::registry;

use hummingbird::x509::{Self, Certificate};
use sui::{bcs, clock::Clock, event, table::{Self, Table}};

/// The registry belongs to another version of the package.
const EWrongVersion: u64 = 0;
/// The AS has registered again since it got this capability.
const ESuperseded: u64 = 1;
/// The AS must renew its registration before it issues more.
const ECertificateExpired: u64 = 2;
/// The certificate's ISD has no roots.
const ENoRoots: u64 = 3;
/// There are more roots than `MAX_ROOTS`.
const ETooManyRoots: u64 = 4;
/// A root belongs to another ISD.
const EWrongIsd: u64 = 5;
/// The proof is not by the certificate's key, is for another address or registry, or has been used.
const EBadProof: u64 = 6;
/// The AS has already shown a certificate that begins later.
const EOlderCertificate: u64 = 7;
/// The certificate is not that of the capability's AS.
const EDifferentAs: u64 = 8;

const VERSION: u64 = 1;
const MAX_ROOTS: u64 = 16;
/// Keeps proofs apart from everything else that an AS signs with its key.
const PROOF_DOMAIN: vector<u8> = b"hummingbird registration v1";

public struct Registry has key {
    id: UID,
    version: u64,
    /// Root certificates in DER, by ISD.
    roots: Table<u16, vector<vector<u8>>>,
    ases: Table<u64, Member>,
}

public struct Member has store {
    /// The one capability that counts.
    cap: ID,
    /// Who last registered or renewed. The capability may have moved since.
    owner: address,
    /// When the AS certificate begins.
    not_before: u64,
    /// The last second at which its whole chain is valid.
    not_after: u64,
    /// How many proofs the AS has used, in renewals too.
    registrations: u64,
}

public struct RootCap has key, store {
    id: UID,
}

public struct AsCap has key, store {
    id: UID,
    isd_as: u64,
}

public struct RootsSet has copy, drop {
    isd: u16,
    roots: u64,
}

/// An AS has registered or renewed.
public struct Registered has copy, drop {
    isd_as: u64,
    cap: ID,
    owner: address,
    not_after: u64,
}

fun init(ctx: &mut TxContext) {
    transfer::share_object(Registry {
        id: object::new(ctx),
        version: VERSION,
        roots: table::new(ctx),
        ases: table::new(ctx),
    });
    transfer::transfer(RootCap { id: object::new(ctx) }, ctx.sender());
}

/// Replaces an ISD's roots; none closes it. An AS that has registered stays so until its certificate ends, and needs
/// one of the new roots to renew.
public fun set_roots(registry: &mut Registry, _: &RootCap, isd: u16, roots: vector<vector<u8>>) {
    registry.check_version();
    assert!(roots.length() <= MAX_ROOTS, ETooManyRoots);
    roots.do_ref!(|root| assert!(x509::parse_root(root).isd() == isd, EWrongIsd));
    event::emit(RootsSet { isd, roots: roots.length() });
    if (registry.roots.contains(isd)) {
        registry.roots.remove(isd);
    };
    if (!roots.is_empty()) registry.roots.add(isd, roots);
}

/// Makes the capability of the certificate's AS. Any earlier one stops counting, which is how an AS recovers from the
/// loss of its account. `proof` is the AS key's signature over `proof_message`: r and the lower s, 32 bytes each.
public fun register(
    registry: &mut Registry,
    as_cert: vector<u8>,
    ca_cert: vector<u8>,
    proof: vector<u8>,
    clock: &Clock,
    ctx: &mut TxContext,
): AsCap {
    registry.check_version();
    let certificate = x509::parse_as(&as_cert);
    let cap = AsCap { id: object::new(ctx), isd_as: certificate.isd_as() };
    registry.admit(&cap, &certificate, &ca_cert, &proof, clock, ctx);
    cap
}

/// Extends a registration with a newer certificate, before or after the old one has ended.
public fun renew(
    registry: &mut Registry,
    cap: &AsCap,
    as_cert: vector<u8>,
    ca_cert: vector<u8>,
    proof: vector<u8>,
    clock: &Clock,
    ctx: &TxContext,
) {
    let isd_as = registry.holder(cap);
    let certificate = x509::parse_as(&as_cert);
    assert!(certificate.isd_as() == isd_as, EDifferentAs);
    registry.admit(cap, &certificate, &ca_cert, &proof, clock, ctx);
}

/// What `sender` must have signed to register or renew the AS next. The count makes each proof good for one use.
public fun proof_message(registry: &Registry, isd_as: u64, sender: address): vector<u8> {
    registry.check_version();
    let registrations = if (registry.ases.contains(isd_as)) registry.ases[isd_as].registrations else 0;
    let mut message = PROOF_DOMAIN;
    message.append(registry.id.to_bytes());
    message.append(sender.to_bytes());
    message.append(bcs::to_bytes(&registrations));
    message
}

/// The AS for which a capability speaks. An AS whose certificate has ended can still deliver what it sold.
public(package) fun holder(registry: &Registry, cap: &AsCap): u64 {
    registry.check_version();
    assert!(registry.ases.contains(cap.isd_as) && registry.ases[cap.isd_as].cap == object::id(cap), ESuperseded);
    cap.isd_as
}

/// As `holder`, for an AS whose certificate has not ended.
public(package) fun certified(registry: &Registry, cap: &AsCap, clock: &Clock): u64 {
    let isd_as = registry.holder(cap);
    assert!(clock.timestamp_ms() / 1000 <= registry.ases[isd_as].not_after, ECertificateExpired);
    isd_as
}

fun admit(
    registry: &mut Registry,
    cap: &AsCap,
    certificate: &Certificate,
    ca_cert: &vector<u8>,
    proof: &vector<u8>,
    clock: &Clock,
    ctx: &TxContext,
) {
    let ca = x509::parse_ca(ca_cert);
    assert!(registry.roots.contains(certificate.isd()), ENoRoots);
    let not_after = certificate.verify_chain(&ca, &registry.roots[certificate.isd()], clock.timestamp_ms() / 1000);
    assert!(certificate.has_signed(&registry.proof_message(cap.isd_as, ctx.sender()), proof), EBadProof);
    registry.record(cap, certificate.not_before(), not_after, ctx.sender());
}

fun record(registry: &mut Registry, cap: &AsCap, not_before: u64, not_after: u64, owner: address) {
    let isd_as = cap.isd_as;
    let cap = object::id(cap);
    let mut registrations = 1;
    if (registry.ases.contains(isd_as)) {
        let Member { not_before: earlier, registrations: count, .. } = registry.ases.remove(isd_as);
        // Or whoever stole a key that has been replaced could take the AS back.
        assert!(earlier <= not_before, EOlderCertificate);
        registrations = count + 1;
    };
    registry.ases.add(isd_as, Member { cap, owner, not_before, not_after, registrations });
    event::emit(Registered { isd_as, cap, owner, not_after });
}

fun check_version(registry: &Registry) {
    assert!(registry.version == VERSION, EWrongVersion);
}

#[test_only]
public fun init_for_testing(ctx: &mut TxContext) { init(ctx) }

#[test_only]
public fun new_for_testing(ctx: &mut TxContext): Registry {
    Registry { id: object::new(ctx), version: VERSION, roots: table::new(ctx), ases: table::new(ctx) }
}

/// Registers an AS without a certificate.
#[test_only]
public fun register_for_testing(registry: &mut Registry, isd_as: u64, not_after: u64, ctx: &mut TxContext): AsCap {
    let cap = AsCap { id: object::new(ctx), isd_as };
    registry.record(&cap, 0, not_after, ctx.sender());
    cap
}

#[test_only]
public fun root_cap_for_testing(ctx: &mut TxContext): RootCap { RootCap { id: object::new(ctx) } }

#[test_only]
public fun set_version_for_testing(registry: &mut Registry, version: u64) { registry.version = version }

#[test_only]
public fun roots_for_testing(registry: &Registry): &Table<u16, vector<vector<u8>>> { &registry.roots }

#[test_only]
public fun ases_for_testing(registry: &Registry): &Table<u64, Member> { &registry.ases }

/// The capability, owner, not_before, not_after and registrations.
#[test_only]
public fun member_for_testing(registry: &Registry, isd_as: u64): (ID, address, u64, u64, u64) {
    let member = &registry.ases[isd_as];
    (member.cap, member.owner, member.not_before, member.not_after, member.registrations)
}
