//! Fills one step's budget of rows: decodes first, then pieces of prefill, then drafts.

use super::kv_cache::KvCache;
use super::part::{Goal, Part, RunId, Source};
use super::prompts::{Hit, common_prefix};
use super::sequence::{Ahead, Run, Sequence, Stops};
use super::{Note, Want, draft};
use crate::backend::Backend;
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::FIRST_IMAGE_TOKEN;

/// The shortest prompt goes first, but for one step in this many, so that a long one is never starved.
const TURN_OF_THE_OLDEST: u64 = 4;
/// Fewer of another request's tokens than this are not worth waiting for, or changing pages for.
const WORTH_SHARING: usize = 16;
const LONGEST_DRAFT: usize = 15;
/// A recurrent state cannot be rewound, so it is kept this many tokens before the prompt's end. A chat's next turn
/// may spell the opening of the answer in another way.
const STATE_SLACK: usize = 8;

pub struct Composer<'a> {
    pub backend: &'a mut dyn Backend,
    pub cache: &'a mut KvCache,
    /// The oldest is first.
    pub running: &'a mut [Sequence],
    /// Of the last step that is in flight.
    pub previous: &'a [Part],
    /// The budget of rows. An encoder's text, which has to be one part, may pass it, and is then alone.
    pub most_rows: usize,
    /// How many runs have begun.
    pub runs: &'a mut u64,
    pub parts: Vec<Part>,
}

impl Composer<'_> {
    /// `step` is the step's number. No part is made for a sequence that has to wait.
    pub async fn compose(mut self, step: u64, speculates: bool) -> Result<Vec<Part>> {
        let suspect_rows = |sequence: &Sequence| sequence.run.as_ref().map_or(0, |run| run.suspect_rows);
        if let Some(index) = self.running.iter().position(|sequence| suspect_rows(sequence) > 0) {
            self.add_tokens(index, suspect_rows(&self.running[index])).await?;
            return Ok(self.parts);
        }
        for index in 0..self.running.len() {
            if self.running[index].is_decoding() && self.spare_rows() > 0 {
                self.add_decode(index).await?;
            }
        }
        for index in self.prefill_order(step) {
            self.add_prefill(index).await?;
        }
        // A wrong guess could not be taken out of a recurrent state.
        if speculates && !self.cache.is_recurrent {
            for part in 0..self.parts.len() {
                self.add_draft(part);
            }
        }
        Ok(self.parts)
    }

    fn spare_rows(&self) -> usize {
        self.most_rows.saturating_sub(self.parts.iter().map(Part::rows).sum())
    }

    async fn add_decode(&mut self, index: usize) -> Result<()> {
        let sequence = &mut self.running[index];
        let pick = match sequence.ahead(self.backend) {
            None => return self.add_tokens(index, 1).await,
            Some(Ahead::Possible(pick)) => pick,
            Some(Ahead::Satisfied | Ahead::Blocked) => return Ok(()),
        };
        let Some(run) = &mut sequence.run else { return Ok(()) };
        // Only the step just before can feed a token. A sequence that missed it waits for its own to land.
        let Some(feeder) = self.previous.iter().position(|part| part.run == run.id) else { return Ok(()) };
        if self.cache.reserve(self.backend, &mut run.table, run.computed, run.sent..run.sent + 1).await? {
            let source = Source::LastPicked(feeder);
            self.parts.push(Part {
                run: run.id,
                adapter: sequence.task.adapter(),
                position: run.sent,
                source,
                image_rows: Vec::new(),
                goal: Goal::Pick(pick),
            });
        }
        Ok(())
    }

    fn prefill_order(&self, step: u64) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.running.len()).filter(|&index| self.running[index].is_prefilling()).collect();
        if step % TURN_OF_THE_OLDEST != TURN_OF_THE_OLDEST - 1 {
            order.sort_by_cached_key(|&index| {
                let sequence = &self.running[index];
                sequence.unsent().min(sequence.task.tokens().len() - self.cached(sequence).length)
            });
        }
        order
    }

    fn cached(&self, sequence: &Sequence) -> Hit {
        self.cache.prompts.find(sequence.reusable_tokens(), sequence.audience)
    }

    async fn add_prefill(&mut self, index: usize) -> Result<()> {
        let sequence = &self.running[index];
        let least_rows = if self.backend.plan().main().is_bidirectional { sequence.unsent() } else { 1 };
        if self.spare_rows() < least_rows && !self.parts.is_empty() {
            return Ok(());
        }
        let hit = self.cached(sequence);
        let begins = match &sequence.run {
            // Another sequence may have computed more of this prompt meanwhile.
            Some(run) => run.sent == run.computed && hit.length >= run.sent + WORTH_SHARING,
            None => self.may_begin(index, hit),
        };
        if begins {
            self.begin_run(index, hit);
        }
        if self.running[index].task.wants() == Want::Nothing {
            return Ok(());
        }
        self.add_tokens(index, self.spare_rows().max(least_rows)).await
    }

    fn may_begin(&mut self, index: usize, hit: Hit) -> bool {
        let sequence = &self.running[index];
        let is_behind_older = self.running[..index].iter().any(|older| older.lacks_room);
        if is_behind_older || self.running.iter().any(|other| self.is_about_to_cache(other, sequence, hit)) {
            return false;
        }
        let table = self.cache.prompts.pages(hit);
        let begun =
            self.running.iter().filter_map(|other| Some((&other.run.as_ref()?.table, other.task.tokens().len())));
        let is_alone = begun.clone().next().is_none();
        let fits = is_alone || self.cache.fits(begun.chain([(&table, sequence.task.tokens().len())]));
        self.running[index].lacks_room = !fits;
        fits
    }

    /// Whether `other`'s prompt, whose last piece before a stop is on its way, will spare `sequence` work that `hit` does not.
    fn is_about_to_cache(&self, other: &Sequence, sequence: &Sequence, hit: Hit) -> bool {
        let Some(run) = &other.run else { return false };
        let sent = self.parts.iter().find(|part| part.run == run.id).map_or(run.sent, Part::end);
        let is_landing = run.stops.next_after(run.computed).is_some_and(|stop| sent >= stop);
        let least_gain = if other.request == sequence.request { 1 } else { WORTH_SHARING };
        is_landing
            && other.audience == sequence.audience
            && common_prefix(other.task.tokens(), sequence.reusable_tokens()) >= hit.length + least_gain
    }

    fn begin_run(&mut self, index: usize, hit: Hit) {
        let table = self.cache.prompts.pages(hit);
        let stops = self.stops(&self.running[index], hit);
        self.cache.prompts.touch(hit);
        *self.runs += 1;
        let sequence = &mut self.running[index];
        sequence.run =
            Some(Run { id: RunId(*self.runs), table, computed: hit.length, sent: hit.length, suspect_rows: 0, stops });
        sequence.task.note(Note::Reused { end: hit.length });
    }

    fn stops(&self, sequence: &Sequence, hit: Hit) -> Stops {
        if matches!(sequence.task.wants(), Want::Rows { .. }) {
            return Stops::default();
        }
        let prompt = sequence.prompt_length.saturating_sub(if self.cache.is_recurrent { STATE_SLACK } else { 0 });
        let branch = self.cache.prompts.branch(sequence.reusable_tokens(), sequence.audience);
        let is_worth_a_stop = branch >= hit.length + WORTH_SHARING && branch < prompt;
        Stops { branch: if is_worth_a_stop { branch } else { 0 }, prompt }
    }

    /// Adds up to `most` of a sequence's known tokens.
    async fn add_tokens(&mut self, index: usize, most: usize) -> Result<()> {
        let Some(run) = &self.running[index].run else { return Ok(()) };
        let until_stop = run.stops.next_after(run.sent).map_or(usize::MAX, |stop| stop - run.sent);
        let count = self.running[index].unsent().min(most).min(until_stop);
        if !self.make_room(index, count).await? {
            return Ok(());
        }
        let Sequence { task, run: Some(run), .. } = &mut self.running[index] else { return Ok(()) };
        let end = run.sent + count;
        let goal = match task.wants() {
            Want::Rows { .. } => Goal::Rows { second_text: task.second_text() },
            _ if end < task.tokens().len() => Goal::Nothing,
            _ => task.pick(0).filter(|pick| self.backend.can_pick(pick)).map_or(Goal::Logits, Goal::Pick),
        };
        let source = Source::Tokens { tokens: task.tokens()[run.sent..end].to_vec(), drafted: 0 };
        let in_images = (run.sent..end).filter(|&position| task.tokens()[position] >= FIRST_IMAGE_TOKEN);
        let image_rows = in_images.map(|position| (position, task.image_row(position).to_vec())).collect();
        self.parts.push(Part { run: run.id, adapter: task.adapter(), position: run.sent, source, image_rows, goal });
        Ok(())
    }

    /// Finds pages for `count` more positions, at the cost of younger sequences if need be. So the oldest always goes on.
    async fn make_room(&mut self, index: usize, count: usize) -> Result<bool> {
        let (older, rest) = self.running.split_at_mut(index);
        let [sequence, younger @ ..] = rest else { return Ok(false) };
        let Some(run) = &mut sequence.run else { return Ok(false) };
        while !self.cache.reserve(self.backend, &mut run.table, run.computed, run.sent..run.sent + count).await? {
            let Some(victim) = younger.iter_mut().rfind(|other| other.run.is_some()) else {
                if run.sent == run.computed && older.iter().all(|other| other.run.is_none()) {
                    sequence.failure = Some(self.cache.take_refusal());
                }
                return Ok(false);
            };
            self.parts.retain(|part| !victim.is(part.run));
            victim.park(&mut self.cache.prompts);
        }
        Ok(true)
    }

    fn add_draft(&mut self, part: usize) {
        let logit_rows: usize = self.parts.iter().map(|part| 1 + part.draft().len()).sum();
        let room = self.spare_rows().min(self.cache.capacity.logit_rows() - logit_rows).min(LONGEST_DRAFT);
        let part = &mut self.parts[part];
        let Some(Sequence { task, .. }) = self.running.iter().find(|sequence| sequence.is(part.run)) else { return };
        let (Want::Tokens { most }, Goal::Pick(_), 1) = (task.wants(), &part.goal, part.rows()) else { return };
        // A guess is not worth a cached prompt's page, so a draft stays in the page that the sequence has.
        let rest_of_page = part.end().next_multiple_of(ATTENTION_TILE) - part.end();
        let longest = room.min(most - 1).min(rest_of_page);
        let draft = match task.known_ahead() {
            [] => draft::from_context(task.tokens(), longest),
            known => &known[..known.len().min(longest)],
        };
        if !draft.is_empty() && draft.iter().all(|&token| token < FIRST_IMAGE_TOKEN) {
            let tokens = [&task.tokens()[part.position..], draft].concat();
            part.source = Source::Tokens { tokens, drafted: draft.len() };
            part.goal = Goal::Logits;
        }
    }
}
