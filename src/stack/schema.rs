//! The stack file's JSON Schema, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::built_in::BuiltIns;
use super::model::StackFile;

pub const FILE_NAME: &str = "lakehouse.schema.json";

/// YAML needs no quotes around `8` or `true` where a text is wanted.
fn allow_unquoted(schema: &mut Schema) {
    let is_text = schema.get("type").is_some_and(|kind| *kind == "string" || *kind == json!(["string", "null"]));
    if is_text && schema.get("enum").or(schema.get("const")).is_none() {
        schema.insert("type".to_owned(), json!(["string", "number", "boolean"]));
    }
}

pub fn text() -> String {
    let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(allow_unquoted)).into_generator();
    let mut schema = generator.into_root_schema_for::<StackFile>().to_value();
    let every_setting =
        schema["definitions"].as_object_mut().and_then(|all| all.remove("Settings")).unwrap_or_default();
    let components = BuiltIns::load().components.into_iter().map(|(name, component)| {
        let own: Value =
            component.settings.iter().map(|key| (key.clone(), every_setting["properties"][key].clone())).collect();
        (name, json!({ "type": ["object", "null"], "properties": own, "additionalProperties": false }))
    });
    schema["properties"]["components"] =
        json!({ "type": "object", "properties": components.collect::<Value>(), "additionalProperties": false });
    format!("{schema:#}\n")
}
