//! A lane that does as it is told, including going wrong.

use super::FaultKind;
use crate::lane::{Binding, Lane, Memory, Program, Seal};
use crate::{Code, Image};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tercet_core::{Failure, Limits, Range};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Float, Tolerance};

/// One piece of damage, to be done during the next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sabotage {
    pub(super) kind: FaultKind,
    /// Which bit flips, modulo the number of bits in question.
    pub(super) bit: u64,
    pub(super) duration: Duration,
}

pub(crate) struct Saboteur {
    lane: Box<dyn Lane>,
    armed: Vec<Sabotage>,
    lens: HashMap<Memory, u64>,
    /// What was reset since arming, which is what the sequence writes.
    shadows: Vec<Memory>,
    own_process: bool,
    hung_up: Box<dyn Fn() -> bool + Send>,
}

impl Saboteur {
    pub fn new(
        lane: Box<dyn Lane>,
        own_process: bool,
        hung_up: impl Fn() -> bool + Send + 'static,
    ) -> Self {
        Self {
            lane,
            armed: Vec::new(),
            lens: HashMap::new(),
            shadows: Vec::new(),
            own_process,
            hung_up: Box::new(hung_up),
        }
    }

    pub fn as_mut(&mut self) -> &mut (dyn Lane + 'static) {
        self
    }

    pub fn arm(&mut self, sabotage: Sabotage) {
        self.armed.push(sabotage);
    }

    pub fn disarm(&mut self) {
        self.armed.clear();
        self.shadows.clear();
    }

    /// Takes the armed sabotage of this kind, so that it happens once.
    fn take(&mut self, kind: FaultKind) -> Option<Sabotage> {
        let at = self.armed.iter().position(|sabotage| sabotage.kind == kind)?;
        Some(self.armed.swap_remove(at))
    }

    /// Does what strikes a request as a whole.
    pub fn disrupt(&mut self) -> Result<(), Failure> {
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
            let began = Instant::now();
            while let Some(left) =
                stall.duration.checked_sub(began.elapsed()).filter(|_| !(self.hung_up)())
            {
                std::thread::sleep(left.min(Duration::from_millis(10)));
            }
        }
        self.take(FaultKind::OutOfMemory)
            .map_or(Ok(()), |_| Err(Failure::resources("out of memory (injected)")))
    }

    /// Flips one bit among `buffers`, taken as one run of bytes.
    fn flip(&mut self, buffers: &[Memory], bit: u64) -> Result<(), Failure> {
        let len = |memory| self.lens.get(memory).copied().unwrap_or(0);
        let Some(mut offset) = (bit / 8).checked_rem(buffers.iter().map(len).sum()) else {
            return Ok(());
        };
        for memory in buffers {
            if offset < len(memory) {
                let mut byte = [0];
                self.lane.read(*memory, offset, &mut byte)?;
                flip_in(&mut byte, bit % 8);
                return self.lane.write(*memory, offset, &byte);
            }
            offset -= len(memory);
        }
        Ok(())
    }

    fn damage_input(&mut self, inputs: &[Memory]) -> Result<(), Failure> {
        match (!inputs.is_empty()).then(|| self.take(FaultKind::Input)).flatten() {
            Some(sabotage) => self.flip(inputs, sabotage.bit),
            None => Ok(()),
        }
    }
}

fn flip_in(bytes: &mut [u8], bit: u64) {
    let at = (bit / 8).checked_rem(bytes.len() as u64);
    at.and_then(|at| bytes.get_mut(at as usize))
        .into_iter()
        .for_each(|byte| *byte ^= 1 << (bit % 8));
}

impl Lane for Saboteur {
    fn compile(&mut self, code: &Code) -> Result<Image, Failure> {
        self.lane.compile(code)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.lane.load(image)
    }

    fn unload(&mut self, program: Program) {
        self.lane.unload(program);
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.lane.allocate(len).inspect(|&memory| _ = self.lens.insert(memory, len))
    }

    fn free(&mut self, memory: Memory) {
        self.lens.remove(&memory);
        self.lane.free(memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.disrupt()?;
        let Some(sabotage) = self.take(FaultKind::Upload) else {
            return self.lane.write(memory, offset, bytes);
        };
        let mut damaged = bytes.to_vec();
        flip_in(&mut damaged, sabotage.bit);
        self.lane.write(memory, offset, &damaged)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.disrupt()?;
        self.lane.read(memory, offset, bytes)?;
        self.take(FaultKind::Readback)
            .into_iter()
            .for_each(|sabotage| flip_in(bytes, sabotage.bit));
        Ok(())
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        if !self.armed.is_empty() {
            self.damage_input(from.as_slice())?;
            self.shadows.extend(Some(memory).filter(|memory| !self.shadows.contains(memory)));
        }
        self.lane.reset(memory, from)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        if !self.armed.is_empty() {
            self.disrupt()?;
            let inputs = args.iter().filter_map(|arg| match *arg {
                Binding::Buffer { memory, writable: false, .. } => Some(memory),
                _ => None,
            });
            self.damage_input(&inputs.collect::<Vec<_>>())?;
            if self.take(FaultKind::Skip).is_some() {
                return Ok(());
            }
        }
        self.lane.launch(program, range, args)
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

    fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure> {
        if self.armed.is_empty() {
            return self.lane.seal(seals);
        }
        self.disrupt()?;
        let is_last =
            self.shadows.iter().all(|shadow| seals.iter().any(|seal| seal.memory == *shadow));
        if let Some(sabotage) = is_last.then(|| self.take(FaultKind::BitFlip)).flatten() {
            self.flip(&self.shadows.clone(), sabotage.bit)?;
        }
        self.lane.seal(seals)?;
        if let (Some(sabotage), Some(first)) = (self.take(FaultKind::Hasher), seals.first_mut()) {
            flip_in(&mut first.digest.0, sabotage.bit);
        }
        Ok(())
    }
}
