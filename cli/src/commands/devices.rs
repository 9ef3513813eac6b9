//! `tercet devices`.

use crate::options::Options;
use crate::output::{Output, table};
use crate::problem::Problem;
use bytesize::ByteSize;
use tercet::inventory::{DeviceInfo, Unavailable};

pub fn execute(options: &Options) -> Result<Output, Problem> {
    let inventory = options.runtime(options.load_policy()?).open()?.inventory();
    let row = |DeviceInfo { id, name, memory, backends, health, .. }: &DeviceInfo| {
        let memory = ByteSize(*memory).to_string();
        [id.clone(), name.clone(), memory, backends.join(", "), health.state.to_string()]
    };
    let heading = ["ID", "NAME", "MEMORY", "BACKENDS", "HEALTH"];
    let mut text = table(heading, inventory.devices.iter().map(row));
    for Unavailable { backend, reason } in &inventory.unavailable {
        text += &format!("\n{backend} is unavailable: {reason}");
    }
    Ok(Output::new(&inventory, text))
}
