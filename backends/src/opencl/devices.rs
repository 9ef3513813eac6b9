//! Finds the devices, and lists each physical one once.

use super::build::run_trial;
use super::errors::Error;
use super::floats::Floats;
use super::objects::{Context, Device, Platform};
use crate::sync::lock;
use crate::{DeviceKind, Division, Identity, Language, NativeIds, Offer, Slot};
use opencl3::device::*;
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::platform::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION};
use std::cmp::Reverse;
use std::sync::Mutex;
use tercet_core::Failure;

/// A device as one platform lists it.
pub(super) struct Found {
    pub device: Device,
    pub offer: Offer,
    /// The platform's index in the loader's list.
    platform: usize,
}

impl Found {
    /// Whether this may be the same device as `other`. No platform lists a device under two ids.
    /// Across platforms, two votes from one card would be worse than one card unused.
    fn may_repeat(&self, other: &Self) -> bool {
        self.offer.id == other.offer.id
            || (self.platform != other.platform && self.offer.may_be(&other.offer))
    }

    /// Of several views of one device, the one with the least is used.
    fn shortcomings(&self) -> (bool, bool, bool, bool, Reverse<usize>) {
        let (Offer { compiler, native, identity, .. }, floats) =
            (&self.offer, Floats::of(self.device));
        let is_nameless = identity.slot.is_none() && native.uuid.is_none();
        let ids = Reverse(native.ids().count());
        (compiler.is_err(), is_nameless, !floats.are_strict(), !floats.has_fp64, ids)
    }

    /// Whether the driver can open the device and, if it has a compiler, run a kernel on it.
    fn works(&self) -> bool {
        const TRIAL: &str = "__kernel void tercet_trial(__global uint* y) { *y = 7; }";
        let Ok(context) = Context::new(self.device) else { return false };
        self.offer.compiler.is_err() || run_trial(&context, TRIAL) == Ok(7)
    }

    /// Whether this is the device of `wanted`, whose id may come from what others know of its card.
    pub fn is(&self, wanted: &Offer) -> bool {
        let Offer { id, native, identity, .. } = &self.offer;
        *id == wanted.id
            || match (&native.uuid, &native.pci) {
                (Some(_), _) => false,
                (None, Some(_)) => native.pci == wanted.native.pci,
                (None, None) => {
                    identity.slot.is_some()
                        && native.ordinal == wanted.native.ordinal
                        && self.offer.may_be(wanted)
                }
            }
    }
}

/// The devices of every platform, or only of the one that `locator` names; or why there are none.
pub(super) fn find(locator: Option<&str>) -> Result<Vec<Found>, String> {
    // While PoCL starts up for one thread, it tells other threads that it has no devices.
    static LISTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = lock(&LISTING);
    let platforms = match Platform::all() {
        Ok(platforms) => platforms,
        Err(CL_PLATFORM_NOT_FOUND_KHR) => Vec::new(),
        Err(DLOPEN_RUNTIME_LOAD_FAILED) => {
            return Err("the OpenCL loader, libOpenCL.so.1, cannot be loaded".into());
        }
        Err(code) => return Err(Failure::from(Error::of("clGetPlatformIDs")(code)).message),
    };
    if platforms.is_empty() {
        return Err("no OpenCL driver (ICD) is installed and registered".into());
    }
    let (mut listed, mut problems) = (Vec::new(), Vec::new());
    for (at, platform) in platforms.into_iter().enumerate() {
        let name = platform.info(CL_PLATFORM_NAME).map_or("?".into(), |name| name.text());
        if locator.is_none_or(|locator| locator == name) {
            let all = list(platform, at, &name).unwrap_or_else(|failure| vec![Err(failure)]);
            let host_limit = all.is_empty().then(|| super::pocl::check_host(&name).err()).flatten();
            for found in all.into_iter().chain(host_limit.map(Err)) {
                match found {
                    Ok(found) => listed.push(found),
                    Err(failure) => problems.push(format!("; {name}: {failure}")),
                }
            }
        }
    }
    listed.sort_by_cached_key(Found::shortcomings);
    let (mut distinct, mut listed) = (Vec::<Found>::new(), listed.into_iter());
    while let Some(found) = listed.next() {
        if distinct.iter().any(|kept| found.may_repeat(kept)) {
            continue;
        }
        // A trial takes time, so it is made only where another driver could step in.
        let is_rival =
            |it: &Found| it.offer.locator != found.offer.locator && it.may_repeat(&found);
        if !listed.as_slice().iter().any(is_rival) || found.works() {
            distinct.push(found);
        }
    }
    if distinct.is_empty() {
        return Err(format!("no OpenCL driver has a usable device{}", problems.concat()));
    }
    Ok(distinct)
}

fn list(platform: Platform, at: usize, name: &str) -> Result<Vec<Result<Found, Failure>>, Failure> {
    let version = platform.info(CL_PLATFORM_VERSION)?.text();
    let mut vendors = Vec::new();
    let describe = |(device, ordinal): (Device, u32)| {
        let vendor: u32 = device.info(CL_DEVICE_VENDOR_ID)?.value();
        let nth = vendors.iter().filter(|earlier| **earlier == vendor).count() as u32;
        vendors.push(vendor);

        let is = |property| Ok::<_, Error>(device.info(property)?.value::<u32>() != 0);
        let model = device.info(CL_DEVICE_NAME)?.text();
        if !is(CL_DEVICE_AVAILABLE)? {
            return Err(Failure::unsupported(format!("{model} is not available")));
        }
        if !is(CL_DEVICE_ENDIAN_LITTLE)? {
            return Err(Failure::unsupported(format!("{model} is big-endian")));
        }
        let kind = match device.info(CL_DEVICE_TYPE)?.value::<u64>() {
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Accelerator,
        };
        let (id, (native, identity), division) = match kind {
            DeviceKind::Cpu => ("cpu".into(), Default::default(), Division::Workers),
            _ => {
                let (native, identity) = identify(device, vendor, ordinal)?;
                let id = native.ids().next().unwrap_or(Identity::id_by_order(vendor, nth));
                (id, (native, identity), Division::Queues { most_partitions: 1 })
            }
        };
        let driver = format!("{name} {}", device.info(CL_DRIVER_VERSION)?.text());
        let compiler = match is(CL_DEVICE_COMPILER_AVAILABLE)? {
            true => Ok(format!("{driver} ({version})")),
            false => Err(format!("{driver} has no compiler for {model}")),
        };
        let architecture = match kind {
            // A virtual machine may hide instructions that its processor's name implies.
            DeviceKind::Cpu => {
                format!("{model} ({}), {driver}", crate::cpu::processor::architecture())
            }
            _ => format!("{model}, {driver}"),
        };
        let mut memory: u64 = device.info(CL_DEVICE_GLOBAL_MEM_SIZE)?.value();
        if kind == DeviceKind::Cpu {
            memory = memory.min(crate::total_host_memory());
        }
        let offer = Offer {
            id,
            native,
            identity,
            name: model,
            kind,
            memory,
            // OpenCL 2.0 deprecates this query, so a driver may refuse it.
            host_memory: kind == DeviceKind::Cpu || is(CL_DEVICE_HOST_UNIFIED_MEMORY) == Ok(true),
            division,
            languages: vec![Language::OpenCl, Language::Portable],
            capabilities: super::capabilities::of(device, architecture),
            driver,
            compiler,
            locator: name.into(),
        };
        Ok(Found { device, offer, platform: at })
    };
    Ok(platform.devices()?.into_iter().zip(0..).map(describe).collect())
}

fn identify(device: Device, vendor: u32, ordinal: u32) -> Result<(NativeIds, Identity), Error> {
    let extensions = device.info(CL_DEVICE_EXTENSIONS)?.text();
    let given = |extension, property| {
        let has = extensions.split_whitespace().any(|other| other == extension);
        has.then(|| device.info(property)).transpose()
    };
    let uuid = given("cl_khr_device_uuid", CL_DEVICE_UUID_KHR)?.map(|uuid| uuid.value());
    let pci = given("cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR)?.map(|pci| pci.value());
    let slot = pci.map(Slot::at).or_else(|| amd_slot(device));
    Ok((NativeIds::new(uuid, pci, ordinal), Identity { vendor, slot, card: None }))
}

/// ROCm gives only this part of the address. The runtime looks up the rest in sysfs.
fn amd_slot(device: Device) -> Option<Slot> {
    const PCIE: u32 = 1;
    let topology = device.info(CL_DEVICE_TOPOLOGY_AMD).ok()?;
    let [a, b, c, d, .., bus, device, _function] = topology.value::<[u8; 24]>();
    let slot = Slot { domain: None, bus: bus.into(), device: device.into() };
    (u32::from_ne_bytes([a, b, c, d]) == PCIE).then_some(slot)
}
