//! Which of a partition's records are still to be delivered.

use std::collections::VecDeque;

use crate::Offset;

/// Offsets have gaps, so this lists what is pending instead of counting what is done.
pub(super) struct Tracker {
    /// Ascending, with whether each is still pending. The first always is.
    slots: VecDeque<(Offset, bool)>,
    pending: usize,
    /// Pending in the last owner's note, and not fetched yet.
    unseen: VecDeque<Offset>,
    /// Nothing from here on has been looked at.
    frontier: Offset,
}

impl Tracker {
    pub fn new(frontier: Offset, unseen: VecDeque<Offset>) -> Self {
        Self { slots: unseen.iter().map(|&offset| (offset, true)).collect(), pending: unseen.len(), unseen, frontier }
    }

    /// Takes the next fetched record. False if an earlier owner has dealt with it.
    #[inline]
    pub fn admit(&mut self, offset: Offset) -> bool {
        self.pass(offset);
        if offset < self.frontier {
            return self.unseen.pop_front_if(|unseen| *unseen == offset).is_some();
        }
        self.slots.push_back((offset, true));
        self.pending += 1;
        self.frontier = offset + 1;
        true
    }

    /// The partition holds no further record below `offset`: the rest was compacted away or is transaction markers.
    #[inline]
    pub fn pass(&mut self, offset: Offset) {
        while let Some(gone) = self.unseen.pop_front_if(|unseen| *unseen < offset) {
            self.end(gone);
        }
        self.frontier = self.frontier.max(offset);
    }

    #[inline]
    pub fn end(&mut self, offset: Offset) {
        let index = match self.slots.front() {
            Some(&(first, _)) if first == offset => 0,
            _ => self.slots.partition_point(|&(other, _)| other < offset),
        };
        assert_eq!(self.slots.get(index), Some(&(offset, true)), "a record ends once");
        self.slots[index].1 = false;
        self.pending -= 1;
        while self.slots.pop_front_if(|(_, pending)| !*pending).is_some() {}
        // One record that waits for long must not keep a slot for each that has ended behind it.
        if self.slots.len() > 2 * self.pending + 64 {
            self.slots.retain(|&(_, pending)| pending);
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = Offset> + '_ {
        self.slots.iter().filter(|(_, pending)| *pending).map(|&(offset, _)| offset)
    }

    pub fn pending_count(&self) -> usize {
        self.pending
    }

    /// Nothing below this is pending.
    pub fn first_pending(&self) -> Offset {
        self.slots.front().map_or(self.frontier, |&(offset, _)| offset)
    }

    /// The next offset that is worth fetching.
    pub fn next_wanted(&self) -> Offset {
        self.unseen.front().copied().unwrap_or(self.frontier)
    }

    pub fn unseen_below(&self, offset: Offset) -> usize {
        self.unseen.partition_point(|&unseen| unseen < offset)
    }

    pub fn frontier(&self) -> Offset {
        self.frontier
    }
}
