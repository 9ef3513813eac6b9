//! The device filter: backends and device ids, separated by commas; `!x` excludes.

use super::host::split_id;
use tercet_backends::{Offer, known_backend_names};
use tercet_core::Failure;

/// Tercet's own backends, which a filter or a policy may name whether or not this build has them.
pub const BACKENDS: &[&str] = tercet_backends::BUILT_IN_BACKENDS;

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub text: String,
    wanted: Vec<String>,
    excluded: Vec<String>,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut filter = Self { text: text.trim().into(), ..Self::default() };
        for term in text.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let (list, name) = match term.strip_prefix('!') {
                Some(name) => (&mut filter.excluded, name.trim()),
                None => (&mut filter.wanted, term),
            };
            let name = name.to_lowercase();
            let (agent, own) = split_id(&name);
            let is_device = own == "cpu" || own.contains(':') || (agent.is_some() && own == "*");
            if !known_backend_names().contains(&name.as_str()) && !is_device {
                return Err(Failure::invalid(format!(
                    "`{name}` in the device filter is neither a backend ({}) nor a device id (`cpu`, \
                     `gpu:UUID`, `virtual:N`, `AGENT/ID`, `AGENT/*`)",
                    known_backend_names().join(", ")
                )));
            }
            list.push(name);
        }
        Ok(filter)
    }

    pub fn admits_offer(&self, backend: &str, offer: &Offer) -> bool {
        let fallback = offer.fallback_id().unwrap_or_default();
        self.admits_any(backend, &offer.id, [offer.device_id(), &fallback])
    }

    fn admits(&self, backend: &str, device: &str) -> bool {
        self.admits_instance(backend, device, device)
    }

    /// A term may name the instance, or its card.
    pub fn admits_instance(&self, backend: &str, card: &str, instance: &str) -> bool {
        self.admits_any(backend, instance, [card; 2])
    }

    fn admits_any(&self, backend: &str, instance: &str, other_ids: [&str; 2]) -> bool {
        let ((host, own), [card, fallback]) =
            (split_id(instance), other_ids.map(|it| split_id(it).1));
        // An id with no agent before it means that device on any host.
        let names = |name: &String| {
            let (agent, id) = split_id(name);
            agent.is_none_or(|agent| host.is_some_and(|host| host.eq_ignore_ascii_case(agent)))
                && [backend, "*", own, card, fallback].iter().any(|it| id.eq_ignore_ascii_case(it))
        };
        (self.wanted.is_empty() || self.wanted.iter().any(names))
            && !self.excluded.iter().any(names)
    }

    /// Whether any device of this backend could pass, so that it is worth loading its driver.
    pub fn may_admit(&self, backend: &str) -> bool {
        let is_device = |name: &String| !known_backend_names().contains(&name.as_str());
        self.admits(backend, "")
            || (self.wanted.iter().any(is_device)
                && !self.excluded.iter().any(|name| name == backend))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_add_up_and_exclusions_win() {
        let filter = Filter::parse(" opencl, gpu:AB ,!cpu").unwrap();
        assert!(filter.admits("opencl", "gpu:cd") && filter.admits("cuda", "gpu:ab"));
        assert!(!filter.admits("cuda", "gpu:cd") && !filter.admits("opencl", "cpu"));
        assert!(filter.may_admit("cuda") && !Filter::parse("native").unwrap().may_admit("cuda"));
        assert!(!Filter::parse("cpu,!opencl").unwrap().may_admit("opencl"));
        assert!(Filter::parse("cudda").unwrap_err().message.contains("`cudda`"));
    }

    #[test]
    fn a_term_names_one_agents_device_all_of_them_or_one_on_every_host() {
        let admitted = |filter: &str| {
            let filter = Filter::parse(filter).unwrap();
            ["cpu", "A/cpu", "A/gpu:1-2", "b/cpu"].map(|id| filter.admits("opencl", id))
        };
        assert_eq!(admitted("a/cpu"), [false, true, false, false]);
        assert_eq!(admitted("!a/*"), [true, false, false, true]);
        assert_eq!(admitted("!cpu"), [false, false, true, false]);
    }
}
