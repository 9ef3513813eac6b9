//! Finds the buffers of which a work-item touches only the item with its own first global id.
//!
//! That is so if the kernel names the parameter only to subscript it with that id, and takes the
//! address of nothing in a buffer.

use super::interior::{Form, Interior};
use super::types::Type;
use std::collections::HashMap;

#[derive(Default)]
struct Uses {
    mentions: usize,
    /// The index of each mention that is subscripted.
    indices: Vec<Option<Form>>,
}

#[derive(Default)]
pub(crate) struct Footprint {
    /// The kernel's parameters by their names in the translation, with their types.
    params: Vec<(String, Type)>,
    uses: HashMap<String, Uses>,
    pub takes_address: bool,
}

impl Footprint {
    pub fn add_parameter(&mut self, name: &str, of_type: &Type) {
        self.params.push((name.into(), of_type.clone()));
        self.uses.insert(name.into(), Uses::default());
    }

    pub fn mention(&mut self, variable: &str) {
        self.uses.get_mut(variable).into_iter().for_each(|uses| uses.mentions += 1);
    }

    /// `array` is the text of any expression.
    pub fn subscript(&mut self, array: &str, index: Option<Form>) {
        self.uses.get_mut(array).into_iter().for_each(|uses| uses.indices.push(index));
    }

    /// Defines `TC_OWN_ITEM_SIZES`; see [`Target::C`](super::Target::C).
    pub fn macros(&self, interior: &Interior) -> String {
        let size = |(name, of_type): &(String, Type)| {
            let (uses, item) = (self.uses.get(name)?, of_type.pointee()?.number()?);
            let is_own = uses.mentions == uses.indices.len() && interior.are_the_id(&uses.indices);
            (is_own && !self.takes_address).then(|| item.size())
        };
        let sizes = self.params.iter().map(|param| format!("{}, ", size(param).unwrap_or(0)));
        format!("#define TC_OWN_ITEM_SIZES {}\n", sizes.collect::<String>())
    }
}
