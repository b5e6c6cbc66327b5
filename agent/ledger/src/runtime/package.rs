//! A model's functions, by package, module and name.

use std::collections::BTreeMap;

use sui_sdk_types::{Address, TypeTag};

use super::{Ctx, Function, Model, Result};

/// The model of a Move module.
pub struct Module {
    pub(crate) name: &'static str,
    pub(crate) init: Option<fn(&mut Ctx<'_>) -> Result<()>>,
    pub(crate) functions: BTreeMap<&'static str, Function>,
}

impl Module {
    /// A module with no functions yet.
    pub fn new(name: &'static str) -> Self {
        Self { name, init: None, functions: BTreeMap::new() }
    }

    /// Sets what runs once, when the package is published. Its sender is the ledger's admin.
    pub fn init(mut self, init: fn(&mut Ctx<'_>) -> Result<()>) -> Self {
        self.init = Some(init);
        self
    }

    /// Adds a public function.
    pub fn function<S>(mut self, name: &'static str, function: impl Model<S>) -> Self {
        self.functions.insert(name, function.into_function());
        self
    }

    /// Makes the functions added so far generic, with a model for this type argument alone.
    pub fn instantiated(mut self, type_argument: TypeTag) -> Self {
        self.functions.values_mut().for_each(|function| function.type_arguments.push(type_argument.clone()));
        self
    }
}

/// The model of a Move package.
pub struct Package {
    pub(crate) id: Address,
    pub(crate) modules: Vec<Module>,
}

impl Package {
    /// A package whose modules are initialised in the order given.
    pub fn new(id: Address, modules: Vec<Module>) -> Self {
        Self { id, modules }
    }

    /// The package's address.
    pub fn id(&self) -> Address {
        self.id
    }

    /// Looks up a public function.
    pub fn function(&self, module: &str, name: &str) -> Option<&Function> {
        let module = self.modules.iter().find(|m| m.name == module)?;
        module.functions.get(name)
    }
}
