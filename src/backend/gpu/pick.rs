//! Chooses a token on the GPU, so that only the choice is read back.

use super::dispatch::{Dispatch, Extent, Groups};
use super::fields::Fields;
use super::resources::Resources;
use super::shader::Shader;
use crate::backend::numerical_error;
use crate::error::Result;
use crate::exact::rank;
use crate::plan::{Adjustment, Pick, Picked};
use wgpu::Buffer;

/// The final argmax gives each workgroup's result one thread.
const MAX_GROUPS: usize = 256;
/// Fewer would spend more on barriers than on scores.
const SCORES_PER_GROUP: usize = 8 * 256;

/// What a radix search looks for, numbered as in sample/search.wgsl.
#[derive(Clone, Copy)]
enum Goal {
    TopK,
    TopP,
    Draw,
    TotalMass,
    Alternatives,
}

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
    logits: Buffer,
    vocabulary: usize,
    argmax: Vec<Dispatch>,
}

/// Everything beyond the plain argmax. A step runs the parts that its settings call for.
pub struct Sampler {
    scores: Buffer,
    allowed: Buffer,
    adjustments: Buffer,
    search: Buffer,
    mask: Dispatch,
    adjust: Dispatch,
    argmax: Vec<Dispatch>,
    top_k: Vec<Dispatch>,
    top_p: Vec<Dispatch>,
    draw: Vec<Dispatch>,
    total_mass: Vec<Dispatch>,
    alternatives: Vec<Dispatch>,
    report: Dispatch,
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

    fn groups(&self) -> usize {
        self.vocabulary.div_ceil(SCORES_PER_GROUP).min(MAX_GROUPS)
    }

    fn buffers<'a>(&'a self, scores: &'a Buffer) -> Vec<(&'static str, &'a Buffer)> {
        vec![("pick", &self.settings), ("picked", &self.picked), ("group_best", &self.group_best), ("scores", scores)]
    }

    /// One that chooses goes over the candidates; the other, for logprobs, over every logit.
    fn argmax_of(&self, resources: &Resources, scores: &Buffer, chooses: bool) -> Vec<Dispatch> {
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

    /// Picks from the row of `logits` that begins at the byte `start`. Without a sampler, `pick` must be a plain argmax.
    pub fn record(
        &self,
        resources: &Resources,
        encoder: &mut wgpu::CommandEncoder,
        sampler: Option<&Sampler>,
        (logits, start): (&Buffer, u64),
        pick: &Pick,
    ) {
        assert!(sampler.is_some() || pick.is_plain_argmax());
        encoder.copy_buffer_to_buffer(logits, start, &self.logits, 0, 4 * self.vocabulary as u64);
        let draw = pick.draw;
        let settings = [
            ("candidates", &[pick.candidates as u32][..]),
            ("adjustments", &[pick.adjustments.len() as u32]),
            ("top_k", &[draw.and_then(|draw| draw.top_k).unwrap_or(0).min(pick.candidates as u32)]),
            ("top_p", &[draw.and_then(|draw| draw.top_p).unwrap_or(0)]),
            ("lowest_gap", &[draw.map_or(0, |draw| draw.lowest_gap.to_bits())]),
            ("inverse_temperature", &[draw.map_or(0, |draw| draw.inverse_temperature.to_bits())]),
            ("random", &[draw.map_or(0, |draw| draw.random)]),
            ("alternatives", &[pick.report.unwrap_or(0).min(pick.candidates) as u32]),
        ];
        resources.device.write(&self.settings, 0, &self.settings_fields.encode(&settings));
        match sampler.filter(|_| !pick.is_plain_argmax()) {
            Some(sampler) => sampler.record(self, resources, encoder, pick),
            None => resources.record(encoder, &self.argmax, Extent::default()),
        }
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

impl Sampler {
    pub fn new(resources: &Resources, greedy: &Greedy) -> Result<Self> {
        let scores = resources.storage(4 * greedy.vocabulary as u64, "the sampler")?;
        let adjustments = resources.storage((greedy.vocabulary * size_of::<Adjustment>()) as u64, "the sampler")?;
        let allowed = resources.storage(4 * greedy.vocabulary.div_ceil(32) as u64, "the sampler")?;
        let search = resources.storage(Fields::of(&Shader::Tally.source(), "Search").bytes(), "the sampler")?;

        let dispatch = |shader: Shader, goal: Goal, digit: u32| {
            let is_raw = matches!(goal, Goal::TotalMass | Goal::Alternatives);
            let mut buffers = greedy.buffers(if is_raw { &greedy.logits } else { &scores });
            buffers.extend([("search", &search), ("allowed", &allowed), ("adjustments", &adjustments)]);
            let params = [
                ("goal", &[goal as u32][..]),
                ("digit", &[digit]),
                ("count", &[if matches!(goal, Goal::TotalMass) { greedy.vocabulary as u32 } else { 0 }]),
                ("groups", &[greedy.groups() as u32]),
            ];
            match shader {
                Shader::Mask => resources.dispatch(&shader, &params[3..], &buffers, Groups::Fixed(greedy.groups())),
                Shader::Adjust => resources.dispatch(&shader, &[], &buffers, Groups::Fixed(1)),
                Shader::Narrow => resources.dispatch(&shader, &params, &buffers, Groups::Fixed(1)),
                _ => resources.dispatch(&shader, &params, &buffers, Groups::Fixed(greedy.groups())),
            }
        };
        let search_for = |goal, digits: std::ops::Range<u32>| -> Vec<_> {
            digits
                .flat_map(|digit| [Shader::Tally, Shader::Narrow].map(|shader| dispatch(shader, goal, digit)))
                .collect()
        };
        let mut total_mass = greedy.argmax_of(resources, &greedy.logits, false);
        total_mass.extend(search_for(Goal::TotalMass, 0..1));
        Ok(Self {
            mask: dispatch(Shader::Mask, Goal::Draw, 0),
            adjust: dispatch(Shader::Adjust, Goal::Draw, 0),
            argmax: greedy.argmax_of(resources, &scores, true),
            top_k: search_for(Goal::TopK, 0..7),
            top_p: search_for(Goal::TopP, 0..7),
            draw: search_for(Goal::Draw, 4..7),
            total_mass,
            alternatives: search_for(Goal::Alternatives, 0..7),
            report: dispatch(Shader::Report, Goal::Alternatives, 0),
            scores,
            allowed,
            adjustments,
            search,
        })
    }

    fn record(&self, greedy: &Greedy, resources: &Resources, encoder: &mut wgpu::CommandEncoder, pick: &Pick) {
        encoder.clear_buffer(&self.search, 0, None);
        encoder.clear_buffer(&greedy.picked, 0, None);
        encoder.copy_buffer_to_buffer(&greedy.logits, 0, &self.scores, 0, self.scores.size());
        resources.device.write(&self.adjustments, 0, bytemuck::cast_slice(&pick.adjustments));
        resources.device.write(&self.allowed, 0, bytemuck::cast_slice(&pick.allowed));
        let stages = [
            (std::slice::from_ref(&self.mask), !pick.allowed.is_empty()),
            (std::slice::from_ref(&self.adjust), !pick.adjustments.is_empty()),
            (&self.argmax, true),
            (&self.top_k, pick.draw.is_some_and(|draw| draw.top_k.is_some())),
            (&self.top_p, pick.draw.is_some_and(|draw| draw.top_p.is_some())),
            (&self.draw, pick.draw.is_some()),
            (&self.total_mass, pick.report.is_some()),
            (&self.alternatives, pick.report.is_some_and(|alternatives| alternatives > 0)),
            (std::slice::from_ref(&self.report), pick.report.is_some()),
        ];
        resources.record(
            encoder,
            stages.into_iter().filter(|(_, wanted)| *wanted).flat_map(|(stage, _)| stage),
            Extent::default(),
        );
    }
}
