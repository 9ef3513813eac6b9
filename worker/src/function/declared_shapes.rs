//! Holds a call's buffers to the dimensions that a library function declares, as in `f32 x[n][3]`.

use smallvec::SmallVec;
use tercet_backends::{Binding, Call, Declared, Dim};
use tercet_core::{Dims, Failure};

/// Checks each buffer that has a declared shape, and gives that shape to each resizable output.
pub(super) fn apply(declared: &[Declared], call: &mut Call<'_>) -> Result<(), Failure> {
    let params = || {
        declared.iter().filter_map(|it| match it {
            Declared::Passed(param, dims) => Some((param, dims)),
            Declared::Call | Declared::Stream => None,
        })
    };
    if params().all(|(_, dims)| dims.is_none()) {
        return Ok(());
    }
    // The first to give a name a size wins: a number before any buffer.
    let mut sizes = SmallVec::<[(&str, i128); 8]>::new();
    for ((param, _), arg) in params().zip(call.args()) {
        if let Binding::Scalar(scalar) = arg.binding {
            sizes.extend(scalar.as_integer().map(|size| (&*param.name, size)));
        }
    }
    for ((_, dims), arg) in params().zip(call.args()).filter(|(_, arg)| !arg.is_resizable) {
        let dims = dims.as_deref().filter(|dims| dims.len() == arg.shape.len()).unwrap_or_default();
        sizes.extend(dims.iter().zip(&arg.shape).filter_map(|(dim, &size)| match dim {
            Dim::Named(name) => Some((&**name, size.into())),
            Dim::Fixed(_) => None,
        }));
    }
    let size_of = |dim: &Dim| match dim {
        &Dim::Fixed(size) => Some(size),
        Dim::Named(name) => sizes.iter().find(|it| it.0 == name)?.1.try_into().ok(),
    };

    for (position, (param, dims)) in params().enumerate() {
        let Some((dims, arg)) = dims.as_ref().zip(call.args().get(position)) else { continue };
        let wanted: Option<Dims> = dims.iter().map(size_of).collect();
        let count = |shape: &Dims| shape.iter().try_fold(1, |n: u64, &size| n.checked_mul(size));
        match wanted {
            Some(shape) if arg.is_resizable => _ = call.set_shape(position, &shape)?,
            Some(shape) if shape == arg.shape || count(&shape).as_slice() == &*arg.shape => {}
            _ => {
                let shown = |dim: &Dim| match (dim, size_of(dim)) {
                    (Dim::Named(name), Some(size)) => format!("{name} = {size}"),
                    (Dim::Named(name), None) => name.clone(),
                    (Dim::Fixed(size), _) => size.to_string(),
                };
                let dims = dims.iter().map(shown).collect::<Vec<_>>().join(", ");
                let found = match arg.is_resizable {
                    true => "but no other argument gives a size to each named dimension".into(),
                    false => format!("but got {:?}", arg.shape),
                };
                let number = position + 1;
                let message =
                    format!("argument {number} ({param}) must have the shape [{dims}], {found}");
                return Err(Failure::invalid(message));
            }
        }
    }
    Ok(())
}
