//! Keeps passwords out of error messages that quote a policy or an address.

use alloc::format;
use alloc::string::String;

/// Replaces secrets with stars: what precedes the `@` of an address, and the value of a key such as
/// `password`. Byte offsets into `text` stay valid.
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

/// Policies have no `password` or `token` key, but users try one, and the error quotes that line.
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
