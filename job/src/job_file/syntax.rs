//! A job file as it is written, with the span of each value.

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt;
use tercet::Element;
use tercet::dynamic::Literal;
use tercet_core::Access;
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
    #[serde(default)]
    pub include: Vec<Name>,
    pub image: Option<Name>,
    pub cubin: Option<Name>,
    pub ptx: Option<Name>,
    pub opencl_binary: Option<Name>,
    pub spirv: Option<Name>,
    pub native: Option<Name>,
    pub library: Option<Name>,
    pub cuda_library: Option<Name>,
    pub onnx: Option<Name>,
    pub signature: Option<Spanned<Vec<String>>>,
    pub processor: Option<Name>,
    #[serde(default)]
    pub needs: Vec<Name>,
    pub entry: Option<Name>,
    #[serde(default)]
    pub defines: BTreeMap<Name, Spanned<Value>>,
    pub tolerance: Option<Spanned<Tolerance>>,
    #[serde(default)]
    pub float: Floats,
}

/// How far a kernel's arithmetic may differ from strict floats.
#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Floats {
    #[default]
    Strict,
    Fast,
    Device,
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
    pub fill: Option<Spanned<Value>>,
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
    pub symbols: BTreeMap<String, Spanned<ArgumentTable>>,
}

/// A launch's arguments: an array, or a table by parameter name.
#[derive(Default)]
pub struct Arguments {
    pub values: Vec<Spanned<ArgumentTable>>,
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
#[derive(Clone, Copy, Default, Hash, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    /// After each launch.
    #[default]
    Each,
    /// Once, after the last repeat.
    End,
}

/// A table of one key, such as `{ in = "image" }` or `{ i32 = 640 }`.
pub enum ArgumentTable {
    Buffer(Access, String),
    Number(Element, Value),
    Local(u32),
    Struct(Vec<Spanned<ArgumentTable>>),
    Status,
}

impl<'de> Deserialize<'de> for ArgumentTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ArgumentVisitor)
    }
}

struct ArgumentVisitor;

impl<'de> Visitor<'de> for ArgumentVisitor {
    type Value = ArgumentTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an argument such as `{ in = \"image\" }` or `{ i32 = 640 }`")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<ArgumentTable, M::Error> {
        let one_key = || de::Error::custom("an argument has one key; give each its own `{ }`");
        let key: String = map.next_key()?.ok_or_else(one_key)?;
        let argument = match (key.as_str(), Element::from_name(&key)) {
            ("in", _) => ArgumentTable::Buffer(Access::In, map.next_value()?),
            ("out", _) => ArgumentTable::Buffer(Access::Out, map.next_value()?),
            ("inout", _) => ArgumentTable::Buffer(Access::InOut, map.next_value()?),
            ("local", _) => ArgumentTable::Local(map.next_value()?),
            ("struct", _) => ArgumentTable::Struct(map.next_value()?),
            ("status", _) if map.next_value()? => ArgumentTable::Status,
            ("status", _) => return Err(de::Error::custom("`status` can only be true")),
            (_, Some(element)) => ArgumentTable::Number(element, map.next_value()?),
            (_, None) => {
                return Err(de::Error::custom(format!(
                    "unknown argument `{key}`, expected `in`, `out`, `inout`, `local`, `struct`, \
                     `status`, `bool`, `i8` to `u64`, `bf16`, or `f16` to `f64`"
                )));
            }
        };
        map.next_key::<String>()?.map_or(Ok(argument), |_| Err(one_key()))
    }
}

/// A number or a string. Unlike `toml::Value`, it holds every `u64`. `true` is 1, and `false` 0.
pub enum Value {
    Number(Literal),
    Text(String),
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_numbers {
    ($($method:ident($type:ty) => $variant:ident,)+) => {$(
        fn $method<E: de::Error>(self, number: $type) -> Result<Value, E> {
            Ok(Value::Number(Literal::$variant(number.into())))
        }
    )+};
}

impl Visitor<'_> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value")
    }

    visit_numbers! {
        visit_i64(i64) => Integer,
        visit_u64(u64) => Integer,
        visit_i128(i128) => Integer,
        visit_bool(bool) => Integer,
        visit_f64(f64) => Float,
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.into()))
    }
}

/// The message for a `name` that the table `[table]` lacks.
pub fn undefined<T>(table: &str, name: &str, known: &BTreeMap<Name, T>) -> String {
    let names: Vec<_> = known.keys().take(20).map(|name| format!("`{name}`")).collect();
    let names =
        if names.is_empty() { "is empty".into() } else { format!("has {}", names.join(", ")) };
    format!("`{name}` is not in `[{table}]`, which {names}")
}

impl Kernel {
    /// Its forms that are functions, by their keys.
    pub fn functions(&self) -> impl Iterator<Item = (&'static str, &Name)> {
        let keys = [
            ("cuda_library", &self.cuda_library),
            ("library", &self.library),
            ("onnx", &self.onnx),
        ];
        keys.into_iter().filter_map(|(key, path)| Some((key, path.as_ref()?)))
    }
}
