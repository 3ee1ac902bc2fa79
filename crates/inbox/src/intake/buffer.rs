//! Collects a body within its size cap and the budget for bodies in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::Outcome;

pub(crate) const DEFAULT_BUDGET: usize = 256 << 20;
const SMALL_BODY: usize = 64 << 10;
/// A body gets room for at most this many times what has come of it, since only that is charged.
const GROWTH: usize = 2;

/// The bytes that requests may hold at once.
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
        })
    }

    /// A quarter is kept for small bodies, so that slow large ones cannot shut them out.
    pub(super) fn room_for(&self, body_size: usize) -> usize {
        if body_size <= SMALL_BODY {
            self.limit
        } else {
            self.limit - self.limit / 4
        }
    }
}

/// A body as it arrives. Bytes are charged as they come, so a declared length alone reserves nothing.
pub(super) struct BodyBuffer {
    bytes: Vec<u8>,
    declared: usize,
    max_body: usize,
    budget: Arc<Budget>,
}

impl BodyBuffer {
    pub(super) fn begin(
        budget: &Arc<Budget>,
        max_body: usize,
        declared_length: Option<u64>,
    ) -> Result<Self, Outcome> {
        let declared = usize::try_from(declared_length.unwrap_or(0)).unwrap_or(usize::MAX);
        if declared > max_body {
            return Err(Outcome::BodyTooLarge);
        }
        Ok(Self {
            bytes: Vec::new(),
            declared,
            max_body,
            budget: budget.clone(),
        })
    }

    /// Adds the next piece, or says how to refuse the request.
    pub(super) fn push(&mut self, piece: impl AsRef<[u8]>) -> Result<(), Outcome> {
        let piece = piece.as_ref();
        let size = self.bytes.len() + piece.len();
        if size > self.max_body {
            return Err(Outcome::BodyTooLarge);
        }
        let room = self.budget.room_for(size.max(self.declared));
        let charge = |used: usize| Some(used + piece.len()).filter(|used| *used <= room);
        self.budget
            .used
            .try_update(Ordering::Relaxed, Ordering::Relaxed, charge)
            .map_err(|_| Outcome::Overloaded)?;
        if size > self.bytes.capacity() && size <= self.declared {
            let capacity = self.declared.min(size.saturating_mul(GROWTH));
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    /// The whole body. It holds its share of the budget until its last clone is dropped.
    pub(super) fn finish(self) -> Bytes {
        Bytes::from_owner(Whole(self))
    }
}

impl Drop for BodyBuffer {
    fn drop(&mut self) {
        self.budget
            .used
            .fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

impl std::fmt::Debug for BodyBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "BodyBuffer({} bytes)", self.bytes.len())
    }
}

struct Whole(BodyBuffer);

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn body(budget: &Arc<Budget>, size: usize) -> Result<Bytes, Outcome> {
        let mut buffer = BodyBuffer::begin(budget, 3 * MIB, None)?;
        buffer.push(vec![0; size])?;
        Ok(buffer.finish())
    }

    #[test]
    fn the_cap_holds_for_declared_and_streamed_lengths() {
        let budget = Budget::new(MIB);
        assert_eq!(
            BodyBuffer::begin(&budget, 4, Some(5)).unwrap_err(),
            Outcome::BodyTooLarge
        );
        let mut buffer = BodyBuffer::begin(&budget, 4, Some(1)).unwrap();
        assert_eq!(buffer.push("four"), Ok(()));
        assert_eq!(buffer.push("!"), Err(Outcome::BodyTooLarge));
    }

    #[test]
    fn a_declared_body_gets_twice_its_charge_at_most_and_ends_at_just_its_length() {
        let length = MIB + 1;
        let mut buffer =
            BodyBuffer::begin(&Budget::new(4 * MIB), length, Some(length as u64)).unwrap();
        for piece in vec![0; length].chunks(16 << 10) {
            buffer.push(piece).unwrap();
            assert!(buffer.bytes.capacity() <= 2 * buffer.bytes.len());
        }
        assert_eq!(buffer.bytes.capacity(), length);
    }

    #[test]
    fn large_bodies_leave_room_for_small_ones_and_give_theirs_back() {
        let budget = Budget::new(4 * MIB);
        let large = body(&budget, 3 * MIB).unwrap();
        assert_eq!(body(&budget, SMALL_BODY + 1), Err(Outcome::Overloaded));
        assert_eq!(body(&budget, SMALL_BODY).unwrap().len(), SMALL_BODY);
        drop(large);
        assert_eq!(body(&budget, 3 * MIB).unwrap().len(), 3 * MIB);
    }
}
