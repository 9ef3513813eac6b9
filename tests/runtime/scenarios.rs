//! The scenarios that the C and Python interfaces pass too.

use crate::support::*;
use tercet::{ErrorKind, Guarantee, Language, Source};

struct Scenario(&'static str);

impl Scenario {
    fn all() -> impl Iterator<Item = Self> {
        include_str!("../scenarios.txt").split("\nscenario ").skip(1).map(Self)
    }

    fn values(&self, key: &'static str) -> impl Iterator<Item = &'static str> {
        self.0.lines().skip(1).filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    fn value(&self, key: &'static str) -> Option<&'static str> {
        self.values(key).next()
    }

    fn source(&self) -> Source {
        let forms = Language::ALL.iter().filter_map(|&it| Some((it, self.value(it.name())?)));
        let mut forms: Vec<_> = forms.collect();
        forms.extend(forms.is_empty().then_some((Language::Portable, ";")));
        let add = |source: Source, (language, rest)| source.text(language, text("subject", rest));
        forms.into_iter().fold(Source::named("subject"), add)
    }

    fn play(&self) {
        let policy = self.values("policy").collect::<Vec<_>>().join("\n");
        let rt = match self.value("devices") {
            Some(devices) => open(devices, &policy),
            None => builder("native", &policy).virtual_devices(3).open().unwrap(),
        };
        let state = rt.upload(&Vec::from_iter(0..64u32)).unwrap().named("state");
        let grow = rt.kernel(Source::portable("grow", text("grow", ";"))).unwrap();
        (0..3).for_each(|_| drop(grow.launch([64]).in_out(&state).status().run().unwrap()));
        rt.settle().unwrap();

        inject(&rt, &Vec::from_iter(self.values("fault")));
        let (items, is_shut) =
            (self.value("items").unwrap_or("64"), self.value("before").is_some());
        let result = rt.kernel(self.source()).and_then(|kernel| {
            is_shut.then(|| rt.shutdown());
            kernel.launch_groups([items.parse::<u64>().unwrap()], [4]).in_out(&state).status().run()
        });
        let (outcome, grown) = match &result {
            Ok(receipt) => (format!("ok {}", receipt.report().verdict), Some(4)),
            Err(error) => {
                let code = error.code().map(|code| format!(" {code}")).unwrap_or_default();
                let (kind, blame, guarantee) = (error.kind(), error.blame(), error.guarantee());
                let lost = if guarantee == Guarantee::Basic { &["state"][..] } else { &[] };
                assert_eq!(Vec::from_iter(error.lost_buffers()), lost, "{}", self.0);
                let is_intact = guarantee == Guarantee::Strong && !is_shut;
                (format!("{kind} {blame} {guarantee}{code}"), is_intact.then_some(3))
            }
        };
        assert_eq!(Some(&*outcome), self.value("expect"), "{}{result:?}", self.0);
        rt.clear_faults();
        assert_eq!(state.read().ok(), grown.map(|by| Vec::from_iter(by..64 + by)), "{}", self.0);
    }
}

fn text(name: &str, rest: &str) -> String {
    format!(
        "kernel void {name}(global uint *state, global uint *status) {{
             size_t i = get_global_id(0); state[i] += 1; {rest} }}"
    )
}

#[test]
fn every_kind_of_error_has_a_scenario() {
    let kinds = Scenario::all().filter_map(|it| it.value("expect")?.split(' ').next());
    let kinds: std::collections::BTreeSet<_> = kinds.filter_map(ErrorKind::from_name).collect();
    assert_eq!(Vec::from_iter(kinds), ErrorKind::ALL);
}

#[test]
fn on_virtual_devices() {
    Scenario::all().filter(|it| it.value("devices").is_none()).for_each(|it| it.play());
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_on_two_compilers() {
    Scenario::all().filter(|it| it.value("devices").is_some()).for_each(|it| it.play());
}
