//! Ids of devices and lanes, as a user types them.

use tercet::policy::check_agent_name;
use tercet::{BACKENDS, split_id};

/// The device of a lane's id, or the id itself if it is a device's.
pub fn device_of(id: &str) -> &str {
    let own = split_id(id).1;
    let lane = own.find('/').map_or(0, |at| own.len() - at);
    id.get(..id.len() - lane).unwrap_or(id)
}

/// The N of `virtual:N`.
pub fn virtual_index(device: &str) -> Option<u16> {
    number(device.strip_prefix("virtual:")?)
}

/// Ids are compared as text, so `01` and `+1` are not `1`.
fn number(text: &str) -> Option<u16> {
    text.parse().ok().filter(|number: &u16| number.to_string() == text)
}

/// The id as the ledger spells it. A UUID may also be given as `nvidia-smi` prints it.
pub fn parse_id(text: &str) -> Result<String, String> {
    match split_id(text.trim()) {
        (Some(agent), own)
            if check_agent_name(agent).is_ok()
                && !BACKENDS.iter().any(|it| own.to_lowercase().starts_with(it)) =>
        {
            Ok(format!("{agent}/{}", parse_own_id(own)?))
        }
        _ => parse_own_id(text.trim()),
    }
}

/// An id without an agent's name before it.
fn parse_own_id(text: &str) -> Result<String, String> {
    let id = text.to_lowercase();
    let uuid = id.strip_prefix("gpu:").unwrap_or(&id);
    let uuid = uuid.strip_prefix("gpu-").or(uuid.strip_prefix("mig-"));
    let id = uuid.map(|uuid| format!("gpu:{uuid}")).unwrap_or(id);
    // A bare index is refused, since it names another card after a reboot.
    let is_gpu = |name: &str| {
        name.contains(['-', ':'])
            && !["gpu-", "mig-"].iter().any(|prefix| name.starts_with(prefix))
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-:.".contains(c))
    };
    let device = device_of(&id);
    let is_device = device == "cpu"
        || virtual_index(device).is_some()
        || device.strip_prefix("gpu:").is_some_and(is_gpu);
    let is_lane_or_none = match id.split('/').skip(1).collect::<Vec<_>>()[..] {
        [] => true,
        [backend] => BACKENDS.contains(&backend),
        [backend, lane] => BACKENDS.contains(&backend) && number(lane).is_some(),
        _ => false,
    };
    let forms = "an id is `cpu`, `gpu:UUID`, `virtual:N` or `AGENT/ID`, as `tercet devices` lists \
                 them, or a lane's, such as `cpu/native/0`";
    (is_device && is_lane_or_none).then_some(id).ok_or_else(|| forms.into())
}
