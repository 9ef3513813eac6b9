//! A wrapper around a lane that carries out the injections that it is armed with.

use super::damage::{Extent, locate};
use super::register::RegisterFlips;
use super::{FaultKind, Injection, Victim};
use crate::link::Request;
use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use tercet_backends::{
    Binding, CallSite, ExportHandle, Hashing, Inspection, Lane, Memory, Program, Programs,
    SharedSlab, StagingMemory, VariableCopy, WorkerSpec,
};
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Digest, Float, Tolerance};

pub(super) struct FaultyLane {
    lane: Box<dyn Lane>,
    /// The injections for the current request.
    armed: Vec<Injection>,
    /// Those that were tried, and found no byte to damage.
    missed: Vec<Injection>,
    lens: HashMap<Memory, u64>,
    /// The buffers that were reset since arming, and so are written, each with its source.
    shadows: Vec<(Memory, Option<Memory>)>,
    /// The buffers that the current call of a function has got, by their operands.
    addressed: HashMap<u32, Memory>,
    /// Those among them that it may write.
    writable: Vec<Memory>,
    registers: RegisterFlips,
    /// Launches since arming.
    steps: u64,
    /// What a stuck hasher repeats.
    last_digest: Digest,
    /// A crash may kill this process.
    own_process: bool,
    hung_up: Box<dyn Fn() -> bool + Send>,
}

impl FaultyLane {
    pub fn new(
        lane: Box<dyn Lane>,
        spec: &WorkerSpec,
        own_process: bool,
        hung_up: impl Fn() -> bool + Send + 'static,
    ) -> Self {
        Self {
            lane,
            armed: Vec::new(),
            missed: Vec::new(),
            lens: HashMap::new(),
            shadows: Vec::new(),
            addressed: HashMap::new(),
            writable: Vec::new(),
            registers: RegisterFlips::new(spec),
            steps: 0,
            last_digest: Digest::default(),
            own_process,
            hung_up: Box::new(hung_up),
        }
    }

    /// Adds an injection for the next request.
    pub fn arm(&mut self, injection: Injection) {
        self.armed.push(injection);
    }

    /// Notes a request that is about to be carried out.
    pub fn note(&mut self, request: &Request) {
        if self.registers.is_possible {
            let is_wanted = self.armed.iter().any(|it| it.kind == FaultKind::Register);
            self.registers.note(&mut *self.lane, request, is_wanted);
        }
    }

    /// Ends a request, and gives the injections that found nothing to damage.
    pub fn disarm(&mut self) -> impl Iterator<Item = Injection> {
        self.shadows.clear();
        self.steps = 0;
        self.armed.drain(..).chain(self.missed.drain(..))
    }

    /// Takes an armed injection, so that it happens once.
    pub fn take_if(&mut self, wanted: impl Fn(&Injection) -> bool) -> Option<Injection> {
        let at = self.armed.iter().position(wanted)?;
        Some(self.armed.remove(at))
    }

    fn take(&mut self, kind: FaultKind) -> Option<Injection> {
        self.take_if(|injection| injection.kind == kind)
    }

    /// Sleeps for `duration`, or until the parent hangs up.
    pub fn stall(&self, duration: Duration) {
        let began = Instant::now();
        while let Some(left) = duration.checked_sub(began.elapsed()).filter(|_| !(self.hung_up)()) {
            std::thread::sleep(left.min(Duration::from_millis(10)));
        }
    }

    /// Carries out the injections that affect a whole request: a loss, a crash, a delay, no memory.
    pub fn fail_or_delay(&mut self) -> Result<(), Failure> {
        if self.take(FaultKind::Lost).is_some() {
            return Err(Failure::fatal(
                ErrorKind::DeviceLost,
                Blame::Hardware,
                "the device went away (injected)",
            ));
        }
        if self.take(FaultKind::Crash).is_some() {
            if self.own_process {
                let _ = rustix::process::kill_process(
                    rustix::process::getpid(),
                    rustix::process::Signal::KILL,
                );
            }
            return Err(Failure::fatal(
                ErrorKind::WorkerLost,
                Blame::Unknown,
                "the worker died (injected)",
            ));
        }
        if let Some(stall) = self.take(FaultKind::Hang).or_else(|| self.take(FaultKind::Slow)) {
            self.stall(stall.duration);
        }
        self.take(FaultKind::OutOfMemory)
            .map_or(Ok(()), |_| Err(Failure::resources("out of memory (injected)")))
    }

    fn extent(&self, memory: Memory) -> Extent {
        (memory, self.lens.get(&memory).copied().unwrap_or(0))
    }

    fn outputs(&self) -> Vec<Extent> {
        self.shadows.iter().map(|&(memory, _)| self.extent(memory)).collect()
    }

    /// Has each armed injection that is `wanted` damage one of `buffers`.
    fn damage(
        &mut self,
        buffers: &[Extent],
        wanted: impl Fn(&Injection) -> bool,
    ) -> Result<(), Failure> {
        while let Some(injection) = self.take_if(|it| wanted(it) && !buffers.is_empty()) {
            if !injection.damage(&mut *self.lane, buffers)? {
                self.missed.push(injection);
            }
        }
        Ok(())
    }

    /// Takes the injection for a transfer if its byte lies in this piece of the buffer, with that
    /// byte's index in the piece.
    fn take_in_piece(
        &mut self,
        kind: FaultKind,
        memory: Memory,
        offset: u64,
        len: usize,
    ) -> Option<(Injection, usize)> {
        let whole = [self.extent(memory)];
        let place = |injection: &Injection| {
            let (_, at) = locate(&whole, 1, injection.draw / 8)?;
            at.checked_sub(offset).map(|at| at as usize).filter(|&at| at < len)
        };
        let injection =
            self.take_if(|it| it.kind == kind && !it.unchecked && place(it).is_some())?;
        Some((injection, place(&injection)?))
    }

    /// No backend can leave out one work-group, so its share of the outputs is put back instead.
    fn launch_without_group(
        &mut self,
        injection: Injection,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let groups = range.groups().into_iter().fold(1, u64::saturating_mul);
        let mut before = Vec::new();
        for (memory, len) in self.bound(args, true) {
            let share = injection.share_of_group(len, groups);
            let mut bytes = vec![0; (share.end - share.start) as usize];
            if !bytes.is_empty() {
                self.lane.read(memory, share.start, &mut bytes)?;
                before.push((memory, share.start, bytes));
            }
        }
        self.lane.launch(program, range, args)?;
        before.iter().try_for_each(|(memory, at, bytes)| self.lane.write(*memory, *at, bytes))
    }

    /// The buffers among `args` that are, or are not, written.
    fn bound(&self, args: &[Binding<'_>], written: bool) -> Vec<Extent> {
        let buffers = args.iter().filter_map(|arg| match *arg {
            Binding::Buffer { memory, writable, .. } if writable == written => Some(memory),
            _ => None,
        });
        buffers.map(|memory| self.extent(memory)).collect()
    }

    fn damage_inputs(&mut self, args: &[Binding<'_>]) -> Result<(), Failure> {
        let is_shadow =
            |(input, _): &Extent| self.shadows.iter().any(|(shadow, _)| shadow == input);
        let (written, inputs): (Vec<_>, Vec<_>) =
            self.bound(args, false).into_iter().partition(is_shadow);
        let step = self.steps;
        self.damage(&written, |it| it.kind == FaultKind::Intermediate && it.step <= step)?;
        let mut all: Vec<_> = self.lens.iter().map(|(&memory, &len)| (memory, len)).collect();
        all.sort_unstable_by_key(|&(Memory(number), _)| number);
        self.damage(&all, |it| it.kind == FaultKind::DeviceMemory && it.step == step)?;
        self.damage(&inputs, |injection| injection.kind == FaultKind::Input)
    }

    /// Damages what the step that has just run has `written`, so that later steps build on that.
    fn damage_within_sequence(&mut self, written: &[Extent]) -> Result<(), Failure> {
        let step = self.steps.checked_sub(1);
        self.damage(written, |it| it.kind.victim() == Victim::Output && Some(it.step) == step)
    }

    fn inspect_with_faults(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        self.fail_or_delay()?;
        let is_inspected =
            |memory| inspections.iter().any(|inspection| inspection.memory == memory);
        let inspected: Vec<_> =
            inspections.iter().map(|inspection| self.extent(inspection.memory)).collect();
        // Within a sequence, only the last inspection has all the shadows.
        let is_last =
            self.steps > 0 && self.shadows.iter().all(|&(shadow, _)| is_inspected(shadow));
        let outputs = if is_last { self.outputs() } else { Vec::new() };
        if let Some(stale) = self.take_if(|it| it.kind == FaultKind::Stale && !outputs.is_empty())
            && let Some(&(memory, from)) = self.shadows.get(stale.draw as usize % outputs.len())
        {
            self.lane.reset(memory, from)?;
        }
        self.damage(&outputs, |injection| injection.kind.victim() == Victim::Output)?;
        self.lane.inspect(inspections)?;
        // Memory decays with no kernel too, as in the copies of a known-answer test.
        let resting = if self.steps == 0 { &inspected } else { &outputs };
        self.damage(resting, |injection| injection.kind == FaultKind::Decay)?;
        self.damage(&inspected, |injection| injection.unchecked)?;
        let Some(first) =
            inspections.iter_mut().find(|inspection| inspection.hashing != Hashing::Skip)
        else {
            return Ok(());
        };
        if let Some(injection) = self.take(FaultKind::Hasher) {
            injection.flip_in(&mut first.digest.0);
        }
        if self.take(FaultKind::StuckHasher).is_some() {
            first.digest = self.last_digest;
        }
        Ok(())
    }
}

impl Lane for FaultyLane {
    fn programs(&mut self) -> &mut dyn Programs {
        self.lane.programs()
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.lane.allocate(len).inspect(|&memory| _ = self.lens.insert(memory, len))
    }

    fn free(&mut self, memory: Memory) {
        self.lens.remove(&memory);
        self.shadows.retain(|&(shadow, _)| shadow != memory);
        self.lane.free(memory);
    }

    fn copy_from_queue(&mut self, memory: Memory, index: u8, from: Memory) -> Result<(), Failure> {
        self.fail_or_delay()?;
        self.lane.copy_from_queue(memory, index, from)
    }

    fn export_to(&mut self, export_handle: ExportHandle) {
        self.lane.export_to(export_handle);
    }

    fn mark(&mut self, memory: Memory, holds_value: bool) {
        self.lane.mark(memory, holds_value);
    }

    fn import(&mut self, memory: Memory, from: BorrowedFd<'_>) -> Result<(), Failure> {
        self.lane.import(memory, from)
    }

    fn copy_shared(&mut self, memory: Memory, slab: SharedSlab<'_>) -> Result<(), Failure> {
        self.fail_or_delay()?;
        let whole = [self.extent(memory)];
        if !slab.0.is_outbound {
            self.lane.copy_shared(memory, slab)?;
            return self.damage(&whole, |it| it.kind == FaultKind::Upload && !it.unchecked);
        }
        // The bit is flipped for the copy, and then back.
        let struck = self.take_if(|it| it.kind == FaultKind::Readback && whole[0].1 > 0);
        let flip = |lane: &mut dyn Lane| struck.map(|it| it.damage(lane, &whole)).transpose();
        flip(&mut *self.lane)?;
        let copied = self.lane.copy_shared(memory, slab);
        flip(&mut *self.lane).and(copied)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.fail_or_delay()?;
        // The one shadow that the worker writes itself, of shapes, is no output of the kernel.
        self.shadows.retain(|&(shadow, _)| shadow != memory);
        let struck = self.take_in_piece(FaultKind::Upload, memory, offset, bytes.len());
        let Some((injection, at)) = struck else { return self.lane.write(memory, offset, bytes) };
        let mut damaged = bytes.to_vec();
        injection.flip_in(damaged.get_mut(at..=at).unwrap_or_default());
        self.lane.write(memory, offset, &damaged)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.fail_or_delay()?;
        self.lane.read(memory, offset, bytes)?;
        let struck = self.take_in_piece(FaultKind::Readback, memory, offset, bytes.len());
        if let Some((injection, at)) = struck {
            injection.flip_in(bytes.get_mut(at..=at).unwrap_or_default());
        }
        Ok(())
    }

    fn pin(&mut self, staging: StagingMemory) {
        self.lane.pin(staging);
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        if !self.armed.is_empty() {
            let source = from.map(|from| self.extent(from));
            self.damage(source.as_slice(), |injection| injection.kind == FaultKind::Input)?;
            if self.shadows.iter().all(|&(shadow, _)| shadow != memory) {
                self.shadows.push((memory, from));
            }
        }
        self.lane.reset(memory, from)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        if self.armed.is_empty() {
            return self.lane.launch(program, range, args);
        }
        self.fail_or_delay()?;
        self.damage_inputs(args)?;
        let step = self.steps;
        self.steps += 1;
        let changes_run = |it: &Injection| {
            matches!(it.kind, FaultKind::Skip | FaultKind::Group | FaultKind::Register)
        };
        match self.take_if(|injection| changes_run(injection) && injection.step == step) {
            Some(Injection { kind: FaultKind::Skip, .. }) => {}
            Some(injection @ Injection { kind: FaultKind::Group, .. }) => {
                self.launch_without_group(injection, program, range, args)?;
            }
            Some(injection) => {
                if !self.registers.launch(&mut *self.lane, injection, range, args)? {
                    self.missed.push(injection);
                    self.lane.launch(program, range, args)?;
                }
            }
            None => self.lane.launch(program, range, args)?,
        }
        self.damage_within_sequence(&self.bound(args, true))
    }

    fn begin_call(&mut self, args: &[Binding<'_>]) -> Result<CallSite, Failure> {
        if !self.armed.is_empty() {
            self.fail_or_delay()?;
            self.damage_inputs(args)?;
            self.steps += 1;
        }
        self.addressed.clear();
        self.writable.clear();
        self.lane.begin_call(args)
    }

    fn address(&mut self, buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        if let &Binding::Buffer { memory, operand, writable, .. } = buffer
            && !self.armed.is_empty()
        {
            // An output that was resized has left its first shadow.
            let left = self.addressed.insert(operand, memory).filter(|&old| old != memory);
            self.shadows.retain(|&(shadow, _)| Some(shadow) != left);
            self.writable.retain(|&other| other != memory && Some(other) != left);
            self.writable.extend(writable.then_some(memory));
        }
        self.lane.address(buffer)
    }

    fn end_call(&mut self) -> Result<(), Failure> {
        self.lane.end_call()?;
        let written: Vec<_> = self.writable.iter().map(|&memory| self.extent(memory)).collect();
        self.damage_within_sequence(&written)
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.lane.copy_variable(copy)
    }

    fn is_surely_close(
        &mut self,
        pair: [Memory; 2],
        float: Float,
        tolerance: Tolerance,
    ) -> Result<bool, Failure> {
        self.lane.is_surely_close(pair, float, tolerance)
    }

    fn protects_inputs(&self) -> bool {
        self.lane.protects_inputs()
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        if self.armed.is_empty() {
            self.lane.inspect(inspections)
        } else {
            self.inspect_with_faults(inspections)
        }?;
        self.last_digest =
            inspections.first().map_or(self.last_digest, |inspection| inspection.digest);
        Ok(())
    }
}
