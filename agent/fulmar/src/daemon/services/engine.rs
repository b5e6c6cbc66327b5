//! The programs that the guard and the signer share.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use fulmar_dataplane::guard::{Hooks, Tables};
use fulmar_piskes::engine::{Engine, Role};

use crate::config::Roles;
use crate::daemon::Instance;

static LOADED: Mutex<Weak<Engine>> = Mutex::new(Weak::new());

/// Loads them for the first role that asks.
pub fn shared(roles: &Roles) -> anyhow::Result<Arc<Engine>> {
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(engine) = loaded.upgrade() {
        return Ok(engine);
    }
    let config = &roles.config;
    let capacity = config.guard.as_ref().map(|guard| guard.capacity()).unwrap_or_default();
    let hooks = Hooks::load(capacity, Instance::new(config)?.guard_pins(), config.xdp.mode)?;
    let users = super::configured(config).filter_map(|kind| match kind.name {
        "guard" => Some(Role::Guard),
        "signer" => Some(Role::Signer),
        _ => None,
    });
    let engine = Arc::new(Engine::new(hooks, users, config.agent.clock_offset));
    *loaded = Arc::downgrade(&engine);
    Ok(engine)
}

/// Their tables, if a role has loaded them.
pub fn guard_tables() -> Option<Arc<Tables>> {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner).upgrade().map(|engine| Arc::clone(engine.tables()))
}
