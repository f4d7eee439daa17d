//! A dispatch is built once, and recorded every step with as many workgroups as the batch needs.

use super::device::{Device, Pipeline};
use super::shader::GRID_WIDTH;
use crate::exact::ATTENTION_TILE;
use crate::plan::Cache;
use std::rc::Rc;
use wgpu::Buffer;

/// What the number of workgroups depends on.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub tokens: usize,
    /// Of the first token.
    pub position: usize,
    pub logit_rows: usize,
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
    /// For one token: its heads times the tiles that it sees.
    PerHeadAndTile(Cache),
    /// This many for each tile of so many tokens.
    PerTokens {
        groups: usize,
        tokens: usize,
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

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, Extent { tokens, position, logit_rows }: Extent) {
        let groups = match self.groups {
            Groups::Fixed(groups) => groups,
            Groups::PerLogitRows { groups, rows } => groups * logit_rows.div_ceil(rows),
            Groups::PerHeadAndTile(cache) => {
                cache.queries * (position / ATTENTION_TILE + 1 - cache.visible(position).start / ATTENTION_TILE)
            }
            Groups::PerTokens { groups, tokens: tile } => groups * tokens.div_ceil(tile),
            Groups::Threads { per_token, size } => (per_token * tokens).div_ceil(size),
        } as u32;
        pass.set_pipeline(&self.pipeline.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH), 1);
    }

    /// Binds `new` wherever `old` was bound.
    pub fn replace(&mut self, device: &Device, old: &[Buffer; 2], new: &[Buffer; 2]) {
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
