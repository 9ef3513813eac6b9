//! Ids of devices and lanes, as a user types them.

use tercet::BACKENDS;

pub fn device_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(device, _)| device)
}

pub fn virtual_index(device: &str) -> Option<u16> {
    number(device.strip_prefix("virtual:")?)
}

/// Ids are compared as text, so `01` and `+1` are not `1`.
fn number(text: &str) -> Option<u16> {
    text.parse().ok().filter(|number: &u16| number.to_string() == text)
}

/// Also takes a UUID as `nvidia-smi` prints it.
pub fn parse_id(text: &str) -> Result<String, String> {
    let id = text.trim().to_lowercase();
    let uuid = id.strip_prefix("gpu:").unwrap_or(&id).strip_prefix("gpu-");
    let id = uuid.map(|uuid| format!("gpu:{uuid}")).unwrap_or(id);
    // A bare index is refused, since it names another card after a reboot.
    let is_gpu = |name: &str| {
        name.contains(['-', ':'])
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
    let forms = "an id is `cpu`, `gpu:UUID` or `virtual:N`, as `tercet devices` lists them, or a \
                 lane's, such as `cpu/native/0`";
    (is_device && is_lane_or_none).then_some(id).ok_or_else(|| forms.into())
}
