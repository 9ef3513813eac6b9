//! A job file as it is written, with the place of each value.

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt;
use tercet::Element;
use toml::Spanned;

pub type Name = Spanned<String>;
type Sizes = Spanned<Vec<u64>>;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    #[serde(default)]
    pub kernels: BTreeMap<Name, Kernel>,
    #[serde(default)]
    pub buffers: BTreeMap<Name, Buffer>,
    #[serde(default)]
    pub launch: Vec<Spanned<Launch>>,
    #[serde(default)]
    pub run: Run,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as `{ portable = \"kernel.cl\" }`")]
pub struct Kernel {
    pub portable: Option<Name>,
    pub opencl: Option<Name>,
    pub cuda: Option<Name>,
    pub image: Option<Name>,
    pub cubin: Option<Name>,
    pub ptx: Option<Name>,
    pub opencl_binary: Option<Name>,
    pub spirv: Option<Name>,
    pub native: Option<Name>,
    pub signature: Option<Spanned<Vec<String>>>,
    pub processor: Option<Name>,
    #[serde(default)]
    pub needs: Vec<Name>,
    pub entry: Option<Name>,
    #[serde(default)]
    pub defines: BTreeMap<Name, Spanned<Literal>>,
    pub tolerance: Option<Spanned<Tolerance>>,
    #[serde(default)]
    pub float: Floats,
}

/// Whether the compiler may contract.
#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Floats {
    #[default]
    Strict,
    Fast,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "`{ rel = 1e-5, abs = 1e-7 }` or `{ ulp = 4 }`")]
pub struct Tolerance {
    pub rel: Option<f64>,
    pub abs: Option<f64>,
    pub ulp: Option<u32>,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as `{ file = \"array.npy\" }`")]
pub struct Buffer {
    pub file: Option<Name>,
    pub array: Option<Name>,
    pub dtype: Option<Name>,
    pub shape: Option<Sizes>,
    pub like: Option<Name>,
    pub fill: Option<Spanned<Literal>>,
    pub save: Option<Name>,
    #[serde(default)]
    pub scratch: bool,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[launch]]` table")]
pub struct Launch {
    pub kernel: Name,
    pub global: Option<Sizes>,
    pub local: Option<Sizes>,
    pub grid: Option<Sizes>,
    pub block: Option<Sizes>,
    pub args: Arguments,
    #[serde(default)]
    pub symbols: BTreeMap<String, Spanned<Argument>>,
}

/// A launch's arguments: an array, or a table by parameter name.
#[derive(Default)]
pub struct Arguments {
    pub values: Vec<Spanned<Argument>>,
    /// Empty for an array.
    pub names: Vec<String>,
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of arguments, or a table of them by parameter name")
    }

    fn visit_seq<S: de::SeqAccess<'de>>(mut self, mut array: S) -> Result<Self, S::Error> {
        while let Some(value) = array.next_element()? {
            self.values.push(value);
        }
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut table: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = table.next_entry()? {
            self.names.push(name);
            self.values.push(value);
        }
        Ok(self)
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[run]` table")]
pub struct Run {
    pub repeat: Option<Spanned<u64>>,
    #[serde(default)]
    pub vote: Vote,
}

/// When the lanes vote.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    /// After each launch.
    #[default]
    Each,
    /// Once, after the last repeat.
    End,
}

/// How a kernel uses a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    In,
    Out,
    InOut,
}

pub enum Argument {
    Buffer(Access, String),
    Number(Element, Literal),
    Local(u32),
    Struct(Vec<Spanned<Argument>>),
    Status,
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ArgumentVisitor)
    }
}

struct ArgumentVisitor;

impl<'de> Visitor<'de> for ArgumentVisitor {
    type Value = Argument;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an argument such as `{ in = \"image\" }` or `{ i32 = 640 }`")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Argument, M::Error> {
        let one_key = || de::Error::custom("an argument has one key; give each its own `{ }`");
        let key: String = map.next_key()?.ok_or_else(one_key)?;
        let argument = match (key.as_str(), Element::from_name(&key)) {
            ("in", _) => Argument::Buffer(Access::In, map.next_value()?),
            ("out", _) => Argument::Buffer(Access::Out, map.next_value()?),
            ("inout", _) => Argument::Buffer(Access::InOut, map.next_value()?),
            ("local", _) => Argument::Local(map.next_value()?),
            ("struct", _) => Argument::Struct(map.next_value()?),
            ("status", _) if map.next_value()? => Argument::Status,
            ("status", _) => return Err(de::Error::custom("`status` can only be true")),
            (_, Some(element)) => Argument::Number(element, map.next_value()?),
            (_, None) => {
                return Err(de::Error::custom(format!(
                    "unknown argument `{key}`, expected `in`, `out`, `inout`, `local`, `struct`, \
                     `status`, `bool`, `i8` to `u64`, or `f16` to `f64`"
                )));
            }
        };
        map.next_key::<String>()?.map_or(Ok(argument), |_| Err(one_key()))
    }
}

/// A single value. Unlike `toml::Value`, it holds every `u64`.
pub enum Literal {
    Integer(i128),
    Float(f64),
    Bool(bool),
    Text(String),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Text(value) => write!(f, "{value:?}"),
        }
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LiteralVisitor)
    }
}

struct LiteralVisitor;

macro_rules! visit {
    ($($method:ident($type:ty) => $variant:ident,)+) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Literal, E> {
            Ok(Literal::$variant(value.into()))
        }
    )+};
}

impl Visitor<'_> for LiteralVisitor {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value")
    }

    visit! {
        visit_i64(i64) => Integer,
        visit_u64(u64) => Integer,
        visit_i128(i128) => Integer,
        visit_f64(f64) => Float,
        visit_bool(bool) => Bool,
        visit_str(&str) => Text,
    }
}
