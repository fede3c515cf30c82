//! JSON Schema from field declarations, in the small subset that every provider accepts.

use super::field::{Field, Kind, Shape};
use serde_json::{Map, Value, json};

/// With bounds and default, for the catalog.
pub fn full(field: &Field) -> Value {
    let mut schema = of_kind(&field.kind, true);
    schema["description"] = field.about.into();
    schema
}

/// Without bounds, which cost tokens in every request; an error states them when they matter.
pub fn brief(field: &Field) -> Value {
    let mut schema = of_kind(&field.kind, false);
    if !field.about.is_empty() {
        schema["description"] = field.about.into();
    }
    schema
}

pub fn object(shape: Shape, property: fn(&Field) -> Value) -> Value {
    let properties: Map<_, _> = shape.fields().map(|field| (field.name.into(), property(field))).collect();
    let required: Vec<_> = shape.required.iter().map(|field| field.name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn of_kind(kind: &Kind, bounded: bool) -> Value {
    let (mut schema, bounds) = match *kind {
        Kind::Line { max } | Kind::Text { max } => {
            (json!({"type": "string"}), json!({"minLength": 1, "maxLength": max}))
        }
        Kind::Verbatim { max } => (json!({"type": "string"}), json!({"maxLength": max})),
        Kind::Int { min, max: u32::MAX, .. } => (json!({"type": "integer"}), json!({"minimum": min})),
        Kind::Int { min, max, .. } => (json!({"type": "integer"}), json!({"minimum": min, "maximum": max})),
        Kind::Json => (json!({"type": "object"}), Value::Null),
        Kind::Flag => (json!({"type": "boolean"}), Value::Null),
        Kind::Choice { values, .. } => (json!({"type": "string", "enum": values}), Value::Null),
        Kind::List { item, min, max } => {
            (json!({"type": "array", "items": of_kind(item, bounded)}), json!({"minItems": min, "maxItems": max}))
        }
        Kind::Object(required) => {
            (object(Shape { required, optional: &[] }, if bounded { full } else { brief }), Value::Null)
        }
    };
    if bounded {
        for (name, bound) in bounds.as_object().into_iter().flatten() {
            schema[name] = bound.clone();
        }
        if let Some(default) = kind.default() {
            schema["default"] = default;
        }
    }
    schema
}
