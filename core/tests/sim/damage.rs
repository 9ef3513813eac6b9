//! A call that changes between its caller and its commit.

use crate::client::sequence;
use crate::scenario::Machine;
use crate::script::{Script, no_faults};
use tercet_core::{Access, Arg, Call, Sequence, Shape};
use tercet_policies::ErrorKind;

#[test]
fn a_launch_that_changes_after_its_call_latches_the_runtime() {
    let changes: [fn(&mut Sequence); 8] = [
        |it| it.buffers.swap(0, 1),
        |it| it.requests[0].args[1] = Arg::Buffer { operand: 1, access: Access::Out },
        |it| it.requests[0].shape = Shape::items(&[3], None).ok(),
        |it| it.requests[0].shape = Shape::items(&[1], Some(&[1])).ok(),
        |it| it.requests.truncate(1),
        |it| it.iterations.end = 1,
        |it| it.review = false,
        |it| it.transfers.reads.clear(),
    ];
    for change in changes.map(Some).into_iter().chain([None]) {
        let mut script = Script::new(Machine::OneWorker, 3, |_| {});
        let buffers = [script.buffer, script.add_buffer()];
        let step = (script.kernel, &[(0, Access::In), (1, Access::InOut)][..]);
        let mut launch =
            Sequence { iterations: 0..3, review: true, ..sequence(&buffers, &[step; 2]) };
        launch.transfers.reads.push(buffers[1]);
        (script.harness.damage, script.harness.oracle.sabotaged) = (change, change.is_some());
        let results = [script.call(Call::Launch(launch), no_faults), script.read(no_faults)];
        let due = change.map(|_| ErrorKind::Internal);
        assert_eq!(results.map(|it| it.err().map(|error| error.kind)), [due; 2]);
    }
}
