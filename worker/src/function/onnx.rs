//! An ONNX model, in the ONNX Runtime that the user has installed.

use super::callable::{Callable, Loaded, reported};
use ort::environment::Environment;
use ort::memory::{Allocator, MemoryInfo};
use ort::session::{Session, SessionInputValue};
use ort::value::{DynTensorValueType, DynValue, Outlet, TensorElementType, ValueType};
use ort::{AsPointer, ErrorCode};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};
use tercet_backends::{Argument, Call, CallSite, Function, FunctionFile, HostLimit};
use tercet_core::{Dims, Element, Failure, Param, ParamKind, Signature, Type};

/// The environment variable that names ONNX Runtime's library.
const LIBRARY_VARIABLE: &str = "TERCET_ONNXRUNTIME";

const ELEMENTS: [(TensorElementType, Element); 13] = [
    (TensorElementType::Bool, Element::Bool),
    (TensorElementType::Int8, Element::I8),
    (TensorElementType::Uint8, Element::U8),
    (TensorElementType::Int16, Element::I16),
    (TensorElementType::Uint16, Element::U16),
    (TensorElementType::Int32, Element::I32),
    (TensorElementType::Uint32, Element::U32),
    (TensorElementType::Int64, Element::I64),
    (TensorElementType::Uint64, Element::U64),
    (TensorElementType::Float16, Element::F16),
    (TensorElementType::Bfloat16, Element::BF16),
    (TensorElementType::Float32, Element::F32),
    (TensorElementType::Float64, Element::F64),
];

struct Model {
    session: Session,
    memory: MemoryInfo<'static>,
}

/// The library that the user names; else those of Python's `onnxruntime`, and then the system's.
fn candidates() -> Vec<PathBuf> {
    if let Some(named) = std::env::var_os(LIBRARY_VARIABLE).filter(|it| !it.is_empty()) {
        return vec![named.into()];
    }
    let folders = tercet_backends::python_packages().into_iter();
    let files = folders.flat_map(|it| it.join("onnxruntime/capi").read_dir()).flatten().flatten();
    let files =
        files.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"libonnxruntime.so"));
    files
        .map(|it| it.path())
        .chain(["libonnxruntime.so.1", "libonnxruntime.so"].map(Into::into))
        .collect()
}

fn environment() -> Result<Environment, Failure> {
    static STARTED: Mutex<Option<Environment>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(environment) = &*started {
        return Ok(environment.clone());
    }
    let mut first_reason = None;
    let loaded = candidates().into_iter().find_map(|path| {
        ort::init_from(path).inspect_err(|why| _ = first_reason.get_or_insert(why.to_string())).ok()
    });
    let builder = loaded.ok_or_else(|| {
        Failure::unsupported(format!(
            "it has no ONNX Runtime 1.18 or later ({}); run `pip install 'tercet[onnx]'`, or name \
             the library in {LIBRARY_VARIABLE}",
            first_reason.unwrap_or_default()
        ))
    })?;
    Ok(started.insert(builder.with_telemetry(false).build().map_err(refusal)?).clone())
}

fn no_model() -> Failure {
    Failure::invalid("the file is not an ONNX model, or is cut short; export it again")
}

fn refusal<R>(error: ort::Error<R>) -> Failure {
    let why = error.message().trim_end();
    match (HostLimit::in_log(why), error.code()) {
        (Some(limit), _) => limit.failure(why),
        (_, ErrorCode::InvalidProtobuf | ErrorCode::NoModel) => no_model(),
        _ => Failure::build(format!(
            "ONNX Runtime refuses the model: {why}\nExport it with an operator set that this \
             runtime has, or install a later runtime"
        )),
    }
}

pub(super) fn load(function: Function, site: CallSite) -> Result<Loaded, Failure> {
    let mut files = function.files.into_iter();
    let model =
        files.next().map(|file| file.bytes).filter(|it| !it.is_empty()).ok_or_else(no_model)?;
    let builder = Session::builder(&environment()?).map_err(refusal)?;
    let mut builder = builder
        .with_intra_threads(site.threads)
        .map_err(refusal)?
        .with_deterministic_compute(true)
        .map_err(refusal)?
        // Its threads would otherwise spin through the hashing that follows each run.
        .with_config_entry("session.force_spinning_stop", "1")
        .map_err(refusal)?;
    for FunctionFile { path, bytes, .. } in files {
        let bytes = Arc::unwrap_or_clone(bytes).into();
        builder = builder.with_external_initializer_file_in_memory(path, bytes).map_err(refusal)?;
    }
    let session = builder.commit_from_memory(&model).map_err(refusal)?;
    let inputs = session.inputs().iter().map(|input| param(input, true));
    let outputs = session.outputs().iter().map(|output| param(output, false));
    let params = inputs.chain(outputs).collect::<Result<_, _>>()?;
    let model = Model { session, memory: MemoryInfo::default() };
    Ok((Box::new(model), Some(Signature { params, ..Signature::default() })))
}

fn param(outlet: &Outlet, is_input: bool) -> Result<Param, Failure> {
    let (name, held) = (outlet.name(), outlet.dtype());
    let found = ELEMENTS.iter().find(|(known, _)| held.tensor_type() == Some(*known));
    let &(_, element) = found.filter(|_| held.is_tensor()).ok_or_else(|| {
        Failure::invalid(format!(
            "the model's `{name}` is {held}, and buffers hold only tensors of numbers; export it \
             with such inputs and outputs"
        ))
    })?;
    let kind = ParamKind::Buffer { pointee: Type::Number(element), constant: is_input };
    Ok(Param { name: name.into(), kind, layout: None })
}

fn failure_of_run(error: ort::Error) -> Failure {
    let why = error.message().split_whitespace().collect::<Vec<_>>().join(" ");
    match (HostLimit::in_log(&why), error.code()) {
        (Some(limit), _) => limit.failure(why),
        (_, ErrorCode::InvalidArgument) => {
            Failure::invalid(format!("the model refuses its inputs: {why}"))
        }
        _ => reported(format!("ONNX Runtime failed: {why}")),
    }
}

impl Model {
    /// A tensor that is the argument's own memory. It must not outlive the call.
    fn view(&self, input: &Outlet, arg: &Argument<'_>) -> Result<DynValue, Failure> {
        let ValueType::Tensor { ty, .. } = input.dtype() else {
            return Err(Failure::invalid("an input is no tensor"));
        };
        let shape: smallvec::SmallVec<[i64; 4]> = arg.shape.iter().map(|&it| it as i64).collect();
        let mut value = std::ptr::null_mut();
        // SAFETY: the buffer has `len` bytes, of the input's type as its signature was checked.
        // ONNX Runtime compares that with the shape, and never writes to an input.
        unsafe {
            ort::Error::result_from_status((ort::api().CreateTensorWithDataAsOrtValue)(
                self.memory.ptr(),
                arg.address.cast(),
                arg.len as usize,
                shape.as_ptr(),
                shape.len(),
                (*ty).into(),
                &raw mut value,
            ))
            .map_err(failure_of_run)?;
            let value =
                NonNull::new(value).ok_or_else(|| reported("ONNX Runtime made no tensor"))?;
            Ok(DynValue::from_ptr(value, Some(&Allocator::default())))
        }
    }
}

impl Callable for Model {
    fn call(&mut self, mut call: Call<'_>) -> Result<(), Failure> {
        let inputs = self.session.inputs().iter().zip(call.args());
        let inputs = inputs.map(|(input, arg)| self.view(input, arg).map(SessionInputValue::from));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let outputs = self.session.run(&*inputs).map_err(failure_of_run)?;
        for (position, output) in (inputs.len()..).zip(outputs.values()) {
            let output = output.downcast::<DynTensorValueType>().map_err(failure_of_run)?;
            let shape: Dims = output.shape().iter().map(|&size| size as u64).collect();
            let to = call.set_shape(position, &shape)?;
            if to.len > 0 {
                // SAFETY: the two have one shape, and one size of element by the signature.
                unsafe { to.address.copy_from(output.data_ptr().cast(), to.len as usize) };
            }
        }
        Ok(())
    }
}
