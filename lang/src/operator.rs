//! What operators and conversions mean. Wherever C, OpenCL C and CUDA C++ would differ, the
//! translation spells one meaning out.

use super::expression::Expr;
use super::literal::wrapped;
use super::parser::Parser;
use super::token::Result;
use super::types::{Kind, Space, Type, common, is_float, promoted};
use tercet_core::Element::{self, *};

/// The value of an operator on two constants that have been converted to one type.
fn fold(a: i128, operator: &str, b: i128) -> Option<i128> {
    Some(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a << b,
        ">>" => a >> b,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        _ => return None,
    })
}

fn is_comparison(operator: &str) -> bool {
    matches!(operator, "==" | "!=" | "<" | ">" | "<=" | ">=")
}

/// Whether `value` may stand for a pointer to `target` without a cast.
fn points_to(value: &Expr, target: &Type) -> bool {
    let fits = |own: &Type| {
        let same = own.kind == target.kind || target.kind == Kind::Void;
        same && own.qualifiers.are_kept_by(target.qualifiers)
    };
    value.value == Some(0) || value.of_type.decayed().pointee().is_some_and(fits)
}

impl Parser {
    /// Compilers differ in the order in which they evaluate operands.
    pub fn check_order<'a>(&self, operands: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
        if operands.into_iter().filter(|operand| operand.is_stateful).count() > 1 {
            return self.refuse(
                "two calls here may change the caller's variables, and compilers differ in which \
                 runs first; make them separate statements",
            );
        }
        Ok(())
    }

    /// `value` as assignment would convert it.
    pub fn converted(&mut self, value: Expr, target: &Type) -> Result<Expr> {
        match (&value.of_type.kind, &target.kind) {
            (&Kind::Number(from), &Kind::Number(to)) => self.converted_number(value, from, to),
            (Kind::Struct(from), Kind::Struct(to)) if from == to => Ok(value),
            (_, Kind::Pointer(to)) if points_to(&value, to) => Ok(self.plain_cast(value, target)),
            _ => self.refuse(format!("cannot convert {} to {target}", value.of_type)),
        }
    }

    fn converted_number(&mut self, value: Expr, from: Element, to: Element) -> Result<Expr> {
        Ok(match value.value {
            _ if from == to => value,
            Some(known) if !is_float(to) => self.integer(known, to),
            // Out of range, a CPU's conversion gives the least integer and a GPU's the nearest.
            _ if is_float(from) && !is_float(to) && to != Bool && !self.in_table => {
                let function = self.saturating(from, to);
                value.derived(|text| format!("{function}(({text}))"), to.into())
            }
            _ => Expr { form: self.form_as(&value, to), ..self.plain_cast(value, &to.into()) },
        })
    }

    fn plain_cast(&self, value: Expr, target: &Type) -> Expr {
        let target = target.decayed();
        let spelled = target.declare("", self.dialect);
        value.derived(|text| format!("({spelled})({text})"), target)
    }

    pub fn cast(&mut self, value: Expr, target: &Type) -> Result<Expr> {
        let own = value.of_type.decayed();
        let is_bytes = |of: &Type| matches!(of.kind, Kind::Void | Kind::Number(I8 | U8));
        match (own.pointee(), &target.kind) {
            (_, Kind::Void) => Ok(self.plain_cast(value, target)),
            (Some(from), Kind::Pointer(to)) => {
                let same = from.kind == to.kind || is_bytes(from) || is_bytes(to);
                let mut kept = to.qualifiers;
                kept.volatile = true;
                if !same || !from.qualifiers.are_kept_by(kept) {
                    return self.refuse(format!(
                        "cannot cast {own} to {target}: a cast keeps `const` and the address \
                         space, and changes the type only to or from char or void; use as_float \
                         and its kin to read bits as another type"
                    ));
                }
                Ok(self.plain_cast(value, target))
            }
            _ => Ok(Expr { is_place: false, ..self.converted(value, target)? }),
        }
    }

    /// `value` where a condition is wanted.
    pub fn truth(&self, value: Expr) -> Result<Expr> {
        match value.of_type.decayed().kind {
            Kind::Number(F32 | F64) | Kind::Pointer(_) => {
                Ok(value.derived(|text| format!("(({text}) != 0)"), I32.into()))
            }
            Kind::Number(_) => Ok(value),
            _ => self.refuse(format!("{} is neither true nor false", value.of_type)),
        }
    }

    fn check_writable(&self, target: &Expr) -> Result<()> {
        let of_type = &target.of_type;
        if !target.is_place || matches!(of_type.kind, Kind::Array(..)) {
            return self.refuse("this cannot be assigned to");
        }
        if of_type.qualifiers.constant {
            return self.refuse(format!("cannot write to {of_type}, which is read-only"));
        }
        Ok(())
    }

    /// The type that `++` or `--` gives.
    pub fn steppable(&self, operand: &Expr) -> Result<Type> {
        self.check_writable(operand)?;
        if operand.of_type.number().is_none_or(|number| number == Bool) {
            self.target_of(operand)?;
        }
        Ok(operand.of_type.decayed())
    }

    pub fn prefix(&mut self, operator: &str, operand: Expr) -> Result<Expr> {
        let text = |text| format!("{operator} {text}");
        let (of_type, value) = match (operator, operand.of_type.number()) {
            ("!", _) => {
                let operand = self.truth(operand)?;
                return Ok(match operand.value {
                    Some(known) => self.integer((known == 0).into(), I32),
                    None => operand.derived(text, I32.into()),
                });
            }
            ("*", _) => {
                let target = self.target_of(&operand)?;
                return Ok(Expr { is_place: true, ..operand.derived(text, target) });
            }
            ("&", _) if operand.is_place => {
                self.interior.write(operand.form);
                self.footprint.takes_address |=
                    !self.interior.is_off && operand.of_type.qualifiers.space != Space::Private;
                (operand.of_type.clone().pointer(), None)
            }
            ("++" | "--", _) => {
                let (stepped, form) =
                    (self.steppable(&operand)?, self.form_of_step(operator, &operand));
                return Ok(Expr { form, ..operand.derived(text, stepped) });
            }
            ("+", Some(number)) => (promoted(number).into(), operand.value),
            ("-", Some(number)) => (promoted(number).into(), operand.value.map(|known| -known)),
            ("~", Some(number)) if !is_float(number) => {
                (promoted(number).into(), operand.value.map(|known| !known))
            }
            _ => return self.refuse(format!("`{operator}` cannot take this {}", operand.of_type)),
        };
        Ok(match value.zip(of_type.number()) {
            Some((known, number)) => self.integer(known, number),
            None => operand.derived(text, of_type),
        })
    }

    /// The type in which `operator` works on these operands.
    fn working_type(&self, left: &Expr, operator: &str, right: &Expr) -> Result<Type> {
        let (a, b) = (left.of_type.decayed(), right.of_type.decayed());
        let found = match (operator, a.number(), b.number()) {
            ("%" | "&" | "|" | "^" | "<<" | ">>", Some(a), Some(b)) if is_float(common(a, b)) => {
                None
            }
            ("<<" | ">>", Some(a), Some(_)) => Some(promoted(a).into()),
            (_, Some(a), Some(b)) => Some(common(a, b).into()),
            ("+" | "-", None, _) if b.integer().is_some() => Some(self.target_of(left)?.pointer()),
            ("+", _, None) if a.integer().is_some() => Some(self.target_of(right)?.pointer()),
            ("-", None, None) if self.target_of(left)?.kind == self.target_of(right)?.kind => {
                common_pointer(left, right)
            }
            ("==" | "!=", ..) => common_pointer(left, right),
            (_, None, None) if is_comparison(operator) => common_pointer(left, right),
            _ => None,
        };
        found.map_or_else(|| self.refuse(format!("`{operator}` cannot take {a} and {b}")), Ok)
    }

    /// A shift counts modulo the width of what it shifts, as in OpenCL.
    fn shift_count(&self, count: Expr, shifted: &Type) -> Expr {
        let mask = i128::from(shifted.size()) * 8 - 1;
        match count.value {
            Some(known) => self.integer(known & mask, I32),
            None => count.derived(|text| format!("((int)({text}) & {mask})"), I32.into()),
        }
    }

    pub fn operate(&mut self, left: Expr, operator: &str, mut right: Expr) -> Result<Expr> {
        if matches!(operator, "&&" | "||") {
            let (left, right) = (self.truth(left)?, self.truth(right)?);
            return Ok(match (left.value, right.value) {
                (Some(known), _) if (known != 0) == (operator == "||") => {
                    self.integer((known != 0).into(), I32)
                }
                (Some(_), Some(known)) => self.integer((known != 0).into(), I32),
                _ => left.joined(operator, &right, I32.into()),
            });
        }
        self.check_order([&left, &right])?;
        let working = self.working_type(&left, operator, &right)?;
        if matches!(operator, "<<" | ">>") {
            right = self.shift_count(right, &working);
        }
        if let (Some(a), Some(b), Some(number)) = (left.value, right.value, working.integer())
            && let Some(known) = fold(wrapped(a, number), operator, wrapped(b, number))
        {
            return Ok(self.integer(known, if is_comparison(operator) { I32 } else { number }));
        }
        if operator == "-" && right.of_type.number().is_none() {
            return Ok(self.plain_cast(left.joined(operator, &right, working), &I64.into()));
        }
        let number = working.integer();
        let form =
            number.and_then(|number| self.form_of_operation(&left, operator, &right, number));
        if !is_comparison(operator) {
            return Ok(Expr { form, ..left.joined(operator, &right, working) });
        }
        let order = number.and_then(|number| self.order(&left, &right, number));
        let mut compared = Expr { form, ..left.joined(operator, &right, I32.into()) };
        if let Some(order) = order {
            compared.text = format!("({order} ? {order} {operator} 0 : {})", compared.text);
        }
        Ok(compared)
    }

    /// `target = value`, or with an `arithmetic` operator before the `=`.
    pub fn assign(&mut self, target: Expr, arithmetic: &str, mut value: Expr) -> Result<Expr> {
        self.check_writable(&target)?;
        self.check_order([&target, &value])?;
        self.interior.write(target.form);
        let of_type = target.of_type.decayed();
        if arithmetic.is_empty() {
            value = self.converted(value, &of_type)?;
        } else {
            let working = self.working_type(&target, arithmetic, &value)?;
            if value.of_type.number().is_none()
                || (of_type.integer().is_some() && working.integer().is_none())
            {
                return self.refuse(format!(
                    "`{arithmetic}=` cannot take {of_type} and {}; write `a = a {arithmetic} b`",
                    value.of_type
                ));
            }
            if matches!(arithmetic, "<<" | ">>") {
                value = self.shift_count(value, &working);
            }
        }
        Ok(target.joined(&format!("{arithmetic}="), &value, of_type))
    }

    /// `condition ? yes : no`.
    pub fn choose(&mut self, condition: Expr, yes: Expr, no: Expr) -> Result<Expr> {
        let condition = self.truth(condition)?;
        let (a, b) = (yes.of_type.decayed(), no.of_type.decayed());
        let of_type = match (a.number(), b.number()) {
            (Some(a), Some(b)) => common(a, b).into(),
            _ if a == b => a,
            _ if let Some(pointer) = common_pointer(&yes, &no) => pointer,
            _ => return self.refuse(format!("`?:` cannot choose between {a} and {b}")),
        };
        let chosen =
            condition.value.and_then(|known| if known != 0 { yes.value } else { no.value });
        if let Some((known, number)) = chosen.zip(of_type.integer()) {
            return Ok(self.integer(known, number));
        }
        Ok(condition.joined("?", &yes, of_type.clone()).joined(":", &no, of_type))
    }
}

/// The type of one operand, if it is a pointer that the other converts to.
fn common_pointer(a: &Expr, b: &Expr) -> Option<Type> {
    [(a, b), (b, a)].into_iter().find_map(|(one, other)| {
        Some(one.of_type.decayed())
            .filter(|own| own.pointee().is_some_and(|to| points_to(other, to)))
    })
}
