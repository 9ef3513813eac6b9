//! The conformance suite on `rust` lanes, and how closures take their arguments.

crate::conformance::suite! {
    backend: &super::Rust,
    device: Cpu,
    skip: {
        kernels => "closures compile no source",
        language => "closures compile no source",
        groups => "closures compile no source",
        bounds => "closures compile no source",
        builtins => "closures compile no source",
        building => "closures compile no source",
        maths => "closures compile no source",
    },
}

use super::Closure;
use crate::conformance::rig::{Rig, input, output, portable, range, scalar};
use crate::lane::{Binding, Hashing, Program};
use crate::{ArgumentError, Invocation};
use crate::{Code, Language};
use tercet_core::Element::{C64, F32, U32};
use tercet_core::Failure;
use tercet_policies::ErrorKind;

type Body = fn(&mut Invocation<'_>) -> Result<(), ArgumentError>;

fn load(rig: &mut Rig, key: &str) -> Result<Program, Failure> {
    let image = rig.compile(&Code { language: Language::Rust, ..portable("closure", key) });
    Ok(rig.lane.programs().load(&image)?.0)
}

fn run(rig: &mut Rig, body: Body, args: &[Binding<'_>]) -> Result<(), Failure> {
    let closure = Closure::new(body);
    let program = load(rig, &closure.key())?;
    rig.lane.launch(program, &range(&[2], None), args)
}

#[test]
fn a_closure_holds_all_its_arguments_at_once() {
    let mut rig = subject().lane();
    let (x, y, status) =
        (rig.upload(&[1.0_f32, 2.0]), rig.upload(&[10.0_f32, 20.0]), rig.zeros::<u32>(1));
    let args = [
        scalar(3.0_f32),
        input(x, F32),
        output(y, C64),
        output(status, U32),
        Binding::Struct(&[4, 5]),
        input(x, F32),
    ];
    let body: Body = |call| {
        let (a, x, y) = (call.scalar::<f32>(0)?, call.input::<f32>(1)?, call.output::<f32>(2)?);
        let (status, [_, code]) = (call.output::<u32>(3)?, call.record::<[u8; 2]>(4)?);
        assert_eq!(call.input::<f32>(5)?, x);
        (0..call.range().global[0] as usize).for_each(|i| y[i] += a * x[i]);
        status[0] = code.into();
        Ok(())
    };
    run(&mut rig, body, &args).unwrap();
    rig.expect(y, Hashing::AsIs, &[13.0_f32, 26.0]);
    rig.expect(status, Hashing::AsIs, &[5_u32]);
}

#[test]
fn a_wrong_argument_is_invalid_and_named() {
    let mut rig = subject().lane();
    let (x, y) = (rig.zeros::<f32>(2), rig.zeros::<f32>(2));
    let args = [scalar(1_i32), input(x, F32), output(y, F32)];
    let cases: [(Body, &str); 8] = [
        (
            |call| call.scalar::<f32>(0).map(drop),
            "f32 at position 0, but the launch has a scalar i32",
        ),
        (|call| call.input::<i32>(0).map(drop), "has a scalar i32"),
        (|call| call.input::<u32>(1).map(drop), "has an input of f32"),
        (|call| call.output::<f32>(1).map(drop), "has an input of f32"),
        (|call| call.input::<f32>(2).map(drop), "has an output of f32"),
        (|call| call.scalar::<i32>(3).map(drop), "has 3 arguments"),
        (|call| call.output::<f32>(2).and(call.output::<f32>(2)).map(drop), "already"),
        (|call| call.scalar::<i32>(0).map(drop), "position 1, which the closure never takes"),
    ];
    for (body, says) in cases {
        let failure = run(&mut rig, body, &args).unwrap_err();
        assert!(
            failure.kind == ErrorKind::InvalidInput && failure.message.contains(says),
            "{failure}"
        );
    }
    let twice = run(&mut rig, |_| Ok(()), &[output(y, F32), output(y, F32)]).unwrap_err();
    assert!(twice.message.contains("positions 0 and 1 are one buffer"), "{twice}");
}

#[test]
fn a_panic_is_a_kernel_fault() {
    let mut rig = subject().lane();
    let failure =
        run(&mut rig, |call| panic!("{} items", call.range().global[0]), &[]).unwrap_err();
    assert_eq!((failure.kind, failure.fatal), (ErrorKind::KernelFault, false));
    assert!(failure.message.contains("2 items"), "{failure}");
    run(&mut rig, |_| Ok(()), &[]).unwrap();
}

#[test]
fn a_key_lasts_as_long_as_the_last_clone() {
    let mut rig = subject().lane();
    let closure = Closure::new(|_| Ok(()));
    let (key, clone) = (closure.key(), closure.clone());
    drop(closure);
    let program = load(&mut rig, &key).unwrap();
    drop(clone);
    assert_eq!(load(&mut rig, &key).unwrap_err().kind, ErrorKind::InvalidInput);
    rig.launch(program, 1, &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_changed_float_environment_does_not_last() {
    fn flush_to_zero() {
        // SAFETY: the only arithmetic that follows is hidden from the optimiser.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9fc0_u32) };
    }
    fn keeps_denormals() -> bool {
        std::hint::black_box(std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits() != 0
    }
    let mut rig = subject().lane();
    flush_to_zero();
    assert!(!keeps_denormals());
    let body: Body = |_| {
        assert!(keeps_denormals());
        flush_to_zero();
        Ok(())
    };
    run(&mut rig, body, &[]).unwrap();
    assert!(keeps_denormals());
}
