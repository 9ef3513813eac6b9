//! How each type of value is read from TOML, shown as JSON and described in the schema.

use crate::{Action, BackendName, Priority, WhenFull, ambiguous_comma, suggest};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use bytesize::ByteSize;
use core::ops::Range;
use core::time::Duration;
use jiff::fmt::friendly::{Designator, Spacing, SpanParser, SpanPrinter};
use serde_json::{Value as Json, json};
use tercet_voter::Separation;
use toml::Spanned;
use toml::de::DeValue;

pub(super) type Toml<'a> = Spanned<DeValue<'a>>;

/// Why a value was refused.
pub(super) struct Refusal {
    pub span: Range<usize>,
    pub message: String,
    pub fix: String,
}

fn refuse(toml: &Toml, message: impl ToString, fix: impl ToString) -> Refusal {
    Refusal { span: toml.span(), message: message.to_string(), fix: fix.to_string() }
}

pub(super) fn wrong_type(toml: &Toml, wanted: &str, fix: impl ToString) -> Refusal {
    let found = toml.get_ref().type_str();
    let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
    refuse(toml, format!("expected {wanted}, found {article} {found}"), fix)
}

fn refuse_ambiguous_comma(toml: &Toml) -> Result<(), Refusal> {
    let readings = toml.get_ref().as_str().and_then(ambiguous_comma);
    readings.map_or(Ok(()), |readings| Err(refuse(toml, readings, "write the one that you mean")))
}

/// One way of writing a `T` in a policy file.
pub(super) trait Syntax<T> {
    fn read(toml: &Toml) -> Result<T, Refusal>;
    /// The value as a file would give it, or null if the key is left out.
    fn show(value: &T) -> Json;
    fn schema() -> Json;
}

pub(super) struct Flag;

impl Syntax<bool> for Flag {
    fn read(toml: &Toml) -> Result<bool, Refusal> {
        let fix = "write `true` or `false`, without quotes";
        toml.get_ref().as_bool().ok_or_else(|| wrong_type(toml, "a boolean", fix))
    }

    fn show(value: &bool) -> Json {
        json!(value)
    }

    fn schema() -> Json {
        json!({ "type": "boolean" })
    }
}

/// A whole number. The bounds are for the schema; validation enforces them.
pub(super) struct Count<const MIN: usize = 0, const MAX: usize = { u32::MAX as usize }>;

impl<T, const MIN: usize, const MAX: usize> Syntax<T> for Count<MIN, MAX>
where
    T: TryFrom<u32> + Into<Json> + Copy,
{
    fn read(toml: &Toml) -> Result<T, Refusal> {
        refuse_ambiguous_comma(toml)?;
        let Some(digits) = toml.get_ref().as_integer() else {
            return Err(wrong_type(toml, "a whole number", "write digits only, without quotes"));
        };
        let count = u32::from_str_radix(digits.as_str(), digits.radix()).ok();
        count.and_then(|count| T::try_from(count).ok()).ok_or_else(|| {
            refuse(toml, format!("{digits} is out of range"), format!("use {MIN} to {MAX}"))
        })
    }

    fn show(value: &T) -> Json {
        (*value).into()
    }

    fn schema() -> Json {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

pub(super) struct Time;

impl Syntax<Duration> for Time {
    fn read(toml: &Toml) -> Result<Duration, Refusal> {
        refuse_ambiguous_comma(toml)?;
        let no_unit = |number: &str| {
            let fix = format!("write \"{number}s\" for seconds or \"{number}ms\" for milliseconds");
            refuse(toml, format!("{number} has no unit"), fix)
        };
        let fix = "write a time such as \"250us\", \"20ms\", \"1.5s\", \"5m\" or \"24h\"";
        match toml.get_ref() {
            DeValue::Integer(number) => Err(no_unit(number.as_str())),
            DeValue::Float(number) => Err(no_unit(number.as_str())),
            DeValue::String(text) if text.parse::<f64>().is_ok() => Err(no_unit(text)),
            DeValue::String(text) => SpanParser::new()
                .parse_unsigned_duration(text.trim())
                .map_err(|_| refuse(toml, format!("{text:?} is not a length of time"), fix)),
            _ => Err(wrong_type(toml, "a length of time", fix)),
        }
    }

    fn show(value: &Duration) -> Json {
        let printer = SpanPrinter::new().designator(Designator::Compact).spacing(Spacing::None);
        json!(printer.unsigned_duration_to_string(value).replace('µ', "u"))
    }

    fn schema() -> Json {
        json!({ "type": "string", "pattern": "^ *\\+?[0-9].*[^0-9]$", "examples": ["250us", "1.5s", "5m"] })
    }
}

/// A time, or one of the words for none.
pub(super) struct TimeOrOff;

const OFF: [&str; 2] = ["off", "never"];

impl Syntax<Option<Duration>> for TimeOrOff {
    fn read(toml: &Toml) -> Result<Option<Duration>, Refusal> {
        if toml.get_ref().as_str().is_some_and(|text| OFF.contains(&text)) {
            return Ok(None);
        }
        let or_off = |refusal: Refusal| Refusal { fix: refusal.fix + ", or \"off\"", ..refusal };
        Time::read(toml).map(Some).map_err(or_off)
    }

    fn show(value: &Option<Duration>) -> Json {
        value.as_ref().map_or(json!("off"), Time::show)
    }

    fn schema() -> Json {
        json!({ "anyOf": [Time::schema(), { "enum": OFF }] })
    }
}

pub(super) struct Size;

impl Syntax<u64> for Size {
    fn read(toml: &Toml) -> Result<u64, Refusal> {
        refuse_ambiguous_comma(toml)?;
        let bytes = match toml.get_ref() {
            DeValue::Integer(digits) => u64::from_str_radix(digits.as_str(), digits.radix()).ok(),
            DeValue::String(text) => text.parse::<ByteSize>().ok().map(|size| size.0),
            _ => None,
        };
        let fix = "write a size such as \"64MiB\", or a number of bytes";
        // The parser saturates where a size overflows.
        bytes.filter(|&bytes| bytes < 1 << 62).ok_or_else(|| refuse(toml, "not a size", fix))
    }

    fn show(&bytes: &u64) -> Json {
        if bytes % bytesize::MIB == 0 {
            json!(format!("{}MiB", bytes / bytesize::MIB))
        } else {
            json!(bytes)
        }
    }

    fn schema() -> Json {
        json!({ "type": ["string", "integer"], "examples": ["64MiB"] })
    }
}

/// A type whose every value has a name.
pub(super) trait Named: Copy + PartialEq {
    fn names() -> Vec<(&'static str, Self)>;
}

macro_rules! named {
    ($($choice:ty),+) => {$(
        impl Named for $choice {
            fn names() -> Vec<(&'static str, Self)> {
                Self::ALL.iter().map(|&choice| (choice.name(), choice)).collect()
            }
        }
    )+};
}

named!(Action, Priority, WhenFull);

impl Named for Option<Separation> {
    fn names() -> Vec<(&'static str, Self)> {
        let levels = Separation::WIDEST_FIRST.map(|level| (level.name(), Some(level)));
        [("best", None)].into_iter().chain(levels).collect()
    }
}

/// One of the names of a [`Named`] type.
pub(super) struct Word;

impl<T: Named> Syntax<T> for Word {
    fn read(toml: &Toml) -> Result<T, Refusal> {
        let names = T::names();
        let advice = |text| suggest(text, names.iter().map(|(name, _)| *name));
        let text = toml.get_ref().as_str().ok_or_else(|| wrong_type(toml, "a name", advice("")))?;
        let found = names.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        found.ok_or_else(|| refuse(toml, format!("unknown value {text:?}"), advice(text)))
    }

    fn show(value: &T) -> Json {
        json!(T::names().iter().find(|(_, named)| named == value).map(|(name, _)| name))
    }

    fn schema() -> Json {
        json!({ "enum": T::names().iter().map(|(name, _)| name).collect::<Vec<_>>() })
    }
}

pub(super) struct Backend;

impl Syntax<BackendName> for Backend {
    fn read(toml: &Toml) -> Result<BackendName, Refusal> {
        let fix = "`tercet devices` lists the backends";
        let text = toml.get_ref().as_str().ok_or_else(|| wrong_type(toml, "a name", fix))?;
        let name = BackendName::try_from(text).ok().filter(|name| !name.is_empty());
        name.ok_or_else(|| refuse(toml, format!("there is no backend {text:?}"), fix))
    }

    fn show(name: &BackendName) -> Json {
        json!(name.as_str())
    }

    fn schema() -> Json {
        json!({ "type": "string", "minLength": 1 })
    }
}

pub(super) struct Text;

impl Syntax<String> for Text {
    fn read(toml: &Toml) -> Result<String, Refusal> {
        let text = toml.get_ref().as_str();
        text.map(String::from).ok_or_else(|| wrong_type(toml, "text", "write it in quotes"))
    }

    fn show(text: &String) -> Json {
        json!(text)
    }

    fn schema() -> Json {
        json!({ "type": "string" })
    }
}

pub(super) struct Path;

impl Syntax<String> for Path {
    fn read(toml: &Toml) -> Result<String, Refusal> {
        Text::read(toml)
    }

    fn show(path: &String) -> Json {
        Text::show(path)
    }

    fn schema() -> Json {
        json!({ "type": "string", "pattern": "^/" })
    }
}

pub(super) struct List<S>(S);

impl<T, S: Syntax<T>, const N: usize> Syntax<heapless::Vec<T, N>> for List<S> {
    fn read(toml: &Toml) -> Result<heapless::Vec<T, N>, Refusal> {
        let Some(items) = toml.get_ref().as_array() else {
            let item = toml.get_ref().as_str().unwrap_or("...");
            return Err(wrong_type(toml, "a list", format!("write [{item:?}]")));
        };
        let mut list = heapless::Vec::new();
        for item in items {
            let too_many = |_| refuse(item, "the list is too long", format!("list at most {N}"));
            list.push(S::read(item)?).map_err(too_many)?;
        }
        Ok(list)
    }

    fn show(list: &heapless::Vec<T, N>) -> Json {
        list.iter().map(S::show).collect()
    }

    fn schema() -> Json {
        json!({ "type": "array", "items": S::schema(), "maxItems": N })
    }
}

/// A value that follows from others when its key is left out.
pub(super) struct Derived<S>(S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Derived<S> {
    fn read(toml: &Toml) -> Result<Option<T>, Refusal> {
        S::read(toml).map(Some)
    }

    fn show(value: &Option<T>) -> Json {
        value.as_ref().map_or(Json::Null, S::show)
    }

    fn schema() -> Json {
        S::schema()
    }
}
