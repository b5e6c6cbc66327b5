//! The commands of a programmable transaction.

use sui_sdk_types::{
    Address, Command, CommandArgumentError as Bad, ExecutionError, MakeMoveVector, MergeCoins, MoveCall, Owner,
    SplitCoins, TransferObjects, TypeArgumentError, TypeTag,
};

use super::values::{Value, Values, bad};
use crate::runtime::{Abilities, Coin, Ctx, Mode, Package, Result, Type, ensure};

/// Runs one command, and leaves its results in `values`.
pub(super) fn run(command: &Command, packages: &[Package], values: &mut Values, ctx: &mut Ctx<'_>) -> Result<()> {
    let results = match command {
        Command::MoveCall(command) => call(command, packages, values, ctx),
        Command::TransferObjects(command) => transfer(command, values, ctx),
        Command::SplitCoins(command) => split(command, values, ctx),
        Command::MergeCoins(command) => merge(command, values, ctx),
        Command::MakeMoveVector(command) => vector(command, values),
        _ => Err(ExecutionError::FeatureNotYetSupported.into()),
    }?;
    values.push(results);
    Ok(())
}

fn call(call: &MoveCall, packages: &[Package], values: &mut Values, ctx: &mut Ctx<'_>) -> Result<Vec<Value>> {
    let package = packages.iter().find(|package| package.id == call.package);
    let function = package.and_then(|package| package.function(&call.module, &call.function));
    let function = function.ok_or(ExecutionError::FunctionNotFound)?;
    ensure(call.type_arguments.len() == function.type_arguments.len(), ExecutionError::TypeArityMismatch)?;
    if let Some(index) = call.type_arguments.iter().zip(&function.type_arguments).position(|(a, b)| a != b) {
        let kind = TypeArgumentError::TypeNotFound;
        return Err(ExecutionError::TypeArgumentError { type_argument: index as u16, kind }.into());
    }
    ensure(call.arguments.len() == function.parameters.len(), ExecutionError::ArityMismatch)?;

    let pairs = call.arguments.iter().copied().zip(&function.parameters);
    let mut arguments = (pairs.clone().enumerate())
        .map(|(position, (argument, parameter))| values.typed(position, argument, parameter.mode, &parameter.type_))
        .collect::<Result<Vec<_>>>()?;
    ctx.called = (call.package, call.module.clone());
    let results = (function.body)(ctx, &mut arguments)?;
    for ((argument, parameter), bytes) in pairs.zip(arguments) {
        if parameter.mode == Mode::Mut {
            values.restore(argument, Value { type_: Some(parameter.type_.clone()), bytes });
        }
    }
    Ok(function.returns.iter().zip(results).map(|(type_, bytes)| Value { type_: Some(type_.clone()), bytes }).collect())
}

fn transfer(transfer: &TransferObjects, values: &mut Values, ctx: &mut Ctx<'_>) -> Result<Vec<Value>> {
    let recipient: Address = values.get(transfer.objects.len(), transfer.address, Mode::Value)?;
    for (position, &argument) in transfer.objects.iter().enumerate() {
        let Value { type_, bytes } = values.any(position, argument, Mode::Value)?;
        let type_ = type_.filter(|type_| type_.abilities.key).ok_or(bad(position, Bad::TypeMismatch))?;
        ensure(type_.abilities.store, ExecutionError::InvalidTransferObject)?;
        ctx.write(type_, bytes, Owner::Address(recipient));
    }
    Ok(Vec::new())
}

fn split(split: &SplitCoins, values: &mut Values, ctx: &mut Ctx<'_>) -> Result<Vec<Value>> {
    let mut coin: Coin = values.get(0, split.coin, Mode::Mut)?;
    let mut parts = Vec::new();
    for (position, &amount) in (1..).zip(&split.amounts) {
        let amount = values.get(position, amount, Mode::Value)?;
        let balance = coin.take(amount).or(Err(ExecutionError::InsufficientCoinBalance))?;
        parts.push(Value::of(&ctx.coin(balance)));
    }
    values.restore(split.coin, Value::of(&coin));
    Ok(parts)
}

fn merge(merge: &MergeCoins, values: &mut Values, ctx: &mut Ctx<'_>) -> Result<Vec<Value>> {
    let mut coin: Coin = values.get(0, merge.coin, Mode::Mut)?;
    for (position, &other) in (1..).zip(&merge.coins_to_merge) {
        let balance = ctx.melt(values.get(position, other, Mode::Value)?);
        coin.value = coin.value.checked_add(balance).ok_or(ExecutionError::CoinBalanceOverflow)?;
    }
    values.restore(merge.coin, Value::of(&coin));
    Ok(Vec::new())
}

fn vector(vector: &MakeMoveVector, values: &mut Values) -> Result<Vec<Value>> {
    let first = vector.elements.first().and_then(|&first| values.type_of(first));
    let element = match &vector.type_ {
        None => first.filter(|type_| type_.abilities.key).ok_or(bad(0, Bad::InvalidMakeMoveVecNonObjectArgument))?,
        Some(tag) if is_primitive(tag) => Type::plain(tag.clone()),
        Some(tag) => {
            let unknown = Type { tag: tag.clone(), abilities: Abilities::default(), pure: false };
            first.filter(|type_| type_.tag == *tag).unwrap_or(unknown)
        }
    };
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(vector.elements.len() as u64, &mut bytes);
    for (position, &argument) in vector.elements.iter().enumerate() {
        let value = values.typed(position, argument, Mode::Value, &element)?;
        let whole = !is_primitive(&element.tag) || skip(&element.tag, &value) == Some(&[]);
        ensure(whole, bad(position, Bad::InvalidBcsBytes))?;
        bytes.extend(value);
    }
    Ok(vec![Value { type_: Some(element.vector()), bytes }])
}

fn is_primitive(tag: &TypeTag) -> bool {
    match tag {
        TypeTag::Vector(element) => is_primitive(element),
        other => !matches!(other, TypeTag::Struct(_) | TypeTag::Signer),
    }
}

/// What follows one value of a primitive type.
fn skip<'a>(tag: &TypeTag, mut bytes: &'a [u8]) -> Option<&'a [u8]> {
    let size = match tag {
        TypeTag::Bool | TypeTag::U8 => 1,
        TypeTag::U16 => 2,
        TypeTag::U32 => 4,
        TypeTag::U64 => 8,
        TypeTag::U128 => 16,
        TypeTag::U256 | TypeTag::Address => 32,
        TypeTag::Vector(element) => {
            // BCS writes lengths as protobuf writes integers.
            let length = prost::encoding::decode_varint(&mut bytes).ok()?;
            return (0..length).try_fold(bytes, |rest, _| skip(element, rest));
        }
        TypeTag::Struct(_) | TypeTag::Signer => return None,
    };
    bytes.get(size..)
}
