//! The options for lanes on other hosts.

use clap::Args;
use tercet::policy::Nats;

/// Each takes the place of a key of the policy's `[nats]` table.
#[derive(Args, Clone)]
#[command(next_help_heading = "Several hosts")]
pub struct Network {
    /// Use the agents at these NATS brokers, separated by commas [default: TERCET_NATS]
    #[arg(long, global = true, value_name = "URL")]
    pub nats: Vec<String>,
    /// Use this host's devices as well as the agents'
    #[arg(long, global = true)]
    with_local: bool,
    /// The user's name at the broker
    #[arg(long, global = true, value_name = "NAME")]
    nats_user: Option<String>,
    /// A file that holds the user's password, or else a token
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    nats_password_file: Option<String>,
    /// A .creds file, with a JWT and its key
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    nats_creds: Option<String>,
    /// The authorities that vouch for brokers, in PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute)]
    nats_ca: Option<String>,
    /// The certificate to show to brokers, in PEM
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute, requires = "nats_key")]
    nats_cert: Option<String>,
    /// That certificate's key, in PEM
    #[arg(long, global = true, value_name = "FILE", value_parser = absolute, requires = "nats_cert")]
    nats_key: Option<String>,
}

fn absolute(path: &str) -> std::io::Result<String> {
    std::path::absolute(path).map(|path| path.display().to_string())
}

impl Network {
    /// Puts the options in a policy, except the addresses: those may hold a password, and a policy
    /// never does.
    pub fn apply(&self, nats: &mut Nats) {
        nats.local |= self.with_local;
        for (given, setting) in [
            (&self.nats_user, &mut nats.user),
            (&self.nats_password_file, &mut nats.password_file),
            (&self.nats_creds, &mut nats.creds),
            (&self.nats_ca, &mut nats.ca),
            (&self.nats_cert, &mut nats.cert),
            (&self.nats_key, &mut nats.key),
        ] {
            *setting = given.clone().or(setting.take());
        }
    }
}
