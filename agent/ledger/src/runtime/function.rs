//! Turns a typed Rust function into one over BCS bytes with a Move signature.

use sui_sdk_types::{CommandArgumentError, ExecutionError, TypeTag};

use super::types::encode;
use super::{Ctx, Fault, MoveType, Result, Type};

/// How a function takes an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `T`
    Value,
    /// `&T`
    Ref,
    /// `&mut T`
    Mut,
}

/// One parameter of a Move function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    /// How it is taken.
    pub mode: Mode,
    /// Its type, without the reference.
    pub type_: Type,
}

type Body = dyn Fn(&mut Ctx<'_>, &mut [Vec<u8>]) -> Result<Vec<Vec<u8>>> + Send + Sync;

/// A public function of a module.
pub struct Function {
    /// The only type arguments that the model has it for.
    pub type_arguments: Vec<TypeTag>,
    /// Its parameters, without the `TxContext`.
    pub parameters: Vec<Parameter>,
    /// The types of its results.
    pub returns: Vec<Type>,
    /// Takes one value for each parameter, and rewrites those that it borrows mutably.
    pub(crate) body: Box<Body>,
}

/// What a model's function can take.
pub trait Param {
    /// How it is taken.
    const MODE: Mode;
    /// The type without the reference.
    type Value: MoveType;
    /// The parameter's type for one call.
    type Passed<'a>;

    /// Takes or borrows the argument.
    fn pass(slot: &mut Option<Self::Value>) -> Option<Self::Passed<'_>>;
}

impl<T: MoveType> Param for &T {
    const MODE: Mode = Mode::Ref;
    type Value = T;
    type Passed<'a> = &'a T;

    fn pass(slot: &mut Option<T>) -> Option<&T> {
        slot.as_ref()
    }
}

impl<T: MoveType> Param for &mut T {
    const MODE: Mode = Mode::Mut;
    type Value = T;
    type Passed<'a> = &'a mut T;

    fn pass(slot: &mut Option<T>) -> Option<&mut T> {
        slot.as_mut()
    }
}

/// What a model's function can return.
pub trait Returns {
    /// The type of each result.
    fn types() -> Vec<Type>;
    /// The bytes of each result.
    fn encode(self) -> Vec<Vec<u8>>;
}

impl<T: MoveType> Returns for T {
    fn types() -> Vec<Type> {
        vec![T::move_type()]
    }

    fn encode(self) -> Vec<Vec<u8>> {
        vec![encode(&self)]
    }
}

macro_rules! returns {
    ($($T:ident $index:tt),*) => {
        impl<$($T: MoveType),*> Returns for ($($T,)*) {
            fn types() -> Vec<Type> {
                vec![$($T::move_type()),*]
            }

            fn encode(self) -> Vec<Vec<u8>> {
                vec![$(encode(&self.$index)),*]
            }
        }
    };
}

returns!();
returns!(A 0, B 1);
returns!(A 0, B 1, C 2);

/// A Rust function that can stand for a Move function. `Signature` is inferred.
pub trait Model<Signature> {
    /// Erases its types.
    fn into_function(self) -> Function;
}

fn decode<T: MoveType>(bytes: &[u8], argument: u16) -> Result<T> {
    bcs::from_bytes(bytes).map_err(|_| {
        let kind = CommandArgumentError::InvalidBcsBytes;
        Fault::Sui(ExecutionError::CommandArgumentError { argument, kind })
    })
}

macro_rules! model {
    ($($P:ident $index:tt),*) => {
        // The first bound infers the parameters, and the second makes the call for any lifetime.
        impl<Func, R: Returns, $($P: Param),*> Model<fn($($P),*) -> R> for Func
        where
            Func: Fn(&mut Ctx<'_>, $($P),*) -> Result<R>
                + Fn(&mut Ctx<'_>, $($P::Passed<'_>),*) -> Result<R>
                + Send
                + Sync
                + 'static,
        {
            #[allow(non_snake_case, unused_variables, clippy::too_many_arguments)]
            fn into_function(self) -> Function {
                fn call<R, $($P),*>(
                    function: impl Fn(&mut Ctx<'_>, $($P),*) -> R,
                    ctx: &mut Ctx<'_>,
                    $($P: $P),*
                ) -> R {
                    function(ctx, $($P),*)
                }

                Function {
                    type_arguments: Vec::new(),
                    parameters: vec![$(Parameter { mode: $P::MODE, type_: $P::Value::move_type() }),*],
                    returns: R::types(),
                    body: Box::new(move |ctx, arguments| {
                        $(let mut $P = Some(decode::<$P::Value>(&arguments[$index], $index)?);)*
                        let results: Result<R> =
                            call(&self, ctx, $($P::pass(&mut $P).expect("just decoded")),*);
                        $(if let (Mode::Mut, Some(value)) = ($P::MODE, &$P) {
                            arguments[$index] = encode(value);
                        })*
                        results.map(R::encode)
                    }),
                }
            }
        }
    };
}

model!();
model!(A 0);
model!(A 0, B 1);
model!(A 0, B 1, C 2);
model!(A 0, B 1, C 2, D 3);
model!(A 0, B 1, C 2, D 3, E 4);
model!(A 0, B 1, C 2, D 3, E 4, F 5);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10);
model!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11);
