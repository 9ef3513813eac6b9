//! The `[nats]` table, and the names that may stand in subjects.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

/// What receipts call the host of the runtime itself.
pub const LOCAL_HOST: &str = "local";

/// The least `silence`.
pub const LEAST_SILENCE: Duration = Duration::from_millis(100);
/// The most.
pub const MOST_SILENCE: Duration = Duration::from_secs(300);

const LONGEST_NAME: usize = 63;

/// The `[nats]` table. It holds the paths of secrets, and never a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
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
            "{name:?} is no name: a name has up to {LONGEST_NAME} letters, digits, `-` and `_`, and \
             starts with a letter or a digit"
        )
    })
}

/// The same for an agent, whose name also stands before the ids of its devices.
pub fn check_agent_name(name: &str) -> Result<(), String> {
    match ["cpu", LOCAL_HOST].iter().any(|taken| name.eq_ignore_ascii_case(taken)) {
        true => Err(format!("{name:?} already means something else in ids and receipts")),
        false => check_name(name),
    }
}

/// `text` with whatever stands before the `@` of an address, or is given for a key such as
/// `password`, starred out byte for byte, so that it can be quoted.
pub fn without_secrets(text: &str) -> String {
    let text: String = text.split_inclusive('\n').map(without_secret_value).collect();
    let ends_address = |c: char| c.is_whitespace() || "\"'".contains(c);
    let starred = text.split_inclusive(ends_address).map(|word| {
        let Some((before, after)) = word.rsplit_once('@') else { return word.into() };
        let (scheme, secret) = before.split_at(before.find("://").map_or(0, |at| at + 3));
        format!("{scheme}{}@{after}", "*".repeat(secret.len()))
    });
    starred.collect()
}

/// A policy has no such key, but people try them.
fn without_secret_value(line: &str) -> String {
    let is_secret = |key: &str| {
        let key = key.strip_suffix('=').unwrap_or(key).trim_end_matches([' ', '\t', '"', '\'']);
        let word = key.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or(key);
        ["pass", "password", "secret", "token"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    let mut keys = line.match_indices('=').map(|(at, _)| line.split_at(at + 1));
    let Some((key, rest)) = keys.find(|(key, _)| is_secret(key)) else { return line.into() };
    let value = rest.trim();
    format!("{key}{}", rest.replacen(value, &"*".repeat(value.len()), 1))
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

    #[test]
    fn secrets_are_starred_out_in_place() {
        let text = "servers = [\"tls://al:p@é@h:1\", 'tok@h', \"nats://h\"]";
        assert_eq!(
            without_secrets(text),
            "servers = [\"tls://*******@h:1\", '***@h', \"nats://h\"]"
        );
        assert_eq!(
            without_secrets("password = 'é'\r\nnats = { Token=1 }\npassword_file = '/p'\npass="),
            "password = ****\r\nnats = { Token=***\npassword_file = '/p'\npass="
        );
    }
}
