//! What a C function sees of a call: the `tercet_call` of `tercet_function.h`.

use super::callable::reported;
use smallvec::SmallVec;
use std::ffi::{CStr, c_int, c_void};
use tercet_backends::{Argument, Binding, Call, CallSite};
use tercet_core::{Failure, MOST_DIMS};

/// A `tercet_tensor`.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    bytes: u64,
    rank: u64,
    shape: *const u64,
    dtype: [u8; 8],
}

impl Tensor {
    fn of(arg: &Argument<'_>) -> Self {
        let mut dtype = [0; 8];
        if let Binding::Buffer { element, .. } = arg.binding {
            dtype.iter_mut().zip(element.name().bytes()).for_each(|(to, from)| *to = from);
        }
        let (rank, shape) = (arg.shape.len() as u64, arg.shape.as_ptr());
        Self { data: arg.address, bytes: arg.len, rank, shape, dtype }
    }
}

/// A `tercet_call`, and after its last field what `set_shape` needs.
#[repr(C)]
pub(super) struct CCall<'a> {
    pub state: *mut c_void,
    stream: *mut c_void,
    threads: u64,
    count: u64,
    args: *const Tensor,
    set_shape: unsafe extern "C" fn(*mut Self, u64, u64, *const u64) -> *mut u8,
    message: [u8; 256],

    call: Option<Call<'a>>,
    tensors: SmallVec<[Tensor; 8]>,
    /// Why `set_shape` failed, which says more than the code that the function then returns.
    failure: Option<Failure>,
}

impl<'a> CCall<'a> {
    /// With no `call`, it is for a set-up or a tear-down.
    pub fn new(site: CallSite, state: *mut c_void, call: Option<Call<'a>>) -> Self {
        Self {
            state,
            stream: site.stream,
            threads: site.threads as u64,
            count: 0,
            args: std::ptr::null(),
            set_shape,
            message: [0; 256],
            call,
            tensors: SmallVec::new(),
            failure: None,
        }
    }

    /// The pointer for the function. It is valid until `self` is next used or moved.
    pub fn as_ptr(&mut self) -> *mut Self {
        self.tensors = self.call.iter().flat_map(Call::args).map(Tensor::of).collect();
        (self.count, self.args) = (self.tensors.len() as u64, self.tensors.as_ptr());
        self
    }

    /// The result of `what`, which returned `code`.
    pub fn outcome(&mut self, what: &str, code: c_int) -> Result<(), Failure> {
        self.failure.take().map_or(Ok(()), Err)?;
        if code == 0 {
            return Ok(());
        }
        let text =
            CStr::from_bytes_until_nul(&self.message).map_or(&self.message[..], CStr::to_bytes);
        let text = String::from_utf8_lossy(text).replace(char::is_control, " ");
        let colon = if text.is_empty() { "" } else { ": " };
        let failure = reported(format!("{what} returned the error code {code}{colon}{text}"));
        Err(Failure { code: Some(code as u32), ..failure })
    }
}

/// # Safety
/// `this` comes from [`CCall::as_ptr`], and `shape` points to `rank` sizes.
unsafe extern "C" fn set_shape(
    this: *mut CCall<'_>,
    position: u64,
    rank: u64,
    shape: *const u64,
) -> *mut u8 {
    // SAFETY: by the caller's promise. One size more than the most is enough for a refusal.
    let (this, shape) = unsafe {
        let sizes = 0..rank.min(MOST_DIMS as u64 + 1) as usize;
        (&mut *this, sizes.map(|at| shape.add(at).read()).collect::<tercet_core::Dims>())
    };
    let no_call = || {
        Err(Failure::invalid("an output's shape cannot be set during set-up, only during a call"))
    };
    let position = position as usize;
    match this.call.as_mut().map_or_else(no_call, |call| call.set_shape(position, &shape)) {
        Ok(arg) => {
            this.tensors.get_mut(position).into_iter().for_each(|it| *it = Tensor::of(arg));
            arg.address
        }
        Err(failure) => {
            this.failure.get_or_insert(failure);
            std::ptr::null_mut()
        }
    }
}
