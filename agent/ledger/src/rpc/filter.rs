//! Which events a request asks for.

use sui_rpc::proto::sui::rpc::v2::event_literal::Predicate;
use sui_rpc::proto::sui::rpc::v2::{EventFilter, EventLiteral};
use sui_sdk_types::{Address, Event, Identifier, StructTag};
use tonic::Status;

use super::request::{invalid, missing, parse};

const LITERALS: usize = 64;

enum Test {
    Sender(Address),
    CalledIn(Address, Option<Identifier>),
    DefinedIn(Address, Option<Identifier>),
    Type(StructTag),
}

impl Test {
    fn new(literal: &EventLiteral) -> Result<Self, Status> {
        Ok(match literal.predicate.as_ref().ok_or_else(|| missing("filter.predicate"))? {
            Predicate::Sender(sender) => Self::Sender(parse("filter.sender", sender.address.as_deref())?),
            Predicate::EmitModule(filter) => {
                let (package, module) = path("filter.emit_module", filter.module())?;
                Self::CalledIn(package, module)
            }
            Predicate::EventType(filter) if filter.event_type().matches("::").count() > 1 => {
                Self::Type(parse("filter.event_type", filter.event_type.as_deref())?)
            }
            Predicate::EventType(filter) => {
                let (package, module) = path("filter.event_type", filter.event_type())?;
                Self::DefinedIn(package, module)
            }
            _ => return Err(Status::unimplemented("the local ledger has no authenticated event streams")),
        })
    }

    fn passes(&self, event: &Event) -> bool {
        let type_ = &event.type_;
        match self {
            Self::Sender(sender) => event.sender == *sender,
            Self::CalledIn(package, module) => {
                event.package_id == *package && module.iter().all(|m| *m == event.module)
            }
            Self::DefinedIn(package, module) => {
                type_.address() == package && module.iter().all(|m| m == type_.module())
            }
            Self::Type(tag) if tag.type_params().is_empty() => {
                (tag.address(), tag.module(), tag.name()) == (type_.address(), type_.module(), type_.name())
            }
            Self::Type(tag) => tag == type_,
        }
    }
}

/// `0xpackage` or `0xpackage::module`.
fn path(field: &str, text: &str) -> Result<(Address, Option<Identifier>), Status> {
    Ok(match text.split_once("::") {
        Some((package, module)) => (parse(field, Some(package))?, Some(parse(field, Some(module))?)),
        None => (parse(field, Some(text))?, None),
    })
}

/// Passes an event if, in any term, each test gives the answer beside it.
pub(super) struct Filter(Vec<Vec<(Test, bool)>>);

impl Filter {
    pub fn new(filter: Option<EventFilter>) -> Result<Self, Status> {
        let Some(EventFilter { terms, .. }) = filter else { return Ok(Self(vec![Vec::new()])) };
        if terms.is_empty() || terms.iter().any(|term| term.literals.is_empty()) {
            return Err(invalid("filter", "a filter needs a term, and a term needs a literal"));
        }
        if terms.iter().map(|term| term.literals.len()).sum::<usize>() > LITERALS {
            return Err(invalid("filter", format_args!("a filter has at most {LITERALS} literals")));
        }
        let literal = |literal: &EventLiteral| Ok((Test::new(literal)?, !literal.negated));
        terms.iter().map(|term| term.literals.iter().map(literal).collect()).collect::<Result<_, _>>().map(Self)
    }

    pub fn passes(&self, event: &Event) -> bool {
        self.0.iter().any(|term| term.iter().all(|(test, wanted)| test.passes(event) == *wanted))
    }
}
