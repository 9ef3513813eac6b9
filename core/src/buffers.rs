//! The caller's buffers: a name for whichever value was committed last.

use crate::layout::Matches;
use crate::site::Site;
use crate::{BufferId, Element, Error, Failure, Field, Notice, StructLayout, ValueId, Version};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use tercet_policies::Guarantee;

/// What the caller says about a buffer, besides its type and length.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// What records and errors call it.
    pub name: Arc<str>,
    /// The fields of its structs, for a vote with a tolerance.
    pub fields: Option<Arc<[Field]>>,
    /// The same with their names, for the check against a kernel's structs.
    pub layout: Option<StructLayout>,
    /// Its dimensions, the contiguous one last. Empty if they are not known.
    pub shape: Vec<u64>,
    /// It has contents only within a sequence, and is never voted on.
    pub scratch: bool,
}

#[derive(Debug)]
pub(crate) struct Buffer {
    pub about: Description,
    pub len: u64,
    pub element: Element,
    pub value: Option<ValueId>,
    loss_reported: bool,
}

impl Buffer {
    /// What it holds, unless that is lost. A loss that the caller was told of is final, even if a
    /// late lane then makes the value after all.
    pub fn version(&self, site: &Site) -> Option<Version> {
        let value = self.value.filter(|&id| site.store.get(id).is_some_and(|v| !v.is_lost()))?;
        site.store.version(value).filter(|_| !self.loss_reported)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    buffers: BTreeMap<BufferId, Buffer>,
    next: u64,
    pub matches: Matches,
}

impl Buffers {
    pub fn create(&mut self, name: Option<Arc<str>>, element: Element, len: u64) -> BufferId {
        let id = BufferId(self.next);
        self.next += 1;
        let name = name.unwrap_or_else(|| format!("buffer{}", id.0).into());
        let layout = StructLayout::plain(element);
        self.buffers.insert(
            id,
            Buffer {
                about: Description { name, layout, ..Description::default() },
                len,
                element,
                value: None,
                loss_reported: false,
            },
        );
        id
    }

    pub fn describe(&mut self, id: BufferId, change: impl FnOnce(&mut Description)) {
        self.buffers.entry(id).and_modify(|buffer| change(&mut buffer.about));
    }

    pub fn get(&self, id: BufferId) -> Result<&Buffer, Failure> {
        self.buffers.get(&id).ok_or_else(|| Failure::invalid("the buffer was dropped"))
    }

    pub fn remove(&mut self, site: &mut Site, id: BufferId) {
        if let Some(value) = self.buffers.remove(&id).and_then(|buffer| buffer.value) {
            retire(site, value);
        }
    }

    /// The swap by which a write or a launch takes effect.
    pub fn commit(&mut self, site: &mut Site, id: BufferId, value: ValueId) {
        let Some(buffer) = self.buffers.get_mut(&id) else { return };
        site.store.pin(value);
        site.store.update(value, |value| value.current = true);
        buffer.loss_reported = false;
        if let Some(old) = buffer.value.replace(value) {
            retire(site, old);
        }
    }

    /// Weakens an error's guarantee if buffers were lost: those that no error has named yet, and
    /// those that the failed call needed.
    pub fn report_losses(&mut self, site: &mut Site, needed: &[BufferId], error: &mut Error) {
        for (id, buffer) in &mut self.buffers {
            if buffer.value.is_none() || buffer.version(site).is_some() {
                continue;
            }
            let news = !core::mem::replace(&mut buffer.loss_reported, true);
            if news {
                site.notify(Notice::BufferLost(Arc::clone(&buffer.about.name)));
            }
            error
                .lost
                .extend((news || needed.contains(id)).then(|| Arc::clone(&buffer.about.name)));
        }
        if !error.lost.is_empty() {
            error.guarantee = error.guarantee.max(Guarantee::Basic);
            error.message += &format!("; lost until written again: `{}`", error.lost.join("`, `"));
        }
    }
}

/// A buffer lets go of its value.
fn retire(site: &mut Site, value: ValueId) {
    site.store.update(value, |value| value.current = false);
    site.store.unpin(value, &mut site.out);
}
