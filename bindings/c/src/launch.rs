//! Launches, sequences and their receipts.

use crate::acceptance::{AcceptanceCheck, tercet_acceptance_check};
use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_buffer, tercet_cycle, tercet_kernel, tercet_receipt};
use crate::pointer::{json, non_null, return_text, slice, tercet_text};
use smallvec::SmallVec;
use std::ffi::{c_char, c_void};
use std::ops::Range;
use tercet::dynamic::{Argument, element};
use tercet::{Cycle, Error, Kernel, Launch, Receipt, Result, Sequence, Shape};

/// The kinds of argument.
pub const TERCET_ARG_SCALAR: u32 = 1;
pub const TERCET_ARG_IN: u32 = 2;
pub const TERCET_ARG_OUT: u32 = 3;
pub const TERCET_ARG_INOUT: u32 = 4;
pub const TERCET_ARG_LOCAL: u32 = 5;
pub const TERCET_ARG_STRUCT: u32 = 6;
pub const TERCET_ARG_STATUS: u32 = 7;
pub const TERCET_ARG_ITERATION: u32 = 8;
pub const TERCET_ARG_ACCEPT: u32 = 9;
/// Added to a kind, it makes the argument's name that of a variable.
pub const TERCET_ARG_SYMBOL: u32 = 256;

/// One argument. Make it with `tercet_in`, `tercet_f32` or another function at the end of this file.
#[repr(C)]
pub struct tercet_arg {
    kind: u32,
    name: tercet_text,
    element: tercet_text,
    buffer: tercet_buffer,
    data: *const c_void,
    size: usize,
    value: [u8; 8],
}

impl tercet_arg {
    /// # Safety
    /// It was made by `tercet_accept`, and its pointers are null or valid.
    unsafe fn acceptance_check(&self) -> Result<AcceptanceCheck> {
        if self.size == 0 && !self.data.is_null() {
            let message =
                "an acceptance check gets a copy of its context, so give the context's size";
            return Err(Error::invalid(message));
        }
        // SAFETY: `tercet_accept` puts a function's address, or zero, at the start of `value`.
        unsafe {
            let function = self.value.as_ptr().cast::<tercet_acceptance_check>().read_unaligned();
            AcceptanceCheck::new(function, slice("context", self.data.cast(), self.size)?)
        }
    }

    /// # Safety
    /// Its pointers are null or valid.
    unsafe fn argument(&self) -> Result<Argument> {
        let element = || element(self.element.required("element")?);
        let too_large = || Error::invalid(format!("an argument cannot have {} bytes", self.size));
        Ok(match self.kind & !TERCET_ARG_SYMBOL {
            TERCET_ARG_SCALAR => {
                Argument::value(element()?, self.value.get(..self.size).ok_or_else(too_large)?)
            }
            TERCET_ARG_IN => Argument::Input(self.buffer.get()?),
            TERCET_ARG_OUT => Argument::Output(self.buffer.get()?),
            TERCET_ARG_INOUT => Argument::InOut(self.buffer.get()?),
            TERCET_ARG_LOCAL => Argument::Local(self.size.try_into().map_err(|_| too_large())?),
            TERCET_ARG_STRUCT => {
                // SAFETY: this function's caller promises valid pointers.
                Argument::Struct(unsafe { slice("data", self.data.cast(), self.size) }?.into())
            }
            TERCET_ARG_STATUS => Argument::Status,
            TERCET_ARG_ITERATION => Argument::Iteration(element()?),
            kind => return Err(Error::invalid(format!("{kind} is not a kind of argument"))),
        })
    }
}

/// One launch. A function has no range. A kernel's is `global` work-items, in work-groups of `local` if that is given; or
/// `grid` work-groups of `block`, as CUDA counts.
#[repr(C)]
pub struct tercet_launch {
    kernel: tercet_kernel,
    args: *const tercet_arg,
    arg_count: usize,
    /// How many of each array's sizes count, with 0 meaning one. The others must be 0.
    dims: usize,
    global: [u64; 3],
    local: [u64; 3],
    grid: [u64; 3],
    block: [u64; 3],
}

/// A launch whose handles have been looked up.
pub struct ResolvedLaunch<'a> {
    kernel: Kernel,
    shape: Option<Shape>,
    args: SmallVec<[(Option<&'a str>, Argument); 8]>,
    symbols: Vec<(&'a str, Argument)>,
    checks: Vec<AcceptanceCheck>,
}

impl tercet_launch {
    fn shape(&self, kernel: &Kernel) -> Result<Option<Shape>> {
        let (all, dims) = ([&self.global, &self.local, &self.grid, &self.block], self.dims.max(1));
        if dims > 3 || all.iter().flat_map(|sizes| sizes.iter().skip(dims)).any(|&size| size > 0) {
            return Err(Error::invalid("`dims` must be the number of sizes in the range, 1 to 3"));
        }
        kernel.range(all.map(|sizes| sizes.get(..dims).filter(|_| *sizes != [0; 3])))
    }

    /// # Safety
    /// Its pointers are null or valid.
    pub unsafe fn resolve(&self) -> Result<ResolvedLaunch<'_>> {
        let kernel = self.kernel.get()?;
        let shape = self.shape(&kernel)?;
        let (args, symbols, checks) = Default::default();
        let mut resolved = ResolvedLaunch { kernel, shape, args, symbols, checks };
        // SAFETY: this function's caller promises valid pointers.
        for arg in unsafe { slice("args", self.args, self.arg_count) }? {
            if arg.kind == TERCET_ARG_ACCEPT {
                // SAFETY: its kind says so, and this function's caller promises valid pointers.
                resolved.checks.push(unsafe { arg.acceptance_check() }?);
                continue;
            }
            // SAFETY: this function's caller promises valid pointers.
            let argument = unsafe { arg.argument() }?;
            match arg.kind & TERCET_ARG_SYMBOL {
                0 => resolved.args.push((arg.name.optional("name")?, argument)),
                _ => resolved.symbols.push((arg.name.required("name")?, argument)),
            }
        }
        Ok(resolved)
    }
}

impl ResolvedLaunch<'_> {
    pub fn launch(&self) -> Launch<'_> {
        let arguments = self.args.iter().map(|(name, argument)| (*name, argument));
        let symbols = self.symbols.iter().map(|(name, argument)| (*name, argument));
        let launch = self.kernel.launch_shape(self.shape).arguments(arguments).symbols(symbols);
        let checks = self.checks.iter().cloned();
        checks.fold(launch, |launch, check| launch.accept(|outputs| check.judge(outputs)))
    }
}

/// Launches that are voted on once, at the end, and commit or roll back together.
#[repr(C)]
pub struct tercet_sequence {
    launches: *const tercet_launch,
    launch_count: usize,
    /// They all run this many times, with 0 meaning once.
    repeat: u64,
    /// What `tercet_iteration` gives the first time.
    first_iteration: u64,
    /// The cycle that it is part of, or the null handle.
    cycle: tercet_cycle,
}

/// A sequence whose handles have been looked up.
pub struct ResolvedSequence<'a> {
    launches: SmallVec<[ResolvedLaunch<'a>; 1]>,
    iterations: Range<u64>,
    cycle: Cycle,
}

impl tercet_sequence {
    /// # Safety
    /// Its pointers, and those of its launches, are null or valid.
    pub unsafe fn resolve(&self) -> Result<ResolvedSequence<'_>> {
        // SAFETY: this function's caller promises valid pointers.
        let launches = unsafe {
            slice("launches", self.launches, self.launch_count)?.iter().map(|it| it.resolve())
        };
        let launches = launches.collect::<Result<_>>()?;
        let end = self.first_iteration.checked_add(self.repeat.max(1));
        let end = end.ok_or_else(|| Error::invalid("the iterations overflow"))?;
        let (iterations, cycle) = (self.first_iteration..end, self.cycle.or_none()?);
        Ok(ResolvedSequence { launches, iterations, cycle })
    }
}

impl ResolvedSequence<'_> {
    /// It has its cycle's deadline and priority.
    pub fn sequence(&self) -> Result<Sequence<'_>> {
        let sequence = Sequence::of(self.launches.iter().map(ResolvedLaunch::launch))?;
        Ok(self.cycle.within(sequence.iterations(self.iterations.clone())))
    }
}

/// Runs a launch or a sequence, and hands over its receipt if the caller wants one.
pub fn run_with_receipt(
    out: Option<&mut tercet_receipt>,
    run: impl FnOnce() -> Result<Receipt>,
) -> tercet_status {
    guard(|| if out.is_some() { Handle::create(out, run) } else { run().map(drop) })
}

/// Runs a launch, and returns as soon as a quorum agrees. `receipt` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_run(
    launch: Option<&tercet_launch>,
    receipt: Option<&mut tercet_receipt>,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    run_with_receipt(receipt, || unsafe { non_null("launch", launch)?.resolve() }?.launch().run())
}

/// Checks a launch's range and arguments, and runs nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_check(launch: Option<&tercet_launch>) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    guard(|| unsafe { non_null("launch", launch)?.resolve() }?.launch().check())
}

/// Runs a sequence, and returns as soon as a quorum agrees. `receipt` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_run_sequence(
    sequence: Option<&tercet_sequence>,
    receipt: Option<&mut tercet_receipt>,
) -> tercet_status {
    run_with_receipt(receipt, || {
        // SAFETY: the C caller promises valid pointers.
        unsafe { non_null("sequence", sequence)?.resolve() }?.sequence()?.run()
    })
}

/// Whether all the lanes that the policy asks for gave one answer at the first attempt, with
/// nothing else to report. If it asks for one lane, the verdict is still "unchecked". It waits as
/// `tercet_receipt_json` does.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_receipt_is_routine(
    receipt: tercet_receipt,
    out: Option<&mut bool>,
) -> tercet_status {
    guard(|| {
        *non_null("out", out)? = receipt.get()?.is_routine();
        Ok(())
    })
}

/// Whether the record is complete. This never waits.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_receipt_is_settled(
    receipt: tercet_receipt,
    out: Option<&mut bool>,
) -> tercet_status {
    guard(|| {
        *non_null("out", out)? = receipt.get()?.is_settled();
        Ok(())
    })
}

/// The record, as one of a receipt file's `launches`. It waits for late ballots for at most half of
/// the time that the launch left of its deadline, and in a cycle a quarter. `free` the text.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_receipt_json(
    receipt: tercet_receipt,
    out: Option<&mut *mut c_char>,
) -> tercet_status {
    guard(|| return_text(out, || Ok(json(receipt.get()?.report()))))
}

/// Frees a receipt.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_receipt_free(receipt: tercet_receipt) -> tercet_status {
    guard(|| receipt.free())
}
