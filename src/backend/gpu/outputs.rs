//! Ends a step with what its segments want, and reads that back.

use super::dispatch::Extent;
use super::greedy::{Greedy, PickShape};
use super::readback::Flight;
use super::resources::{READBACK, Resources};
use super::sampler::Sampler;
use crate::backend::{Capacity, Input, MAX_IN_FLIGHT, Outputs, Step, Wants, numerical_error};
use crate::error::Result;
use crate::plan::{MAX_UNSEEN, Pick, Plan};
use std::collections::VecDeque;
use wgpu::{Buffer, CommandEncoder};

/// A segment's last picks, the newest first.
pub const HISTORY_BYTES: u64 = 4 * MAX_UNSEEN as u64;

/// One piece of a readback.
#[derive(Clone, Copy)]
enum Record {
    /// A fault shows as a token that does not exist.
    Picked(PickShape),
    Row {
        columns: usize,
    },
    /// For a step without a pick.
    FaultFlag,
}

/// What a ticket holds.
pub struct Submitted {
    flight: Flight,
    records: Vec<Record>,
}

pub struct Collector {
    greedy: Greedy,
    sampler: Option<Sampler>,
    /// Each segment's history in the last step, from which the next takes its tokens; and room for that one's own.
    pub last_picked: Buffer,
    next_picked: Buffer,
    /// For picks, used in turn.
    small: VecDeque<Buffer>,
    /// For logits and rows. It is made when it is first needed.
    large: Option<Buffer>,
    outputs: Outputs,
}

impl Collector {
    pub fn new(resources: &Resources, vocabulary: usize, capacity: Capacity) -> Result<Self> {
        let greedy = Greedy::new(resources, vocabulary)?;
        let small_bytes = capacity.sequences as u64 * greedy.picked.size();
        Ok(Self {
            last_picked: resources.storage(HISTORY_BYTES * capacity.sequences as u64, "the argmax")?,
            next_picked: resources.storage(HISTORY_BYTES * capacity.sequences as u64, "the argmax")?,
            small: (0..MAX_IN_FLIGHT).map(|_| resources.buffer(small_bytes, READBACK)).collect(),
            large: None,
            sampler: None,
            outputs: Outputs::default(),
            greedy,
        })
    }

    pub async fn compile_sampler(&mut self, resources: &Resources, context: usize) -> Result<()> {
        let (sampler, verdict) = resources.device.checked(|| Sampler::new(resources, &self.greedy, context));
        verdict.await?;
        resources.device.compile_pipelines().await?;
        self.sampler = Some(sampler?);
        Ok(())
    }

    pub fn can_pick(&self, pick: &Pick) -> bool {
        self.sampler.is_some() || pick.is_plain_argmax()
    }

    /// Waits until the GPU has done all that it was given.
    pub async fn wait(&mut self, resources: &Resources) -> Result<()> {
        let readback = self.readback(4);
        let copy = |encoder: &mut CommandEncoder| encoder.copy_buffer_to_buffer(&resources.fault, 0, &readback, 0, 4);
        resources.device.launch(&readback, 4, copy).words().await.map(drop)
    }

    /// Readies the buffer for a step's logits and rows. A GPU that has no room for it stays usable.
    pub async fn make_room(&mut self, resources: &Resources, plan: &Plan, step: &Step<'_>) -> Result<()> {
        let unpicked = step.output_rows().filter(|(segment, _)| !matches!(segment.wants, Wants::Pick(_)));
        let rows: usize = unpicked.map(|(_, rows)| rows.len()).sum();
        let bytes = self.small[0].size() + 4 * (rows * plan.programs[step.program].columns) as u64;
        if rows == 0 || self.large.as_ref().is_some_and(|large| large.size() >= bytes) {
            return Ok(());
        }
        if let Some(too_small) = self.large.take() {
            resources.release(&too_small);
        }
        let (large, verdict) = resources.device.checked(|| resources.buffer(bytes, READBACK));
        verdict.await.inspect_err(|_| resources.release(&large))?;
        self.large = Some(large);
        Ok(())
    }

    /// Submits what `forward` records, and then the picks from its `output`.
    pub fn launch(
        &mut self,
        resources: &Resources,
        plan: &Plan,
        step: &Step<'_>,
        output: &Buffer,
        forward: impl FnOnce(&mut CommandEncoder),
    ) -> Submitted {
        let program = &plan.programs[step.program];
        let row_bytes = 4 * plan.values[program.output].width() as u64;
        let mut wanted = Vec::new();
        for (index, (segment, rows)) in step.output_rows().enumerate() {
            wanted.extend(rows.map(|row| (index, segment.wants, row as u64 * row_bytes)));
        }
        let record_for = |wants: Wants<'_>| match wants {
            Wants::Pick(pick) => Record::Picked(PickShape::of(pick)),
            _ => Record::Row { columns: program.columns },
        };
        let mut records: Vec<Record> = wanted.iter().map(|&(_, wants, _)| record_for(wants)).collect();
        let has_pick = records.iter().any(|record| matches!(record, Record::Picked(_)));
        if !has_pick {
            records.push(Record::FaultFlag);
        }
        let bytes = records.iter().map(|&record| self.bytes(record)).sum();
        let readback = self.readback(bytes);

        let flight = resources.device.launch(&readback, bytes, |encoder| {
            forward(encoder);
            let mut offset = 0;
            let mut has_picked = false;
            for (&(segment, wants, start), &record) in wanted.iter().zip(&records) {
                if let Wants::Pick(pick) = wants {
                    // Picks share the buffers for their settings, and a write takes effect before the next submit.
                    if std::mem::replace(&mut has_picked, true) {
                        resources.device.flush(encoder);
                    }
                    self.greedy.prepare(resources, encoder, (output, start), pick);
                    self.record_pick(resources, encoder, step, segment, pick);
                    encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, &readback, offset, self.bytes(record));
                } else {
                    encoder.copy_buffer_to_buffer(output, start, &readback, offset, self.bytes(record));
                }
                offset += self.bytes(record);
            }
            if !has_pick {
                encoder.copy_buffer_to_buffer(&resources.fault, 0, &readback, offset, 4);
            }
        });
        std::mem::swap(&mut self.last_picked, &mut self.next_picked);
        Submitted { flight, records }
    }

    /// Chooses a segment's token, and puts it in front of those in its history that the next step may need.
    fn record_pick(
        &self,
        resources: &Resources,
        encoder: &mut CommandEncoder,
        step: &Step<'_>,
        segment: usize,
        pick: &Pick,
    ) {
        let history = HISTORY_BYTES * segment as u64;
        if pick.is_plain_argmax() {
            resources.record(encoder, &self.greedy.argmax, Extent::default());
        } else {
            let sampler = self.sampler.as_ref().expect("the back end can do this pick");
            if let (Input::LastPicked(source), 1..) = (step.segments[segment].input, pick.unseen.count) {
                let earlier = HISTORY_BYTES * source as u64;
                let bytes = 4 * pick.unseen.count as u64;
                encoder.copy_buffer_to_buffer(&self.last_picked, earlier, &sampler.unseen, 0, bytes);
                encoder.copy_buffer_to_buffer(&self.last_picked, earlier, &self.next_picked, history + 4, bytes);
            }
            sampler.record(&self.greedy, resources, encoder, pick);
        }
        encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, &self.next_picked, history, 4);
    }

    pub async fn collect(&mut self, Submitted { flight, records }: Submitted) -> Result<&Outputs> {
        let all_words = flight.words().await?;
        let mut rest = &all_words[..];
        self.outputs.clear();
        for record in records {
            let words;
            (words, rest) = rest.split_at(self.bytes(record) as usize / 4);
            match record {
                Record::Picked(shape) => self.outputs.picks.push(self.greedy.decode(words, shape)?),
                Record::Row { .. } => self.outputs.push_row(bytemuck::cast_slice(words)),
                Record::FaultFlag if words[0] != 0 => return Err(numerical_error()),
                Record::FaultFlag => {}
            }
        }
        Ok(&self.outputs)
    }

    fn bytes(&self, record: Record) -> u64 {
        match record {
            Record::Picked(shape) => self.greedy.result_bytes(shape),
            Record::Row { columns } => 4 * columns as u64,
            Record::FaultFlag => 4,
        }
    }

    fn readback(&mut self, bytes: u64) -> Buffer {
        if bytes > self.small[0].size() {
            return self.large.clone().expect("room has been made for the step");
        }
        self.small.rotate_left(1);
        self.small[0].clone()
    }
}
