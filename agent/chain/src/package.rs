//! What the views of Fulmar's Move packages have in common: names of structs, and abort codes.

/// A struct of a package.
pub trait Named {
    /// The module that declares it.
    const MODULE: &'static str;
    /// Its name there.
    const NAME: &'static str;
}

/// Says which module declares each struct.
macro_rules! named {
    ($($module:literal: $($name:ident),+;)+) => {$($(
        impl $crate::Named for $name {
            const MODULE: &'static str = $module;
            const NAME: &'static str = stringify!($name);
        }

        impl $crate::MoveType for $name {
            fn type_tag(package: $crate::Address) -> $crate::TypeTag {
                $crate::struct_tag(package, $module, stringify!($name)).into()
            }
        }
    )+)+};
}
pub(crate) use named;

/// Makes an enum for each module's codes, and `Code` over them all. A test holds them to the package's source.
macro_rules! codes {
    ($package:literal: $($outer:ident($inner:ident) = $module:literal { $($name:ident = $code:literal: $text:literal,)+ })+) => {
        $(
            #[doc = concat!("The abort codes of module `", $module, "`.")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub enum $inner {
                $(#[doc = $text] $name = $code,)+
            }

            impl From<$inner> for Code {
                fn from(code: $inner) -> Self {
                    Self::$outer(code)
                }
            }
        )+

        /// Why the package refused a transaction. It prints as a sentence followed by the constant's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code {
            $(#[doc = concat!("In module `", $module, "`.")] $outer($inner),)+
        }

        impl Code {
            /// Every code of every module.
            pub const ALL: &[Self] = &[$($(Self::$outer($inner::$name),)+)+];

            /// The code behind an abort that is known to come from this package. See also
            /// [`Deployment::code`](super::Deployment::code).
            pub fn of(abort: &$crate::Abort) -> Option<Self> {
                Self::ALL.iter().copied().find(|code| code.module() == abort.module && code.number() == abort.code)
            }

            /// The module that aborts with it.
            pub const fn module(self) -> &'static str {
                match self {
                    $(Self::$outer(_) => $module,)+
                }
            }

            /// Its number within that module.
            pub const fn number(self) -> u64 {
                match self {
                    $(Self::$outer(code) => code as u64,)+
                }
            }

            /// The name of its constant, like `ENoListing`.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$outer($inner::$name) => concat!("E", stringify!($name)),)+)+
                }
            }

            /// What it means.
            pub const fn message(self) -> &'static str {
                match self {
                    $($(Self::$outer($inner::$name) => $text,)+)+
                }
            }
        }

        impl std::fmt::Display for Code {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{} ({}::{})", self.message(), self.module(), self.name())
            }
        }

        impl std::error::Error for Code {}

        #[test]
        fn the_codes_are_those_of_the_move_source() {
            let known = Code::ALL.iter().map(|code| format!("{}::{} = {};", code.module(), code.name(), code.number()));
            assert_eq!($crate::package::declared_codes($package), known.collect());
        }
    };
}
pub(crate) use codes;

/// Each abort code in a package's source, as `module::EName = number;`.
#[cfg(test)]
pub(crate) fn declared_codes(package: &str) -> std::collections::BTreeSet<String> {
    let mut declared = std::collections::BTreeSet::new();
    for file in std::fs::read_dir(format!("{}/../../contracts/{package}/sources", env!("CARGO_MANIFEST_DIR"))).unwrap()
    {
        let path = file.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let source = std::fs::read_to_string(&path).unwrap();
        let constants = source.lines().filter_map(|line| line.strip_prefix("const ")?.split_once(": u64 = "));
        let errors = constants.filter(|(name, _)| name.starts_with('E') && name.contains(char::is_lowercase));
        declared.extend(errors.map(|(name, number)| format!("{module}::{name} = {number}")));
    }
    declared
}

/// An ISD-AS is a `u64` on the chain, and keeps its usual notation in JSON.
pub(crate) mod isd_as {
    use fulmar_wire::IsdAs;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(isd_as: &IsdAs, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { isd_as.serialize(serializer) } else { isd_as.0.serialize(serializer) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IsdAs, D::Error> {
        if deserializer.is_human_readable() {
            IsdAs::deserialize(deserializer)
        } else {
            u64::deserialize(deserializer).map(IsdAs)
        }
    }
}
