//! Send SCION packets over Hummingbird reservations.

mod path;
mod reservation;

pub use path::{AsHop, Path, PathError};
pub use reservation::Reservation;
