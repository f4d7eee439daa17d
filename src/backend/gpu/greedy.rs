//! The argmax on the GPU, so that only the choice is read back.

use super::dispatch::{Dispatch, Groups};
use super::fields::Fields;
use super::resources::Resources;
use super::shader::Shader;
use crate::backend::numerical_error;
use crate::error::Result;
use crate::exact::rank;
use crate::plan::{Pick, Picked};
use wgpu::Buffer;

/// The final argmax gives each workgroup's result one thread.
const MAX_GROUPS: usize = 256;
/// Fewer would spend more on barriers than on scores.
const SCORES_PER_GROUP: usize = 8 * 256;

/// What it takes to read a pick's result.
#[derive(Clone, Copy)]
pub struct PickShape {
    candidates: usize,
    report: Option<usize>,
}

impl PickShape {
    pub fn of(pick: &Pick) -> Self {
        Self { candidates: pick.candidates, report: pick.report }
    }
}

/// The argmax of the raw logits, and the buffers that every way of choosing shares.
pub struct Greedy {
    pub picked: Buffer,
    picked_fields: Fields,
    settings: Buffer,
    settings_fields: Fields,
    group_best: Buffer,
    /// The row that is being picked from.
    pub logits: Buffer,
    pub vocabulary: usize,
    pub argmax: Vec<Dispatch>,
}

impl Greedy {
    pub fn new(resources: &Resources, vocabulary: usize) -> Result<Self> {
        let source = Shader::Argmax.source();
        let (picked_fields, settings_fields) = (Fields::of(&source, "Picked"), Fields::of(&source, "Pick"));
        let mut greedy = Self {
            picked: resources.storage(picked_fields.bytes(), "the argmax")?,
            settings: resources.uniform(&settings_fields),
            group_best: resources.storage(8 * MAX_GROUPS as u64, "the argmax")?,
            logits: resources.storage(4 * vocabulary as u64, "the argmax")?,
            picked_fields,
            settings_fields,
            vocabulary,
            argmax: Vec::new(),
        };
        greedy.argmax = greedy.argmax_of(resources, &greedy.logits, true);
        Ok(greedy)
    }

    pub fn groups(&self) -> usize {
        self.vocabulary.div_ceil(SCORES_PER_GROUP).min(MAX_GROUPS)
    }

    pub fn buffers<'a>(&'a self, scores: &'a Buffer) -> Vec<(&'static str, &'a Buffer)> {
        vec![("pick", &self.settings), ("picked", &self.picked), ("group_best", &self.group_best), ("scores", scores)]
    }

    /// One that chooses goes over the candidates; the other, for logprobs, over every logit.
    pub fn argmax_of(&self, resources: &Resources, scores: &Buffer, chooses: bool) -> Vec<Dispatch> {
        let stages = [(false, self.groups()), (true, 1)].map(|(is_final, groups)| {
            let params = [
                ("count", &[if chooses { 0 } else { self.vocabulary as u32 }][..]),
                ("groups", &[self.groups() as u32]),
                ("is_final", &[is_final.into()]),
                ("chooses", &[chooses.into()]),
            ];
            resources.dispatch(&Shader::Argmax, &params, &self.buffers(scores), Groups::Fixed(groups))
        });
        stages.into()
    }

    /// Readies a pick from the row of `logits` that begins at the byte `start`.
    pub fn prepare(
        &self,
        resources: &Resources,
        encoder: &mut wgpu::CommandEncoder,
        (logits, start): (&Buffer, u64),
        pick: &Pick,
    ) {
        encoder.copy_buffer_to_buffer(logits, start, &self.logits, 0, 4 * self.vocabulary as u64);
        let draw = pick.draw;
        let settings = [
            ("candidates", &[pick.candidates as u32][..]),
            ("adjustments", &[pick.adjustments.len() as u32]),
            ("top_k", &[draw.and_then(|draw| draw.top_k).unwrap_or(0).min(pick.candidates as u32)]),
            ("has_top_p", &[draw.is_some_and(|draw| draw.top_p.is_some()).into()]),
            ("top_p", &[draw.and_then(|draw| draw.top_p).unwrap_or(0)]),
            ("lowest_gap", &[draw.map_or(0, |draw| draw.lowest_gap.to_bits())]),
            ("inverse_temperature", &[draw.map_or(0, |draw| draw.inverse_temperature.to_bits())]),
            ("random", &[draw.map_or(0, |draw| draw.random)]),
            ("alternatives", &[pick.report.unwrap_or(0).min(pick.candidates) as u32]),
            ("unseen", &[pick.unseen.count as u32]),
            ("unseen_repeats", &[pick.unseen.repeats as u32]),
            ("repeat_factors", &pick.unseen.repeat_factors.map(f32::to_bits)),
            ("counts_tokens", &[(!pick.unseen.penalties.is_empty()).into()]),
        ];
        resources.device.write(&self.settings, 0, &self.settings_fields.encode(&settings));
    }

    /// How much of `picked` has to be read back.
    pub fn result_bytes(&self, pick: PickShape) -> u64 {
        if pick.report.is_some() { self.picked_fields.bytes() } else { 4 }
    }

    pub fn decode(&self, words: &[u32], pick: PickShape) -> Result<Picked> {
        let field = |name| &words[self.picked_fields.range(name)];
        let mut picked = Picked { token: field("token")[0], ..Picked::default() };
        // A fault leaves an id that no token has.
        if picked.token as usize >= pick.candidates {
            return Err(numerical_error());
        }
        if let Some(alternatives) = pick.report {
            picked.logit = field("logit")[0];
            picked.largest_logit = field("best")[0];
            picked.total_mass = u64::from(field("total_mass")[0]) << 32 | u64::from(field("total_mass")[1]);
            picked.top_count = alternatives.min(field("top_count")[0] as usize);
            let top = &mut picked.top[..picked.top_count];
            top.iter_mut().zip(field("top").as_chunks().0).for_each(|(entry, &[id, logit])| *entry = (id, logit));
            top.sort_unstable_by_key(|&(id, logit)| !rank(f32::from_bits(logit), id as usize));
        }
        Ok(picked)
    }
}
