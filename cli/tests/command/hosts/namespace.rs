//! A network of its own for a test whose broker listens beyond loopback.

use std::process::Command;

/// Not a loopback address. It exists only in the test's own network, which reaches no other.
pub const HOST: &str = "192.0.2.1";

/// Runs the calling test again in a new network namespace, and says whether this is that run.
pub fn in_own_network() -> bool {
    if std::env::var_os("TERCET_TEST_ALONE").is_some() {
        return true;
    }
    let script = format!("ip link set lo up && ip address add {HOST}/32 dev lo && exec \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", &script, "sh"]);
    command.arg(std::env::current_exe().unwrap()).env("TERCET_TEST_ALONE", "1");
    let thread = std::thread::current();
    let output = command.args([thread.name().unwrap(), "--exact", "--ignored"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}
