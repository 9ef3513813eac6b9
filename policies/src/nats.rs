//! The `[nats]` table, and the rules for names that become part of a NATS subject.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

/// What receipts call the host of the runtime itself.
pub const LOCAL_HOST: &str = "local";

/// The shortest [`Nats::silence`] allowed.
pub const LEAST_SILENCE: Duration = Duration::from_millis(100);
/// The longest [`Nats::silence`] allowed.
pub const MOST_SILENCE: Duration = Duration::from_secs(300);

const LONGEST_NAME: usize = 63;

/// The `[nats]` table. It holds the paths of secrets, and never a secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nats {
    /// The brokers' addresses. If there are any, lanes are on the agents that they reach.
    pub servers: heapless::Vec<String, 16>,
    /// The only agents to use. If empty, all that answer.
    pub agents: heapless::Vec<String, 64>,
    /// Use this host's devices as well.
    pub local: bool,
    /// How long an agent or a broker may take to answer before it counts as gone.
    pub silence: Duration,
    /// The user's name at the broker.
    pub user: Option<String>,
    /// A file that holds the user's password, or else a token.
    pub password_file: Option<String>,
    /// A `.creds` file, with a JWT and its key.
    pub creds: Option<String>,
    /// A PEM file of the authorities that vouch for brokers, in place of the system's.
    pub ca: Option<String>,
    /// A PEM file with the certificate to show to brokers.
    pub cert: Option<String>,
    /// A PEM file with that certificate's key.
    pub key: Option<String>,
}

impl Default for Nats {
    fn default() -> Self {
        Self {
            servers: heapless::Vec::new(),
            agents: heapless::Vec::new(),
            local: false,
            silence: Duration::from_secs(3),
            user: None,
            password_file: None,
            creds: None,
            ca: None,
            cert: None,
            key: None,
        }
    }
}

/// Refuses a name that would not be exactly one token of a subject.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let fits = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_plain);
    fits.then_some(()).ok_or_else(|| {
        format!(
            "{name:?} is not a valid name: a name has up to {LONGEST_NAME} letters, digits, `-` \
             and `_`, and starts with a letter or a digit"
        )
    })
}

/// As [`check_name`], for an agent. Its name also prefixes its devices' ids, so some are reserved.
pub fn check_agent_name(name: &str) -> Result<(), String> {
    match ["cpu", LOCAL_HOST].iter().any(|taken| name.eq_ignore_ascii_case(taken)) {
        true => Err(format!("{name:?} already means something else in ids and receipts")),
        false => check_name(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_token() {
        for name in ["a", "Node-7_b", &"x".repeat(63)] {
            assert_eq!(check_agent_name(name), Ok(()));
        }
        for name in ["", "a.b", "*", ">", "a b", "a\r\nPUB", "-a", "é", "a/b", "CPU", "local"] {
            assert!(check_agent_name(name).is_err(), "{name}");
        }
        assert!(check_name(&"x".repeat(64)).is_err());
    }
}
