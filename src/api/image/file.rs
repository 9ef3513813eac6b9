//! An image's file: a line with the version and the checksum of all that follows, a line of JSON
//! that lists the pieces of code, and then their bytes in that order.

use super::part::{Part, Provenance};
use serde::{Deserialize, Serialize};
use tercet_backends::{Format, LaunchInfo, Need, Prebuilt};
use tercet_core::Signature;
use tercet_voter::Digest;

pub(super) const MAGIC: &str = "tercet-image";
/// It also covers how the code is called. Version 1 has no `launch`.
const VERSION: &str = "2";

#[derive(Serialize, Deserialize)]
struct Contents {
    /// The version that wrote it, for people.
    tercet: String,
    code: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: Format,
    architecture: String,
    needs: Vec<Need>,
    symbol: String,
    signature: Signature,
    may_discard_const: bool,
    #[serde(default)]
    uncleared_local: bool,
    #[serde(default)]
    launch: LaunchInfo,
    source: Option<Provenance>,
    len: usize,
}

pub(super) fn encode(parts: &[Part]) -> Vec<u8> {
    let entry = |Part {
                     prebuilt: Prebuilt { format, architecture, needs, image, .. },
                     made_from,
                 }: &Part| {
        Entry {
            format: *format,
            architecture: architecture.clone(),
            needs: needs.clone(),
            symbol: image.symbol.clone(),
            signature: image.signature.clone().unwrap_or_default(),
            may_discard_const: image.may_discard_const,
            uncleared_local: image.uncleared_local,
            launch: image.launch.clone(),
            source: made_from.clone(),
            len: image.bytes.len(),
        }
    };
    let contents = Contents {
        tercet: env!("CARGO_PKG_VERSION").into(),
        code: parts.iter().map(entry).collect(),
    };
    let mut body = serde_json::to_vec(&contents).unwrap_or_default();
    body.push(b'\n');
    parts.iter().for_each(|part| body.extend(&part.prebuilt.image.bytes));
    [format!("{MAGIC} {VERSION} {}\n", Digest::of(&body)).into_bytes(), body].concat()
}

fn split_line(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let mut halves = bytes.splitn(2, |byte| *byte == b'\n');
    Some((std::str::from_utf8(halves.next()?).ok()?, halves.next()?))
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Part>, String> {
    let (first, body) = split_line(bytes).unwrap_or_default();
    match *first.splitn(3, ' ').collect::<Vec<_>>() {
        [MAGIC, "1" | VERSION, checksum] if checksum == Digest::of(body).to_string() => {}
        [MAGIC, "1" | VERSION, ..] => {
            return Err("it is damaged, or was copied as text: its checksum does not match".into());
        }
        [MAGIC, other, ..] => {
            return Err(format!(
                "it has version {other:.20}, and this Tercet reads 1 to {VERSION}"
            ));
        }
        _ => {
            return Err("`tercet build` did not make it; give another tool's output under its \
                        own format, with a signature"
                .into());
        }
    }
    let (listing, mut rest) = split_line(body).unwrap_or_default();
    let contents: Contents = serde_json::from_str(listing).map_err(|cause| cause.to_string())?;
    let part = |entry: Entry| {
        let Entry { format, architecture, needs, symbol, signature, may_discard_const, .. } = entry;
        let bytes = rest.split_off(..entry.len).ok_or("it is cut short")?.to_vec();
        format.architecture_of(&bytes)?;
        let signature = Some(signature);
        let image = tercet_backends::Image {
            symbol,
            signature,
            may_discard_const,
            uncleared_local: entry.uncleared_local,
            cooperative: false,
            launch: entry.launch,
            bytes,
        };
        let needs_strict_floats = entry.source.is_none();
        Ok(Part {
            prebuilt: Prebuilt { format, architecture, needs, needs_strict_floats, image },
            made_from: entry.source,
        })
    };
    contents.code.into_iter().map(part).collect()
}
