//! Results on their way back from the GPU.

use crate::error::{Remedy, Result, error};
use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A submit whose result is being mapped. Dropping it gives the result up, and frees its buffer for the next.
pub struct Flight {
    pub(super) device: wgpu::Device,
    pub(super) submission: Option<wgpu::SubmissionIndex>,
    pub(super) buffer: wgpu::Buffer,
    pub(super) bytes: u64,
    pub(super) mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
    pub(super) verdict: LocalBoxFuture<'static, Result<()>>,
}

impl Flight {
    pub(super) async fn words(mut self) -> Result<Vec<u32>> {
        // Blocks natively. In a browser it cannot, and the event loop does the waiting.
        let wait = wgpu::PollType::Wait { submission_index: self.submission.take(), timeout: None };
        // wgpu panics if the driver reports a reset during the wait.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
        let is_mapped = matches!(polled, Ok(Ok(_) | Err(wgpu::PollError::CantWait)))
            && matches!((&mut self.mapped).await, Ok(Ok(())));
        let words = is_mapped.then(|| {
            let view = self.buffer.get_mapped_range(..self.bytes);
            view.map(|view| view.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
        });
        (&mut self.verdict).await?;
        match words {
            Some(Ok(words)) => Ok(words),
            _ => Err(error!(GpuFailed, "the GPU stopped answering").with_remedy(Remedy::NewGpu)),
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.buffer.unmap();
    }
}
