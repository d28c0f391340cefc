//! An OpenAPI 3.1 document, built up as routes are added.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::Problem;

/// Collects operations, and the schemas of the Rust types that they name.
pub struct OpenApi {
    title: String,
    paths: Map<String, Value>,
    schemas: SchemaGenerator,
}

impl OpenApi {
    pub fn new(title: impl Into<String>) -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { title: title.into(), paths: Map::new(), schemas: settings.into_generator() }
    }

    /// A reference to the type's schema.
    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    /// A request body or a response that is a `T` as JSON.
    pub fn json<T: JsonSchema>(&mut self, description: &str) -> Value {
        json!({ "description": description, "content": { "application/json": { "schema": self.schema::<T>() } } })
    }

    /// A text parameter in `path`, `query` or `header`.
    pub fn parameter(name: &str, place: &str, description: &str) -> Value {
        json!({ "name": name, "in": place, "required": place == "path", "description": description, "schema": { "type": "string" } })
    }

    /// Adds an operation object, and to its responses the problem that any request can meet.
    pub fn operation(&mut self, method: &str, path: &str, mut operation: Value) {
        let problem = json!({ "application/problem+json": { "schema": self.schema::<Problem>() } });
        operation["responses"]["default"] = json!({ "description": "An RFC 9457 problem", "content": problem });
        self.paths.entry(path).or_insert_with(|| json!({}))[method] = operation;
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": self.title, "version": "1" },
            "security": [{ "bearer": [] }],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            },
        })
    }
}
