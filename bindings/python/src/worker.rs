//! This interpreter as a worker: it serves a lane, and calls Python callables for it.
//!
//! A callable gets copies of its arguments, so nothing that it keeps can point into the lane. Its
//! weights are the exception: they are its first buffer, which it reads where it lies.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use tercet::dynamic::interpreter::{
    Argument, Binding, Call, CallSite, Callable, Failure, Function, Loaded, reported,
    serve_as_interpreter,
};

/// Never returns.
#[pyfunction]
pub fn serve(py: Python<'_>, parent: i32) {
    py.detach(|| serve_as_interpreter(parent, load))
}

/// An array's bytes, and its shape.
type Output = (PyBuffer<u8>, Vec<u64>);

/// A `tercet._hosted.Hosted`.
struct Hosted(Py<PyAny>);

fn load(function: Function, site: CallSite) -> Result<Loaded, Failure> {
    Python::attach(|py| {
        let pickle = PyBytes::new(py, function.files.first().map_or(&[], |file| &file.bytes));
        let class = py.import("tercet._hosted").and_then(|module| module.getattr("Hosted"));
        match class.and_then(|class| class.call1((pickle, site.threads))) {
            Ok(hosted) => Ok((Box::new(Hosted(hosted.unbind())) as _, None)),
            Err(error) => Err(Failure::build(format!(
                "a worker cannot load the callable; it must be able to import all that this uses:\n{}",
                traceback(py, &error)
            ))),
        }
    })
}

fn traceback(py: Python<'_>, error: &PyErr) -> String {
    let frames = error.traceback(py).and_then(|frames| frames.format().ok());
    format!("{}{error}", frames.unwrap_or_default())
}

impl Callable for Hosted {
    fn call(&mut self, mut call: Call<'_>) -> Result<(), Failure> {
        Python::attach(|py| {
            let (mut inputs, mut outputs, mut positions) = (Vec::new(), Vec::new(), Vec::new());
            let weights = call.args().first().map(|it| (it.address.expose_provenance(), it.len));
            for (position, arg) in call.args().iter().enumerate().skip(1) {
                let &Argument { binding: Binding::Buffer { element, writable, .. }, .. } = arg
                else {
                    return Err(Failure::invalid("a Python callable takes only buffers"));
                };
                if writable {
                    outputs.push(element.name());
                    positions.push(position);
                } else {
                    // SAFETY: the call has this much of the host's memory, which nothing writes.
                    let bytes =
                        unsafe { std::slice::from_raw_parts(arg.address, arg.len as usize) };
                    inputs.push((PyByteArray::new(py, bytes), element.name(), arg.shape.to_vec()));
                }
            }
            let returned =
                self.0.call1(py, (weights, &inputs, outputs)).and_then(|it| it.extract(py));
            let (problem, results): (Option<String>, Vec<Output>) =
                returned.map_err(|error| reported(traceback(py, &error)))?;
            problem.map_or(Ok(()), |problem| Err(reported(problem)))?;

            let given =
                call.args().iter().enumerate().skip(1).filter(|(at, _)| !positions.contains(at));
            for ((_, arg), (copy, ..)) in given.zip(&inputs) {
                // SAFETY: as above; and no Python code runs while the copy is looked at.
                if unsafe {
                    copy.as_bytes() != std::slice::from_raw_parts(arg.address, arg.len as usize)
                } {
                    return Err(reported(
                        "the callable changes an array that it is given, which its caller would \
                         never see; have it return the new array",
                    ));
                }
            }
            for (position, (bytes, shape)) in positions.into_iter().zip(results) {
                let to = call.set_shape(position, &shape)?;
                // SAFETY: the call has this much of the host's memory, and no other slice of it.
                let to = unsafe { std::slice::from_raw_parts_mut(to.address, to.len as usize) };
                bytes.copy_to_slice(py, to).map_err(|error| reported(error.to_string()))?;
            }
            Ok(())
        })
    }

    fn tear_down(&mut self, _: CallSite) {
        // Dropped without the interpreter's lock, the callable would stay until the next call.
        Python::attach(|py| std::mem::replace(&mut self.0, py.None()).drop_ref(py));
    }
}
