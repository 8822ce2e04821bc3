//! The API's description in OpenAPI 3.1.

use serde_json::{Map, Value, json};

use super::catalog::{Entry, Schema};
use super::fields::Field;
use super::{BACKUP, BACKUP_MEDIA_TYPE, Problem, RECORDS_HEADER, Route};

pub const PATH: &str = "/api/v1/openapi.json";

const INTRODUCTION: &str = "Lists a fleet's machines and changes their records. The role `view` may use each GET, and \
    `operate` each POST too. A success may also have `warnings`, a list of sentences.";

/// These are the named schemas that the description refers to.
#[derive(Default)]
struct Components(Map<String, Value>);

pub fn describe(entries: &[Entry]) -> Value {
    let mut components = Components::default();
    let problem = components.refer_to(Schema::of::<Problem>());
    let mut paths = json!({});
    let mut add = |route: &Route, mut operation: Value| {
        operation["summary"] = route.summary.into();
        operation["responses"]["default"] = json!({
            "description": "The request has failed, and `reason` says why.",
            "content": {"application/problem+json": {"schema": problem}},
        });
        paths[route.path][if route.is_change() { "post" } else { "get" }] = operation;
    };
    for entry in entries {
        add(&entry.route, operation(entry, &mut components));
    }
    add(&BACKUP, backup());
    let token = json!({"type": "http", "scheme": "bearer", "description": "A token from `operator add`."});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "machine-config-server", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION},
        "security": [{"operatorToken": []}],
        "paths": paths,
        "components": {"schemas": components.0, "securitySchemes": {"operatorToken": token}},
    })
}

fn operation(entry: &Entry, components: &mut Components) -> Value {
    let request = (entry.request)();
    let reply = components.refer_to((entry.reply)());
    let mut operation = json!({
        "operationId": request.name,
        "responses": {"200": {"description": "It is done.", "content": {"application/json": {"schema": reply}}}},
    });
    if let Some(description) = request.own.get("description") {
        operation["description"] = description.clone();
    }
    if entry.route.is_change() {
        operation["requestBody"] = json!({"content": {"application/json": {"schema": components.refer_to(request)}}});
    } else {
        components.0.extend(request.others);
        operation["parameters"] = entry.fields.0.iter().map(|field| parameter(field, &entry.route)).collect();
    }
    operation
}

fn parameter(field: &Field, route: &Route) -> Value {
    let place = if route.path.contains(&format!("{{{}}}", field.name)) { "path" } else { "query" };
    json!({
        "name": field.name,
        "in": place,
        "required": field.is_required,
        "description": field.schema["description"].as_str().unwrap_or_default(),
        "schema": field.schema,
    })
}

fn backup() -> Value {
    let records = json!({"description": "The number of records.", "schema": {"type": "integer"}});
    let copy = json!({
        "description": "An SQLite database.",
        "headers": {RECORDS_HEADER: records},
        "content": {BACKUP_MEDIA_TYPE: {}},
    });
    json!({"operationId": "BackUp", "responses": {"200": copy}})
}

impl Components {
    fn refer_to(&mut self, schema: Schema) -> Value {
        let reference = json!({"$ref": format!("#/components/schemas/{}", schema.name)});
        self.0.extend(schema.others);
        self.0.insert(schema.name, schema.own);
        reference
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::catalog;

    #[test]
    fn no_two_types_share_a_name() {
        let mut known = Map::new();
        for schema in catalog::all().iter().flat_map(|entry| [(entry.request)(), (entry.reply)()]) {
            for (name, definition) in schema.others.into_iter().chain([(schema.name, schema.own)]) {
                assert_eq!(*known.entry(&name).or_insert(definition.clone()), definition, "{name}");
            }
        }
    }

    #[test]
    fn the_manual_has_every_route() {
        let manual = include_str!("../../docs/api.md");
        for route in catalog::all().iter().map(|entry| entry.route).chain([BACKUP]) {
            let method = if route.is_change() { "POST" } else { "GET" };
            assert!(manual.contains(&format!("`{method} {}`", route.path)), "{method} {}", route.path);
        }
    }
}
