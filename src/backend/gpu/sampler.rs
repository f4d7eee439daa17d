//! Everything beyond the plain argmax. A pick runs the stages that its settings call for.

use super::dispatch::{Dispatch, Extent, Groups};
use super::fields::Fields;
use super::greedy::Greedy;
use super::resources::Resources;
use super::shader::Shader;
use crate::error::Result;
use crate::plan::{Adjustment, MAX_UNSEEN, Pick};
use std::ops::Range;
use wgpu::Buffer;

/// Of a rank, and of the id at its end; see sample/search.wgsl.
const ALL_DIGITS: Range<u32> = 0..7;
const ID_DIGITS: Range<u32> = 4..7;

/// What a radix search looks for, numbered as in sample/search.wgsl.
#[derive(Clone, Copy)]
enum Goal {
    TopK,
    TopP,
    Draw,
    TotalMass,
    Alternatives,
}

pub struct Sampler {
    /// The tokens that the host has not seen, the newest first.
    pub unseen: Buffer,
    scores: Buffer,
    allowed: Buffer,
    adjustments: Buffer,
    penalties: Buffer,
    search: Buffer,
    mask: Vec<Dispatch>,
    adjust: Vec<Dispatch>,
    argmax: Vec<Dispatch>,
    /// With top-p and the draw among what is left.
    top_k: Vec<Dispatch>,
    top_p: Vec<Dispatch>,
    draw: Vec<Dispatch>,
    total_mass: Vec<Dispatch>,
    alternatives: Vec<Dispatch>,
    report: Vec<Dispatch>,
}

impl Sampler {
    /// No token occurs more often than the `context` is long.
    pub fn new(resources: &Resources, greedy: &Greedy, context: usize) -> Result<Self> {
        let words = |count: usize| resources.storage(4 * count as u64, "the sampler");
        let unseen = words(MAX_UNSEEN)?;
        let scores = words(greedy.vocabulary)?;
        let allowed = words(greedy.vocabulary.div_ceil(32))?;
        let adjustments = words(greedy.vocabulary * size_of::<Adjustment>() / 4)?;
        let penalties = words(context + 1)?;
        let shortlist = words(greedy.vocabulary)?;
        let search = resources.storage(Fields::of(&Shader::Tally.source(), "Search").bytes(), "the sampler")?;

        let dispatch = |shader: Shader, goal: Goal, digit: u32| {
            let is_raw = matches!(goal, Goal::TotalMass | Goal::Alternatives);
            let mut buffers = greedy.buffers(if is_raw { &greedy.logits } else { &scores });
            buffers.extend([("search", &search), ("allowed", &allowed), ("shortlist", &shortlist)]);
            buffers.extend([("adjustments", &adjustments), ("unseen", &unseen), ("penalties", &penalties)]);
            let params = [
                ("goal", &[goal as u32][..]),
                ("digit", &[digit]),
                ("count", &[if matches!(goal, Goal::TotalMass) { greedy.vocabulary as u32 } else { 0 }]),
                ("groups", &[greedy.groups() as u32]),
            ];
            match shader {
                Shader::Mask => resources.dispatch(&shader, &params[3..], &buffers, Groups::Fixed(greedy.groups())),
                Shader::Adjust => resources.dispatch(&shader, &[], &buffers, Groups::Fixed(1)),
                Shader::Conclude | Shader::Draw => resources.dispatch(&shader, &params, &buffers, Groups::Fixed(1)),
                _ => resources.dispatch(&shader, &params, &buffers, Groups::Fixed(greedy.groups())),
            }
        };
        let search_for = |goal, digits: Range<u32>| -> Vec<_> {
            let conclusion = dispatch(Shader::Conclude, goal, digits.end);
            digits.map(|digit| dispatch(Shader::Tally, goal, digit)).chain([conclusion]).collect()
        };
        let mut top_k = search_for(Goal::TopK, ALL_DIGITS);
        top_k.extend([Shader::Shortlist, Shader::Draw].map(|shader| dispatch(shader, Goal::Draw, 0)));
        let mut total_mass = greedy.argmax_of(resources, &greedy.logits, false);
        total_mass.extend(search_for(Goal::TotalMass, 0..1));
        Ok(Self {
            mask: vec![dispatch(Shader::Mask, Goal::Draw, 0)],
            adjust: vec![dispatch(Shader::Adjust, Goal::Draw, 0)],
            argmax: greedy.argmax_of(resources, &scores, true),
            top_k,
            top_p: search_for(Goal::TopP, ALL_DIGITS),
            draw: search_for(Goal::Draw, ID_DIGITS),
            total_mass,
            alternatives: search_for(Goal::Alternatives, ALL_DIGITS),
            report: vec![dispatch(Shader::Report, Goal::Alternatives, 0)],
            unseen,
            scores,
            allowed,
            adjustments,
            penalties,
            search,
        })
    }

    /// After [`Greedy::prepare`].
    pub fn record(&self, greedy: &Greedy, resources: &Resources, encoder: &mut wgpu::CommandEncoder, pick: &Pick) {
        encoder.clear_buffer(&self.search, 0, None);
        encoder.clear_buffer(&greedy.picked, 0, None);
        encoder.copy_buffer_to_buffer(&greedy.logits, 0, &self.scores, 0, self.scores.size());
        resources.device.write(&self.adjustments, 0, bytemuck::cast_slice(&pick.adjustments));
        resources.device.write(&self.penalties, 0, bytemuck::cast_slice(&pick.unseen.penalties));
        resources.device.write(&self.allowed, 0, bytemuck::cast_slice(&pick.allowed));
        let has_top_k = pick.draw.is_some_and(|draw| draw.top_k.is_some());
        let stages = [
            (&self.mask, !pick.allowed.is_empty()),
            (&self.adjust, !pick.adjustments.is_empty() || pick.unseen.count > 0),
            (&self.argmax, true),
            (&self.top_k, has_top_k),
            (&self.top_p, !has_top_k && pick.draw.is_some_and(|draw| draw.top_p.is_some())),
            (&self.draw, !has_top_k && pick.draw.is_some()),
            (&self.total_mass, pick.report.is_some()),
            (&self.alternatives, pick.report.is_some_and(|alternatives| alternatives > 0)),
            (&self.report, pick.report.is_some()),
        ];
        let wanted = stages.into_iter().filter(|(_, wanted)| *wanted).flat_map(|(stage, _)| stage);
        resources.record(encoder, wanted, Extent::default());
    }
}
