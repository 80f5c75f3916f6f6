//! Prepares a live pod and has that undone. Once `prepare` has been called, every way out leads through the undo, or
//! prints the command that finishes it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use super::shown::say;
use super::subject::{Situation, Subject};
use crate::domain::model::{Answer, Bytes, Departure, Outcome, Question, Verdict};
use crate::k8s::explain;

/// A person is watching, so no wait is as long as the host's may be.
const RETRY_MILLIS: std::ops::RangeInclusive<u64> = 100..=5000;

struct Rehearsal<'a> {
    subject: &'a Subject,
    departure: Departure,
    state: Bytes,
    timeout: Duration,
    /// Caught from the start and looked at between calls, so that no call's state is lost.
    signals: [Signal; 3],
}

pub async fn prepare_and_undo(subject: &Subject, timeout: Duration) -> Result<()> {
    let Situation { departure, hold, .. } = begin(subject).await?;
    if let Some(hold) = hold {
        bail!("the host would not prepare {} now, so neither does this: {hold}", subject.pod);
    }
    if subject.policy.spec.moves_pods() {
        say("note: whileLeaving is left out here, so the pod stays in its Services");
    }
    let mut rehearsal = Rehearsal::new(subject, departure, Bytes::default(), timeout)?;
    let prepared = rehearsal.prepare().await;
    rehearsal.undo().await?;
    prepared.context("there was no go, and the preparation is undone")?;
    say(&format!("{} would have gone. It stays, and the preparation is undone.", subject.pod));
    Ok(())
}

pub async fn undo_only(subject: &Subject, state: Bytes, timeout: Duration) -> Result<()> {
    Rehearsal::new(subject, begin(subject).await?.departure, state, timeout)?.undo().await
}

async fn begin(subject: &Subject) -> Result<Situation> {
    ensure!(subject.policy.abilities.removal, "the policy answers no removal, so it prepares nothing");
    subject.check_cause()?;
    subject.situation(&subject.selected_pod().await?).await
}

impl<'a> Rehearsal<'a> {
    fn new(subject: &'a Subject, departure: Departure, state: Bytes, timeout: Duration) -> Result<Self> {
        let signals =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
        Ok(Self { subject, departure, state, timeout, signals })
    }

    async fn prepare(&mut self) -> Result<()> {
        let began = Instant::now();
        loop {
            let answer =
                self.ask(Question::Prepare { departure: self.departure.clone(), state: self.state.clone() }).await;
            match answer.verdict {
                Verdict::Go => return Ok(()),
                Verdict::Wait => self.pause(&answer, began).await?,
                _ => bail!("{answer}"),
            }
            let (outcome, is_taken) = self.refresh().await?;
            ensure!(outcome == Outcome::CalledOff, "the pod has been replaced");
            ensure!(!is_taken, "the host has begun on the pod");
        }
    }

    async fn undo(&mut self) -> Result<()> {
        self.finish().await.with_context(|| {
            let (pod, cause, state) = (&self.subject.pod, self.subject.cause, String::from(self.state.clone()));
            format!(
                "{pod} may still be prepared; run this again with `--cause {cause} --undo={state}` and no --prepare"
            )
        })
    }

    async fn finish(&mut self) -> Result<()> {
        let began = Instant::now();
        loop {
            let answer = match self.refresh().await {
                // An undo would let traffic back in behind a drain that the host is counting on.
                Ok((_, true)) => bail!("the host is at work on the pod, so an undo now would spoil its preparation"),
                Ok((outcome, false)) => {
                    self.ask(Question::Finish { departure: self.departure.clone(), outcome, state: self.state.clone() })
                        .await
                }
                Err(error) => Answer::failed(explain(&error)),
            };
            match answer.verdict {
                Verdict::Done => return Ok(()),
                Verdict::Wait | Verdict::Failed => self.pause(&answer, began).await?,
                _ => bail!("{answer}"),
            }
        }
    }

    async fn ask(&mut self, question: Question) -> Answer {
        let answer = self.subject.ask(&question, false).await;
        self.state = answer.state.clone().unwrap_or(std::mem::take(&mut self.state));
        answer
    }

    /// Reads the workload again. Returns what has become of the pod, and whether the host is at work on it.
    async fn refresh(&mut self) -> Result<(Outcome, bool)> {
        let pod = self.subject.current_pod().await?.context("the pod has gone")?;
        let Situation { departure, is_taken, .. } = self.subject.situation(&pod).await?;
        self.departure.workload = departure.workload;
        if pod.uid != self.departure.pod.uid {
            ensure!(pod.has_started(), "the pod's replacement has not started");
            return Ok((Outcome::Replaced(pod), is_taken));
        }
        self.departure.pod = pod;
        Ok((Outcome::CalledOff, is_taken))
    }

    /// Fails once the time is up, or at a signal.
    async fn pause(&mut self, answer: &Answer, began: Instant) -> Result<()> {
        let left = self.timeout.saturating_sub(began.elapsed());
        ensure!(!left.is_zero(), "--timeout has passed, and the last answer was {answer}");
        let millis = answer.retry_after.unwrap_or(u64::MAX).clamp(*RETRY_MILLIS.start(), *RETRY_MILLIS.end());
        let signalled = futures::future::select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let waited = tokio::time::timeout(left.min(Duration::from_millis(millis)), signalled).await;
        ensure!(waited.is_err(), "it was interrupted");
        Ok(())
    }
}
