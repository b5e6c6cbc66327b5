//! The recipient, against a notifier that does what each test says.

mod disputes;
mod lines;
mod orders;
mod running;
mod world;
