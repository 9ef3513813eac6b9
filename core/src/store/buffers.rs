//! The caller's buffers. A buffer is a name for whichever value was committed to it last.

use super::value::contents_lost;
use super::values::{Store, ValuePin};
use crate::protocol::{
    BufferId, Dims, Element, Error, Failure, Field, IdCounter, Notice, Outbox, StructLayout,
    ValueId, Version,
};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::Arc;
use tercet_policies::Guarantee;

/// What the caller says about a buffer, besides its type and length.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// What records and errors call the buffer.
    pub name: Arc<str>,
    /// The fields of its structs, for a vote with a tolerance.
    pub fields: Option<Arc<[Field]>>,
    /// The same with their names, for the check against a kernel's structs.
    pub layout: Option<StructLayout>,
    /// Its dimensions, the contiguous one last, if they are known.
    pub shape: Option<Dims>,
    /// A function that writes the buffer also gives it its shape and length.
    pub resizable: bool,
    /// The buffer has contents only within a sequence, and is never voted on.
    pub scratch: bool,
}

impl Description {
    /// A buffer whose shape is not known has one dimension.
    pub(crate) fn shape_of(&self, len: u64, element: Element) -> Dims {
        let flat = || [len / u64::from(element.size().max(1))].into_iter().collect();
        self.shape.clone().unwrap_or_else(flat)
    }
}

/// [`Buffers`] lends these only for reading.
#[derive(Debug)]
pub(crate) struct Buffer {
    pub about: Description,
    pub len: u64,
    pub element: Element,
    value: Option<ValuePin>,
    loss_reported: bool,
}

impl Buffer {
    /// The value that was last committed to it, even if that is lost.
    pub fn value(&self) -> Option<ValueId> {
        self.value.as_ref().map(ValuePin::id)
    }

    /// What the buffer holds, unless that is lost. A loss that the caller was told of is final,
    /// even if a late lane then makes the value after all.
    pub fn version(&self, store: &Store) -> Option<Version> {
        let id = self.value.as_ref()?.id();
        store.get(id).filter(|value| !value.is_lost() && !self.loss_reported)?;
        store.version(id)
    }

    /// As `version`, with the failure for a caller.
    pub fn require_version(&self, store: &Store) -> Result<Version, Failure> {
        self.version(store).ok_or_else(|| match self.value {
            None if self.about.resizable => Failure::invalid(format!(
                "`{}` holds nothing until a function has written it",
                self.about.name
            )),
            _ => contents_lost(),
        })
    }

    pub fn shape(&self) -> Dims {
        self.about.shape_of(self.len, self.element)
    }
}

/// A buffer pins its value, and changes only by [`Self::commit`]. Ids are never reused.
#[derive(Debug, Default)]
pub(crate) struct Buffers {
    buffers: BTreeMap<BufferId, Buffer>,
    ids: IdCounter,
}

impl Buffers {
    pub fn create(&mut self, name: Option<Arc<str>>, element: Element, len: u64) -> BufferId {
        let id = BufferId(self.ids.next_id());
        let name = name.unwrap_or_else(|| format!("buffer{}", id.number()).into());
        let layout = StructLayout::plain(element);
        let about = Description { name, layout, ..Description::default() };
        self.buffers.insert(id, Buffer { about, len, element, value: None, loss_reported: false });
        id
    }

    pub fn describe(&mut self, id: BufferId, change: impl FnOnce(&mut Description)) {
        self.buffers.entry(id).and_modify(|buffer| change(&mut buffer.about));
    }

    pub fn get(&self, id: BufferId) -> Result<&Buffer, Failure> {
        self.buffers.get(&id).ok_or_else(|| Failure::invalid("the buffer was dropped"))
    }

    pub fn remove(&mut self, id: BufferId, store: &mut Store, out: &mut Outbox) {
        if let Some(old) = self.buffers.remove(&id).and_then(|buffer| buffer.value) {
            retire(old, store, out);
        }
    }

    /// The swap by which a write or a launch takes effect.
    pub fn commit(&mut self, id: BufferId, value: ValueId, store: &mut Store, out: &mut Outbox) {
        let Some(buffer) = self.buffers.get_mut(&id) else { return };
        let pin = store.pin(value);
        store.set_current(value, true);
        buffer.loss_reported = false;
        if let Some(old) = buffer.value.replace(pin) {
            retire(old, store, out);
        }
    }

    /// Gives a resizable buffer the size of the value that was just committed to it.
    pub fn resize(&mut self, id: BufferId, len: u64, shape: &Dims) {
        if let Some(buffer) = self.buffers.get_mut(&id) {
            (buffer.len, buffer.about.shape) = (len, Some(shape.clone()));
        }
    }

    /// Weakens an error's guarantee if buffers were lost. It names the losses that no error has
    /// named yet, and those of the buffers that the failed call `needed`.
    pub fn report_losses(
        &mut self,
        needed: impl Fn(BufferId) -> bool,
        error: &mut Error,
        store: &Store,
        out: &mut Outbox,
    ) {
        for (id, buffer) in &mut self.buffers {
            if buffer.value.is_none() || buffer.version(store).is_some() {
                continue;
            }
            let is_new = !core::mem::replace(&mut buffer.loss_reported, true);
            if is_new {
                out.notify(Notice::BufferLost(Arc::clone(&buffer.about.name)));
            }
            if is_new || needed(*id) {
                error.lost.push(Arc::clone(&buffer.about.name));
            }
        }
        if !error.lost.is_empty() {
            error.guarantee = error.guarantee.max(Guarantee::Basic);
            error.message += &format!("; lost until written again: `{}`", error.lost.join("`, `"));
        }
    }
}

/// Lets go of a value that a buffer no longer holds.
fn retire(value: ValuePin, store: &mut Store, out: &mut Outbox) {
    store.set_current(value.id(), false);
    store.unpin(value, out);
}
