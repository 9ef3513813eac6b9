//! One GPU: what it is, and how it is divided.

use super::context::{LaneContext, Partition};
use super::driver::{self, Error, Handle, UNAVAILABLE, call, fetch};
use super::nvrtc::Target;
use crate::{Identity, NativeIds, Slot, Version};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use std::ffi::{CStr, c_int};
use std::ptr;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// NVIDIA's PCI vendor id, which OpenCL drivers give too.
const NVIDIA: u32 = 0x10de;
/// The oldest driver that is used, as `cuDriverGetVersion` counts.
const OLDEST_DRIVER: c_int = 12_000;
/// The first driver whose green contexts have streams of their own.
const PARTITIONS_SINCE: c_int = 12_050;

const EXCLUSIVE_PROCESS: u32 = sys::CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32;
const PROHIBITED: u32 = sys::CUcomputemode::CU_COMPUTEMODE_PROHIBITED as u32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Device {
    pub ordinal: sys::CUdevice,
    /// As `cuDriverGetVersion` counts: 12040 is CUDA 12.4.
    driver: c_int,
}

impl Device {
    /// Starts the driver and lists its devices. No context is made.
    pub fn all() -> Result<Vec<Self>, Failure> {
        let absent = |reason| Failure::fatal(ErrorKind::NoDevice, Blame::Driver, reason);
        driver::library().map_err(absent)?;
        // SAFETY: these calls take and give plain numbers.
        unsafe {
            let driver = fetch!(cuDriverGetVersion())?;
            if driver < OLDEST_DRIVER {
                return Err(absent(format!("the driver is older than CUDA 12 (version {driver})")));
            }
            call!(cuInit(0)).map_err(|error| {
                absent(format!("the NVIDIA driver does not start: {}", error.reason()))
            })?;
            let device = |at| Ok(Self { ordinal: fetch!(cuDeviceGet(at))?, driver });
            (0..fetch!(cuDeviceGetCount())?).map(device).collect()
        }
    }

    pub fn attribute(self, attribute: Attribute) -> Result<u32, Error> {
        // SAFETY: the call takes and gives plain numbers.
        unsafe { fetch!(cuDeviceGetAttribute(attribute, self.ordinal)) }.map(|value| value as u32)
    }

    pub fn id(self) -> Result<String, Error> {
        Ok(self.native_ids()?.ids().next().unwrap_or(format!("gpu:cuda-{}", self.ordinal)))
    }

    pub fn native_ids(self) -> Result<NativeIds, Error> {
        // SAFETY: a UUID is plain bytes.
        let uuid = unsafe { fetch!(cuDeviceGetUuid_v2(self.ordinal)) }?;
        Ok(NativeIds::new(Some(bytemuck::cast(uuid.bytes)), self.pci(), self.ordinal as u32))
    }

    pub fn identity(self) -> Identity {
        Identity { vendor: NVIDIA, slot: self.pci().map(Slot::at), card: None }
    }

    fn pci(self) -> Option<[u32; 4]> {
        let domain = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID).ok()?;
        let bus = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID).ok()?;
        let slot = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID).ok()?;
        // A GPU that is part of its processor has no address, and gives zeros.
        Some([domain, bus, slot, 0]).filter(|&address| address != [0; 4])
    }

    pub fn name(self) -> Result<String, Error> {
        let mut name = [0_u8; 256];
        // SAFETY: the driver writes at most the length that it is given.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.ordinal)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn memory(self) -> Result<u64, Error> {
        // SAFETY: the call takes and gives plain numbers.
        unsafe { fetch!(cuDeviceTotalMem_v2(self.ordinal)) }.map(|bytes| bytes as u64)
    }

    pub fn driver_version(self) -> Version {
        Version::new(self.driver as u32 / 1000, self.driver as u32 % 1000 / 10)
    }

    pub fn driver_name(self) -> String {
        format!("CUDA {}", self.driver_version())
    }

    pub fn target(self) -> Result<Target, Error> {
        let major = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Target { capability: (major * 10 + minor) as c_int, cuda_major: self.driver / 1000 })
    }

    /// Splits the device into at most `most` disjoint sets of at least `size` multiprocessors.
    fn split(self, size: u32, most: u32) -> Result<Vec<sys::CUdevResource>, Error> {
        // Keeping clusters whole would leave a tenth of the chip unused.
        let flags =
            sys::CUdevSmResourceSplit_flags::CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING;
        let kind = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
        let (mut count, no_rest) = (most, ptr::null_mut());
        // SAFETY: all zeros is a valid resource, and the driver fills at most `count` of them.
        unsafe {
            let mut whole = std::mem::zeroed();
            call!(cuDeviceGetDevResource(self.ordinal, &raw mut whole, kind))?;
            let mut parts = vec![std::mem::zeroed(); most as usize];
            let (to, whole) = (parts.as_mut_ptr(), &raw const whole);
            call!(cuDevSmResourceSplitByCount(
                to,
                &raw mut count,
                whole,
                no_rest,
                flags as u32,
                size
            ))?;
            parts.truncate(count as usize);
            Ok(parts)
        }
    }

    fn multiprocessors(self) -> Result<u32, Error> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    /// How many partitions the driver will make: 1 if it has none.
    pub fn most_partitions(self) -> u32 {
        if self.driver < PARTITIONS_SINCE {
            return 1;
        }
        let finest = self.multiprocessors().and_then(|all| self.split(1, all));
        finest.map_or(1, |parts| parts.len().max(1) as u32)
    }

    /// A context and a stream for each of `lanes` lanes.
    pub fn contexts(self, lanes: u32, partitioned: bool) -> Result<Vec<LaneContext>, Failure> {
        if !partitioned || lanes < 2 {
            return (0..lanes).map(|_| self.context(None, false)).collect();
        }
        self.enter_primary_context()?;
        // The driver rounds sizes up, so an even share may give too few parts.
        let sizes = (1..=self.multiprocessors()? / lanes).rev();
        let mut splits = sizes.filter_map(|size| self.split(size, lanes).ok());
        let parts = splits.find(|parts| parts.len() == lanes as usize).ok_or_else(|| {
            Failure::unsupported(format!("the GPU cannot be split into {lanes} partitions"))
        })?;
        parts.into_iter().map(|part| self.context(Some(Partition(part)), false)).collect()
    }

    fn enter_primary_context(self) -> Result<sys::CUcontext, Failure> {
        // SAFETY: the second call gets the handle that the first made.
        unsafe {
            let primary = fetch!(cuDevicePrimaryCtxRetain(self.ordinal));
            let primary = primary.map_err(|error| self.explain_refused_context(error))?;
            Ok(call!(cuCtxSetCurrent(primary)).map(|()| primary)?)
        }
    }

    /// The driver only says that the device is busy or unavailable.
    fn explain_refused_context(self, error: Error) -> Failure {
        let mut failure = Failure::from(error);
        let cause = match self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) {
            Ok(EXCLUSIVE_PROCESS) if error.code == UNAVAILABLE => {
                "the GPU is in exclusive-process mode, and another process has it. That may be \
                 this program's own use of CUDA, or another of Tercet's workers. End that use, \
                 start MPS, or run"
            }
            Ok(PROHIBITED) => "the GPU's compute mode is `prohibited`. Run",
            _ => return failure,
        };
        failure.message = format!("{cause} `nvidia-smi -c DEFAULT` ({failure})");
        failure
    }

    /// A context on a partition or on the whole device, and a stream in it. The device starts the
    /// work-groups of a stream that `is_urgent` first. Contexts last as long as the process.
    pub fn context(
        self,
        partition: Option<Partition>,
        is_urgent: bool,
    ) -> Result<LaneContext, Failure> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let own_stream = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        // The driver takes a number below its range as its highest priority.
        let (priority, primary) = (if is_urgent { -100 } else { 0 }, self.enter_primary_context()?);
        // SAFETY: each call gets handles that an earlier one made, and a partition is a set of
        // multiprocessors.
        let (handle, stream, multiprocessors) = unsafe {
            match partition {
                None => {
                    let stream = fetch!(cuStreamCreateWithPriority(flags, priority))?;
                    (primary, stream, self.multiprocessors()?)
                }
                Some(Partition(mut part)) => {
                    let description = fetch!(cuDevResourceGenerateDesc(&raw mut part, 1))?;
                    let green = fetch!(cuGreenCtxCreate(description, self.ordinal, own_stream))?;
                    let stream = fetch!(cuGreenCtxStreamCreate(green, flags, priority))?;
                    (fetch!(cuCtxFromGreenCtx(green))?, stream, part.__bindgen_anon_1.sm.smCount)
                }
            }
        };
        Ok(LaneContext {
            partition,
            handle: Handle(handle),
            stream: Handle(stream),
            multiprocessors,
        })
    }
}
