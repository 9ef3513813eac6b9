//! A backend for an imaginary accelerator, written with public items only.
//!
//! The device has one fixed function, `square`, which a program asks for as an OpenCL kernel of
//! that name. Its memory is a `Vec` for each buffer.

use std::collections::HashMap;
use tercet_backends::known_answer::{ITEMS, PARTS, sums};
use tercet_backends::{
    Backend, Binding, Code, CompileFor, DeviceKind, Digest, Division, Element, Failure, Hashing,
    Image, Inspection, Lane, Language, Limits, Memory, Offer, Param, ParamKind, Program, Programs,
    Range, Signature, TestKernel, Type, WorkerSpec,
};

const MEMORY_LEN: u64 = 1 << 30;
const SQUARE: Program = Program(0);
const KNOWN_ANSWER: Program = Program(1);

pub struct Squarer;

tercet_backends::register_backend!(Squarer);

impl Backend for Squarer {
    fn name(&self) -> &'static str {
        "squarer"
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        Ok(vec![Offer {
            id: "squarer:0".into(),
            native: Default::default(),
            identity: Default::default(),
            name: "Squarer One".into(),
            kind: DeviceKind::Accelerator,
            memory: MEMORY_LEN,
            host_memory: true,
            division: Division::Queues { most_partitions: 3 },
            languages: vec![Language::OpenCl],
            driver: "squarer 1.0".into(),
            compiler: Ok("fixed functions".into()),
            capabilities: Default::default(),
            locator: String::new(),
        }])
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        Ok((0..spec.lanes).map(|_| Box::<SquarerLane>::default() as _).collect())
    }
}

#[derive(Default)]
struct SquarerLane {
    buffers: HashMap<Memory, Vec<u8>>,
    allocations: usize,
}

impl SquarerLane {
    fn buffer(&mut self, memory: Memory) -> Result<&mut [u8], Failure> {
        let buffer = self.buffers.get_mut(&memory).map(Vec::as_mut_slice);
        buffer.ok_or_else(|| Failure::invalid("there is no such buffer"))
    }

    fn part(&mut self, memory: Memory, offset: u64, len: usize) -> Result<&mut [u8], Failure> {
        let rest = self.buffer(memory)?.get_mut(offset as usize..);
        rest.and_then(|rest| rest.get_mut(..len))
            .ok_or_else(|| Failure::invalid("the bytes are past the buffer's end"))
    }

    fn words(&mut self, memory: Memory, count: usize) -> Result<Vec<u32>, Failure> {
        Ok(bytemuck::pod_collect_to_vec(self.part(memory, 0, 4 * count)?))
    }
}

impl Programs for SquarerLane {
    fn compile(&mut self, code: &Code, _: CompileFor<'_>) -> Result<Image, Failure> {
        if code.entry != "square" {
            return Err(Failure::unsupported("its only kernel is `square`"));
        }
        let param = |name: &str, constant| Param {
            name: name.into(),
            kind: ParamKind::Buffer { pointee: Type::Number(Element::U32), constant },
            layout: None,
        };
        let params = vec![param("x", true), param("y", false)];
        let signature = Some(Signature { params, ..Signature::default() });
        Ok(Image { symbol: code.entry.clone(), signature, ..Image::default() })
    }

    fn load(&mut self, _: &Image) -> Result<(Program, Limits), Failure> {
        Ok((SQUARE, Limits::NONE))
    }

    fn unload(&mut self, _: Program) {}

    fn test_kernels(&self) -> Vec<TestKernel> {
        vec![TestKernel { program: KNOWN_ANSWER, parts: PARTS, groups: 1 }]
    }
}

impl Lane for SquarerLane {
    fn programs(&mut self) -> &mut dyn Programs {
        self
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        if len > MEMORY_LEN {
            return Err(Failure::resources("the device has too little memory"));
        }
        self.allocations += 1;
        self.buffers.insert(Memory(self.allocations), vec![0; len as usize]);
        Ok(Memory(self.allocations))
    }

    fn free(&mut self, memory: Memory) {
        self.buffers.remove(&memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.part(memory, offset, bytes.len()).map(|part| part.copy_from_slice(bytes))
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.part(memory, offset, bytes.len()).map(|part| bytes.copy_from_slice(part))
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let bytes = match from {
            Some(from) => self.buffer(from)?.to_vec(),
            None => vec![0; self.buffer(memory)?.len()],
        };
        self.write(memory, 0, &bytes)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let &[Binding::Buffer { memory: x, .. }, Binding::Buffer { memory: y, .. }] = args else {
            return Err(Failure::invalid("each kernel takes two buffers"));
        };
        let input = self.words(x, range.global[0] as usize)?;
        let output = match input.first_chunk::<ITEMS>() {
            Some(group) if program == KNOWN_ANSWER => sums(group).concat(),
            _ => input.iter().map(|word| word.wrapping_mul(*word)).collect(),
        };
        self.write(y, 0, bytemuck::cast_slice(&output))
    }

    fn protects_inputs(&self) -> bool {
        true
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        for inspection in inspections {
            // Every access is bounds-checked, so no kernel can reach a guard.
            inspection.guard_intact = true;
            if inspection.hashing == Hashing::AsIs {
                inspection.digest = Digest::of(self.buffer(inspection.memory)?);
            }
        }
        Ok(())
    }
}
