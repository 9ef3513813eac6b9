//! What every kind of function is, once it is loaded on a lane.

use tercet_backends::{Call, CallSite, Function};
use tercet_core::{Failure, Signature};
use tercet_policies::{Blame, ErrorKind};

/// A function on one lane. Only that lane's thread uses it.
pub trait Callable {
    /// Runs it. Its arguments have been checked against its signature, if it has one.
    fn call(&mut self, call: Call<'_>) -> Result<(), Failure>;

    /// Undoes its set-up, before it is dropped. A worker that is killed never calls this.
    fn tear_down(&mut self, _site: CallSite) {}
}

/// A function, and its signature unless it checks its arguments as it takes them.
pub type Loaded = (Box<dyn Callable>, Option<Signature>);

/// Loads a function of one kind, whose files have their contents.
pub type Loader = fn(Function, CallSite) -> Result<Loaded, Failure>;

/// The failure of a function that said it had failed.
pub fn reported(message: impl Into<String>) -> Failure {
    Failure::new(ErrorKind::KernelReported, Blame::Kernel, message)
}
