//! The contracts' objects and events, and the sealed reservation in a delivery.

use std::sync::LazyLock;

use fulmar_chain::{Field, hummingbird, signet};
use fulmar_hummingbird::sealed::{DeliveryKey, check_key, seal};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::world::WORLD;
use crate::files::example_reservation;

static KEY: LazyLock<DeliveryKey> = LazyLock::new(|| DeliveryKey::derive(&[1; 32]));

/// BCS has one encoding of a value.
fn is<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
    let Ok(value) = bcs::from_bytes::<T>(bytes) else { return false };
    assert_eq!(bcs::to_bytes(&value).unwrap(), bytes, "as {}", std::any::type_name::<T>());
    true
}

pub fn object(input: &[u8]) -> bool {
    let types = [
        is::<hummingbird::Asset>,
        is::<hummingbird::Delivery>,
        is::<hummingbird::Market>,
        is::<hummingbird::Requested>,
        is::<hummingbird::Sold>,
        is::<Field<u64, hummingbird::Listing>>,
        is::<Field<u64, hummingbird::Member>>,
        is::<Field<u64, hummingbird::Request>>,
        is::<signet::Event>,
        is::<signet::Profile>,
        is::<signet::Root>,
        is::<signet::Subscription>,
        is::<signet::Topic>,
        is::<signet::Witness>,
    ];
    types.map(|is| is(input)).contains(&true)
}

pub fn object_seeds() -> Vec<Vec<u8>> {
    let chain = WORLD.ledger.chain();
    let events = (0..=chain.height()).flat_map(|number| chain.checkpoint(number).unwrap().unwrap().events);
    let objects =
        chain.objects().unwrap().into_iter().filter_map(|object| Some(object.as_struct()?.contents().to_vec()));
    objects.chain(events.map(|event| event.contents)).collect()
}

/// What an AS has sealed for a buyer, or the key that a buyer gives an AS.
pub fn delivery(input: &[u8]) -> bool {
    if check_key(input).is_ok() {
        seal(&example_reservation(), input, 1).expect("the key was found good");
    }
    KEY.open(input, 1).inspect(|opened| assert_eq!(opened.terms, example_reservation().terms)).is_ok()
}

pub fn delivery_seeds() -> Vec<Vec<u8>> {
    vec![seal(&example_reservation(), &KEY.public_key(), 1).unwrap(), KEY.public_key().into()]
}
