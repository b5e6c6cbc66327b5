//! Module `registry`.
//!
//! The models of `der` and `x509` are behind [`fulmar_chain::hummingbird::x509`], since clients run them too.

use fulmar_chain::hummingbird::registration::{self, MAX_ROOTS};
use fulmar_chain::hummingbird::x509::Certificate;
use fulmar_chain::hummingbird::{
    AsCap, Deployment, Member, Registered, Registry, RegistryCode, RootCap, RootsSet, VERSION,
};
use fulmar_wire::IsdAs;

use super::PACKAGE;
use crate::move_types;
use crate::runtime::{Address, Clock, Ctx, Module, Result, ensure};

move_types!(PACKAGE, "registry":
    Registry has key;
    Member has store;
    RootCap has key, store;
    AsCap has key, store;
    RootsSet has copy, drop;
    Registered has copy, drop;
);

pub fn module() -> Module {
    Module::new("registry")
        .init(init)
        .function("set_roots", set_roots)
        .function("register", register)
        .function("renew", renew)
        .function("proof_message", proof_message)
}

fn init(ctx: &mut Ctx) -> Result<()> {
    let id = ctx.fixed_id(Deployment::LOCAL.registry);
    let registry = Registry { id, version: VERSION, roots: ctx.table(), ases: ctx.table() };
    ctx.share(registry);
    let cap = RootCap { id: ctx.new_id() };
    ctx.transfer(cap, ctx.sender());
    Ok(())
}

fn set_roots(ctx: &mut Ctx, registry: &mut Registry, _: &RootCap, isd: u16, roots: Vec<Vec<u8>>) -> Result<()> {
    check_version(registry)?;
    ensure(roots.len() <= MAX_ROOTS, RegistryCode::TooManyRoots)?;
    for root in &roots {
        ensure(Certificate::parse_root(root)?.isd_as.isd() == isd, RegistryCode::WrongIsd)?;
    }
    ctx.emit(&RootsSet { isd, roots: roots.len() as u64 });
    ctx.remove(&mut registry.roots, &isd)?;
    if roots.is_empty() { Ok(()) } else { ctx.add(&mut registry.roots, &isd, roots) }
}

fn register(
    ctx: &mut Ctx,
    registry: &mut Registry,
    as_cert: Vec<u8>,
    ca_cert: Vec<u8>,
    proof: Vec<u8>,
    clock: &Clock,
) -> Result<AsCap> {
    check_version(registry)?;
    let certificate = Certificate::parse_as(&as_cert)?;
    let cap = AsCap { id: ctx.new_id(), isd_as: certificate.isd_as };
    admit(ctx, registry, &cap, &certificate, &ca_cert, &proof, clock)?;
    Ok(cap)
}

fn renew(
    ctx: &mut Ctx,
    registry: &mut Registry,
    cap: &AsCap,
    as_cert: Vec<u8>,
    ca_cert: Vec<u8>,
    proof: Vec<u8>,
    clock: &Clock,
) -> Result<()> {
    let isd_as = holder(ctx, registry, cap)?;
    let certificate = Certificate::parse_as(&as_cert)?;
    ensure(certificate.isd_as == isd_as, RegistryCode::DifferentAs)?;
    admit(ctx, registry, cap, &certificate, &ca_cert, &proof, clock)
}

fn proof_message(ctx: &mut Ctx, registry: &Registry, isd_as: u64, sender: Address) -> Result<Vec<u8>> {
    check_version(registry)?;
    let registrations = ctx.get(&registry.ases, &isd_as)?.map_or(0, |member| member.registrations);
    Ok(registration::proof_message(registry.id, sender, registrations))
}

pub fn holder(ctx: &mut Ctx, registry: &Registry, cap: &AsCap) -> Result<IsdAs> {
    member(ctx, registry, cap).map(|_| cap.isd_as)
}

pub fn certified(ctx: &mut Ctx, registry: &Registry, cap: &AsCap, clock: &Clock) -> Result<IsdAs> {
    ensure(clock.seconds() <= member(ctx, registry, cap)?.not_after, RegistryCode::CertificateExpired)?;
    Ok(cap.isd_as)
}

fn member(ctx: &mut Ctx, registry: &Registry, cap: &AsCap) -> Result<Member> {
    check_version(registry)?;
    let member = ctx.get(&registry.ases, &cap.isd_as.0)?;
    Ok(member.filter(|member| member.cap == cap.id).ok_or(RegistryCode::Superseded)?)
}

fn admit(
    ctx: &mut Ctx,
    registry: &mut Registry,
    cap: &AsCap,
    certificate: &Certificate,
    ca_cert: &[u8],
    proof: &[u8],
    clock: &Clock,
) -> Result<()> {
    let (isd_as, owner, not_before) = (cap.isd_as, ctx.sender(), certificate.not_before);
    let ca = Certificate::parse_ca(ca_cert)?;
    let roots = ctx.get(&registry.roots, &isd_as.isd())?.ok_or(RegistryCode::NoRoots)?;
    let not_after = certificate.verify_chain(&ca, &roots, clock.seconds())?;
    ensure(certificate.has_signed(&proof_message(ctx, registry, isd_as.0, owner)?, proof), RegistryCode::BadProof)?;

    let mut registrations = 1;
    if let Some(earlier) = ctx.remove(&mut registry.ases, &isd_as.0)? {
        ensure(earlier.not_before <= not_before, RegistryCode::OlderCertificate)?;
        registrations += earlier.registrations;
    }
    ctx.add(&mut registry.ases, &isd_as.0, Member { cap: cap.id, owner, not_before, not_after, registrations })?;
    ctx.emit(&Registered { isd_as, cap: cap.id, owner, not_after });
    Ok(())
}

fn check_version(registry: &Registry) -> Result<()> {
    ensure(registry.version == VERSION, RegistryCode::WrongVersion)
}
