//! The hosts that lanes are on.

use serde::{Deserialize, Serialize};
use tercet_policies::LOCAL_HOST;

/// Splits `AGENT/ID` into the host's name and the host's own id. An agent's name is never `cpu`
/// and holds no colon, which tells it from a device's id.
pub fn split_id(id: &str) -> (Option<&str>, &str) {
    match id.split_once('/') {
        Some((host, own)) if host != "cpu" && !host.contains(':') => (Some(host), own),
        _ => (None, id),
    }
}

/// One running kernel of an operating system. Containers on it are the same machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub id: [u8; 32],
    pub name: String,
}

impl Machine {
    pub fn here() -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().into();
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self { id: blake3::derive_key("tercet machine id", &boot), name }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub name: String,
    pub machine: Machine,
}

impl Default for Host {
    fn default() -> Self {
        Self { name: LOCAL_HOST.into(), machine: Machine::here() }
    }
}

#[cfg(test)]
mod tests {
    use super::split_id;

    #[test]
    fn an_agents_name_is_told_from_a_device() {
        assert_eq!(split_id("east/cpu/native/0"), (Some("east"), "cpu/native/0"));
        assert_eq!(split_id("east/gpu:ab-cd"), (Some("east"), "gpu:ab-cd"));
        for own in ["cpu", "cpu/native", "gpu:ab-cd/cuda/1", "virtual:0/native"] {
            assert_eq!(split_id(own), (None, own));
        }
    }
}
