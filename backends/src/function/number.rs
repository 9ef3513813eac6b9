//! The Rust types that stand for the elements of buffers.

use tercet_core::{Element, Scalar};

/// A Rust number that buffers can hold and kernels can take by value.
pub trait Number: bytemuck::Pod + Into<Scalar> {
    /// What Tercet calls the type.
    const ELEMENT: Element;
}

macro_rules! numbers {
    ($($type:ty => $element:ident),+) => {$(
        impl Number for $type {
            const ELEMENT: Element = Element::$element;
        }
    )+};
}

numbers!(i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32);
numbers!(i64 => I64, u64 => U64, f32 => F32, f64 => F64);
