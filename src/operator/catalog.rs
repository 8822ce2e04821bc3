//! Every operation of the API. The server's routes and the description are both made from this list.

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::fields::Fields;
use super::{
    Answer, Cause, Failure, Operation, Route, Site, change, hardware, install, install_now, iso, list, power, progress,
    rollout, show,
};

pub fn all() -> Vec<Entry> {
    vec![
        Entry::of::<list::List>(),
        Entry::of::<show::ShowOne>(),
        Entry::of::<show::Show>(),
        Entry::of::<progress::ShowProgress>(),
        Entry::of::<install::PlanInstall>(),
        Entry::of::<install::Install>(),
        Entry::of::<install_now::InstallNow>(),
        Entry::of::<iso::MakeIso>(),
        Entry::of::<power::ShowPower>(),
        Entry::of::<power::ChangePower>(),
        Entry::of::<change::Cancel>(),
        Entry::of::<change::Adopt>(),
        Entry::of::<change::Forget>(),
        Entry::of::<hardware::Inspect>(),
        Entry::of::<hardware::Export>(),
        Entry::of::<rollout::ShowRollout>(),
        Entry::of::<rollout::PlanRollout>(),
        Entry::of::<rollout::StartRollout>(),
        Entry::of::<rollout::PauseRollout>(),
        Entry::of::<rollout::ResumeRollout>(),
        Entry::of::<rollout::CancelRollout>(),
    ]
}

/// An entry is an operation that takes and gives JSON.
pub struct Entry {
    pub route: Route,
    pub fields: Fields,
    pub(super) request: fn() -> Schema,
    pub(super) reply: fn() -> Schema,
    pub run: fn(Value, &mut Site) -> Result<String, Failure>,
}

/// This is a type's JSON Schema, with those that it refers to.
pub(super) struct Schema {
    pub name: String,
    pub own: Value,
    pub others: Map<String, Value>,
}

impl Entry {
    fn of<O: Operation>() -> Self {
        Self {
            route: O::ROUTE,
            fields: Fields::of(&Schema::of::<O>()),
            request: Schema::of::<O>,
            reply: Schema::of::<O::Reply>,
            run: run::<O>,
        }
    }
}

impl Schema {
    pub fn of<T: ToSchema>() -> Self {
        let mut others = Vec::new();
        T::schemas(&mut others);
        let others = others.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
        Self { name: T::name().into(), own: json!(T::schema()), others }
    }
}

fn run<O: Operation>(request: Value, site: &mut Site) -> Result<String, Failure> {
    let request: O = serde_json::from_value(request).map_err(Failure::of_request)?;
    let reply = request.run(site)?;
    let answer = Answer { reply, warnings: site.take_warnings() };
    serde_json::to_string(&answer).map_err(|error| Cause::InternalError.because(error.to_string()))
}
