//! `StateService`: what an address owns, and what a table holds.

use prost::bytes::Bytes;
use sui_rpc::field::FieldMaskTree;
use sui_rpc::proto::sui::rpc::v2::dynamic_field::DynamicFieldKind;
use sui_rpc::proto::sui::rpc::v2::state_service_server::StateService;
use sui_rpc::proto::sui::rpc::v2::*;
use sui_sdk_types::{Address, StructTag};
use tonic::{Request, Response, Status};

use super::request::{invalid, mask, page_size, parse};
use super::{Reply, render};
use crate::ledger::Node;
use crate::runtime::Coin;
use crate::store::Listing;

type Page = (Vec<sui_sdk_types::Object>, Option<Bytes>);

impl Node {
    /// A page's token is the place of its first object.
    fn page(&self, listing: &Listing, size: Option<u32>, token: Option<Bytes>) -> Result<Page, Status> {
        if token.as_ref().is_some_and(|token| !token.starts_with(&listing.0)) {
            return Err(invalid("page_token", "it is from a request with other parameters"));
        }
        let size = page_size(size);
        let mut objects = self.chain().store.list(listing, token.as_deref(), size + 1)?;
        let next = if objects.len() > size as usize { objects.pop() } else { None };
        Ok((objects, next.and_then(|object| Listing::place(&object)).map(Bytes::from)))
    }

    fn balance(&self, owner: Address, coin_type: StructTag) -> Result<Balance, Status> {
        let listing = Listing::owned(owner, Some(&StructTag::coin(coin_type.clone().into())));
        let coins = self.chain().store.list(&listing, None, u32::MAX)?;
        let total = coins.iter().filter_map(Coin::of).fold(0u64, |total, coin| total.saturating_add(coin.value));
        let held = self.chain().address_balances.get(&owner).copied().filter(|_| coin_type == StructTag::sui());
        let mut balance = Balance::default().with_coin_type(coin_type).with_coin_balance(total);
        (balance.balance, balance.address_balance) = (Some(total.saturating_add(held.unwrap_or(0))), held);
        Ok(balance)
    }
}

fn field(parent: Address, object: sui_sdk_types::Object, mask: &FieldMaskTree) -> DynamicField {
    let value_type = object.as_struct().and_then(|data| data.object_type().type_params().get(1));
    let mut field = DynamicField::default();
    field.kind = mask.contains("kind").then_some(DynamicFieldKind::Field.into());
    field.parent = mask.contains("parent").then(|| parent.to_string());
    field.field_id = mask.contains("field_id").then(|| object.object_id().to_string());
    field.value_type = value_type.filter(|_| mask.contains("value_type")).map(String::from);
    field.field_object = mask.subtree("field_object").map(|mask| render::object(object, &mask));
    field
}

#[tonic::async_trait]
impl StateService for Node {
    async fn list_owned_objects(&self, request: Request<ListOwnedObjectsRequest>) -> Reply<ListOwnedObjectsResponse> {
        let request = request.into_inner();
        let mask = mask::<Object>(request.read_mask, "object_id,version,object_type")?;
        let type_ = request.object_type.map(|text| parse::<StructTag>("object_type", Some(&text))).transpose()?;
        let listing = Listing::owned(parse("owner", request.owner.as_deref())?, type_.as_ref());
        let (objects, next) = self.page(&listing, request.page_size, request.page_token)?;
        let mut response = ListOwnedObjectsResponse::default();
        response.objects = objects.into_iter().map(|object| render::object(object, &mask)).collect();
        response.next_page_token = next;
        Ok(Response::new(response))
    }

    async fn list_dynamic_fields(
        &self,
        request: Request<ListDynamicFieldsRequest>,
    ) -> Reply<ListDynamicFieldsResponse> {
        let request = request.into_inner();
        let mask = mask::<DynamicField>(request.read_mask, "parent,field_id")?;
        let parent = parse("parent", request.parent.as_deref())?;
        let (objects, next) = self.page(&Listing::fields(parent), request.page_size, request.page_token)?;
        let mut response = ListDynamicFieldsResponse::default();
        response.dynamic_fields = objects.into_iter().map(|object| field(parent, object, &mask)).collect();
        response.next_page_token = next;
        Ok(Response::new(response))
    }

    async fn get_balance(&self, request: Request<GetBalanceRequest>) -> Reply<GetBalanceResponse> {
        let request = request.into_inner();
        let balance =
            self.balance(parse("owner", request.owner.as_deref())?, parse("coin_type", request.coin_type.as_deref())?)?;
        Ok(Response::new(GetBalanceResponse::default().with_balance(balance)))
    }

    async fn list_balances(&self, request: Request<ListBalancesRequest>) -> Reply<ListBalancesResponse> {
        let balance = self.balance(parse("owner", request.get_ref().owner.as_deref())?, StructTag::sui())?;
        let mut response = ListBalancesResponse::default();
        response.balances.extend((balance.balance() > 0).then_some(balance));
        Ok(Response::new(response))
    }
}
