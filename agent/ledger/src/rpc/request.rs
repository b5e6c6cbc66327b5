//! Reads the fields of a request, and refuses bad ones as a node does.

use std::fmt::Display;
use std::str::FromStr;

use prost::Message;
use prost_types::{Any, FieldMask};
use sui_rpc::field::{FieldMaskTree, FieldMaskUtil, MessageFields};
use sui_rpc::proto::google::rpc::{self, BadRequest, bad_request::FieldViolation};
use sui_rpc::proto::sui::rpc::v2::ErrorReason;
use tonic::{Code, Status};

/// Items in a batch.
const BATCH: usize = 1000;

/// `INVALID_ARGUMENT`, with the field named in the details.
fn violation(field: &str, reason: ErrorReason, description: String) -> Status {
    let message = format!("{field}: {description}");
    let violation = FieldViolation { description, reason: reason.as_str_name().into(), ..FieldViolation::new(field) };
    let value = BadRequest { field_violations: vec![violation] }.encode_to_vec();
    let details = vec![Any { type_url: "type.googleapis.com/google.rpc.BadRequest".into(), value }];
    let status = rpc::Status { code: Code::InvalidArgument.into(), message, details };
    Status::with_details(Code::InvalidArgument, &status.message, status.encode_to_vec().into())
}

pub(super) fn invalid(field: &str, why: impl Display) -> Status {
    // The reason may quote the request, and travels in a header.
    violation(field, ErrorReason::FieldInvalid, why.to_string().chars().take(300).collect())
}

pub(super) fn missing(field: &str) -> Status {
    violation(field, ErrorReason::FieldMissing, "missing".into())
}

/// A required field that is given as text.
pub(super) fn parse<T: FromStr<Err: Display>>(field: &str, text: Option<&str>) -> Result<T, Status> {
    let text = text.ok_or_else(|| missing(field))?;
    // Types nest, and their parser recurses.
    if text.len() > 1024 || text.matches('<').count() > 16 {
        return Err(invalid(field, "longer than 1024 bytes, or nested more than 16 deep"));
    }
    text.parse().map_err(|error| invalid(field, error))
}

/// The fields of an `M` that a request asks for.
pub(super) fn mask<M: MessageFields>(given: Option<FieldMask>, default: &str) -> Result<FieldMaskTree, Status> {
    let mask = given.unwrap_or_else(|| <FieldMask as FieldMaskUtil>::from_str(default));
    if let Some(path) = mask.paths.iter().find(|path| path.len() > 256) {
        return Err(invalid("read_mask", format_args!("path is longer than 256 bytes: {path}")));
    }
    mask.validate::<M>().map_err(|path| invalid("read_mask", format_args!("invalid read_mask path: {path}")))?;
    Ok(mask.into())
}

pub(super) fn batch<T>(field: &str, items: Vec<T>) -> Result<Vec<T>, Status> {
    if items.len() > BATCH { Err(invalid(field, format_args!("a batch has at most {BATCH} items"))) } else { Ok(items) }
}

/// A failure as one item of a batch.
pub(super) fn item_error(status: &Status) -> rpc::Status {
    rpc::Status { code: status.code().into(), message: status.message().into(), details: Vec::new() }
}

pub(super) fn page_size(asked: Option<u32>) -> u32 {
    asked.filter(|&size| size > 0).unwrap_or(50).min(1000)
}
