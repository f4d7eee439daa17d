//! Models with generated weights.

use crate::backend::{Backend, Capacity, Driver, StoredRows, Target};
use crate::error::Result;
use crate::exact::{BLOCK, Random, power_of_two};
use crate::plan::{Combine, Op, Plan, Role, Weight, WeightId};
use crate::quant::{Format, Packing, Scales};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::ops::Range;
use std::rc::Rc;
use xxhash_rust::xxh64::xxh64;

/// Rows that are made and uploaded at once.
const PIECE_ROWS: usize = 32 * BLOCK;

/// Half of the smallest normal f16.
const SUBNORMAL: f32 = power_of_two(-15);

/// What kind of numbers a model's weights lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Ordinary,
    /// A residual stream far above f16's range, gates of ±100, and attention that is all peaks.
    Large,
    /// Subnormal f16 weights and scales, and activations around the floor where they are flushed.
    Tiny,
    /// As ordinary, but that every eighth row has subnormal f16 weights or scales.
    Subnormal,
    /// Integer weights and activations at their extremes, where a 16-bit sum would saturate.
    Extreme,
    /// Results beyond the arithmetic's range, which must be a fault.
    Overflowing,
}

#[derive(Clone)]
pub struct Synthetic {
    pub plan: Rc<Plan>,
    pub values: Values,
    pub seed: u64,
}

/// A stored table whose rows are made as they are read.
struct Generated {
    columns: usize,
}

impl StoredRows for Generated {
    fn read<'a>(&'a self, tokens: &'a [u32]) -> LocalBoxFuture<'a, Result<Vec<f32>>> {
        let row = |&token: &u32| {
            let mut random = Random::new(token.into());
            (0..self.columns).map(move |_| 0.2 * random.signed_unit())
        };
        std::future::ready(Ok(tokens.iter().flat_map(row).collect())).boxed_local()
    }
}

impl Synthetic {
    pub async fn load(&self, capacity: Capacity, target: &Target) -> Result<Driver> {
        let mut backend = target.compile(self.plan.clone(), capacity).await?;
        self.upload(&mut *backend).await?;
        Ok(Driver::new(backend))
    }

    pub async fn upload(&self, backend: &mut dyn Backend) -> Result<()> {
        for (id, weight) in WeightId::each(&self.plan.weights) {
            if weight.role == Role::Stored {
                backend.attach(Box::new(Generated { columns: weight.columns }));
            }
            for (first, rows) in self.pieces(id) {
                backend.upload(id, first, &rows?).await?;
            }
        }
        Ok(())
    }

    /// A weight's padded rows, some at a time, each piece with its first row.
    pub fn pieces(&self, id: WeightId) -> impl Iterator<Item = (usize, Result<Vec<u8>>)> {
        let weight = &self.plan.weights[id];
        let amplitude = self.amplitude(id);
        // By name, so that a weight keeps its values wherever a plan lists it.
        let mut random = Random::new(xxh64(weight.name.as_bytes(), self.seed));
        (0..weight.padded_rows()).step_by(PIECE_ROWS).map(move |first| {
            let rows = first..weight.padded_rows().min(first + PIECE_ROWS);
            (first, self.rows(weight, rows, amplitude, &mut random))
        })
    }

    pub fn tokens(&self, count: usize) -> Vec<u32> {
        let mut random = Random::new(self.seed);
        let last = self.plan.vocabulary - 1;
        (0..count).map(|index| if index == 1 { last } else { random.below(last + 1) } as u32).collect()
    }

    /// The largest magnitude of a weight's values, by the part that it plays.
    fn amplitude(&self, id: WeightId) -> f32 {
        let weight = &self.plan.weights[id];
        // Two bounds lie on either side of 0, and within reach of ordinary values.
        if weight.name.ends_with("_min") {
            return -1.0;
        }
        let is_table = self.plan.ops().any(|op| matches!(op, Op::Embed(embed) if embed.table == id));
        let combine = self.plan.matmuls().find(|matmul| matmul.weights.contains(&id)).map(|matmul| matmul.combine);
        let unit = if combine.is_none() || is_table { 1.0 } else { (3.0 / weight.columns as f32).sqrt() };
        unit * match (self.values, combine) {
            (Values::Ordinary | Values::Subnormal | Values::Extreme, _) => 1.0,
            (Values::Large, _) if is_table => 3e4,
            (Values::Large, Some(Combine::AddTo(_))) => 1e3,
            (Values::Large, Some(_)) => 40.0,
            (Values::Tiny, _) if weight.role == Role::Matrix || weight.name.ends_with(".bias") => 2e-4,
            (Values::Overflowing, _) => 3e4,
            _ => 1.0,
        }
    }

    fn rows(&self, weight: &Weight, rows: Range<usize>, amplitude: f32, random: &mut Random) -> Result<Vec<u8>> {
        let (format, mut bytes) = (weight.format, vec![0; rows.len() * weight.row_bytes()]);
        for (row, bytes) in (rows.start..weight.rows).zip(bytes.chunks_exact_mut(weight.row_bytes())) {
            let is_subnormal = self.values == Values::Subnormal && row % 8 == 7;
            let amplitude = if is_subnormal { SUBNORMAL * scale_divisor(format) } else { amplitude };
            for block in 0..weight.blocks() {
                let [group, start] = format.offsets(block);
                if let Some(packing) = format.packing() {
                    let block = &mut bytes[start..][..format.block_bytes()];
                    for word in block.chunks_mut(4) {
                        word.copy_from_slice(&random.bits().to_le_bytes()[..word.len()]);
                    }
                    if self.values == Values::Extreme {
                        block.fill([0x80, 0xff, 0x7f, 0x00][row % 4]);
                    }
                    let at = if format.group_bytes() > 0 { group } else { start };
                    write_scales(packing, amplitude * (0.75 + 0.25 * random.signed_unit()), &mut bytes[at..]);
                } else if let Some(encode) = format.row().encode {
                    let mut value = || match (self.values, weight.role) {
                        (Values::Extreme, _) => amplitude,
                        (_, Role::Matrix) => amplitude * random.signed_unit(),
                        _ => amplitude * (1.0 + 0.5 * random.signed_unit()),
                    };
                    let values =
                        std::array::from_fn(|index| if block * BLOCK + index < weight.columns { value() } else { 0.0 });
                    encode(&values, &mut bytes[start..][..format.block_bytes()]);
                }
            }
        }
        if format.is_float() { format.convert(bytes, format) } else { Ok(bytes) }
    }
}

/// How large a random block's values get, and their multiples.
fn reach_and_multiple(packing: Packing) -> (f32, f32) {
    let reach = match packing.table {
        Some(table) => table.unit * f32::from(table.values.into_iter().fold(0, |most, value| value.abs().max(most))),
        None => (1 << (packing.low_bits + packing.high_bits - 1)) as f32,
    };
    let multiple = match packing.scales {
        Scales::Scale | Scales::ScaleAndOffset => 1.0,
        Scales::Grouped | Scales::GroupedHalves => 128.0,
        Scales::GroupedNibbles => 15.0,
    };
    (reach, multiple)
}

/// By how much a format's stored floats are smaller than its weights.
fn scale_divisor(format: Format) -> f32 {
    format.packing().map(reach_and_multiple).map_or(1.0, |(reach, multiple)| reach * multiple)
}

/// Writes the f16 scale and offset that bring random bytes to about ±`amplitude`.
fn write_scales(packing: Packing, amplitude: f32, halves: &mut [u8]) {
    let (reach, multiple) = reach_and_multiple(packing);
    let scales = [amplitude / (reach * multiple), -amplitude / multiple];
    for (bytes, scale) in
        halves.as_chunks_mut().0.iter_mut().zip(scales).take(1 + usize::from(packing.scales.has_offset()))
    {
        *bytes = half::f16::from_f32(scale).to_le_bytes();
    }
}
