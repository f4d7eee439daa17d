//! Runs a request's steps, and carries it over a lost GPU.
//!
//! Nothing of an answer lives on the device but the KV cache, which any back end makes again with the same bits.

use super::Model;
use super::embed::Embedder;
use super::generate::Generation;
use crate::error::{ErrorCode, Result};
use crate::load::Recovery;
use crate::request::Event;
use crate::schedule::Session;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

pub enum Task {
    Generate(Box<Generation>),
    Embed(Embedder),
}

pub struct Stepper {
    model: Arc<Model>,
    /// `None` from a loss until the model has been loaded again.
    session: Option<Session>,
    recovery: Recovery,
}

impl Stepper {
    pub(super) fn new(model: Arc<Model>, session: Session, recovery: Recovery) -> Self {
        Self { model, session: Some(session), recovery }
    }

    pub async fn step(&mut self, task: &mut Task) -> Result<Option<Event>> {
        let session = match &mut self.session {
            Some(session) => session,
            // Boxed, since a load's state is large and rarely needed.
            none => none.insert(Box::pin(self.recovery.reload(|info| self.model.set_info(info))).await?),
        };
        if self.model.must_lose_gpu.swap(false, SeqCst) {
            session.gpu().inspect(|gpu| gpu.destroy());
        }
        let outcome = match task {
            Task::Generate(generation) => generation.step(session).await,
            Task::Embed(embedder) => embedder.step(session).await,
        };
        self.model.set_counters(session.counters());
        match outcome {
            Err(error) if error.code == ErrorCode::GpuFailed || session.gpu().is_some_and(|gpu| gpu.has_failed()) => {
                self.session = None;
                self.recovery.note_loss(&error);
                Ok(None)
            }
            outcome => outcome,
        }
    }

    pub async fn pause(&self) {
        (self.model.platform.pause)().await;
    }
}
