//! The types of the portable language, and their layout.

use crate::number::is_float;
use std::cell::OnceCell;
use std::rc::Rc;
use tercet_core::Element;

/// The size of a pointer that carries its bounds. No kernel can ask for the size of a plain one.
const POINTER_SIZE: u64 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Space {
    #[default]
    Private,
    Global,
    Local,
    Constant,
}

impl Space {
    /// With a space after it, unless it is empty.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Private => "",
            Self::Global => "__global ",
            Self::Local => "__local ",
            Self::Constant => "__constant ",
        }
    }

    /// What ends the names of the type and the functions for pointers with bounds.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Private => "in_private",
            Self::Global => "in_global",
            Self::Local => "in_local",
            Self::Constant => "in_constant",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Qualifiers {
    pub is_const: bool,
    pub is_volatile: bool,
    pub is_restrict: bool,
    pub space: Space,
}

impl Qualifiers {
    /// Whether a pointer to an object with these may become a pointer to one with `other`.
    pub fn are_kept_by(self, other: Self) -> bool {
        self.space == other.space
            && self.is_const <= other.is_const
            && self.is_volatile <= other.is_volatile
    }
}

/// A name of the source, and a number that no other declaration in the module has.
#[derive(Debug, PartialEq)]
pub(crate) struct UniqueName {
    pub serial: usize,
    pub text: Rc<str>,
}

#[derive(Debug)]
pub(crate) struct Struct {
    pub unique_name: UniqueName,
    /// The struct's name in messages: its tag, or its first typedef.
    pub name: OnceCell<Rc<str>>,
    /// Unset while the struct is only declared.
    pub layout: OnceCell<Layout>,
}

impl PartialEq for Struct {
    fn eq(&self, other: &Self) -> bool {
        self.unique_name == other.unique_name
    }
}

/// A struct's fields, each at the next multiple of its alignment.
#[derive(Debug)]
pub(crate) struct Layout {
    pub fields: Vec<(Rc<str>, Type)>,
    pub offsets: Vec<u64>,
    pub size: u64,
    pub align: u64,
    depth: usize,
    pub has_pointer: bool,
    pub shape: Shape,
    /// It is a union, or holds one.
    pub has_union: bool,
}

/// What a definition says besides the fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// Every field lies at the start.
    pub is_union: bool,
    /// From the attribute `aligned`.
    pub least_align: Option<u64>,
}

impl Layout {
    pub fn of(fields: Vec<(Rc<str>, Type)>, shape: Shape) -> Self {
        let types = || fields.iter().map(|(_, field)| field);
        let align = types().map(Type::align).chain(shape.least_align).max().unwrap_or(1);
        let mut end = 0u64;
        let place = |field: &Type| {
            let start = if shape.is_union { 0 } else { end.next_multiple_of(field.align()) };
            end = end.max(start + field.size());
            start
        };
        let offsets = types().map(place).collect();
        let depth = 1 + types().map(Type::depth).max().unwrap_or(0);
        let has_pointer = types().any(Type::has_pointer);
        let has_union = shape.is_union
            || types().filter_map(|it| it.innermost().layout()).any(|it| it.has_union);
        let size = end.next_multiple_of(align);
        Self { size, align, depth, has_pointer, shape, has_union, offsets, fields }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TypeKind {
    Void,
    Number(Element),
    /// A vector of this width. One of three has the size of four.
    Vector(Element, u8),
    Pointer(Rc<Type>),
    /// The length is 0 while it is not known.
    Array(Rc<Type>, u64),
    Struct(Rc<Struct>),
}

/// An array has the qualifiers of its elements.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Type {
    pub kind: TypeKind,
    pub qualifiers: Qualifiers,
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Self {
        let qualifiers = match &kind {
            TypeKind::Array(item, _) => item.qualifiers,
            _ => Qualifiers::default(),
        };
        Self { kind, qualifiers }
    }
}

impl From<Element> for Type {
    fn from(number: Element) -> Self {
        TypeKind::Number(number).into()
    }
}

impl Type {
    pub fn number(&self) -> Option<Element> {
        if let TypeKind::Number(number) = self.kind { Some(number) } else { None }
    }

    pub fn vector(&self) -> Option<(Element, u8)> {
        if let TypeKind::Vector(element, width) = self.kind { Some((element, width)) } else { None }
    }

    /// The type itself if it is a number, or that of a vector's components.
    pub fn element(&self) -> Option<Element> {
        self.number().or(self.vector().map(|(element, _)| element))
    }

    /// 1 for anything but a vector.
    pub fn width(&self) -> u8 {
        self.vector().map_or(1, |(_, width)| width)
    }

    /// A vector, or for a width of 1 a number.
    pub fn of_width(element: Element, width: u8) -> Self {
        if width == 1 { element.into() } else { TypeKind::Vector(element, width).into() }
    }

    pub fn integer(&self) -> Option<Element> {
        self.number().filter(|number| !is_float(*number))
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let TypeKind::Pointer(pointee) = &self.kind { Some(pointee) } else { None }
    }

    pub fn layout(&self) -> Option<&Layout> {
        if let TypeKind::Struct(declared) = &self.kind { declared.layout.get() } else { None }
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, TypeKind::Array(..))
    }

    pub fn is_void(&self) -> bool {
        self.kind == TypeKind::Void
    }

    pub fn points_to_private(&self) -> bool {
        self.pointee().is_some_and(|to| to.qualifiers.space == Space::Private)
    }

    pub fn pointer(self) -> Self {
        TypeKind::Pointer(self.into()).into()
    }

    /// The type of the value of an object of this type.
    pub fn decayed(&self) -> Self {
        match &self.kind {
            TypeKind::Array(item, _) => TypeKind::Pointer(item.clone()).into(),
            kind => kind.clone().into(),
        }
    }

    /// The type of a private variable that can hold a copy of an object of this type.
    pub fn unqualified(&self) -> Self {
        match &self.kind {
            TypeKind::Array(item, len) => TypeKind::Array(item.unqualified().into(), *len).into(),
            kind => kind.clone().into(),
        }
    }

    /// This type with `more` qualifiers.
    pub fn qualified(&self, more: Qualifiers) -> Self {
        if let TypeKind::Array(item, len) = &self.kind {
            return TypeKind::Array(item.qualified(more).into(), *len).into();
        }
        let own = self.qualifiers;
        let space = if more.space == Space::Private { own.space } else { more.space };
        let qualifiers = Qualifiers {
            is_const: own.is_const || more.is_const || space == Space::Constant,
            is_volatile: own.is_volatile || more.is_volatile,
            is_restrict: (own.is_restrict || more.is_restrict) && self.pointee().is_some(),
            space,
        };
        Self { kind: self.kind.clone(), qualifiers }
    }

    /// In bytes; 0 if the type is incomplete.
    pub fn size(&self) -> u64 {
        match &self.kind {
            TypeKind::Number(number) => number.size().into(),
            TypeKind::Vector(element, width) => {
                u64::from(element.size()) * u64::from(width.next_power_of_two())
            }
            TypeKind::Pointer(_) => POINTER_SIZE,
            TypeKind::Array(item, len) => item.size().saturating_mul(*len),
            _ => self.layout().map_or(0, |layout| layout.size),
        }
    }

    pub fn align(&self) -> u64 {
        match &self.kind {
            TypeKind::Array(item, _) => item.align(),
            TypeKind::Pointer(_) => 8,
            _ => self.layout().map_or(self.size().max(1), |layout| layout.align),
        }
    }

    /// How many pointers, arrays and structs nest in the type.
    pub fn depth(&self) -> usize {
        match &self.kind {
            TypeKind::Pointer(inner) | TypeKind::Array(inner, _) => 1 + inner.depth(),
            _ => self.layout().map_or(0, |layout| layout.depth),
        }
    }

    /// What is left under all pointers and arrays.
    pub fn innermost(&self) -> &Type {
        match &self.kind {
            TypeKind::Pointer(inner) | TypeKind::Array(inner, _) => inner.innermost(),
            _ => self,
        }
    }

    /// Devices differ in the size of a pointer, so such a type has no portable layout.
    pub fn has_pointer(&self) -> bool {
        match &self.kind {
            TypeKind::Pointer(_) => true,
            TypeKind::Array(item, _) => item.has_pointer(),
            _ => self.layout().is_some_and(|layout| layout.has_pointer),
        }
    }
}
