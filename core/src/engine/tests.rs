//! Damage to the scheduler's tables, which no call from outside can do.

use super::*;
use crate::protocol::{Done, Version};
use tercet_policies::ErrorKind;

const NOW: Duration = Duration::ZERO;
const LATER: Duration = Duration::from_secs(1);

/// An engine with two buffers, which hold different bytes.
fn written() -> (Engine, [BufferId; 2]) {
    let mut engine = Engine::new(Policy::default(), Topology::default());
    let buffers = [1, 2].map(|byte| {
        let buffer = engine.add_buffer(None, Element::U8, 1);
        let call = write(&mut engine, buffer, byte);
        assert_eq!(result_of(&mut engine, call), Ok(Done::Finished));
        buffer
    });
    (engine, buffers)
}

fn write(engine: &mut Engine, buffer: BufferId, byte: u8) -> Call {
    let digest = Digest::of(&[byte]);
    let version = Version { value: engine.add_value(1, digest, None), digest };
    Call::Write { buffer, version, eager: false }
}

fn result_of(engine: &mut Engine, call: Call) -> Result<Done, ErrorKind> {
    let ticket = engine.submit(call, None, NOW, LATER);
    loop {
        engine.advance(NOW);
        match engine.poll_command().unwrap() {
            Command::Finish(of, result) if of == ticket => return result.map_err(|it| it.kind),
            Command::CheckHost(Version { value, .. }) => {
                engine.handle(Event::HostHashed { value, from: None, intact: true }, NOW);
            }
            _ => {}
        }
    }
}

#[test]
fn a_buffer_that_points_at_another_value_is_not_read() {
    let (mut engine, [first, second]) = written();
    assert!(result_of(&mut engine, Call::Read(first)).is_ok());
    let SchedulerState { buffers, store, out, .. } = &mut engine.state;
    buffers.commit(first, buffers.get(second).unwrap().value().unwrap(), store, out);
    assert_eq!(result_of(&mut engine, Call::Read(first)), Err(ErrorKind::Internal));
    assert_eq!(result_of(&mut engine, Call::Read(second)), Err(ErrorKind::Internal));
}

#[test]
fn a_write_to_an_id_with_a_flipped_bit_does_not_pass_for_done() {
    for bit in 0..64 {
        let (mut engine, [first, _]) = written();
        let call = write(&mut engine, BufferId(first.0 ^ 1 << bit), 3);
        assert_eq!(result_of(&mut engine, call), Err(ErrorKind::Internal), "bit {bit}");
    }
}

#[test]
fn a_read_that_passes_an_earlier_write_is_refused() {
    let (mut engine, [first, _]) = written();
    let call = write(&mut engine, first, 3);
    engine.submit(call, None, NOW, LATER);
    // The scheduler forgets the write, and the checker does not.
    let checker = core::mem::take(&mut engine.calls.checker);
    engine.calls.abort(&mut engine.state, |_| true, &Error::cancelled(""));
    engine.calls.checker = checker;
    assert_eq!(result_of(&mut engine, Call::Read(first)), Err(ErrorKind::Internal));
}

#[test]
fn a_success_that_was_never_checked_becomes_an_error() {
    let (mut engine, _) = written();
    engine.state.out.push(Command::Finish(Ticket::nth(7), Ok(Done::Finished)));
    assert!(matches!(engine.poll_command(), Some(Command::Finish(_, Err(_)))));
    assert!(!engine.is_sound(NOW));
}
