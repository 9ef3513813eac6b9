//! Says why a kernel runs on the CPU of a machine that has a GPU.

use super::layout::LaneLayout;
use super::ranking::Rank;
use super::survey::Survey;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use tercet_backends::{AddressSpace, DeviceKind, Form, Format};
use tercet_core::{Engine, KernelId, Lane};
use tercet_policies::HealthState;

/// A maker's PCI id, its name, and the backends that reach its GPUs.
type Maker = (u32, &'static str, &'static [&'static str]);

const NVIDIA: Maker = (0x10de, "NVIDIA", &["cuda", "opencl"]);
const MAKERS: [Maker; 3] = [NVIDIA, (0x1002, "AMD", &["opencl"]), (0x8086, "Intel", &["opencl"])];
/// The PCI class of display controllers.
const DISPLAY: u32 = 0x03;
/// Files that show an NVIDIA GPU with no PCI address: on Jetson, and under WSL.
const NVIDIA_SIGNS: [&str; 2] = ["etc/nv_tegra_release", "usr/lib/wsl/lib/libcuda.so.1"];

/// The makers of the GPUs that Linux knows of, whether or not they have a driver.
fn makers_present(root: &Path) -> BTreeSet<Maker> {
    let cards = root.join("sys/bus/pci/devices").read_dir().into_iter().flatten().flatten();
    let on_bus = cards.filter_map(|card| {
        let number = |file| {
            let text = std::fs::read_to_string(card.path().join(file)).ok()?;
            u32::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
        };
        let vendor = (number("class")? >> 16 == DISPLAY).then(|| number("vendor"))??;
        MAKERS.into_iter().find(|(id, ..)| *id == vendor)
    });
    on_bus.chain(NVIDIA_SIGNS.iter().any(|it| root.join(it).exists()).then_some(NVIDIA)).collect()
}

/// A sentence for each maker whose GPUs are present, are wanted by the filter, and are listed by no
/// backend. `root` holds `sys`.
pub(crate) fn unlisted(survey: &Survey, root: &Path) -> Vec<String> {
    let Survey { findings, filter, virtual_devices, .. } = survey;
    let explain = |(vendor, name, backends): Maker| {
        let mut offers = findings.iter().flat_map(|(_, found)| found.iter().flatten());
        if offers.any(|it| it.kind != DeviceKind::Cpu && it.identity.vendor == vendor) {
            return None;
        }
        let wanted =
            |it: &str| backends.contains(&it) && filter.admits_instance(it, "gpu:", "gpu:");
        let reasons =
            findings.iter().filter(|(backend, _)| wanted(backend)).map(|(backend, found)| {
                format!(
                    "{backend}: {}",
                    found.as_ref().err().map_or("no driver lists it", |why| why)
                )
            });
        let reasons = reasons.collect::<Vec<_>>().join("; ");
        (!reasons.is_empty()).then(|| format!("the {name} GPU cannot be used ({reasons})"))
    };
    let present = if virtual_devices.is_none() { makers_present(root) } else { BTreeSet::new() };
    present.into_iter().filter_map(explain).collect()
}

/// Whether a form is of a sort that some GPU can run.
pub(crate) fn is_for_gpus(form: &Form) -> bool {
    match form {
        Form::Source(_) => !form.is_closure(),
        Form::Image(image) => image.format != Format::Native,
        Form::Function(function) => function.kind.address_space() != AddressSpace::Host,
    }
}

/// Whether the kernel is loaded on a lane of a CPU.
pub(crate) fn is_on_cpu(kernel: KernelId, layout: &LaneLayout, engine: &Engine) -> bool {
    layout.topology.lanes.iter().any(|lane| {
        engine.limits(kernel, lane.id).is_some_and(|it| it.is_ok())
            && layout.offer(lane.id).is_some_and(|offer| offer.kind == DeviceKind::Cpu)
    })
}

/// A sentence for each GPU that no backend can run the kernel on. One that merely ranks lower than
/// the CPU has none.
pub(crate) fn unable(ranks: &[Rank], layout: &LaneLayout, engine: &Engine) -> Vec<String> {
    let obstacle = |rank: &Rank| {
        let loss = |lane: &Lane| Some(engine.loss(lane)?.message.clone());
        match rank.health {
            _ if rank.rank.is_none() => Some(rank.reason.clone()),
            _ if let Some(loss) = rank.lanes(&layout.topology).find_map(loss) => Some(loss),
            state @ (HealthState::Quarantined | HealthState::Probation | HealthState::Lost) => {
                Some(format!("its state is `{state}`; see `tercet devices`"))
            }
            _ => None,
        }
    };
    let mut gpus = BTreeMap::<&str, Vec<Option<String>>>::new();
    for rank in ranks.iter().filter(|rank| rank.kind != DeviceKind::Cpu) {
        let reason = obstacle(rank).map(|why| format!("{}: {why}", rank.backend));
        gpus.entry(&rank.device).or_default().push(reason);
    }
    let explain = |(gpu, reasons): (&str, Vec<Option<String>>)| {
        let reasons: Vec<_> = reasons.into_iter().collect::<Option<_>>()?;
        Some(format!("{gpu} cannot be used ({})", reasons.join("; ")))
    };
    gpus.into_iter().filter_map(explain).chain(layout.unlisted_gpus.iter().cloned()).collect()
}
