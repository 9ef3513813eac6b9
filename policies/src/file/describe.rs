//! A policy as JSON, its digest, and the JSON Schema of policy files.
//!
//! Receipts record the digest, so a released policy must keep its own. A new key must therefore be
//! absent from the JSON while it has its default: list it in `LATER_KEYS`.

use super::keys::{self, Key};
use crate::{Policy, Rules};
use alloc::string::{String, ToString};
use serde_json::{Map, Value as Json, json};
use tercet_voter::Digest;

type Object = Map<String, Json>;

/// The keys that the first release did not have.
const LATER_KEYS: [(&str, &str); 5] = [
    ("schedule", "priority"),
    ("queue", "overlap"),
    ("heartbeat", "result_within"),
    ("heartbeat", "systemd"),
    ("journal", "size"),
];

/// One object for each table, holding what `entry` gives for each of its keys.
fn by_table<T>(keys: &[Key<T>], entry: impl Fn(&Key<T>) -> Json) -> Object {
    let mut tables = Object::new();
    for (key, value) in keys.iter().map(|key| (key, entry(key))).filter(|(_, v)| !v.is_null()) {
        if let Json::Object(table) = tables.entry(key.name.0).or_insert_with(|| json!({})) {
            table.insert(key.name.1.into(), value);
        }
    }
    tables
}

/// A key's value, or null for one of the `LATER_KEYS` that has its default.
fn shown<T: Default>(key: &Key<T>, owner: &T) -> Json {
    let value = (key.show)(owner);
    let is_left_out = LATER_KEYS.contains(&key.name) && value == (key.show)(&T::default());
    if is_left_out { Json::Null } else { value }
}

/// The schema of an object that has these properties and no others.
fn closed(properties: Json) -> Json {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn table_schemas<T: Default>(keys: &[Key<T>]) -> Object {
    let describe = |key: &Key<T>| {
        let mut schema = key.schema.as_object().cloned().unwrap_or_default();
        schema.insert("description".into(), json!(key.help));
        // No value that can be written does what leaving `spare` out does.
        if key.name != ("workers", "spare") {
            schema.insert("default".into(), (key.show)(&T::default()));
        }
        schema.retain(|_, value| !value.is_null());
        Json::Object(schema)
    };
    by_table(keys, describe).into_iter().map(|(name, keys)| (name, closed(keys))).collect()
}

impl Policy {
    /// Every value in force, under the keys of a policy file.
    pub fn to_json(&self) -> Json {
        let of_rules = keys::of_rules();
        let show = |rules: &Rules| {
            let mut rules = rules.clone();
            rules.redundancy.quorum = Some(rules.redundancy.quorum());
            by_table(&of_rules, |key| shown(key, &rules))
        };
        let kernels = self.kernels.iter().map(|(name, rules)| (name.clone(), show(rules)));
        let mut tables = show(&self.rules);
        tables.extend(by_table(&keys::of_runtime(), |key| shown(key, self)));
        tables.insert("kernels".into(), kernels.collect());
        // A policy that uses no broker keeps the digest that it had before `[nats]` existed.
        if self.nats == crate::Nats::default() {
            tables.remove("nats");
        }
        let mut json = Json::Object(tables);
        json.sort_all_objects();
        json
    }

    /// The digest of [`to_json`](Self::to_json), which comments, order and units do not change.
    pub fn digest(&self) -> Digest {
        Digest::of(self.to_json().to_string().as_bytes())
    }

    /// The JSON Schema of policy files, for editors.
    pub fn schema() -> Json {
        let rules = table_schemas(&keys::of_rules());
        let mut tables = table_schemas(&keys::of_runtime());
        tables.extend(rules.clone());
        let kernels = json!({
            "description": "Overrides for single kernels, by name, key by key.",
            "type": "object",
            "additionalProperties": closed(rules.into()),
        });
        tables.insert("kernels".into(), kernels);
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "Tercet policy",
            "description": "Every key has a default, so an empty file is a valid policy.",
            "type": "object",
            "properties": tables,
            "additionalProperties": false,
        })
    }
}
