//! WebGPU reports errors later and elsewhere; error scopes tie them to their cause.

use crate::error::{Error, error};
use futures_util::future::LocalBoxFuture;

/// Does `work`, and later tells of the first error that it caused on this thread.
pub fn catching<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> (T, LocalBoxFuture<'static, Option<Error>>) {
    let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::OutOfMemory];
    let mut scopes = filters.map(|filter| device.push_error_scope(filter));
    let result = work();
    scopes.reverse();
    let causes = scopes.map(wgpu::ErrorScopeGuard::pop);
    let first = async move {
        let mut first = None;
        for cause in causes {
            first = first.or(cause.await.map(gpu_error));
        }
        first
    };
    (result, Box::pin(first))
}

pub fn gpu_error(cause: wgpu::Error) -> Error {
    match cause {
        wgpu::Error::OutOfMemory { .. } => {
            error!(OutOfMemory, "the GPU is out of memory; use a smaller model or context length, or the CPU route")
        }
        cause => error!(GpuFailed, "the GPU reported an error: {cause}"),
    }
}
