//! Where the brokers are, and how to prove who is calling. Secrets go to brokers, and nowhere else.

use crate::error::{Error, Result};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use std::net::IpAddr;
use std::time::Duration;
use tercet_policies::backslash_advice;
use tercet_policies::{Nats, without_secrets};

/// What subjects call a client that has no user's name.
const ANONYMOUS: &str = "anonymous";
const LONGEST_FILE: u64 = 4 << 20;

/// The brokers' addresses, and the credentials to present to them.
#[derive(Clone)]
pub(crate) struct BrokerAccess {
    /// With no user or password in them.
    pub(super) servers: Vec<ServerAddr>,
    settings: Nats,
    /// With a user it is a password, and without one a token.
    secret: Option<String>,
    creds: Option<String>,
}

fn read(path: &str) -> Result<String> {
    use std::io::Read;
    let read = |file: std::fs::File| std::io::read_to_string(file.take(LONGEST_FILE));
    let text = std::fs::File::open(path).and_then(read);
    text.map_err(|cause| {
        let advice = backslash_advice(path).map(|it| format!("; {it}")).unwrap_or_default();
        Error::invalid(format!("cannot read {path}: {cause}{advice}")).with_source(cause)
    })
}

fn read_secret(path: &str) -> Result<String> {
    match read(path)?.trim_start_matches('\u{feff}').trim() {
        "" => Err(Error::invalid(format!("{path} is empty"))),
        text => Ok(text.into()),
    }
}

/// The client library reads PEM files at each connection, and its errors do not name the file.
fn check_pem(path: &str) -> Result<()> {
    let why = match read(path)? {
        text if text.starts_with("\u{feff}-----BEGIN") => "it begins with a byte order mark",
        text if !text.contains("-----BEGIN") => "it has no `-----BEGIN` line",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{path} is not in PEM form: {why}")))
}

impl BrokerAccess {
    /// `None` if there are no `addresses`. An address off loopback needs TLS and credentials.
    pub fn new(addresses: &str, settings: &Nats) -> Result<Option<Self>> {
        if addresses.is_empty() {
            return Ok(None);
        }
        let pems = [&settings.ca, &settings.cert, &settings.key];
        pems.into_iter().flatten().try_for_each(|path| check_pem(path))?;
        let mut access = Self {
            servers: Vec::new(),
            settings: settings.clone(),
            secret: settings.password_file.as_deref().map(read_secret).transpose()?,
            creds: settings.creds.as_deref().map(read_secret).transpose()?,
        };
        for address in addresses.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            access.add(address).ok_or_else(|| {
                // A password with a comma in it is in several of the parts, so all are quoted.
                Error::invalid(format!(
                    "a broker's address is `nats://HOST:PORT` or `tls://HOST:PORT`, with any \
                     password percent-encoded; got `{}`",
                    without_secrets(&addresses.replace([' ', '"', '\''], "_"))
                ))
            })?;
        }
        if access.servers.is_empty() {
            return Err(Error::invalid("the list of brokers has commas, but no address"));
        }
        access.check_safety()?;
        Ok(Some(access))
    }

    /// Adds one address, and takes any credentials out of it. `None` if it is malformed.
    fn add(&mut self, address: &str) -> Option<()> {
        let mut url = address.parse::<ServerAddr>().ok()?.into_inner();
        let is_plain = url.has_host() && ["", "/"].contains(&url.path());
        let has_more = url.query().is_some() || url.fragment().is_some();
        (is_plain && !has_more && ["nats", "tls"].contains(&url.scheme())).then_some(())?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match (url.username(), url.password()) {
            ("", None) => {}
            (token, None) if self.secret.is_none() => self.secret = Some(decode(token)),
            (user, None) if self.settings.password_file.is_some() => {
                self.settings.user = Some(decode(user));
            }
            (_, None) => {}
            (user, Some(password)) => {
                (self.settings.user, self.secret) = (Some(decode(user)), Some(decode(password)));
            }
        }
        url.set_username("").and(url.set_password(None)).ok()?;
        self.servers.push(ServerAddr::from_url(url).ok()?);
        Some(())
    }

    fn check_safety(&self) -> Result<()> {
        let lacking = match (self.uses_tls(), self.has_credentials()) {
            (true, true) => return Ok(()),
            _ if self.is_on_loopback() => return Ok(()),
            (false, false) => "TLS (a `tls://` address) and credentials",
            (false, true) => "TLS (a `tls://` address)",
            (true, false) => "credentials (a password, a .creds file or a certificate)",
        };
        Err(Error::invalid(format!(
            "a broker that is not on loopback needs {lacking}, since agents run the code that \
             they are sent; the address is {self}"
        )))
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.secret.is_some() || self.creds.is_some() || self.settings.cert.is_some()
    }

    pub(super) fn is_on_loopback(&self) -> bool {
        self.servers.iter().all(|server| is_loopback(server.host()))
    }

    fn uses_tls(&self) -> bool {
        let Nats { ca, cert, .. } = &self.settings;
        ca.is_some() || cert.is_some() || self.servers.iter().any(ServerAddr::tls_required)
    }

    /// What subjects call this client.
    pub(super) fn user(&self) -> Result<&str> {
        let user = self.settings.user.as_deref().unwrap_or(ANONYMOUS);
        let refusal =
            |why| Error::invalid(format!("the user's name is used in NATS subjects, and {why}"));
        tercet_policies::check_name(user).map(|()| user).map_err(refusal)
    }

    pub(super) fn settings(&self) -> &Nats {
        &self.settings
    }

    pub(super) fn silence(&self) -> Duration {
        self.settings.silence
    }

    /// Options that hold nothing about who is calling.
    pub(super) fn without_credentials(&self) -> ConnectOptions {
        let options = ConnectOptions::new().connection_timeout(self.silence());
        self.settings.ca.iter().fold(options, |it, ca| it.add_root_certificates(ca.into()))
    }

    pub(super) fn options(&self) -> Result<ConnectOptions> {
        let Nats { user, cert, key, .. } = &self.settings;
        let mut options = match self.uses_tls() {
            true => self.without_credentials().require_tls(true),
            // A broker on loopback could otherwise pass the connection on to one that is not.
            false => self.without_credentials().ignore_discovered_servers(),
        };
        if let Some((cert, key)) = cert.as_ref().zip(key.as_ref()) {
            options = options.add_client_certificate(cert.into(), key.into());
        }
        options = match (user.clone(), self.secret.clone()) {
            (Some(user), Some(password)) => options.user_and_password(user, password),
            (None, Some(token)) => options.token(token),
            (_, None) => options,
        };
        // The library needs a final newline. Its error is dropped, since it might quote the secret.
        self.creds
            .iter()
            .try_fold(options, |it, creds| it.credentials(&format!("{creds}\n")))
            .map_err(|_| {
                Error::invalid("the .creds file does not hold a user's JWT and the seed of its key")
            })
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The addresses.
impl std::fmt::Display for BrokerAccess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.servers.iter().map(ServerAddr::as_url_str).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(addresses: &str) -> Result<BrokerAccess> {
        BrokerAccess::new(addresses, &Nats::default()).map(Option::unwrap)
    }

    fn refusal(addresses: &str) -> String {
        access(addresses).err().unwrap().message().into()
    }

    #[test]
    fn only_loopback_does_without_tls_and_credentials() {
        for safe in ["127.0.0.1:1", "nats://localhost, nats://[::1]:2,", "tls://a:b@broker.invalid"]
        {
            assert!(access(safe).is_ok(), "{safe}");
        }
        assert!(
            refusal("nats://broker.invalid").contains("needs TLS (a `tls://` address) and cred")
        );
        assert!(refusal("nats://127.0.0.1,nats://a:b@192.0.2.1").contains("needs TLS"));
        assert!(refusal("tls://localhost.invalid").contains("needs credentials"));
        assert!(refusal("nats://127.0.0.1@192.0.2.1").contains("needs TLS"));
        assert!(refusal("nats://0.0.0.0").contains("needs TLS"));
    }

    #[test]
    fn a_certificate_that_will_not_do_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ca.pem").display().to_string();
        let settings = Nats { ca: Some(path.clone()), ..Nats::default() };
        let refusal =
            || BrokerAccess::new("localhost", &settings).err().unwrap().message().to_owned();
        assert!(refusal().starts_with(&format!("cannot read {path}")));
        for (text, why) in [("MIIB", "no `-----BEGIN`"), ("\u{feff}-----BEGIN", "byte order mark")]
        {
            std::fs::write(&path, text).unwrap();
            assert!(refusal().contains(&path) && refusal().contains(why), "{}", refusal());
        }
    }

    #[test]
    fn a_password_is_taken_out_of_the_address_and_never_quoted() {
        let parsed = access("tls://al:hun%40ter@broker.invalid:1").unwrap();
        assert_eq!((parsed.user().unwrap(), parsed.secret.as_deref()), ("al", Some("hun@ter")));
        assert_eq!(parsed.to_string(), "tls://broker.invalid:1");
        assert_eq!(access("nats://hunter@localhost").unwrap().user().unwrap(), ANONYMOUS);
        for bad in
            ["al:hunter@h", "ws://al:hunter@h", "al:hun,ter@h", "al:hun ter@h:x", "al:1/hunter@h"]
        {
            let message = refusal(bad);
            assert!(!message.contains("hun") && !message.contains("ter@"), "{message}");
        }
    }
}
