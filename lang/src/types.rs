//! The types of the portable language, their layout, and how each dialect spells them.

use super::Target;
use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;
use tercet_core::Element::{self, *};

/// Each number's name in OpenCL C, and in C and CUDA.
const NUMBERS: [(Element, &str, &str); 11] = [
    (Bool, "bool", "bool"),
    (I8, "char", "signed char"),
    (U8, "uchar", "unsigned char"),
    (I16, "short", "short"),
    (U16, "ushort", "unsigned short"),
    (I32, "int", "int"),
    (U32, "uint", "unsigned int"),
    (I64, "long", "long long"),
    (U64, "ulong", "unsigned long long"),
    (F32, "float", "float"),
    (F64, "double", "double"),
];

pub(crate) fn number_named(name: &str) -> Option<Element> {
    NUMBERS.iter().find(|row| row.1 == name).map(|row| row.0)
}

pub(crate) fn spell(number: Element, dialect: Target) -> &'static str {
    let row = NUMBERS.iter().find(|row| row.0 == number);
    row.map_or("void", |row| if dialect == Target::OpenCl { row.1 } else { row.2 })
}

/// The name in portable source.
pub(crate) fn name_of(number: Element) -> &'static str {
    spell(number, Target::OpenCl)
}

pub(crate) fn is_float(number: Element) -> bool {
    matches!(number, F32 | F64)
}

pub(crate) fn unsigned(number: Element) -> Element {
    match number {
        I8 => U8,
        I16 => U16,
        I32 => U32,
        I64 => U64,
        _ => number,
    }
}

/// C's integer promotion.
pub(crate) fn promoted(number: Element) -> Element {
    if number.size() < 4 { I32 } else { number }
}

/// C's usual arithmetic conversions.
pub(crate) fn common(a: Element, b: Element) -> Element {
    [F64, F32, U64, I64, U32].into_iter().find(|wide| [a, b].contains(wide)).unwrap_or(I32)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Space {
    #[default]
    Private,
    Global,
    Local,
    Constant,
}

impl Space {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Private => "",
            Self::Global => "__global ",
            Self::Local => "__local ",
            Self::Constant => "__constant ",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Qualifiers {
    pub constant: bool,
    pub volatile: bool,
    pub restrict: bool,
    pub space: Space,
}

impl Qualifiers {
    /// Whether a pointer to an object with these may become a pointer to one with `other`.
    pub fn are_kept_by(self, other: Self) -> bool {
        self.space == other.space
            && self.constant <= other.constant
            && self.volatile <= other.volatile
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    /// Its name in the translation, which no other has.
    pub emitted: String,
    /// Its name in messages.
    pub name: OnceCell<Rc<str>>,
    /// Unset while it is only declared.
    pub layout: OnceCell<Layout>,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.emitted == other.emitted
    }
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub fields: Vec<(Rc<str>, Type)>,
    pub offsets: Vec<u64>,
    pub size: u64,
    pub align: u64,
    pub depth: usize,
    pub has_pointer: bool,
}

impl Layout {
    pub fn of(fields: Vec<(Rc<str>, Type)>) -> Self {
        let types = || fields.iter().map(|(_, field)| field);
        let align = types().map(Type::align).max().unwrap_or(1);
        let mut end = 0u64;
        let place = |field: &Type| {
            end = end.next_multiple_of(field.align()) + field.size();
            end - field.size()
        };
        let offsets = types().map(place).collect();
        let depth = 1 + types().map(Type::depth).max().unwrap_or(0);
        let has_pointer = types().any(Type::has_pointer);
        Self { size: end.next_multiple_of(align), align, depth, has_pointer, offsets, fields }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Void,
    Number(Element),
    Pointer(Rc<Type>),
    /// The length is 0 while it is not known.
    Array(Rc<Type>, u64),
    Struct(Rc<Record>),
}

/// An array has the qualifiers of its elements.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Type {
    pub kind: Kind,
    pub qualifiers: Qualifiers,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        let qualifiers = match &kind {
            Kind::Array(item, _) => item.qualifiers,
            _ => Qualifiers::default(),
        };
        Self { kind, qualifiers }
    }
}

impl From<Element> for Type {
    fn from(number: Element) -> Self {
        Kind::Number(number).into()
    }
}

impl Type {
    pub fn number(&self) -> Option<Element> {
        if let Kind::Number(number) = self.kind { Some(number) } else { None }
    }

    pub fn integer(&self) -> Option<Element> {
        self.number().filter(|number| !is_float(*number))
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let Kind::Pointer(pointee) = &self.kind { Some(pointee) } else { None }
    }

    pub fn layout(&self) -> Option<&Layout> {
        if let Kind::Struct(record) = &self.kind { record.layout.get() } else { None }
    }

    pub fn pointer(self) -> Self {
        Kind::Pointer(self.into()).into()
    }

    /// The type of the value of an object of this type.
    pub fn decayed(&self) -> Self {
        match &self.kind {
            Kind::Array(item, _) => Kind::Pointer(item.clone()).into(),
            kind => kind.clone().into(),
        }
    }

    /// This type with `more` qualifiers.
    pub fn qualified(&self, more: Qualifiers) -> Self {
        if let Kind::Array(item, len) = &self.kind {
            return Kind::Array(item.qualified(more).into(), *len).into();
        }
        let own = self.qualifiers;
        let space = if more.space == Space::Private { own.space } else { more.space };
        let qualifiers = Qualifiers {
            constant: own.constant || more.constant || space == Space::Constant,
            volatile: own.volatile || more.volatile,
            restrict: (own.restrict || more.restrict) && self.pointee().is_some(),
            space,
        };
        Self { kind: self.kind.clone(), qualifiers }
    }

    /// In bytes; 0 if the type is incomplete.
    pub fn size(&self) -> u64 {
        match &self.kind {
            Kind::Number(number) => number.size().into(),
            Kind::Pointer(_) => 8,
            Kind::Array(item, len) => item.size().saturating_mul(*len),
            _ => self.layout().map_or(0, |layout| layout.size),
        }
    }

    pub fn align(&self) -> u64 {
        match &self.kind {
            Kind::Array(item, _) => item.align(),
            _ => self.layout().map_or(self.size().max(1), |layout| layout.align),
        }
    }

    pub fn depth(&self) -> usize {
        match &self.kind {
            Kind::Pointer(inner) | Kind::Array(inner, _) => 1 + inner.depth(),
            _ => self.layout().map_or(0, |layout| layout.depth),
        }
    }

    /// What is left under all pointers and arrays.
    pub fn innermost(&self) -> &Type {
        match &self.kind {
            Kind::Pointer(inner) | Kind::Array(inner, _) => inner.innermost(),
            _ => self,
        }
    }

    /// Devices differ in the size of a pointer, so such a type has no portable layout.
    pub fn has_pointer(&self) -> bool {
        match &self.kind {
            Kind::Pointer(_) => true,
            Kind::Array(item, _) => item.has_pointer(),
            _ => self.layout().is_some_and(|layout| layout.has_pointer),
        }
    }

    /// The declaration of `name` with this type. With no name it serves in a cast.
    pub fn declare(&self, name: &str, dialect: Target) -> String {
        self.spelled(name, dialect, &|record| record.emitted.clone())
    }

    fn spelled(&self, inner: &str, dialect: Target, named: &dyn Fn(&Record) -> String) -> String {
        let Qualifiers { constant, volatile, restrict, space } = self.qualifiers;
        let words = [
            (dialect == Target::OpenCl, space.keyword()),
            (constant, "const "),
            (volatile, "volatile "),
            (restrict, if dialect == Target::Cuda { "__restrict__ " } else { "restrict " }),
        ];
        let words: String = words.iter().filter(|word| word.0).map(|word| word.1).collect();
        match &self.kind {
            Kind::Void => format!("{words}void {inner}"),
            Kind::Number(number) => format!("{words}{} {inner}", spell(*number, dialect)),
            Kind::Struct(record) => format!("{words}{} {inner}", named(record)),
            Kind::Array(item, len) => item.spelled(&format!("{inner}[{len}]"), dialect, named),
            Kind::Pointer(to) if matches!(to.kind, Kind::Array(..)) => {
                to.spelled(&format!("(*{words}{inner})"), dialect, named)
            }
            Kind::Pointer(to) => to.spelled(&format!("*{words}{inner}"), dialect, named),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |record: &Record| record.name.get().map_or("struct", |name| name).to_owned();
        write!(f, "`{}`", self.spelled("", Target::OpenCl, &named).trim_end())
    }
}
