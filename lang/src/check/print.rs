//! Checks a call of `printf`. A format that does not fit its values would make a target's own
//! `printf` read memory, so the format is written anew for the values' types.

use super::sequence::Sequence;
use super::{Checker, Operand};
use crate::error::Result;
use crate::number::{is_float, unsigned};
use crate::tree::{ExprKind, Type, TypeKind};
use tercet_core::Element::{self, *};

/// CUDA's `printf` takes no more.
const MOST_VALUES: usize = 32;

/// One `%` and what follows it.
struct Conversion<'a> {
    /// The flags, the width and the precision.
    options: &'a str,
    /// From `v4` and the like.
    width: u8,
    /// `None` for a float, which is printed with the type that it has.
    number: Option<Element>,
    letter: char,
}

/// The conversion that `text` starts with, and the text after it.
fn conversion(text: &str) -> Option<(Conversion<'_>, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.".contains(c));
    let options = text.get(..text.len() - rest.len())?;
    let widths = [("v16", 16), ("v2", 2), ("v3", 3), ("v4", 4), ("v8", 8), ("", 1)];
    let (rest, width) = widths.into_iter().find_map(|(it, n)| Some((rest.strip_prefix(it)?, n)))?;
    let sizes =
        [("hh", I8), ("hl", I32), ("h", I16), ("ll", I64), ("l", I64), ("z", I64), ("", I32)];
    let (rest, signed) =
        sizes.into_iter().find_map(|(it, size)| Some((rest.strip_prefix(it)?, size)))?;
    let letter = rest.chars().next()?;
    let number = match letter {
        'd' | 'i' | 'c' => Some(signed),
        'u' | 'o' | 'x' | 'X' => Some(unsigned(signed)),
        _ if "fFeEgGaA".contains(letter) => None,
        _ => return None,
    };
    Some((Conversion { options, width, number, letter }, rest.get(1..)?))
}

impl Checker {
    /// `format` is the text between the quotes, with its escapes as they are written.
    pub fn print(&mut self, format: &str, args: Vec<Operand>) -> Result<Operand> {
        self.check_order(&args)?;
        let (mut written, mut values, mut sequence) =
            (String::new(), Vec::new(), Sequence::default());
        let (mut rest, mut args) = (format.chars(), args.into_iter());
        while let Some(next) = rest.next() {
            match (next, rest.clone().next()) {
                ('%', Some('%')) | ('\\', Some('n' | 't' | 'r' | '\\' | '"' | '\'')) => {
                    written.extend([next].into_iter().chain(rest.next()));
                }
                ('%', _) if let Some((conversion, after)) = conversion(rest.as_str()) => {
                    written +=
                        &self.print_one(&conversion, args.next(), &mut sequence, &mut values)?;
                    rest = after.chars();
                }
                ('%' | '\\', _) => {
                    let start: String = rest.take(2).collect();
                    return self.refuse(format!(
                        "a portable `printf` prints only numbers, and cannot take `{next}{start}`"
                    ));
                }
                // Two of these would start a trigraph.
                ('?', _) => written += "\\?",
                _ => written.push(if next.is_control() { ' ' } else { next }),
            }
        }
        if args.next().is_some() || values.len() > MOST_VALUES {
            return self.refuse(format!(
                "`printf` takes one value for each `%`, and at most {MOST_VALUES} numbers"
            ));
        }
        let kind = ExprKind::Print {
            format: written.into(),
            values: values.iter().map(|it| it.id).collect(),
        };
        let print = self.add(kind, TypeKind::Void.into(), &Vec::from_iter(&values)).non_literal();
        Ok(self.after(sequence, print))
    }

    /// Adds the numbers of one argument to `values`, and gives their part of the format.
    fn print_one(
        &mut self,
        &Conversion { options, width, number, letter }: &Conversion<'_>,
        arg: Option<Operand>,
        sequence: &mut Sequence,
        values: &mut Vec<Operand>,
    ) -> Result<String> {
        let fits = |arg: &Operand| {
            arg.ty.width() == width
                && arg.ty.element().is_some_and(|it| is_float(it) == number.is_none())
        };
        let Some(arg) = arg.filter(fits) else {
            let wanted = Type::of_width(number.unwrap_or(F32), width);
            return self
                .refuse(format!("`printf` needs a value such as {wanted} for this `%{letter}`"));
        };
        let arg = self.shareable(sequence, arg);
        for index in 0..width {
            let value = self.component(&arg, index)?;
            let ty = number.map_or_else(|| value.ty.decayed(), Type::from);
            values.push(self.converted(value, &ty)?);
        }
        let size = if number.is_some_and(|it| it.size() == 8) && letter != 'c' { "l" } else { "" };
        Ok(vec![format!("%{options}{size}{letter}"); width.into()].join(","))
    }
}
