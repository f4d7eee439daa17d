//! The engine's loop: takes in requests, steps the scheduler, and hands out events.

use super::encoder::Encoder;
use super::job::Job;
use super::model::Model;
use super::queue::{Inbox, Message};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::load::Recovery;
use crate::schedule::{Reload, RequestId, Scheduler};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

/// Owns the back end, which may be tied to one thread.
pub struct Runner {
    model: Arc<Model>,
    inbox: Inbox,
    scheduler: Scheduler,
    /// Set for a model that takes images.
    encoder: Option<Encoder>,
    jobs: Vec<Job>,
    jobs_started: u64,
}

impl Runner {
    pub(super) fn new(
        model: Arc<Model>,
        inbox: Inbox,
        backend: Box<dyn Backend>,
        recovery: Recovery,
        encoder: Option<Encoder>,
        speculates: bool,
    ) -> Result<Self> {
        let reload = Box::new(Reloader { model: model.clone(), recovery });
        let scheduler = Scheduler::new(backend, reload, speculates, model.platform.milliseconds)?;
        let runner = Self { model, inbox, scheduler, encoder, jobs: Vec::new(), jobs_started: 0 };
        runner.publish_activity();
        Ok(runner)
    }

    /// Answers requests until the engine is disposed of, or it and its replies are all dropped.
    pub async fn run(mut self) {
        while poll_fn(|context| self.wait_for_work(context)).await {
            // A request for a loss waits while the model is being loaded again.
            if let Some(backend) = self.scheduler.backend()
                && self.model.must_lose_gpu.swap(false, SeqCst)
                && let Some(gpu) = backend.gpu()
            {
                gpu.destroy();
            }
            if self.scheduler.has_work() {
                self.scheduler.step().await;
            }
            if let Some(encoder) = &mut self.encoder {
                encoder.step(&mut self.scheduler).await;
            }
            self.publish_activity();
            poll_fn(|context| {
                self.tend_jobs(context);
                Poll::Ready(())
            })
            .await;
            (self.model.platform.pause)().await;
        }
    }

    /// Yields false once the engine has ended.
    fn wait_for_work(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        while let Poll::Ready(message) = self.inbox.poll_next_unpin(context) {
            match (message, &mut self.encoder) {
                (None, _) => return Poll::Ready(false),
                (Some(Message::Submit(submission)), encoder) => {
                    self.jobs_started += 1;
                    self.jobs.push(Job::start(RequestId(self.jobs_started), submission, encoder.as_mut()));
                }
                (Some(Message::DescribeTower(asker)), Some(encoder)) => encoder.describe(asker),
                (Some(Message::DescribeTower(_)), None) => {}
            }
        }
        let has_images = self.encoder.as_mut().is_some_and(|encoder| encoder.poll(context, &mut self.scheduler));
        self.tend_jobs(context);
        if has_images || self.scheduler.has_work() { Poll::Ready(true) } else { Poll::Pending }
    }

    fn tend_jobs(&mut self, context: &mut Context<'_>) {
        let fingerprint = &self.model.info().system_fingerprint;
        self.jobs.retain_mut(|job| job.tend(context, &mut self.scheduler, fingerprint));
    }

    fn publish_activity(&self) {
        let mut activity = self.model.activity();
        activity.stats = self.scheduler.stats();
        activity.stats.encoded_images = self.encoder.as_ref().map_or(0, |encoder| encoder.encoded_images);
        if let Some(backend) = self.scheduler.backend() {
            activity.counters = backend.gpu().map(|gpu| gpu.counters()).unwrap_or_default();
        }
    }
}

struct Reloader {
    model: Arc<Model>,
    recovery: Recovery,
}

impl Reload for Reloader {
    fn note_loss(&mut self, cause: &Error) {
        self.recovery.note_loss(cause);
    }

    fn reload(&mut self) -> LocalBoxFuture<'_, Result<Box<dyn Backend>>> {
        let Self { model, recovery } = self;
        let note = |outcome: &Result<_>| model.activity().reload_failure = outcome.as_ref().err().cloned();
        recovery.reload(|info| model.set_info(info)).inspect(note).boxed_local()
    }
}
