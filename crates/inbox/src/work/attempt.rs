//! One run of one handler, and what it means for the event.

use std::sync::Arc;
use std::time::Duration;

use oncehook_support::schedule::Schedule;
use oncehook_support::text::printable;
use oncehook_support::time::millis;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::memory::BodyRoom;
use super::slots::Slot;
use super::steering::Steering;
use crate::failure::{Failure, Next, Setback};
use crate::lease::Held;
use crate::source::{Habits, Handler, Policy, Subscriber, Taker};
use crate::store::{Claimed, Ending, Leased, SUSPECT_AFTER_LOSSES};
use crate::{AttemptResult, Event, State, trace};

/// For an event whose setback could not be shared with the other nodes.
const UNSTEERED_PAUSE: Duration = Duration::from_secs(1);
/// A cancelled handler stops at its next await. One that is blocking its thread is not waited for.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);
const LOG_ERROR_TEXT: &str = "ONCEHOOK_LOG_ERROR_TEXT";

pub(super) struct Attempt {
    pub(super) source: Arc<Policy>,
    pub(super) consumer: Arc<Subscriber>,
    pub(super) steering: Arc<Steering>,
    pub(super) held: Held,
    pub(super) room: BodyRoom,
    pub(super) timeout: Duration,
    /// Changes when the worker wants its events handed back. One that is dropped asks for nothing, and its leases run out.
    pub(super) recall: watch::Receiver<()>,
}

impl Attempt {
    pub(super) async fn run(mut self, leased: Leased, slot: Slot) {
        let event = &leased.claimed;
        let span = tracing::info_span!(
            "attempt",
            source = &*self.source.name,
            tenant = event.envelope.tenant.as_deref().map(printable).as_deref(),
            consumer = (!self.consumer.is_default()).then_some(&*self.consumer.name),
            event_id = &*printable(&event.envelope.id),
            attempt = event.attempt,
            correlation_id = event.envelope.correlation_id,
        );
        async {
            let ending = self.handle(leased).await;
            // The next claim can then share the commit that records this result.
            drop(slot);
            let Some(ending) = ending else {
                return tracing::warn!(
                    "the event was taken over or erased, so its handler was cancelled"
                );
            };
            let (result, state, reason) = (
                ending.result.as_str(),
                ending.state.as_str(),
                ending.reason.as_deref(),
            );
            match ending.state {
                State::Delivered => tracing::info!(result, state, "handled"),
                State::Ignored | State::Superseded | State::Skipped => {
                    tracing::info!(result, state, "closed")
                }
                State::TerminalFailure => {
                    tracing::error!(result, state, reason, "the event has failed for good")
                }
                _ => tracing::warn!(result, state, reason, "not handled"),
            }
            self.held.finish(ending).await;
        }
        .instrument(span)
        .await;
    }

    /// `None` if the lease was lost.
    async fn handle(&mut self, Leased { claimed, unread }: Leased) -> Option<Ending> {
        let habits = self.consumer.habits();
        let handler = match self.handler_for(&claimed, &habits) {
            Ok(handler) => handler,
            Err(ending) => return Some(self.without_running(ending, &habits).await),
        };
        let (claimed, _room) = match unread {
            None => (claimed, None),
            Some(bytes) => tokio::select! {
                read = self.room.read(&self.held.inbox, claimed.seq, bytes) => match read {
                    Ok((Some(content), room)) => (Claimed { content, ..claimed }, Some(room)),
                    Ok((None, _)) => {
                        return Some(Ending::new(State::TerminalFailure, AttemptResult::Rejected).because("its payload is gone"));
                    }
                    Err(error) => return Some(handed_back().because(&error.to_string())),
                },
                Ok(()) = self.recall.changed() => return Some(handed_back()),
                () = self.held.keep() => return None,
            },
        };
        let event = Event::new(self.source.clone(), claimed);
        event.traceparent().into_iter().for_each(trace::link_to);
        if !habits.conditions.is_empty() {
            let (ours, habits_too) = (event.clone(), habits.clone());
            let is_wanted = crate::off_thread(move || {
                ours.document()
                    .is_ok_and(|document| habits_too.wants(document))
            });
            if !is_wanted.await {
                return Some(self.without_running(skipped(), &habits).await);
            }
        }

        // A task of its own keeps a panic, or a blocked thread, away from the lease.
        let (mut task, theirs) = (JoinSet::new(), event.clone());
        task.spawn(async move { handler(theirs).await }.in_current_span());
        let ended = tokio::select! {
            biased;
            Some(ended) = task.join_next() => Ok(match ended {
                Ok(result) => result.map_err(|failure| (AttemptResult::Failed, failure)),
                Err(_) => Err((AttemptResult::Panicked, Failure::retry("the handler panicked"))),
            }),
            () = tokio::time::sleep(habits.timeout.unwrap_or(self.timeout)) => Ok(Err((AttemptResult::TimedOut, timed_out(&habits)))),
            Ok(()) = self.recall.changed() => Err(Some(handed_back())),
            () = self.held.keep() => Err(None),
        };
        if !task.is_empty() {
            let _ = tokio::time::timeout(CANCEL_PATIENCE, task.shutdown()).await;
        }
        match ended {
            Ok(result) => Some(self.conclude(event.claimed(), &habits, result).await),
            Err(interruption) => interruption,
        }
    }

    /// The error is how the event ends without one.
    #[expect(clippy::result_large_err, reason = "either is used at once")]
    fn handler_for(&self, claimed: &Claimed, habits: &Habits) -> Result<Handler, Ending> {
        if claimed.is_superseded {
            return Err(Ending::new(State::Superseded, AttemptResult::Superseded));
        }
        // Until it has been lost as a suspect too, it may only have run beside the culprit.
        if claimed.losses > SUSPECT_AFTER_LOSSES && claimed.tries > habits.retry.attempts() {
            let ending = Ending::new(State::TerminalFailure, AttemptResult::CrashLoop);
            return Err(ending.because("its last attempts were lost with their workers"));
        }
        let handlers = &self.consumer.handlers;
        match handlers.taker(claimed.envelope.names()) {
            Some(Taker::Handler(handler)) => Ok(handler),
            Some(Taker::Ignore) => Err(Ending::new(State::Ignored, AttemptResult::Ignored)),
            None if handlers.marks_unsupported() => {
                Err(Ending::new(State::Unsupported, AttemptResult::Unsupported))
            }
            None => Err(skipped()),
        }
    }

    async fn without_running(&self, ending: Ending, habits: &Habits) -> Ending {
        if !habits.pace.interval.is_zero() || self.steering.flow().has_failed() {
            let _ = self
                .steering
                .change(|flow, now| flow.refund(now, habits.pace))
                .await;
        }
        ending
    }

    /// Tells the flow how the attempt went, before its slot is given to the next.
    async fn conclude(
        &self,
        event: &Claimed,
        habits: &Habits,
        result: Result<(), (AttemptResult, Failure)>,
    ) -> Ending {
        let setback = result
            .as_ref()
            .err()
            .and_then(|(_, failure)| match failure.next {
                Next::Setback(setback) => Some(setback),
                _ => None,
            });
        let is_own = match setback {
            Some(setback) => {
                self.steering
                    .change(|flow, now| flow.note_setback(now, setback, event))
                    .await
            }
            None if self.steering.flow().has_failed() => {
                let _ = self
                    .steering
                    .change(|flow, now| flow.note_answer(now))
                    .await;
                Ok(true)
            }
            None => Ok(true),
        };
        match (result, is_own) {
            (Ok(()), _) => Ending::new(State::Delivered, AttemptResult::Succeeded),
            (Err((result, failure)), Ok(true)) => {
                after_failure(&habits.retry, event.tries, result, failure)
            }
            (Err((_, failure)), shared) => Ending {
                retry_in: Some(if shared.is_ok() {
                    0
                } else {
                    millis(UNSTEERED_PAUSE)
                }),
                http_status: failure.http_status,
                said: failure.said,
                ..Ending::new(State::Retrying, AttemptResult::Deferred)
            }
            .because(&failure.reason),
        }
    }
}

fn handed_back() -> Ending {
    Ending {
        retry_in: Some(0),
        ..Ending::new(State::Retrying, AttemptResult::HandedBack)
    }
}

fn skipped() -> Ending {
    Ending::new(State::Skipped, AttemptResult::Skipped)
}

/// A destination that does not answer in time is taken to be down.
fn timed_out(habits: &Habits) -> Failure {
    match habits.is_destination() {
        true => Failure::outage("the application did not answer in time"),
        false => Failure::retry("the handler timed out"),
    }
}

fn after_failure(
    schedule: &Schedule,
    tries: u32,
    result: AttemptResult,
    failure: Failure,
) -> Ending {
    if let Some(cause) = &failure.cause {
        if std::env::var_os(LOG_ERROR_TEXT).is_some_and(|value| value == "1") {
            let error = &*printable(&cause.to_string()).into_owned();
            tracing::warn!(error, "the handler failed");
        } else {
            tracing::warn!(
                error = failure.reason,
                "the handler failed; {LOG_ERROR_TEXT}=1 logs the error's text, which may quote the payload"
            );
        }
    }
    let (result, delay) = match failure.next {
        Next::Retry(asked) => (result, schedule.delay_after(tries, asked)),
        Next::NotBefore(wait) => (result, schedule.delay_honouring(tries, Some(wait))),
        Next::Setback(Setback::Throttled(wait)) => (result, schedule.delay_honouring(tries, wait)),
        Next::Setback(Setback::Outage) => (result, schedule.delay_after(tries, None)),
        Next::Never => (AttemptResult::Rejected, None),
    };
    let state = if delay.is_some() {
        State::Retrying
    } else {
        State::TerminalFailure
    };
    Ending {
        retry_in: delay.map(millis),
        http_status: failure.http_status,
        said: failure.said,
        ..Ending::new(state, result)
    }
    .because(&failure.reason)
}
