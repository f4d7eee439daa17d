//! What the benchmark asks of a GPU itself.

use super::dispatch::{Dispatch, Extent, Groups};
use super::resources::{READBACK, Resources};
use super::{Device, Shader};
use crate::error::{Result, bail};
use wgpu::BufferUsages;

/// Runs each dispatch in a pass of its own, and returns its name and milliseconds.
pub async fn profile(resources: &Resources, dispatches: &[&Dispatch], extent: Extent) -> Result<Vec<(String, f64)>> {
    let count = 2 * dispatches.len() as u32;
    let Some((queries, period)) = resources.device.timestamps(count) else {
        bail!(GpuUnavailable, "{} has no timestamp queries for {count} timestamps", resources.device.name);
    };
    let bytes = 8 * u64::from(count);
    let resolved = resources.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
    let readback = resources.buffer(bytes, READBACK);
    let flight = resources.device.launch(&readback, bytes, |encoder| {
        for (&dispatch, index) in dispatches.iter().zip(0..) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set: &queries,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            });
            let pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            resources.record_in(pass, [dispatch], extent);
        }
        encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &readback, 0, bytes);
    });
    let words = flight.words().await?;
    let times =
        words.as_chunks().0.iter().map(|&[start, _, end, _]| f64::from(end.wrapping_sub(start)) * period * 1e-6);
    Ok(dispatches.iter().map(|&dispatch| name(dispatch)).zip(times).collect())
}

fn name(dispatch: &Dispatch) -> String {
    match &dispatch.pipeline.shader {
        _ if matches!(dispatch.groups, Groups::PerLogitRows { .. }) => "Head".to_owned(),
        Shader::Matmul(matmul) => format!("Matmul({:?} of {})", matmul.combine, matmul.formats.len()),
        other => format!("{other:?}").replace(" { packs: true }", "").replace(" { packs: false }", ""),
    }
}

impl Device {
    /// The bytes that a copy reads and writes in a second.
    pub async fn bandwidth(&self, clock: fn() -> f64) -> Result<f64> {
        let (bytes, copies) = (self.binding_bytes.min(256 << 20), if self.is_software { 2 } else { 64 });
        let [from, to] = [(); 2].map(|()| self.buffer(bytes, BufferUsages::COPY_SRC | BufferUsages::COPY_DST));
        let (readback, mut fastest) = (self.buffer(4, READBACK), f64::MAX);
        for _ in 0..3 {
            let start = clock();
            let flight = self.launch(&readback, 4, |encoder| {
                (0..copies).for_each(|_| encoder.copy_buffer_to_buffer(&from, 0, &to, 0, bytes));
                encoder.copy_buffer_to_buffer(&to, 0, &readback, 0, 4);
            });
            flight.words().await?;
            fastest = fastest.min(clock() - start);
        }
        Ok((2 * bytes * copies) as f64 / fastest * 1000.0)
    }
}
