//! A digest of a receipt's own contents. It shows an edit, but anyone can compute a new seal.

use serde_json::Value;
use tercet::Digest;

/// The digest of all but the `seal` field, whatever the order of keys, the spacing or the
/// spelling of numbers, so a receipt survives a pass through other JSON tools.
pub fn of(mut receipt: Value) -> Digest {
    if let Some(fields) = receipt.as_object_mut() {
        fields.remove("seal");
    }
    let mut bytes = Vec::new();
    encode(&receipt, &mut bytes);
    Digest::of(&bytes)
}

fn encode(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => head(b'n', 0, bytes),
        Value::Bool(flag) => head(b'b', u64::from(*flag), bytes),
        Value::Number(number) => head(b'f', number.as_f64().map_or(0, f64::to_bits), bytes),
        Value::String(text) => string(text, bytes),
        Value::Array(items) => {
            head(b'a', items.len() as u64, bytes);
            items.iter().for_each(|item| encode(item, bytes));
        }
        Value::Object(fields) => {
            head(b'o', fields.len() as u64, bytes);
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| key);
            for (key, value) in fields {
                string(key, bytes);
                encode(value, bytes);
            }
        }
    }
}

fn string(text: &str, bytes: &mut Vec<u8>) {
    head(b's', text.len() as u64, bytes);
    bytes.extend(text.as_bytes());
}

fn head(tag: u8, word: u64, bytes: &mut Vec<u8>) {
    bytes.push(tag);
    bytes.extend(word.to_le_bytes());
}
