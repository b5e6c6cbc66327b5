//! The ways in which a model's function stops short.

use sui_sdk_types::{Address, ExecutionError};

/// What a model's function returns.
pub type Result<T> = std::result::Result<T, Fault>;

/// Why a command did not finish.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// Move's `abort`.
    Abort {
        /// The module's package, if it is not that of the function called.
        package: Option<Address>,
        /// The module that aborted.
        module: &'static str,
        /// The abort code.
        code: u64,
    },
    /// Any other failure that Sui records in a transaction's effects.
    Sui(ExecutionError),
    /// The ledger could not read its own store. The transaction is not recorded.
    Store(String),
}

impl Fault {
    /// An overflow, an underflow, a division by zero or an index past a vector's end.
    pub const ARITHMETIC: Self = Self::Sui(ExecutionError::MovePrimitiveRuntimeError { location: None });

    /// An abort in a module of the model's own package.
    pub const fn abort(module: &'static str, code: u64) -> Self {
        Self::Abort { package: None, module, code }
    }

    /// An abort in a module of Sui's framework.
    pub const fn framework(module: &'static str, code: u64) -> Self {
        Self::Abort { package: Some(Address::TWO), module, code }
    }
}

impl From<ExecutionError> for Fault {
    fn from(error: ExecutionError) -> Self {
        Self::Sui(error)
    }
}

/// Move's `assert!`.
pub fn ensure(condition: bool, otherwise: impl Into<Fault>) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}
