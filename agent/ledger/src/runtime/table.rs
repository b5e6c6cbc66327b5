//! `sui::table`. Each entry is a dynamic field: an object of its own, owned by the table.

use fulmar_chain::Table;
use sui_sdk_types::{Address, ExecutionError, Object, Owner};

use super::types::encode;
use super::{Abilities, Ctx, Fault, MoveType, Result, Type, ensure};
use crate::limits;

const E_FIELD_EXISTS: Fault = Fault::framework("dynamic_field", 0);
const E_NO_FIELD: Fault = Fault::framework("dynamic_field", 1);
const E_FIELD_TYPE: Fault = Fault::framework("dynamic_field", 2);
const E_NOT_EMPTY: Fault = Fault::framework("table", 0);

fn generic<K: MoveType, V: MoveType>(module: &'static str, name: &'static str, store: bool) -> Type {
    let abilities = Abilities { key: true, store, ..Abilities::default() };
    let parameters = vec![K::move_type().tag, V::move_type().tag];
    Type::named(Address::TWO, module, name, parameters, abilities)
}

impl<K: MoveType, V: MoveType> MoveType for Table<K, V> {
    fn move_type() -> Type {
        generic::<K, V>("table", "Table", true)
    }
}

fn field_id<K: MoveType, V>(table: &Table<K, V>, key: &K) -> Address {
    table.id.derive_dynamic_child_id(&K::move_type().tag, &encode(key))
}

impl Ctx<'_> {
    /// `table::new`.
    pub fn table<K, V>(&mut self) -> Table<K, V> {
        Table::new(self.new_id(), 0)
    }

    /// `table.destroy_empty()`.
    pub fn destroy_empty<K, V>(&mut self, table: Table<K, V>) -> Result<()> {
        ensure(table.size == 0, E_NOT_EMPTY)?;
        self.delete(table.id);
        Ok(())
    }

    /// `table.contains(key)`.
    pub fn contains<K: MoveType, V>(&mut self, table: &Table<K, V>, key: &K) -> Result<bool> {
        Ok(self.field(field_id(table, key))?.is_some())
    }

    /// A copy of `table[key]`, if there is one. To change it, [`put`](Self::put) it back.
    pub fn get<K: MoveType, V: MoveType>(&mut self, table: &Table<K, V>, key: &K) -> Result<Option<V>> {
        let Some(contents) = self.field(field_id(table, key))? else {
            return Ok(None);
        };
        let (_, _, value): (Address, K, V) = bcs::from_bytes(contents).or(Err(E_FIELD_TYPE))?;
        Ok(Some(value))
    }

    /// `table.add(key, value)`, which aborts if the key is there.
    pub fn add<K: MoveType, V: MoveType>(&mut self, table: &mut Table<K, V>, key: &K, value: V) -> Result<()> {
        ensure(!self.contains(table, key)?, E_FIELD_EXISTS)?;
        let id = field_id(table, key);
        // An entry that this transaction removed comes back as the same object.
        if !self.changes.deleted.remove(&id) {
            self.changes.created.insert(id);
        }
        self.write_field(table, key, &value);
        table.size += 1;
        Ok(())
    }

    /// What writing through `&mut table[key]` does. Aborts if the key is not there.
    pub fn put<K: MoveType, V: MoveType>(&mut self, table: &Table<K, V>, key: &K, value: V) -> Result<()> {
        ensure(self.contains(table, key)?, E_NO_FIELD)?;
        self.write_field(table, key, &value);
        Ok(())
    }

    /// `table.remove(key)`, if there is one.
    pub fn remove<K: MoveType, V: MoveType>(&mut self, table: &mut Table<K, V>, key: &K) -> Result<Option<V>> {
        let value = self.get(table, key)?;
        if value.is_some() {
            let id = field_id(table, key);
            self.changes.written.remove(&id);
            self.delete(id);
            table.size = table.size.checked_sub(1).ok_or(Fault::ARITHMETIC)?;
        }
        Ok(value)
    }

    fn write_field<K: MoveType, V: MoveType>(&mut self, table: &Table<K, V>, key: &K, value: &V) {
        let contents = [encode(&field_id(table, key)), encode(key), encode(value)].concat();
        let type_ = generic::<K, V>("dynamic_field", "Field", false);
        self.write(type_, contents, Owner::Object(table.id));
    }

    fn field(&mut self, id: Address) -> Result<Option<&[u8]>> {
        let changes = &mut self.changes;
        // As in Sui, looking for a field that is not there counts as a load.
        if !changes.fields.contains_key(&id) {
            ensure(
                changes.fields.len() < limits::FIELD_LOADS,
                ExecutionError::MovePrimitiveRuntimeError { location: None },
            )?;
            changes.fields.insert(id, self.objects.load(id)?);
        }
        if changes.deleted.contains(&id) {
            return Ok(None);
        }
        let stored = changes.fields[&id].as_ref().and_then(Object::as_struct);
        Ok(match changes.written.get(&id) {
            Some(written) => Some(&written.contents),
            None => stored.map(|field| field.contents()),
        })
    }
}
