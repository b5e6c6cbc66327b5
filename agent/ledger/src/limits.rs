//! The limits of Sui's protocol that the ledger enforces.

/// Bytes in an object.
pub const OBJECT_SIZE: usize = 256_000;
/// Bytes in a transaction.
pub const TRANSACTION_SIZE: usize = 131_072;
/// Bytes in a pure argument, which must stay below this.
pub const PURE_SIZE: usize = 16_384;
/// Commands in a transaction, which must stay below this.
pub const COMMANDS: usize = 1_024;
/// Arguments of a command, which must stay below this.
pub const ARGUMENTS: usize = 512;
/// Objects among a transaction's inputs.
pub const INPUT_OBJECTS: usize = 2_048;
/// Coins that pay for a transaction's gas.
pub const GAS_COINS: usize = 256;
/// Events that a transaction emits.
pub const EVENTS: usize = 1_024;
/// Objects that a transaction makes, and those that it deletes.
pub const NEW_OBJECTS: usize = 2_048;
/// Dynamic fields that a transaction looks for.
pub const FIELD_LOADS: usize = 1_000;
