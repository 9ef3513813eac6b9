//! Functions: host code that is called once on each lane, with that lane's buffers.
//!
//! - `form`: a function as plain data, which crosses to the lanes.
//! - `call`: the arguments of one call, as addresses. `site`: what it may use of its lane.
//! - `invocation`: the same as slices, for Rust code. `number` has the types that it can ask for.
//!
//! The worker loads and calls functions. A lane only says where its buffers are.

mod call;
mod form;
mod invocation;
mod number;
mod site;

pub use call::{Argument, Call, Resize};
pub use form::{Declared, Dim, Function, FunctionFile, FunctionKind};
pub use invocation::{ArgumentError, Invocation, panicked};
pub use number::Number;
pub use site::CallSite;
