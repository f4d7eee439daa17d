//! The `$ref`s of a schema, as it was given and as it is rewritten.

use serde_json::Value;

pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let (document, pointer) = reference.split_once('#').unwrap_or((reference, ""));
    if !document.is_empty() && root["$id"] != document {
        return None;
    }
    if pointer == "/" {
        return Some(root);
    }
    // Generators write a name such as `Page<User>` with percent signs, or without.
    root.pointer(pointer).or_else(|| root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?))
}

/// The reference to one of a rewritten schema's definitions.
pub fn reference_to(index: usize) -> Value {
    format!("#/$defs/{index}").into()
}
