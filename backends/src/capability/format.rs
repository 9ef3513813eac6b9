//! The formats of compiled code, and what an image's own bytes say that it was built for.

use object::LittleEndian as LE;
use object::elf::{EM_AARCH64, EM_CUDA, EM_X86_64, ET_DYN, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use tercet_policies::named_enum;

named_enum! {
    /// The formats of a prebuilt kernel. A lane tries those that fit it in this order.
    #[non_exhaustive]
    pub enum Format {
        /// Machine code for NVIDIA GPUs of one generation.
        Cubin = "cubin",
        /// NVIDIA's virtual assembly, which the driver compiles.
        Ptx = "ptx",
        /// What one OpenCL driver made for one model of device.
        OpenClBinary = "opencl_binary",
        /// OpenCL's intermediate language.
        SpirV = "spirv",
        /// A shared library for the host's processor.
        Native = "native",
    }
}

/// From this version of NVIDIA's ELF on, the architecture is the flags' second byte, not the first.
const MOVED_ARCHITECTURE_ABI: u8 = 8;

impl Format {
    /// The format as a noun in a message.
    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Cubin => "a cubin",
            Self::Ptx => "PTX",
            Self::OpenClBinary => "an OpenCL binary",
            Self::SpirV => "SPIR-V",
            Self::Native => "a native library",
        }
    }

    /// The architecture that `bytes` name, or why they are not a complete image of this format.
    pub fn architecture_of(self, bytes: &[u8]) -> Result<String, String> {
        let found = match self {
            Self::Cubin => whole_elf(bytes).filter(|elf| elf.e_machine(LE) == EM_CUDA).map(|elf| {
                let [old, new, ..] = elf.e_flags(LE).to_le_bytes();
                let moved = elf.e_ident().abi_version >= MOVED_ARCHITECTURE_ABI;
                format!("sm_{}", if moved { new } else { old })
            }),
            Self::Native => whole_elf(bytes).filter(|elf| elf.e_type(LE) == ET_DYN).map(|elf| {
                match elf.e_machine(LE) {
                    EM_X86_64 => "x86-64".into(),
                    EM_AARCH64 => "aarch64".into(),
                    _ => "another processor".into(),
                }
            }),
            Self::Ptx => ptx_target(bytes),
            Self::SpirV => match bytes {
                [0x03, 0x02, 0x23, 0x07, _, minor, major, ..] if bytes.len().is_multiple_of(4) => {
                    Some(format!("SPIR-V_{major}.{minor}"))
                }
                _ => None,
            },
            Self::OpenClBinary => (!bytes.is_empty()).then(String::new),
        };
        found.ok_or_else(|| format!("it is not {}, or is cut short", self.described()))
    }
}

/// The header of an ELF file, if the file holds every segment and section that the header lists.
/// Loaders do not check that.
fn whole_elf(bytes: &[u8]) -> Option<&FileHeader64<LE>> {
    let elf = FileHeader64::<LE>::parse(bytes).ok().filter(|elf| elf.is_little_endian())?;
    let (segments, sections) = (elf.program_headers(LE, bytes), elf.section_headers(LE, bytes));
    let whole = segments.ok()?.iter().all(|segment| segment.data(LE, bytes).is_ok())
        && sections.ok()?.iter().all(|section| section.data(LE, bytes).is_ok());
    whole.then_some(elf)
}

fn ptx_target(bytes: &[u8]) -> Option<String> {
    let mut lines = std::str::from_utf8(bytes).ok()?.lines();
    let targets = lines.find_map(|line| line.trim().strip_prefix(".target"))?;
    let chip = targets.split([',', ' ', '\t']).find_map(|target| target.strip_prefix("sm_"))?;
    Some(format!("compute_{chip}"))
}
