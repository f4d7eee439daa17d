//! Waits for the GPU, and results on their way back from it.

use super::counters::Meter;
use crate::error::{Error, Remedy, Result, error};
use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

/// A submit that the GPU may still be working on.
pub struct Completion {
    pub(super) device: wgpu::Device,
    pub(super) submission: Option<wgpu::SubmissionIndex>,
    /// Whether it has succeeded.
    pub(super) signal: oneshot::Receiver<bool>,
    pub(super) verdict: LocalBoxFuture<'static, Result<()>>,
}

impl Completion {
    pub(super) async fn wait(&mut self) -> Result<()> {
        // Blocks natively. In a browser it cannot, and the event loop does the waiting.
        let wait = wgpu::PollType::Wait { submission_index: self.submission.take(), timeout: None };
        // wgpu panics if the driver reports a reset during the wait.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
        let has_succeeded =
            matches!(polled, Ok(Ok(_) | Err(wgpu::PollError::CantWait))) && (&mut self.signal).await == Ok(true);
        (&mut self.verdict).await?;
        if has_succeeded { Ok(()) } else { Err(stopped_answering()) }
    }
}

/// A submit whose result is being mapped. Dropping it gives the result up, and frees its buffer for the next.
pub struct Flight {
    pub(super) completion: Completion,
    pub(super) buffer: wgpu::Buffer,
    pub(super) bytes: u64,
    pub(super) meter: Rc<Meter>,
    /// Its number among the device's submits.
    pub(super) submit: u64,
}

impl Flight {
    pub(super) async fn words(mut self) -> Result<Vec<u32>> {
        self.meter.count_wait(self.submit);
        self.completion.wait().await?;
        let view = self.buffer.get_mapped_range(..self.bytes).map_err(|_| stopped_answering())?;
        Ok(view.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.buffer.unmap();
    }
}

fn stopped_answering() -> Error {
    error!(GpuFailed, "the GPU stopped answering").with_remedy(Remedy::NewGpu)
}
