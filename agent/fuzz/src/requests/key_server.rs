//! A key server's requests, as its policy judges them, and its answers.

use std::sync::LazyLock;

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, Protocol};
use fulmar_keys::pki::ALWAYS;
use fulmar_piskes::proto::{KeyRequest, KeyResponse, Method};
use fulmar_piskes::server::{Caller, Config, Policy};
use fulmar_piskes::trust::{Authority, Fingerprint, PrivateKey, load_certificates};
use fulmar_wire::{ClockOffset, HostAddr, IsdAs};
use prost::Message;

use crate::files::{file, scratch};
use crate::fixture::{HOST, NOW, v4};
use crate::input::step;
use crate::keys::master;

const LOCAL: IsdAs = IsdAs(64496);
const OTHER: IsdAs = IsdAs(64497);

/// With a host of its AS, a client to whom the guard's keys are delegated, and a stranger.
static SERVER: LazyLock<(Policy, [Caller; 3])> = LazyLock::new(|| {
    let [root, server, client] = [(); 3].map(|()| PrivateKey::generate().unwrap());
    let authority = Authority::new(LOCAL, root);
    file("server.pem", authority.server(&server, &ALWAYS).unwrap());
    server.save(&scratch().join("server.key")).unwrap();
    let chain = load_certificates(&file("client.pem", authority.client("guard", &client, &ALWAYS).unwrap())).unwrap();
    let client = format!("name = 'guard'\nfingerprint = '{}'\nprotocols = ['guard']", Fingerprint::of(&chain[0]));
    let mut config: Config = toml::from_str(&format!("prefixes = ['10.0.0.0/24']\n[[client]]\n{client}")).unwrap();
    config.paths_mut().for_each(|path| *path = scratch().join(&*path));
    let policy = Policy::load(&config, LOCAL, master(), ClockOffset::default()).unwrap();
    let callers =
        [(HOST, &[][..]), (HOST, &chain), (v4(9, 9, 1), &[])].map(|(at, chain)| policy.identify(at.ip(), chain, NOW));
    (policy, callers)
});

/// A byte for the caller, a byte for the method, and the request. Nobody may get a key that is not theirs.
pub fn request(input: &[u8]) -> bool {
    let (Some((&[caller, method], message)), (policy, callers)) = (input.split_first_chunk(), &*SERVER) else {
        return false;
    };
    let (caller, method) = (usize::from(caller) % callers.len(), Method::ALL[usize::from(method) % Method::ALL.len()]);
    let Ok(request) = KeyRequest::decode(message) else { return false };
    let Ok(id) = policy.authorise(&callers[caller], method, &request, NOW) else { return false };
    let is_host =
        |host: Option<HostAddr>| host.and_then(|host| host.ip()).is_some_and(|ip| ip.to_canonical() == HOST.ip());
    let is_own = id.kind.ases().is_some_and(|(src, dst)| {
        (src == LOCAL && is_host(id.kind.hosts().0)) || (dst == LOCAL && is_host(id.kind.hosts().1))
    });
    assert!(caller != 2 && (is_own || (caller == 1 && id.protocol == Protocol::GUARD)), "caller {caller} got {id:?}");
    true
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    let hosts = [None, Some(HOST.ip().into())];
    let kinds = hosts.into_iter().flat_map(|src| hosts.map(|dst| KeyKind::between(OTHER, LOCAL, src, dst)));
    let seeds = |kind| {
        let request =
            KeyRequest::from(&KeyId { protocol: Protocol::GUARD, epoch: Epoch::at(NOW), kind }).encode_to_vec();
        let method = Method::ALL.iter().position(|&method| method == Method::of(kind)).unwrap() as u8;
        [0, 1, 2].map(|caller| step([caller, method], &request))
    };
    kinds.chain([KeyKind::SecretValue]).flat_map(seeds).collect()
}

pub fn answer(input: &[u8]) -> bool {
    let key = KeyResponse::decode(input).ok().and_then(|answer| answer.key_of(Epoch::at(NOW)));
    key.inspect(|key| assert!(input.windows(16).any(|window| window == key.expose()))).is_some()
}

pub fn answer_seeds() -> Vec<Vec<u8>> {
    vec![KeyResponse::new(Epoch::at(NOW), &Key::from_bytes([1; 16])).encode_to_vec()]
}
