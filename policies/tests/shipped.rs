//! The presets, the manual and the schema agree with the parser.
#![cfg(test)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use tercet_policies::{ErrorKind, Policy, PolicyFile, Recovery};

fn repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Each key's schema, by its dotted name.
fn keys() -> BTreeMap<String, Value> {
    let mut keys = BTreeMap::new();
    for (table, schema) in Policy::schema()["properties"].as_object().unwrap() {
        for (key, schema) in schema["properties"].as_object().into_iter().flatten() {
            keys.insert(format!("{table}.{key}"), schema.clone());
        }
    }
    keys
}

#[test]
fn the_presets_load_with_no_warning_and_leave_open_what_the_manual_says() {
    let manual = std::fs::read_to_string(repository("docs/reference/policy.md")).unwrap();
    for (name, open) in [("control-loop", ""), ("batch", "A3, A4, A5"), ("single-gpu", "A3")] {
        let path = format!("policies/presets/{name}.toml");
        let file = PolicyFile::load(repository(&path), None).unwrap();
        assert_eq!(file.warnings, [], "{name}");
        let ids: Vec<_> = file.policy.open_assumptions(None).iter().map(|it| it.id).collect();
        let row = manual.lines().find(|line| line.contains(&path)).unwrap();
        assert_eq!([&ids.join(", "), row.split('|').nth(3).unwrap().trim()], [open; 2], "{name}");
    }
}

#[test]
fn open_assumptions_have_the_ids_and_keys_of_the_safety_manuals_table() {
    let manual = std::fs::read_to_string(repository("docs/reference/safety-manual.md")).unwrap();
    let rows = manual.lines().skip_while(|line| !line.starts_with("| A1 |"));
    let mut documented = Vec::new();
    for row in rows.take_while(|row| !row.is_empty()) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        documented.extend(cells[3].split('`').skip(1).step_by(2).map(|key| (cells[1], key)));
    }
    let open = Policy::from_toml("redundancy.replicas = 1").unwrap().open_assumptions(None);
    assert_eq!(open.iter().map(|it| (it.id, &*it.key)).collect::<Vec<_>>(), documented);
    assert!(open.iter().all(|it| keys().contains_key(&it.key)));
}

#[test]
fn the_manual_gives_every_key_with_its_real_default() {
    let manual = std::fs::read_to_string(repository("docs/reference/policy.md")).unwrap();
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(PolicyFile::parse(example, None).unwrap().warnings, []);

    let mut documented = BTreeMap::new();
    for section in manual.split("\n### `[").skip(1) {
        let table = section.split(']').next().unwrap();
        let rows = section.lines().skip_while(|line| !line.starts_with("| Key |")).skip(2);
        for row in rows.take_while(|row| !row.is_empty()) {
            let cells: Vec<_> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
            // A default that is given in words is no JSON, and has none in the schema.
            let default = serde_json::from_str(cells[2]).unwrap_or(Value::Null);
            documented.insert(format!("{table}.{}", cells[1]), default);
        }
    }
    let mut real = keys();
    real.values_mut().for_each(|schema| *schema = schema["default"].take());
    for kind in ErrorKind::ALL.iter().filter(|&&kind| !Recovery::is_recoverable(kind)) {
        real.remove(&format!("recovery.{kind}"));
    }
    assert_eq!(documented, real);
}

#[test]
fn the_schemas_defaults_are_read_back_as_the_default_policy() {
    let lines = keys().into_iter().filter_map(|(key, schema)| {
        assert!(schema["description"].is_string(), "{key}");
        Some(format!("{key} = {}\n", schema.get("default")?))
    });
    assert_eq!(Policy::from_toml(&lines.collect::<String>()), Ok(Policy::default()));
}

/// Real keys with values of the right type, many of them extreme.
fn line() -> impl Strategy<Value = String> {
    let times = ["'0s'", "'1ns'", "'1s'", "'2s'", "'8759h'", "'5000000000000000h'"];
    let lists = ["[]", "['retry']", "['retry', 'retry', 'wait']", "['fail', 'retry']"];
    let counts = ["0", "1", "2", "3", "5", "15", "4294967295"];
    let keys: Vec<_> = keys().into_iter().collect();
    (prop::sample::select(keys), any::<bool>(), any::<prop::sample::Index>()).prop_map(
        move |((key, schema), for_kernel, pick)| {
            let value = match schema["type"].as_str() {
                Some("integer") => pick.get(&counts),
                Some("array") => pick.get(&lists),
                _ => pick.get(&times),
            };
            format!("{}{key} = {value}\n", if for_kernel { "kernels.k." } else { "" })
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_gives_a_valid_policy_or_problems_that_point_into_it(
        lines in prop::collection::vec(line(), 1..5),
    ) {
        let text = lines.concat();
        match Policy::from_toml(&text) {
            Ok(policy) => prop_assert_eq!(policy.validate(), Ok(())),
            Err(error) => for problem in &error.problems {
                let marked = problem.place.clone().and_then(|place| text.get(place.span));
                prop_assert!(marked.is_some_and(|marked| !marked.is_empty()), "{}", error);
            },
        }
    }
}
