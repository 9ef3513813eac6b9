//! Tokens, certificates and `.creds` files, in files as editors save them.

use super::agent::Agent;
use super::broker::Broker;
use super::deployment::Deployment;
use super::namespace::{HOST, in_own_network};
use crate::support::Sandbox;
use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use serde_json::json;

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
}

/// `more` follows the certificate in the `tls` block, which it must close.
fn broker(deployment: &Deployment, more: &str) -> Broker {
    let (cert, key) = (deployment.path("broker/broker.pem"), deployment.path("broker/broker.key"));
    Broker::with(&format!(
        "listen: \"0.0.0.0:4222\"\ntls {{ cert_file: {cert:?}, key_file: {key:?}\n{more}"
    ))
}

/// An agent and a client get in with `right` and show no `secret`, and `wrong` is refused.
fn only_with(deployment: &Deployment, right: &[&str], wrong: &[&str], secret: &str) {
    let (url, ca) = (format!("tls://{HOST}:4222"), deployment.path("broker/broker.pem"));
    let at = ["--nats", &url, "--nats-ca", &ca];
    let agent = Agent::with(Sandbox::new(), &[&["--name", "a"], &at[..], right].concat());
    deployment.0.write("policy.toml", "nats.agents = ['a']\nnats.silence = '20s'");
    let finished =
        deployment.0.run(&[&["--policy", "policy.toml", "--log", "json"], &at[..], right].concat());
    assert_eq!(finished.ok()["launches"][0]["ballots"][0]["device"], "a/cpu");
    assert!(!(finished.stdout + &finished.stderr + &agent.log()).contains(secret));
    deployment.0.run(&[&at[..], wrong].concat()).failed(1, "no_device", &["cannot connect"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_token_logs_in_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let _broker = broker(&deployment, "}\nauthorization { token: hunter2 }");
    deployment.0.write("token", from_windows("hunter2"));
    let (right, wrong) = (deployment.path("token"), deployment.path("a/password"));
    only_with(
        &deployment,
        &["--nats-password-file", &right],
        &["--nats-password-file", &wrong],
        "hunter2",
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_certificate_logs_in_if_the_broker_asks_for_it_needs_nats() {
    if !in_own_network() {
        return;
    }
    // Any other deployment's certificate will do for a user's.
    let (deployment, user, stranger) = (Deployment::new(), Deployment::new(), Deployment::new());
    let options = |of: &Deployment| {
        let (cert, key) = (of.path("broker/broker.pem"), of.path("broker/broker.key"));
        [format!("--nats-cert={cert}"), format!("--nats-key={key}")]
    };
    let ([cert, key], [other_cert, other_key]) = (options(&user), options(&stranger));
    let asks = broker(
        &deployment,
        &format!("verify: true, ca_file: {:?} }}", user.path("broker/broker.pem")),
    );
    let secret = String::from_utf8(user.0.read("broker/broker.key")).unwrap();
    only_with(
        &deployment,
        &[&cert, &key],
        &[&other_cert, &other_key],
        secret.lines().nth(1).unwrap(),
    );

    drop(asks);
    let _open = broker(&deployment, "}");
    let (url, ca) = (format!("tls://{HOST}:4222"), deployment.path("broker/broker.pem"));
    let finished = deployment.0.run(&["--nats", &url, "--nats-ca", &ca, &cert, &key]);
    finished.failed(2, "invalid_input", &["have no credentials"]);
}

/// A token in which `issuer` vouches for `subject`, with no limits.
fn jwt(issuer: &KeyPair, subject: &KeyPair, kind: &str) -> String {
    let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1 });
    let nats = json!({ "type": kind, "version": 2, "subs": -1, "data": -1, "payload": -1, "limits": limits });
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats });
    let signed =
        [header, claims].map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs nats-server"]
fn a_creds_file_logs_in_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let (operator, account, user) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
    let _broker = broker(
        &deployment,
        &format!(
            "}}\noperator: {:?}\nresolver: MEMORY\nresolver_preload {{ {}: {:?} }}",
            jwt(&operator, &operator, "operator"),
            account.public_key(),
            jwt(&operator, &account, "account")
        ),
    );
    let creds = |name: &str, key: &KeyPair| {
        let block =
            |what, text| format!("-----BEGIN {what}-----\n{text}\n------END {what}------\n\n");
        let text = block("NATS USER JWT", jwt(&account, &user, "user"))
            + &block("USER NKEY SEED", key.seed().unwrap());
        deployment.0.write(name, from_windows(&text));
        format!("--nats-creds={}", deployment.path(name))
    };
    let (right, wrong) = (creds("right.creds", &user), creds("wrong.creds", &KeyPair::new_user()));
    only_with(&deployment, &[&right], &[&wrong], &user.seed().unwrap());
}
