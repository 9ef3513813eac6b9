//! Makes random expressions on vectors, which have no side effect and no undefined behaviour.

use super::expression::{INTEGERS, Maker, NUMBERS, Value, is_float, name};
use tercet_core::Element;

/// A vector type.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Vector {
    pub element: Element,
    pub width: usize,
}

impl std::fmt::Display for Vector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", name(self.element), self.width)
    }
}

impl Vector {
    fn of(self, element: Element) -> Self {
        Self { element, ..self }
    }

    /// The integers of the same size: the signed, which a test gives, and the unsigned.
    fn integers(self) -> [Self; 2] {
        [0, 1].map(|at| self.of(INTEGERS[self.element.size().ilog2() as usize * 2 + at]))
    }
}

impl Maker {
    /// rusticl 22.3, which takes the kernels without floats, can crash on narrow components.
    fn element(&mut self) -> Element {
        self.pick(if self.has_floats { &NUMBERS[..11] } else { &INTEGERS[4..] })
    }

    pub fn vector_type(&mut self) -> Vector {
        Vector { element: self.element(), width: self.pick(&[2, 2, 2, 3, 3, 4, 4, 4, 4, 8, 16]) }
    }

    /// `count` of a vector's components, none of them twice unless there are too few.
    pub fn swizzle(&mut self, from: Vector, count: usize) -> String {
        let mut left = Vec::new();
        let digits = (0..count).map(|_| {
            if left.is_empty() {
                left.extend(0..from.width);
            }
            format!("{:x}", left.swap_remove(self.below(left.len())))
        });
        format!(".s{}", digits.collect::<String>())
    }

    /// One component of some vector.
    pub fn component(&mut self, depth: u32) -> Value {
        let ty = self.vector_type();
        Value::new(format!("({}){}", self.vector(ty, depth), self.swizzle(ty, 1)), ty.element)
    }

    pub fn vector(&mut self, ty: Vector, depth: u32) -> String {
        // A wide vector's operations are many, and take long to compile.
        let depth = if ty.width > 4 { depth.min(1) } else { depth };
        let Some(depth) = depth.checked_sub(1) else { return self.vector_leaf(ty) };
        let ([a, b], [signed, unsigned]) =
            ([(); 2].map(|()| self.vector(ty, depth)), ty.integers());
        match (self.below(8), is_float(ty.element)) {
            (0 | 1, true) => format!("({a} {} {b})", self.word("+ - * /")),
            (0, false) => {
                format!("as_{ty}(as_{unsigned}({a}) {} as_{unsigned}({b}))", self.word("+ - *"))
            }
            (1, false) => format!("({a} {} {b})", self.word("& | ^ >>")),
            (2, true) => format!(
                "({a} {} ({})({}))",
                self.word("+ - * /"),
                name(ty.element),
                self.of(ty.element, depth).text
            ),
            (2, false) => format!("({a} {} (({b} & ({ty})(126)) | ({ty})(2)))", self.word("/ %")),
            (3, true) => format!("{}({a})", self.word("sqrt fabs floor rint | sign exp sin atan")),
            (3, false) => {
                format!("{}({a}, {b})", self.word("min max add_sat sub_sat hadd mul_hi rotate"))
            }
            (4, true) if !self.is_plain => {
                format!("{}({a}, {b})", self.word("fmin fmax fdim step hypot"))
            }
            (5, _) => {
                let test = format!("{a} {} {}", self.word("< >= == !="), self.vector(ty, depth));
                format!("({test} ? {b} : {})", self.vector(ty, depth))
            }
            (6, _) => format!("select({a}, {b}, {})", self.vector(signed, depth)),
            _ => {
                let from = ty.of(self.element());
                let saturates = if is_float(ty.element) { "" } else { "_sat" };
                format!("convert_{ty}{saturates}({})", self.vector(from, depth))
            }
        }
    }

    fn vector_leaf(&mut self, ty: Vector) -> String {
        let alike = self.scope.vectors.iter().filter(|(_, own)| own.element == ty.element);
        let alike: Vec<_> = alike.cloned().collect();
        if !alike.is_empty() && self.below(4) > 0 {
            let (variable, own) = self.pick(&alike);
            return variable + &self.swizzle(own, ty.width);
        }
        let parts = (0..ty.width.min(4))
            .map(|_| format!("({})({})", name(ty.element), self.of(ty.element, 0).text));
        format!(
            "(({ty})({}))",
            vec![parts.collect::<Vec<_>>().join(", "); ty.width.div_ceil(4)].join(", ")
        )
    }
}
