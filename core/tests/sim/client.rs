//! The caller: a seeded stream of calls.

use crate::harness::Harness;
use crate::kernel::Behaviour;
use crate::scenario::{SPECIAL, ms, one_in, pick};
use fastrand::Rng;
use std::time::Duration;
use tercet_core::{
    Access, Arg, BufferId, Call, KernelId, Lane, LaunchRequest, Sequence, Shape, SharedDevice,
    Transfers,
};
use tercet_policies::Priority;

/// Launches over `buffers`, where each step gives its kernel and its use of them by position.
pub fn sequence(buffers: &[BufferId], steps: &[(KernelId, &[(u32, Access)])]) -> Sequence {
    let request = |&(kernel, uses): &(KernelId, &[(u32, Access)])| LaunchRequest {
        kernel,
        shape: Shape::items(&[1], None).ok(),
        args: uses.iter().map(|&(operand, access)| Arg::Buffer { operand, access }).collect(),
        names: Vec::new(),
        symbols: Vec::new(),
    };
    Sequence {
        requests: steps.iter().map(request).collect(),
        buffers: buffers.iter().copied().map(Some).collect(),
        ..Sequence::default()
    }
}

pub fn in_place(kernel: KernelId, buffer: BufferId) -> Sequence {
    sequence(&[buffer], &[(kernel, &[(0, Access::InOut)])])
}

#[derive(Debug)]
pub struct Client {
    pub kernels: Vec<KernelId>,
    pub buffers: Vec<BufferId>,
    scratch: BufferId,
    /// How many calls the client keeps queued.
    pub depth: usize,
    behaviours: Vec<Behaviour>,
    /// One call in this many is no launch.
    variety: u32,
    impatient: bool,
    /// The more buffers, the fewer calls depend on each other.
    buffer_count: usize,
    /// Some calls have a priority of their own.
    sets_priorities: bool,
}

impl Client {
    /// The kernels of one seed.
    pub fn behaviours(rng: &mut Rng) -> Vec<Behaviour> {
        use Behaviour::*;
        let mut behaviours = vec![
            Good,
            pick(rng, &[Good, Reports, Rounds, MakesNans, OverreadsForAMinimum, SeldomRaces]),
        ];
        if one_in(rng, 8) {
            behaviours[0] = NeedsNoTolerance;
        }
        if one_in(rng, 3) {
            behaviours.push(pick(
                rng,
                &[Traps, Crashes, Hangs, Racy, DiffersByLane, Overreads, WritesInputs, Unbuildable],
            ));
        }
        behaviours
    }

    pub fn new(rng: &mut Rng, behaviours: Vec<Behaviour>, scratch: BufferId) -> Self {
        let (depth, variety) = (pick(rng, &[1, 2, 5, 9]), pick(rng, &[2, 4, 12]));
        let (kernels, buffers) = (Vec::new(), Vec::new());
        Self {
            kernels,
            buffers,
            scratch,
            depth,
            behaviours,
            variety,
            impatient: one_in(rng, 4),
            buffer_count: pick(rng, &[3, 5, 9]),
            sets_priorities: rng.bool(),
        }
    }

    /// Makes the next call, or drops a handle.
    pub fn act(&mut self, rng: &mut Rng, harness: &mut Harness) {
        let usual = harness.oracle.policy.rules.deadline.launch;
        let hurried = self.impatient && one_in(rng, 4);
        let allowed = if hurried { Duration::from_micros(rng.u64(..1500)) } else { usual };
        if let Some(&behaviour) = self.behaviours.get(self.kernels.len()) {
            let kernel = harness.add_kernel(pick(rng, &["plain", SPECIAL]), behaviour);
            self.kernels.push(kernel);
            harness.submit(Call::Load(kernel), ms(2000));
            return;
        }
        if self.buffers.len() < self.buffer_count {
            let buffer =
                harness.add_buffer(pick(rng, &[8, 8, 4096, 4096, 4096, 9 << 20, 17 << 20]));
            self.buffers.push(buffer);
            harness.write(buffer, rng.u64(..), rng.bool(), usual + ms(6000));
            return;
        }
        rng.shuffle(&mut self.buffers);
        let buffer = self.buffers[0];
        // Every sixth buffer is used from a device.
        let device = (buffer.number() % 6 == 2).then(|| {
            let Lane { instance, backend, .. } = pick(rng, &harness.oracle.lanes);
            SharedDevice { instance, backend }
        });
        let priority = pick(rng, &[None, None, Some(Priority::Normal), Some(Priority::Urgent)]);
        let priority = priority.filter(|_| self.sets_priorities);
        match if one_in(rng, self.variety) { rng.u32(..12) } else { u32::MAX } {
            0..3 if let Some(on) = device => drop(harness.submit(Call::Share(buffer, on), allowed)),
            0..4 => drop(harness.submit_as(priority, Call::Read(buffer), allowed)),
            4..7 => drop(harness.write_from(device, buffer, rng.u64(..), rng.bool(), allowed)),
            7 => drop(harness.submit(Call::Settle, allowed)),
            8 => {
                self.buffers.remove(0);
                harness.tell(format_args!("drop {buffer:?}"), |engine| engine.drop_buffer(buffer));
            }
            9 => {
                let kernel = self.kernels.pop().unwrap();
                harness.tell(format_args!("drop {kernel:?}"), |engine| engine.drop_kernel(kernel));
            }
            10 if let Some(&unit) = rng.choice(&harness.oracle.quarantined) => {
                harness.submit(Call::Release(vec![unit]), allowed);
            }
            _ => {
                let mut sequence = self.launch(rng);
                if one_in(rng, 4) {
                    sequence.transfers = self.transfers(rng, harness);
                }
                harness.submit_as(priority, Call::Launch(sequence), allowed);
            }
        }
    }

    /// Now and then, withdraws a call.
    pub fn maybe_cancel(&self, rng: &mut Rng, harness: &mut Harness) {
        if self.impatient
            && one_in(rng, 30)
            && let Some(&ticket) = rng.choice(harness.oracle.pending.keys())
        {
            harness.cancel(ticket);
        }
    }

    /// Writes and reads, of a launch's own buffers and of others.
    fn transfers(&self, rng: &mut Rng, harness: &mut Harness) -> Transfers {
        let (buffers, mut transfers) =
            (&self.buffers[..self.buffers.len().min(4)], Transfers::default());
        for _ in 0..rng.u32(..3) {
            let buffer = pick(rng, buffers);
            transfers.writes.push((buffer, harness.add_value(buffer, rng.u64(..))));
        }
        transfers.reads.extend((0..rng.u32(..3)).map(|_| pick(rng, buffers)));
        transfers
    }

    fn launch(&self, rng: &mut Rng) -> Sequence {
        use Access::{In, InOut, Out};
        let mut kernel = || {
            let sound = if one_in(rng, 3) { self.kernels.len() } else { 2 };
            pick(rng, &self.kernels[..sound])
        };
        let (first, second, buffers) = (kernel(), kernel(), &self.buffers);
        let mut sequence = match rng.u32(..6) {
            0 | 1 => in_place(first, buffers[0]),
            2 => sequence(&buffers[..2], &[(first, &[(0, In), (1, Out)])]),
            3 => sequence(&buffers[..2], &[(first, &[(0, In), (1, InOut)])]),
            4 => sequence(&buffers[..3], &[(first, &[(0, InOut), (1, In), (2, Out)])]),
            _ => {
                let (there, back) = ([(0, In), (1, Out)], [(1, In), (0, Out)]);
                let between = pick(rng, &[buffers[1], self.scratch]);
                let both = sequence(&[buffers[0], between], &[(first, &there), (second, &back)]);
                Sequence { iterations: 0..rng.u64(1..4), ..both }
            }
        };
        if one_in(rng, 4) {
            let operand = sequence.buffers.len() as u32;
            sequence.buffers.push(None);
            sequence.requests[0].args.push(Arg::Buffer { operand, access: InOut });
        }
        Sequence { review: one_in(rng, 10), ..sequence }
    }
}
