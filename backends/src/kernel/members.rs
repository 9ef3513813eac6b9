//! Lists a kernel's struct layouts, for tests to compare.

use tercet_core::{Member, StructLayout};

/// Each parameter's layout, with its members as `name f32x3@offset`.
pub(crate) fn listed(image: &crate::Image) -> Vec<String> {
    let member = |Member { name, field, is_enum }: &Member| {
        let count = if field.count == 1 { String::new() } else { format!("x{}", field.count) };
        let kind = if *is_enum { " enum" } else { "" };
        format!("{name}{kind} {}{count}@{}", field.element, field.offset).trim().to_owned()
    };
    let params = image.signature.iter().flat_map(|signature| &signature.params);
    let members = params.map(|param| param.layout.iter().flat_map(StructLayout::members));
    members.map(|members| members.map(member).collect::<Vec<_>>().join(", ")).collect()
}
