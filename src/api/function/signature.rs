//! The parameters that a user declares for a library function.

use crate::api::image::{is_identifier, param};
use tercet_backends::{AddressSpace, Declared, Dim};
use tercet_core::{Element, MOST_DIMS, ParamKind, Type};
use tercet_worker::MOST_PARAMS;

/// The parameters, and whether the function returns an error code.
pub(super) fn parse(
    signature: &[&str],
    space: AddressSpace,
) -> Result<(Vec<Declared>, bool), String> {
    let (returns_code, params) = match signature.split_last() {
        Some((last, params)) if last.split_whitespace().collect::<String>() == "->void" => {
            (false, params)
        }
        _ => (true, signature),
    };
    if signature.is_empty() {
        return Err("a library does not say what its functions take, so give a `signature`".into());
    }
    if params.len() > MOST_PARAMS {
        return Err(format!("a function has at most {MOST_PARAMS} parameters"));
    }
    let one = |text: &&str| match (declared(text), space) {
        (Some(Declared::Stream), AddressSpace::Host) => {
            Err("only a `cuda_library` has a `stream`".into())
        }
        (Some(Declared::Passed(param, _)), _) if !can_be_passed(param.kind) => {
            Err(format!("a function takes `{text}` only through a pointer; pass it in a buffer"))
        }
        (Some(declared), _) => Ok(declared),
        (None, _) => Err(format!(
            "`{text}` in the signature is not a parameter such as `const f32* x`, `f32 y[n][3]`, \
             `u32 n`, `call` or `stream`, nor a final `-> void`"
        )),
    };
    Ok((params.iter().map(one).collect::<Result<_, _>>()?, returns_code))
}

fn can_be_passed(kind: ParamKind) -> bool {
    match kind {
        ParamKind::Buffer { .. } => true,
        ParamKind::Value(Type::Number(element)) => {
            element.integer_range().is_some() || matches!(element, Element::F32 | Element::F64)
        }
        ParamKind::Value(_) | ParamKind::Local => false,
    }
}

fn declared(text: &str) -> Option<Declared> {
    let Some((head, sizes)) = text.split_once('[') else {
        return match text.trim() {
            "call" => Some(Declared::Call),
            "stream" => Some(Declared::Stream),
            text => Some(Declared::Passed(param(text)?, None)),
        };
    };
    let dim = |size: &str| match size.parse() {
        Ok(size) => Some(Dim::Fixed(size)),
        Err(_) => is_identifier(size).then(|| Dim::Named(size.into())),
    };
    let sizes: String = sizes.split_whitespace().collect();
    let dims: Vec<_> = sizes.strip_suffix(']')?.split("][").map(dim).collect::<Option<_>>()?;
    // As in C, an array is passed as a pointer to its first number.
    let (of, name) = head.trim().rsplit_once(char::is_whitespace)?;
    let param = param(&format!("{of}* {name}"))?;
    let is_of_numbers = matches!(param.kind.item()?, Type::Number(_) | Type::Record(_));
    (is_of_numbers && dims.len() <= MOST_DIMS).then_some(Declared::Passed(param, Some(dims)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_calls_and_void_are_read_as_the_manual_writes_them() {
        let (params, returns_code) =
            parse(&["const f32 x [n] [3]", "call", "stream", "-> void"], AddressSpace::Cuda)
                .unwrap();
        let dims = Some(vec![Dim::Named("n".into()), Dim::Fixed(3)]);
        let x = Declared::Passed(param("const f32* x").unwrap(), dims);
        assert_eq!((params, returns_code), (vec![x, Declared::Call, Declared::Stream], false));
        for text in
            ["stream", "f32 x[]", "f32 x[n", "f32* x[3]", "f32[3]", "struct8 p", "f16 h", "local t"]
        {
            assert!(parse(&[text], AddressSpace::Host).is_err(), "{text}");
        }
        assert!(parse(&["-> void", "u32 n"], AddressSpace::Host).is_err());
    }
}
