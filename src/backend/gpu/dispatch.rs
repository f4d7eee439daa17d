//! A dispatch is built once, and recorded every step with as many workgroups as the batch needs.

use super::device::Device;
use super::pipelines::Pipeline;
use super::shader::{BUNDLE, GRID_WIDTH};
use crate::exact::ATTENTION_TILE;
use crate::plan::{Cache, Experts};
use std::rc::Rc;
use wgpu::Buffer;

/// What the number of workgroups depends on.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub tokens: usize,
    pub segments: usize,
    /// The last position that any row's query sees.
    pub last_viewpoint: usize,
    pub logit_rows: usize,
}

impl Extent {
    /// The most tiles that any row sees, if its window touches at most `window_tiles`.
    pub fn most_tiles(self, window_tiles: usize) -> usize {
        window_tiles.min(self.last_viewpoint / ATTENTION_TILE + 1)
    }
}

/// How many workgroups a dispatch needs.
#[derive(Clone, Copy)]
pub enum Groups {
    Fixed(usize),
    /// This many for each tile of so many logit rows.
    PerLogitRows {
        groups: usize,
        rows: usize,
    },
    /// For each token, its heads times the tiles that it may see.
    PerHeadAndTile {
        heads: usize,
        window_tiles: usize,
    },
    /// For each KV head, its bundles of queries. Each segment's last may be partly empty.
    PerBundle(Cache),
    /// This many for each tile of so many tokens.
    PerTokens {
        groups: usize,
        tokens: usize,
    },
    PerSegment(usize),
    /// This many for each run of so many seats; see experts/seats.wgsl.
    PerRun {
        groups: usize,
        seats: usize,
        experts: Experts,
    },
    /// Enough workgroups of `size` for this many threads a token.
    Threads {
        per_token: usize,
        size: usize,
    },
}

pub struct Dispatch {
    pub(super) pipeline: Rc<Pipeline>,
    buffers: Vec<(&'static str, Buffer)>,
    bindings: wgpu::BindGroup,
    pub(super) groups: Groups,
}

impl Dispatch {
    pub fn new(device: &Device, pipeline: Rc<Pipeline>, buffers: Vec<(&'static str, Buffer)>, groups: Groups) -> Self {
        Self { bindings: device.bind(&pipeline, &buffers), buffers, pipeline, groups }
    }

    pub fn workgroups(&self, extent: Extent) -> usize {
        let Extent { tokens, segments, logit_rows, .. } = extent;
        match self.groups {
            Groups::Fixed(groups) => groups,
            Groups::PerLogitRows { groups, rows } => groups * logit_rows.div_ceil(rows),
            Groups::PerHeadAndTile { heads, window_tiles } => tokens * heads * extent.most_tiles(window_tiles),
            Groups::PerBundle(cache) => {
                cache.kv * ((tokens * cache.queries / cache.kv).div_ceil(BUNDLE) + segments - 1)
            }
            Groups::PerTokens { groups, tokens: tile } => groups * tokens.div_ceil(tile),
            Groups::PerSegment(groups) => groups * segments,
            Groups::PerRun { groups, seats, experts } => {
                let choices = tokens * experts.used;
                groups * choices.min(choices / seats + experts.count)
            }
            Groups::Threads { per_token, size } => (per_token * tokens).div_ceil(size),
        }
    }

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, extent: Extent) {
        let groups = self.workgroups(extent) as u32;
        pass.set_pipeline(self.pipeline.compiled.get().expect("the pipeline has been compiled"));
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH), 1);
    }

    /// Binds `new` wherever `old` was bound.
    pub fn replace(&mut self, device: &Device, old: &[Buffer], new: &[Buffer]) {
        let mut changed = false;
        for (_, buffer) in &mut self.buffers {
            if let Some(index) = old.iter().position(|old| old == buffer) {
                (*buffer, changed) = (new[index].clone(), true);
            }
        }
        if changed {
            self.bindings = device.bind(&self.pipeline, &self.buffers);
        }
    }
}
