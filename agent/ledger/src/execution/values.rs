//! The values that a transaction's commands pass along, and Sui's rules for moving and borrowing them.

use sui_sdk_types::{Argument, CommandArgumentError as Bad, ExecutionError, Input, MoveStruct, Owner};

use super::checks::Inputs;
use crate::runtime::{Coin, Ctx, Fault, Mode, MoveType, Result, Type, encode};

#[derive(Clone)]
pub(super) struct Value {
    /// A pure input has no type until a command gives it one.
    pub type_: Option<Type>,
    pub bytes: Vec<u8>,
}

impl Value {
    pub fn of<T: MoveType>(value: &T) -> Self {
        Self { type_: Some(T::move_type()), bytes: encode(value) }
    }

    fn object(object: &MoveStruct) -> Self {
        Self { type_: Some(Type::of_object(object)), bytes: object.contents().to_vec() }
    }

    fn is_copy(&self) -> bool {
        self.type_.as_ref().is_none_or(|type_| type_.abilities.copy)
    }
}

struct Slot {
    /// Gone once it is moved.
    value: Option<Value>,
    /// The owner that an input object keeps if no command takes it.
    owner: Option<Owner>,
    mutable: bool,
    /// How the present command has borrowed it, and that command's number.
    borrowed: Option<(usize, Mode)>,
}

impl Slot {
    fn new(value: Value) -> Self {
        Self { value: Some(value), owner: None, mutable: true, borrowed: None }
    }
}

pub(super) struct Values {
    gas: Slot,
    inputs: Vec<Slot>,
    results: Vec<Vec<Slot>>,
}

/// The fault for a command's argument at `position`.
pub(super) fn bad(position: usize, kind: Bad) -> Fault {
    ExecutionError::CommandArgumentError { argument: position as u16, kind }.into()
}

impl Values {
    pub fn new(inputs: &[Input], loaded: &Inputs, gas: &Coin, gas_owner: Owner) -> Self {
        let slot = |input: &Input| {
            let id = match input {
                Input::Pure(bytes) => return Slot::new(Value { type_: None, bytes: bytes.clone() }),
                Input::ImmutableOrOwned(reference) => *reference.object_id(),
                Input::Shared(shared) => shared.object_id(),
                _ => unreachable!("the checks refuse other inputs"),
            };
            let (object, mutable) = (&loaded[&id].object, loaded[&id].mutable);
            Slot { value: object.as_struct().map(Value::object), owner: Some(*object.owner()), mutable, borrowed: None }
        };
        let gas = Slot { owner: Some(gas_owner), ..Slot::new(Value::of(gas)) };
        Self { gas, inputs: inputs.iter().map(slot).collect(), results: Vec::new() }
    }

    fn slot(&mut self, argument: Argument) -> std::result::Result<&mut Slot, Bad> {
        match argument {
            Argument::Gas => Ok(&mut self.gas),
            Argument::Input(index) => self.inputs.get_mut(usize::from(index)).ok_or(Bad::IndexOutOfBounds { index }),
            Argument::Result(index) => match self.results.get_mut(usize::from(index)).map(Vec::as_mut_slice) {
                Some([only]) => Ok(only),
                Some(_) => Err(Bad::InvalidResultArity { result: index }),
                None => Err(Bad::IndexOutOfBounds { index }),
            },
            Argument::NestedResult(result, subresult) => {
                let results = self.results.get_mut(usize::from(result));
                let results = results.ok_or(Bad::IndexOutOfBounds { index: result })?;
                results.get_mut(usize::from(subresult)).ok_or(Bad::SecondaryIndexOutOfBounds { result, subresult })
            }
        }
    }

    /// Moves, copies or borrows a value of any type. Only a transfer may call this to move the gas coin.
    pub fn any(&mut self, position: usize, argument: Argument, mode: Mode) -> Result<Value> {
        let command = self.results.len();
        let slot = self.slot(argument).map_err(|kind| bad(position, kind))?;
        let value = slot.value.clone().ok_or(bad(position, Bad::ArgumentWithoutValue))?;
        let borrowed = slot.borrowed.filter(|(by, _)| *by == command).map(|(_, mode)| mode);
        match (mode, borrowed) {
            (_, Some(Mode::Mut)) | (Mode::Mut, Some(_)) => return Err(bad(position, Bad::InvalidValueUsage)),
            (Mode::Value, _) if value.is_copy() => {}
            (Mode::Value, Some(_)) => return Err(bad(position, Bad::CannotMoveBorrowedValue)),
            (Mode::Value, None) if !slot.mutable => return Err(bad(position, Bad::InvalidObjectByValue)),
            (Mode::Value, None) => slot.value = None,
            (Mode::Mut, None) if !slot.mutable => return Err(bad(position, Bad::InvalidObjectByMutRef)),
            (Mode::Mut | Mode::Ref, _) => slot.borrowed = Some((command, mode)),
        }
        Ok(value)
    }

    /// Moves, copies or borrows a value of one type.
    pub fn typed(&mut self, position: usize, argument: Argument, mode: Mode, expected: &Type) -> Result<Vec<u8>> {
        if (argument, mode) == (Argument::Gas, Mode::Value) {
            return Err(bad(position, Bad::InvalidGasCoinUsage));
        }
        let value = self.any(position, argument, mode)?;
        match value.type_ {
            None if !expected.pure => Err(bad(position, Bad::InvalidUsageOfPureArgument)),
            Some(type_) if type_.tag != expected.tag => Err(bad(position, Bad::TypeMismatch)),
            _ => Ok(value.bytes),
        }
    }

    /// [`typed`](Self::typed), for the commands that are built in.
    pub fn get<T: MoveType>(&mut self, position: usize, argument: Argument, mode: Mode) -> Result<T> {
        let bytes = self.typed(position, argument, mode, &T::move_type())?;
        bcs::from_bytes(&bytes).map_err(|_| bad(position, Bad::InvalidBcsBytes))
    }

    /// The type of an argument, if it has one.
    pub fn type_of(&mut self, argument: Argument) -> Option<Type> {
        self.slot(argument).ok()?.value.as_ref()?.type_.clone()
    }

    /// Ends a mutable borrow.
    pub fn restore(&mut self, argument: Argument, value: Value) {
        if let Ok(slot) = self.slot(argument) {
            slot.value = Some(value);
        }
    }

    /// Ends a command.
    pub fn push(&mut self, results: Vec<Value>) {
        self.results.push(results.into_iter().map(Slot::new).collect());
    }

    /// Ends the transaction: no result may be lost, and the inputs that are left go back to their owners.
    pub fn finish(self, ctx: &mut Ctx<'_>) -> Result<()> {
        for (result, slots) in (0..).zip(&self.results) {
            for (subresult, slot) in (0..).zip(slots) {
                if let Some(Value { type_: Some(type_), .. }) = &slot.value
                    && !type_.abilities.drop
                {
                    return Err(ExecutionError::UnusedValueWithoutDrop { result, subresult }.into());
                }
            }
        }
        for slot in self.inputs.into_iter().chain([self.gas]) {
            if let (Some(Value { type_: Some(type_), bytes }), Some(owner), true) =
                (slot.value, slot.owner, slot.mutable)
            {
                ctx.write(type_, bytes, owner);
            }
        }
        Ok(())
    }
}
