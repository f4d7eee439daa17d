//! Times dispatches by the GPU's own clock.

use super::dispatch::{Dispatch, Extent, Groups};
use super::resources::{READBACK, Resources};
use super::shader::{AttentionShader, Shader};
use crate::error::{Result, bail};
use wgpu::BufferUsages;

/// Submits the passes at once, and later gives the milliseconds of each.
pub fn time_passes<'a>(
    resources: &'a Resources,
    passes: &[Vec<&Dispatch>],
    extent: Extent,
) -> Result<impl Future<Output = Result<Vec<f64>>> + use<'a>> {
    let count = 2 * passes.len() as u32;
    let bytes = 8 * u64::from(count);
    let ((timestamps, resolved, readback), made) = resources.device.checked(|| {
        let resolved = resources.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        (resources.device.timestamps(count), resolved, resources.buffer(bytes, READBACK))
    });
    let Some((queries, period)) = timestamps else {
        bail!(GpuUnavailable, "{} has no timestamp queries for {count} timestamps", resources.device.facts.name);
    };
    let flight = resources.device.launch(&readback, bytes, |encoder| {
        for (dispatches, index) in passes.iter().zip(0..) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set: &queries,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            });
            let pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            resources.record_in(pass, dispatches.iter().copied(), extent);
        }
        encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &readback, 0, bytes);
    });
    Ok(async move {
        made.await?;
        let words = flight.words().await?;
        resources.release(&resolved);
        resources.release(&readback);
        let ticks = words.as_chunks().0.iter().map(|&[start, _, end, _]| end.wrapping_sub(start));
        Ok(ticks.map(|ticks| f64::from(ticks) * period * 1e-6).collect())
    })
}

/// Runs each dispatch in a pass of its own, and returns its name and milliseconds.
pub async fn profile(resources: &Resources, dispatches: &[&Dispatch], extent: Extent) -> Result<Vec<(String, f64)>> {
    let passes: Vec<_> = dispatches.iter().map(|&dispatch| vec![dispatch]).collect();
    let times = time_passes(resources, &passes, extent)?.await?;
    Ok(dispatches.iter().map(|&dispatch| name(dispatch)).zip(times).collect())
}

fn name(dispatch: &Dispatch) -> String {
    match &dispatch.pipeline.shader {
        _ if matches!(dispatch.groups, Groups::PerLogitRows { .. }) => "Head".to_owned(),
        Shader::Matmul(matmul) if matmul.has_experts => format!("Experts({:?})", matmul.combine),
        Shader::Matmul(matmul) => format!("Matmul({:?} of {})", matmul.combine, matmul.formats.len()),
        Shader::Pack(_) => "Pack".to_owned(),
        Shader::Normalize { .. } => "Normalize".to_owned(),
        Shader::Convolve { .. } => "Convolve".to_owned(),
        Shader::Mix { .. } => "Mix".to_owned(),
        Shader::Attention(AttentionShader::Walk { .. }) => "Attention(Walk)".to_owned(),
        Shader::Attention(AttentionShader::Split { .. }) => "Attention(Split)".to_owned(),
        Shader::Attention(AttentionShader::Merge { .. }) => "Attention(Merge)".to_owned(),
        other => format!("{other:?}"),
    }
}
