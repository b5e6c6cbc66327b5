//! Prints how many signatures on 300 B one core verifies in a second: the yardstick of a relay's rate.

use std::time::Instant;

use ed25519_dalek::{Signer, SigningKey};

fn main() {
    let (key, message, count) = (SigningKey::from_bytes(&[1; 32]), [0; 300], 20_000);
    let (signature, key, start) = (key.sign(&message), key.verifying_key(), Instant::now());
    (0..count).for_each(|_| assert!(key.verify_strict(std::hint::black_box(&message), &signature).is_ok()));
    println!("{}", f64::from(count) / start.elapsed().as_secs_f64());
}
