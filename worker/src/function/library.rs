//! A C function in a shared library.

use super::c_call::CCall;
use super::callable::{Callable, Loaded};
use super::declared_shapes;
use super::shared_library::SharedLibrary;
use super::trampoline::{self, Frame};
use std::ffi::c_void;
use tercet_backends::{Binding, Call, CallSite, Declared, Function};
use tercet_core::{Failure, Signature};

/// These, followed by the entry point's name, name its set-up and its tear-down.
const SET_UP: &str = "tercet_setup_";
const TEAR_DOWN: &str = "tercet_teardown_";

struct LibraryFunction {
    /// `None` once it is torn down.
    library: Option<SharedLibrary>,
    entry: *const c_void,
    function: Function,
    /// What its set-up left for this lane.
    state: *mut c_void,
}

pub(super) fn load(mut function: Function, site: CallSite) -> Result<Loaded, Failure> {
    let library = SharedLibrary::open(std::mem::take(&mut function.files))?;
    let name = &function.entry;
    let set_up = || {
        let entry = library.symbol(name).ok_or_else(|| {
            Failure::invalid(format!(
                "the library has no function `{name}`; give its name as `entry`, and in C++ \
                 declare it `extern \"C\"`"
            ))
        })?;
        Ok((entry, run_hook(&library, &format!("{SET_UP}{name}"), site, std::ptr::null_mut())?))
    };
    let (entry, state) = match set_up() {
        Ok(ready) => ready,
        Err(failure) => {
            library.close();
            return Err(failure);
        }
    };
    let params = function.params.iter().filter_map(|declared| match declared {
        Declared::Passed(param, _) => Some(param.clone()),
        Declared::Call | Declared::Stream => None,
    });
    let signature = Signature { params: params.collect(), ..Signature::default() };
    Ok((
        Box::new(LibraryFunction { library: Some(library), entry, function, state }),
        Some(signature),
    ))
}

/// Calls a set-up or a tear-down, if the library has it, and gives the state that it leaves.
fn run_hook(
    library: &SharedLibrary,
    name: &str,
    site: CallSite,
    state: *mut c_void,
) -> Result<*mut c_void, Failure> {
    let Some(hook) = library.symbol(name) else { return Ok(state) };
    let (mut c_call, mut frame) = (CCall::new(site, state, None), Frame::default());
    frame.push(c_call.as_ptr().expose_provenance() as u64, false)?;
    // SAFETY: the header gives a function of this name that one parameter.
    let code = unsafe { trampoline::call(hook, &frame) };
    c_call.outcome(&format!("`{name}`"), code).map(|()| c_call.state)
}

impl Callable for LibraryFunction {
    fn call(&mut self, mut call: Call<'_>) -> Result<(), Failure> {
        let Function { params, returns_code, .. } = &self.function;
        declared_shapes::apply(params, &mut call)?;
        let word = |arg: &tercet_backends::Argument<'_>| match arg.binding {
            Binding::Scalar(scalar) => (scalar.bits(), scalar.as_integer().is_none()),
            _ => (arg.address.expose_provenance() as u64, false),
        };
        let words: smallvec::SmallVec<[_; 16]> = call.args().iter().map(word).collect();
        let (site, mut words, mut frame) = (call.site(), words.into_iter(), Frame::default());
        let mut c_call = CCall::new(site, self.state, Some(call));
        let pointer = c_call.as_ptr();
        for declared in params {
            let (bits, is_float) = match declared {
                Declared::Passed(..) => words.next().unwrap_or_default(),
                Declared::Call => (pointer.expose_provenance() as u64, false),
                Declared::Stream => (site.stream.expose_provenance() as u64, false),
            };
            frame.push(bits, is_float)?;
        }
        // SAFETY: the arguments match the signature that the user declared, and outlive the call.
        // The function itself may do anything, which is why it only runs in a worker process.
        let code = unsafe { trampoline::call(self.entry, &frame) };
        c_call.outcome("the function", if *returns_code { code } else { 0 })
    }

    fn tear_down(&mut self, site: CallSite) {
        if let Some(library) = self.library.take() {
            let name = format!("{TEAR_DOWN}{}", self.function.entry);
            let _ = run_hook(&library, &name, site, self.state);
            library.close();
        }
    }
}
