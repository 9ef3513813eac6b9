//! OpenCL C's built-in types, and what the kernels that ask the compiler about types share.

use tercet_core::{Element, Type};

/// The name of the kernel that describes types.
pub(super) const PROBE: &str = "tercet_describe_types";

const NUMBERS: [(&str, Element); 11] = [
    ("char", Element::I8),
    ("uchar", Element::U8),
    ("short", Element::I16),
    ("ushort", Element::U16),
    ("int", Element::I32),
    ("uint", Element::U32),
    ("long", Element::I64),
    ("ulong", Element::U64),
    ("half", Element::F16),
    ("float", Element::F32),
    ("double", Element::F64),
];

/// A type that OpenCL C itself names.
pub(super) struct BuiltIn {
    pub name: String,
    pub element: Element,
    /// 1 unless it is a vector.
    pub width: u32,
}

pub(super) fn built_in() -> impl Iterator<Item = BuiltIn> {
    let scalars =
        NUMBERS.into_iter().chain([("signed char", Element::I8), ("bool", Element::Bool)]);
    let vectors = NUMBERS.into_iter().flat_map(|(name, element)| {
        [2, 3, 4, 8, 16].map(|width| BuiltIn { name: format!("{name}{width}"), element, width })
    });
    scalars.map(|(name, element)| BuiltIn { name: name.into(), element, width: 1 }).chain(vectors)
}

impl BuiltIn {
    /// The type of a parameter that is declared so.
    pub fn passed(&self) -> Type {
        let Self { element, width, .. } = *self;
        let size = element.size() * width.next_power_of_two();
        if width == 1 { Type::Number(element) } else { Type::Vector { element, size } }
    }

    /// What `#if` must find for the type to exist. A pointer to `half` needs no extension.
    pub fn condition(&self, is_stored: bool) -> &'static str {
        match self.element {
            Element::F64 => "defined cl_khr_fp64",
            Element::F16 if is_stored || self.width > 1 => "defined cl_khr_fp16",
            _ => "1",
        }
    }
}

/// The text between the user's source and a probe of the types with these spellings.
pub(super) fn preamble<'a>(spellings: impl Iterator<Item = &'a str>) -> String {
    let mut text = format!("\n#line 1 \"{PROBE}\"\n");
    let names = built_in().map(|known| known.name).chain(["sampler_t".into()]);
    let spellings: Vec<_> = names.chain(spellings.map(String::from)).collect();
    // The source may have left macros behind that give these words another meaning.
    for word in spellings.iter().flat_map(|spelling| spelling.split(' ')) {
        if word.chars().all(|c| c.is_alphanumeric() || c == '_') && !word.starts_with("__") {
            text += &format!("#undef {word}\n");
        }
    }
    text += "#ifdef cl_khr_fp16\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#endif\n";
    text + "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
}
