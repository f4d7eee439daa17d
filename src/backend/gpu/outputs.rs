//! Ends a step with what its segments want, and reads that back.

use super::pick::{Greedy, PickShape, Sampler};
use super::readback::Flight;
use super::resources::{READBACK, Resources};
use crate::backend::{Capacity, MAX_IN_FLIGHT, Outputs, Step, Wants, numerical_error};
use crate::error::Result;
use crate::plan::{Pick, Plan};
use std::collections::VecDeque;
use wgpu::{Buffer, CommandEncoder};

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
    /// The last step's tokens, by segment, for the next step to run.
    last_picked: Buffer,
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
            last_picked: resources.storage(4 * capacity.sequences as u64, "the argmax")?,
            small: (0..MAX_IN_FLIGHT).map(|_| resources.buffer(small_bytes, READBACK)).collect(),
            large: None,
            sampler: None,
            outputs: Outputs::default(),
            greedy,
        })
    }

    pub async fn compile_sampler(&mut self, resources: &Resources) -> Result<()> {
        let (sampler, verdict) = resources.device.checked(|| Sampler::new(resources, &self.greedy));
        verdict.await?;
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

    /// Submits what `forward` records, and then the picks from its `output`. `forward` gets the last step's tokens.
    pub fn launch(
        &mut self,
        resources: &Resources,
        plan: &Plan,
        step: &Step<'_>,
        output: &Buffer,
        forward: impl FnOnce(&mut CommandEncoder, &Buffer),
    ) -> Submitted {
        let program = &plan.programs[step.program];
        let row_bytes = 4 * plan.values[program.output].width() as u64;
        let mut wanted = Vec::new();
        if step.has_outputs(plan) {
            for (index, (segment, rows)) in step.output_rows().enumerate() {
                wanted.extend(rows.map(|row| (index as u64, segment.wants, row as u64 * row_bytes)));
            }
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
            encoder.clear_buffer(&resources.fault, 0, None);
            forward(encoder, &self.last_picked);
            let mut offset = 0;
            let mut has_picked = false;
            for (&(segment, wants, start), &record) in wanted.iter().zip(&records) {
                if let Wants::Pick(pick) = wants {
                    // Picks share the buffers for their settings, and a write takes effect before the next submit.
                    if std::mem::replace(&mut has_picked, true) {
                        resources.device.flush(encoder);
                    }
                    self.greedy.record(resources, encoder, self.sampler.as_ref(), (output, start), pick);
                    encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, &self.last_picked, 4 * segment, 4);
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
        Submitted { flight, records }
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
