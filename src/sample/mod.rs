//! The host's side of sampling: what each step asks of a back end, and the logprobs in what comes back.

mod grammar;

use crate::exact::{MASS_ONE, flush, random};
use crate::plan::{Adjustment, Draw, FIRST_IMAGE_TOKEN, Pick, Picked, Unseen};
pub use grammar::{GrammarResult, Grammars, Matcher, SendSyncNatively};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `None` is the argmax: no filter runs and nothing is divided.
    pub temperature: Option<f64>,
    /// 0 is off.
    pub top_k: usize,
    pub top_p: f64,
    pub min_p: f64,
    pub seed: Option<u64>,
    /// These two count the tokens of the answer.
    pub presence_penalty: f64,
    pub frequency_penalty: f64,
    /// This one looks at the last `repeat_last_n` tokens, the prompt's too.
    pub repeat_penalty: f64,
    pub repeat_last_n: usize,
    /// Of two for one token, the later counts.
    pub logit_bias: Vec<(u32, f64)>,
    /// Asks for logprobs, with this many alternatives.
    pub logprobs: Option<usize>,
}

impl Settings {
    pub const GREEDY: Self = Self {
        temperature: None,
        top_k: 0,
        top_p: 1.0,
        min_p: 0.0,
        seed: None,
        presence_penalty: 0.0,
        frequency_penalty: 0.0,
        repeat_penalty: 1.0,
        repeat_last_n: 0,
        logit_bias: Vec::new(),
        logprobs: None,
    };

    fn counts_tokens(&self) -> bool {
        self.presence_penalty != 0.0 || self.frequency_penalty != 0.0
    }

    /// For a token that has occurred `count` times.
    fn penalty(&self, count: u32) -> f32 {
        flush((f64::from(count) * self.frequency_penalty + self.presence_penalty) as f32)
    }
}

/// Makes the picks of one answer.
pub struct Sampler {
    settings: Settings,
    key: u64,
    counts: BTreeMap<u32, u32>,
    pick: Pick,
    is_mask_steady: bool,
}

impl Sampler {
    /// Each of a request's `n` choices draws from a stream of its own.
    pub fn new(settings: &Settings, seed: u64, choice: usize, candidates: usize) -> Self {
        let draw = settings.temperature.map(|temperature| Draw {
            top_k: (1..candidates).contains(&settings.top_k).then_some(settings.top_k as u32),
            top_p: (settings.top_p < 1.0).then_some((settings.top_p * (1u64 << 32) as f64) as u32),
            lowest_gap: flush(libm::log(settings.min_p).max(-1000.0) as f32),
            inverse_temperature: (1.0 / temperature) as f32,
            random: 0,
        });
        let pick = Pick { candidates, draw, report: settings.logprobs, ..Pick::default() };
        Self {
            settings: settings.clone(),
            key: random(seed, choice as u64),
            counts: BTreeMap::new(),
            pick,
            is_mask_steady: true,
        }
    }

    /// The pick of the token that follows `tokens`, which are the prompt and the answer so far.
    pub fn pick(&mut self, tokens: &[u32]) -> &Pick {
        self.fill_pick(tokens, 0);
        &self.pick
    }

    /// The pick that follows `tokens` and so many `unseen` ones. Under a grammar it is a guess that the mask stays, which
    /// is made only in free text: where the last token did not change it.
    pub fn pick_ahead(&mut self, tokens: &[u32], unseen: usize) -> Option<&Pick> {
        if !self.is_mask_steady {
            return None;
        }
        self.fill_pick(tokens, unseen);
        Some(&self.pick)
    }

    /// Whether `pick` has the mask of the next token.
    pub fn confirms(&self, pick: &Pick) -> bool {
        pick.allowed == self.pick.allowed
    }

    fn fill_pick(&mut self, tokens: &[u32], unseen: usize) {
        let settings = &self.settings;
        let length = tokens.len() + unseen;
        let repeat_window = if settings.repeat_penalty == 1.0 { 0 } else { settings.repeat_last_n };
        let repeat_factors = [(1.0 / settings.repeat_penalty) as f32, settings.repeat_penalty as f32];
        let mut changes = BTreeMap::new();
        for &(token, bias) in &settings.logit_bias {
            change(&mut changes, token).bias = flush(bias as f32);
        }
        let recent = tokens.iter().skip(length.saturating_sub(repeat_window));
        for &token in recent.filter(|&&token| token < FIRST_IMAGE_TOKEN) {
            let change = change(&mut changes, token);
            [change.positive_factor, change.negative_factor] = repeat_factors;
        }
        for (&token, &count) in &self.counts {
            let change = change(&mut changes, token);
            change.count = count;
            change.penalty = settings.penalty(count);
        }
        self.pick.adjustments.clear();
        self.pick.adjustments.extend(changes.into_values());

        let repeats = unseen.min(repeat_window);
        self.pick.unseen = Unseen { count: repeats, repeats, repeat_factors, penalties: Vec::new() };
        if unseen > 0 && settings.counts_tokens() {
            let highest_count = self.counts.values().max().unwrap_or(&0) + unseen as u32;
            self.pick.unseen.count = unseen;
            self.pick.unseen.penalties = (0..=highest_count).map(|count| settings.penalty(count)).collect();
        }
        if let Some(draw) = &mut self.pick.draw {
            draw.random = (random(self.key, length as u64) >> 32) as u32;
        }
    }

    /// Holds the next pick to the tokens whose bits are set.
    pub fn restrict(&mut self, allowed: Vec<u32>) {
        self.is_mask_steady = allowed == self.pick.allowed;
        self.pick.allowed = allowed;
    }

    pub fn accept(&mut self, token: u32) {
        if self.settings.counts_tokens() {
            *self.counts.entry(token).or_default() += 1;
        }
    }
}

fn change(changes: &mut BTreeMap<u32, Adjustment>, token: u32) -> &mut Adjustment {
    changes.entry(token).or_insert(Adjustment {
        token,
        bias: 0.0,
        positive_factor: 1.0,
        negative_factor: 1.0,
        penalty: 0.0,
        count: 0,
    })
}

/// The logprob of a raw logit of the step that made `picked`. It is never -0, which JSON would lose.
pub fn logprob(picked: &Picked, logit: u32) -> f32 {
    let below_largest = f64::from(f32::from_bits(logit)) - f64::from(f32::from_bits(picked.largest_logit));
    (below_largest - libm::log(picked.total_mass as f64 / f64::from(MASS_ONE))) as f32 + 0.0
}
