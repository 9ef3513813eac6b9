//! Opens a lane's first queue, and its others when they are asked for.

use super::{BOUNCE, CudaQueue, RESULTS, TEST_KERNEL, WorkerResources};
use crate::cuda::context::LaneContext;
use crate::cuda::heap::{Block, Heap};
use crate::cuda::kernel::LoadedKernel;
use crate::cuda::modules::Modules;
use crate::cuda::pinned::Pinned;
use crate::cuda::stream::Stream;
use crate::cuda::transfers::Transfers;
use crate::kernel::checks::{QueuedChecks, Record};
use crate::lane::{Directory, Lane, QueueOpener, URGENT_QUEUE};
use crate::offload::{Helper, Offload, RESULTS_LEN};
use crate::sync::lock;
use crate::test_kernel;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use tercet_core::Failure;
use tercet_voter::Digest;

impl CudaQueue {
    /// Opens a lane's queue with this index.
    pub fn open(
        worker: &Arc<WorkerResources>,
        context: LaneContext,
        half: Option<LaneContext>,
        (directory, modules): (Directory<Block>, Arc<Modules>),
        index: u8,
    ) -> Result<Box<dyn Lane>, Failure> {
        let spin = worker.spec.spins_on(index);
        let stream = |context| Stream::new(context, spin, index == URGENT_QUEUE);
        let (other_stream, stream) = (half.map(stream).transpose()?, stream(context)?);
        let code = (Digest::of(&worker.helpers), test_kernel::SYMBOL.into());
        let (helpers, [reset, compare, inspect, test]) =
            modules.load((&code, &worker.helpers), true, |module| {
                let helper = |helper: Helper| module.function(helper.symbol());
                let (reset, compare) = (helper(Helper::Reset)?, helper(Helper::Compare)?);
                Ok([reset, compare, helper(Helper::Inspect)?, module.function(&code.1)?])
            })?;
        let (results, transfers) = (Pinned::new(RESULTS_LEN)?, Transfers::new()?);
        let queue = Self {
            worker: Arc::clone(worker),
            directory,
            modules,
            stream,
            other_stream,
            on_half: false,
            heap: Heap::new(worker.device),
            buffers: BTreeMap::from([(RESULTS.0, results.block), (BOUNCE.0, transfers.bounce())]),
            last_handle: BOUNCE.0,
            reset,
            compare,
            inspect,
            kernels: BTreeMap::from([(TEST_KERNEL.0, LoadedKernel::plain(code, helpers, test))]),
            record: Pinned::new(size_of::<Record>())?,
            queued_checks: QueuedChecks::default(),
            results,
            transfers,
            exports: None,
            slabs: BTreeMap::new(),
        };
        Ok(Box::new(Offload::new(queue, &worker.spec)?))
    }

    /// How to open the lane's other queues.
    pub(super) fn opener(&self) -> QueueOpener {
        let (worker, directory) = (Arc::clone(&self.worker), self.directory.clone());
        let (device, partition) = (worker.device, self.stream.context.partition);
        // On a partition, each queue has its own context, so synchronizing one waits for no other.
        let context = move |index| device.context(partition, index == URGENT_QUEUE);
        // Making a context waits for every kernel on the device, so it is done before any runs.
        let contexts = (1..worker.spec.queues).map(|index| (index, context(index)));
        let contexts = Mutex::new(contexts.collect::<BTreeMap<_, _>>());
        let modules = Arc::clone(&self.modules);
        let open = move |index| {
            let made = lock(&contexts).remove(&index);
            let own = (directory.for_queue(index), Arc::clone(&modules));
            Self::open(&worker, made.unwrap_or_else(|| context(index))?, None, own, index)
        };
        let opened = Mutex::new(BTreeMap::new());
        Box::new(move |index| {
            let mut opened = lock(&opened);
            // Opening a queue stalls the launches of all others, so none is left for later.
            for other in (1..URGENT_QUEUE).filter(|_| index == URGENT_QUEUE) {
                opened.entry(other).or_insert_with(|| open(other).ok());
            }
            opened.insert(index, None).flatten().map_or_else(|| open(index), Ok)
        })
    }
}
