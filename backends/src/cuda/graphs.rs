//! Submits a batch that recurs as one CUDA graph, which costs less than one plain launch.

use super::context::LaneContext;
use super::driver::{Error, Handle, call, fetch};
use super::launch::{Launch, mix};
use cudarc::driver::sys;
use std::collections::VecDeque;

/// How many different batches are remembered.
const REMEMBERED: usize = 64;
/// A combination of buffers gets a graph of its own when it has been seen this often. Making a graph
/// costs as much as setting the buffers of another some dozens of times.
const SIGHTINGS_FOR_OWN_GRAPH: u8 = 8;

struct Graph {
    /// Kept because a node of `runnable` is updated through its node in this.
    template: Handle<sys::CUgraph_st>,
    runnable: Handle<sys::CUgraphExec_st>,
    /// Each node, and what it launches now.
    nodes: Vec<(Handle<sys::CUgraphNode_st>, Launch)>,
}

impl Graph {
    fn new(batch: &[Launch], context: &LaneContext) -> Result<Self, Error> {
        // SAFETY: each call gets handles that an earlier one made, and arguments as for a launch.
        unsafe {
            let template = fetch!(cuGraphCreate(0))?;
            let mut before = None;
            let add = |launch: &Launch| {
                let (after, count) = (before.as_slice().as_ptr(), before.as_slice().len());
                let node = launch.as_node(context, |node| {
                    fetch!(cuGraphAddKernelNode_v2(template, after, count, node))
                })?;
                before = Some(node);
                Ok((Handle(node), launch.clone()))
            };
            let graph = batch.iter().map(add).collect::<Result<_, _>>().and_then(|nodes| {
                let runnable = Handle(fetch!(cuGraphInstantiateWithFlags(template, 0))?);
                Ok(Self { template: Handle(template), runnable, nodes })
            });
            graph.inspect_err(|_| _ = call!(cuGraphDestroy(template)))
        }
    }

    fn has_the_kernels_of(&self, batch: &[Launch]) -> bool {
        self.nodes.iter().map(|node| node.1.function).eq(batch.iter().map(|launch| launch.function))
    }

    /// Runs `batch`, which has the graph's kernels. Nodes that differ in any way are set first.
    fn start(&mut self, batch: &[Launch], context: &LaneContext) -> Result<(), Error> {
        for ((node, was), launch) in self.nodes.iter_mut().zip(batch) {
            if was != launch {
                // SAFETY: the node is this graph's. Runs that are already queued do not change.
                launch.as_node(context, |now| unsafe {
                    call!(cuGraphExecKernelNodeSetParams_v2(self.runnable.0, node.0, now))
                })?;
                was.clone_from(launch);
            }
        }
        // SAFETY: both handles are live.
        unsafe { call!(cuGraphLaunch(self.runnable.0, context.stream.0)) }
    }

    fn destroy(self) {
        // SAFETY: the handles are not used again, and the driver lets a queued run finish.
        let _ = unsafe {
            call!(cuGraphExecDestroy(self.runnable.0)).and(call!(cuGraphDestroy(self.template.0)))
        };
    }
}

struct Entry {
    /// A hash of a batch's kernels and buffers, or of its kernels alone.
    key: u64,
    sightings: u8,
    graph: Option<Graph>,
}

/// Recent batches, the latest first.
#[derive(Default)]
pub(super) struct Graphs(VecDeque<Entry>);

impl Graphs {
    /// Puts `batch` on the stream.
    pub fn start(&mut self, batch: &[Launch], context: &LaneContext) -> Result<(), Error> {
        // As a plain node of a graph, a cooperative launch would lose its guarantee.
        if !batch.is_empty()
            && !batch.iter().any(|launch| launch.cooperative)
            && let Some(graph) = self.graph_for(batch, context)
        {
            return graph.start(batch, context);
        }
        batch.iter().try_for_each(|launch| launch.start(context))
    }

    fn graph_for(&mut self, batch: &[Launch], context: &LaneContext) -> Option<&mut Graph> {
        let kernels = batch.iter().fold(0, |key, it| mix(key, it.function.raw().addr() as u64));
        let with_buffers = batch.iter().fold(kernels, |key, launch| mix(key, launch.buffers));
        // Many buffers give more combinations than are remembered, so a rare combination uses the
        // graph that is keyed by the kernels alone.
        let recurs = self.note(with_buffers) >= SIGHTINGS_FOR_OWN_GRAPH || self.note(kernels) > 1;
        let graph = &mut self.0.front_mut().filter(|_| recurs)?.graph;
        if graph.is_none() {
            // Without a graph the batch still runs, and its launches report what is wrong.
            *graph = Graph::new(batch, context).ok();
        }
        graph.as_mut().filter(|graph| graph.has_the_kernels_of(batch))
    }

    /// Makes `key` the latest, and gives how often it has been seen.
    fn note(&mut self, key: u64) -> u8 {
        let seen = self.0.iter().position(|it| it.key == key).and_then(|at| self.0.remove(at));
        self.keep_latest(REMEMBERED - 1);
        let entry = self.0.push_front_mut(seen.unwrap_or(Entry { key, sightings: 0, graph: None }));
        entry.sightings = entry.sightings.saturating_add(1);
        entry.sightings
    }

    pub fn keep_latest(&mut self, count: usize) {
        let older = self.0.drain(count.min(self.0.len())..);
        older.filter_map(|entry| entry.graph).for_each(Graph::destroy);
    }
}
