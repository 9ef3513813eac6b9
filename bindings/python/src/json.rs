//! Reports reach Python as JSON text, which the package parses.

pub fn json(value: impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}
