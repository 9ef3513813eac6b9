//! Expressions and their operators.

use super::{FunctionId, Id, Qualifiers, Space, Type, TypeKind, VariableId};
use crate::builtins::Builtin;
use crate::error::Position;
use crate::number::unsigned;
use std::rc::Rc;
use tercet_core::Element;

pub(crate) type ExprId = Id<Expr>;

pub(crate) struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    /// The value of an integer constant, within the range of `ty`.
    pub value: Option<i128>,
    /// The line of a call's name; for an operator, that of its first operand.
    pub position: Position,
}

/// C's integer promotions and usual arithmetic conversions get no nodes, since all targets do those
/// alike. An operation on vectors becomes one on each component. Only a constant, or the name of a
/// variable that is no pointer or of a field of one, may be the operand of several expressions.
pub(crate) enum ExprKind {
    /// A literal, an enumerator, a `sizeof` or a folded operation; see [`Expr::value`].
    Integer,
    Float(FloatLiteral),
    Variable(VariableId),
    /// The source's parentheses are kept, since every target has C's precedence.
    Parenthesized(ExprId),
    /// A conversion to the expression's type that C defines. A float becomes an integer through
    /// [`Helper::Saturate`] instead, except in a `__constant`'s initialiser.
    Convert {
        operand: ExprId,
        /// The source has no cast here.
        is_implicit: bool,
    },
    /// `convert_T(operand)`, where the operand has been converted already.
    Converted(ExprId),
    /// A float or a pointer as a truth value.
    IsNonZero(ExprId),
    /// A shift's count, taken modulo the width of what is shifted.
    ShiftCount {
        count: ExprId,
        mask: i128,
    },
    Unary(UnaryOp, ExprId),
    /// `++` or `--`.
    Step {
        step: Step,
        operand: ExprId,
        is_prefix: bool,
    },
    Binary(ExprId, BinaryOp, ExprId),
    /// `target = value`, or with an operator before the `=`.
    Assign {
        target: ExprId,
        operator: Option<BinaryOp>,
        value: ExprId,
    },
    /// `condition ? yes : no`.
    Select {
        condition: ExprId,
        yes: ExprId,
        no: ExprId,
    },
    /// `base[index]`.
    Index {
        base: ExprId,
        index: ExprId,
    },
    /// `base.name` or `base->name`.
    Field {
        base: ExprId,
        name: Rc<str>,
        is_through_pointer: bool,
    },
    /// A component of a vector, as in `base.x` or `base[index]`.
    Component {
        base: ExprId,
        index: ExprId,
    },
    /// A vector of these components, which have its element's type.
    Vector {
        components: Vec<ExprId>,
        /// The components differ only in the index of each [`Component`](Self::Component) within
        /// them, which is their own.
        is_elementwise: bool,
    },
    /// Expressions that are evaluated in turn. The last gives the value, and the others assign to
    /// [temporaries](super::Body::temporaries) or to components.
    Sequence(Vec<ExprId>),
    /// Each argument has been converted to its parameter's type.
    Call(Callee, Vec<ExprId>),
    /// A `printf`. The format has C's escapes, and fits the values.
    Print {
        format: Rc<str>,
        values: Vec<ExprId>,
    },
    /// An initialiser in braces.
    List(Vec<ExprId>),
    /// The initialiser `{0}`.
    Zeros,
}

impl Expr {
    /// In the source's order.
    pub fn operands(&self) -> Vec<ExprId> {
        use ExprKind::*;
        match self.kind {
            Integer | Float(_) | Variable(_) | Zeros => Vec::new(),
            Parenthesized(a) | Converted(a) | IsNonZero(a) | Unary(_, a) => vec![a],
            Convert { operand, .. } | Step { operand, .. } => vec![operand],
            ShiftCount { count: a, .. } | Field { base: a, .. } => vec![a],
            Binary(a, _, b) | Assign { target: a, value: b, .. } => vec![a, b],
            Index { base, index } | Component { base, index } => vec![base, index],
            Select { condition, yes, no } => vec![condition, yes, no],
            Call(_, ref all) | List(ref all) | Sequence(ref all) => all.clone(),
            Vector { components: ref all, .. } | Print { values: ref all, .. } => all.clone(),
        }
    }

    /// What this assigns to or steps.
    pub fn target(&self) -> Option<ExprId> {
        match self.kind {
            ExprKind::Assign { target, .. } | ExprKind::Step { operand: target, .. } => {
                Some(target)
            }
            _ => None,
        }
    }

    /// The built-in's name and arguments, if this is a call of one.
    pub fn as_builtin_call(&self) -> Option<(&'static str, &[ExprId])> {
        match &self.kind {
            ExprKind::Call(Callee::Helper(Helper::Builtin { builtin, .. }), args) => {
                Some((builtin.name, args))
            }
            _ => None,
        }
    }
}

pub(crate) enum FloatLiteral {
    /// Rounded to the expression's type.
    Decimal(f64),
    /// As the source has it, in lower case.
    Hexadecimal(Rc<str>),
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    /// A function of the source, or of the maths library.
    Function(FunctionId),
    Helper(Helper),
}

/// A function that the language provides, for particular types. Each target defines it.
#[derive(Clone, Copy)]
pub(crate) enum Helper {
    /// `space` is that of the pointer, if the built-in takes one.
    Builtin { builtin: &'static Builtin, number: Element, space: Space },
    /// Converts to the nearest value of an integer type, with NaN as 0.
    Saturate { from: Element, to: Element },
    /// Reads bits as another type of the same size. Each type is an element and a width.
    Reinterpret { from: (Element, u8), to: (Element, u8) },
}

impl Helper {
    /// The types of the result and of the parameters.
    pub fn signature(self) -> (Type, Vec<Type>) {
        let (builtin, number, space) = match self {
            Self::Builtin { builtin, number, space } => (builtin, number, space),
            Self::Saturate { from, to } => return (to.into(), vec![from.into()]),
            Self::Reinterpret { from, to } => {
                return (Type::of_width(to.0, to.1), vec![Type::of_width(from.0, from.1)]);
            }
        };
        let shared = Qualifiers { is_volatile: true, space, ..Qualifiers::default() };
        let mut types = builtin.shape.chars().map(|letter| match letter {
            'T' => number.into(),
            'U' => unsigned(number).into(),
            'P' => Type::from(number).qualified(shared).pointer(),
            'b' => Element::Bool.into(),
            'i' => Element::I32.into(),
            'u' => Element::U32.into(),
            'z' => Element::U64.into(),
            _ => TypeKind::Void.into(),
        });
        (types.next().unwrap_or(TypeKind::Void.into()), types.collect())
    }
}

/// Declares an enum of operators, each with its token.
macro_rules! operators {
    ($name:ident { $($variant:ident = $token:literal,)* }) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum $name {
            $($variant,)*
        }

        impl $name {
            pub fn from_token(token: &str) -> Option<Self> {
                match token {
                    $($token => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $token,)*
                })
            }
        }
    };
}

operators!(UnaryOp {
    Plus = "+",
    Negate = "-",
    Complement = "~",
    Not = "!",
    Dereference = "*",
    AddressOf = "&",
});

operators!(Step { Increment = "++", Decrement = "--", });

operators!(BinaryOp {
    Comma = ",",
    Or = "||",
    And = "&&",
    BitOr = "|",
    BitXor = "^",
    BitAnd = "&",
    Equal = "==",
    NotEqual = "!=",
    Less = "<",
    Greater = ">",
    LessOrEqual = "<=",
    GreaterOrEqual = ">=",
    ShiftLeft = "<<",
    ShiftRight = ">>",
    Add = "+",
    Subtract = "-",
    Multiply = "*",
    Divide = "/",
    Remainder = "%",
});

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        matches!(self, Equal | NotEqual | Less | Greater | LessOrEqual | GreaterOrEqual)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }
}
