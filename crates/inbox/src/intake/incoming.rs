//! A body on its way in, and every reason to refuse it.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::buffer::BodyBuffer;
use crate::{Gate, Outcome};

/// A body that is still arriving. The first reason to refuse it stands.
#[derive(Debug)]
pub struct IncomingBody {
    buffer: Result<BodyBuffer, Outcome>,
    declared: Option<u64>,
    received: u64,
    began: Instant,
    timeout: Duration,
}

impl IncomingBody {
    pub(super) fn new(
        buffer: Result<BodyBuffer, Outcome>,
        declared: Option<u64>,
        timeout: Duration,
    ) -> Self {
        Self {
            buffer,
            declared,
            received: 0,
            began: Instant::now(),
            timeout,
        }
    }

    /// The length that its request gave.
    pub fn declared(&self) -> Option<u64> {
        self.declared
    }

    /// The bytes that have come so far.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Why it is refused, after which no more of it should be read.
    pub fn refusal(&self) -> Option<Outcome> {
        self.buffer.as_ref().err().copied()
    }

    /// Adds the next piece.
    pub fn push(&mut self, piece: &[u8]) {
        self.received += piece.len() as u64;
        if self.began.elapsed() > self.timeout {
            self.cut_short();
        }
        if let Ok(buffer) = &mut self.buffer
            && let Err(outcome) = buffer.push(piece)
        {
            self.refuse(outcome);
        }
    }

    /// The stream has ended. `sent_whole` says that the server would have reported a client that stopped early, so
    /// that a wrong length is the application's doing.
    ///
    /// Both refusals can be retried: a 401 would hide the fault, and lose the event.
    pub fn end(&mut self, sent_whole: bool) {
        match self.declared.filter(|_| self.buffer.is_ok()) {
            Some(declared) if self.received < declared && !sent_whole => {
                if self.received == 0 {
                    tracing::warn!(
                        "a body never came. Either its client stopped, or {}",
                        Gate::READ_TOO_SOON
                    );
                }
                self.cut_short();
            }
            Some(declared) if self.received != declared => self.consumed(),
            _ => {}
        }
    }

    /// It broke off or came too slowly. Sending it again may help.
    pub fn cut_short(&mut self) {
        self.refuse(Outcome::BodyTimeout);
    }

    /// A limit of the server's or the framework's stopped it.
    pub fn too_large(&mut self) {
        self.refuse(Outcome::BodyTooLarge);
    }

    /// Something read it before the mount.
    pub fn consumed(&mut self) {
        self.refuse(Outcome::BodyConsumed);
    }

    pub(super) fn finish(self) -> Result<Bytes, Outcome> {
        self.buffer.map(BodyBuffer::finish)
    }

    fn refuse(&mut self, outcome: Outcome) {
        if self.buffer.is_ok() {
            self.buffer = Err(outcome);
        }
    }
}
