//! Logits and settings that are hard on an argmax or a sampler.

use super::Shape;
use crate::backend::{Capacity, Driver, Target};
use crate::error::Result;
use crate::exact::Random;
use crate::plan::{Adjustment, Draw, MAX_TOP_LOGITS, Pick};
use crate::quant::Format;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logits {
    Random,
    AllNegative,
    /// Only a few different values, so that every boundary falls among equals.
    Ties,
    Flat,
    /// -0 before +0, which are equal.
    Zeros,
    LargestFirst,
    LargestLast,
    SomeMinusInfinity,
    AllMinusInfinity,
    OneInfinity,
    NanFirst,
    NegativeNanLast,
}

impl Logits {
    pub const ALL: [Self; 12] = [
        Self::Random,
        Self::AllNegative,
        Self::Ties,
        Self::Flat,
        Self::Zeros,
        Self::LargestFirst,
        Self::LargestLast,
        Self::SomeMinusInfinity,
        Self::AllMinusInfinity,
        Self::OneInfinity,
        Self::NanFirst,
        Self::NegativeNanLast,
    ];

    pub fn make(self, count: usize) -> Vec<f32> {
        let (mut random, last, middle) = (Random::new(count as u64), count - 1, count / 2);
        let logit = |id: usize| match (self, 9.0 * random.signed_unit()) {
            (Self::AllNegative, value) => value - 1e3,
            (Self::Ties, value) => (value as i32 / 2) as f32,
            (Self::Flat, _) => 3.25,
            (Self::Zeros, _) if id == middle => -0.0,
            (Self::Zeros, _) => f32::from(i8::from(id > middle) - 1),
            (Self::LargestFirst, _) if id == 0 => 9.5,
            (Self::LargestLast, _) if id == last => 9.5,
            (Self::SomeMinusInfinity, _) if id % 3 == 1 => f32::NEG_INFINITY,
            (Self::AllMinusInfinity, _) => f32::NEG_INFINITY,
            (Self::OneInfinity, _) if id == middle => f32::INFINITY,
            (Self::NanFirst, _) if id == 0 => f32::from_bits(0x7fc0_0000),
            (Self::NegativeNanLast, _) if id == last => f32::from_bits(0xffc0_0001),
            (_, value) => value,
        };
        (0..count).map(logit).collect()
    }
}

pub struct PickCase {
    pub vocabulary: usize,
    pub logits: Vec<Logits>,
    pub picks: Vec<Pick>,
}

impl PickCase {
    /// A back end that only has room for the logits.
    pub async fn load(&self, target: &Target) -> Result<Driver> {
        let shape = Shape { layers: 0, vocabulary: self.vocabulary, ..Shape::SMALLEST };
        let plan = Rc::new(shape.plan("llama", &|_| Some(Format::Q4_0))?);
        let mut backend = target.compile(plan, Capacity::new(1, 1, 1)).await?;
        backend.compile_sampler().await?;
        Ok(Driver::new(backend))
    }

    pub fn argmax(vocabulary: usize) -> Self {
        Self {
            vocabulary,
            logits: Logits::ALL.to_vec(),
            picks: vec![Pick { candidates: vocabulary, ..Pick::default() }],
        }
    }

    /// The first pick uses every stage of the sampler; the others use seeded mixes of them.
    pub fn sampling(vocabulary: usize, logits: &[Logits], count: usize) -> Self {
        let mut random = Random::new(vocabulary as u64);
        let picks = (0..count).map(|index| {
            let [surplus, adjusts, draws, top_k, top_p, min_p, reports] =
                [(); 7].map(|()| index == 0 || random.below(3) > 0);
            let candidates = vocabulary - usize::from(surplus) * (vocabulary / 50);
            let adjusted = (0..candidates as u32).step_by(candidates.div_ceil(300)).filter(|_| adjusts);
            let adjustments = adjusted.map(|token| Adjustment {
                token,
                bias: 4.0 * random.signed_unit(),
                positive_factor: 1.0 / 1.3,
                negative_factor: 1.3,
                penalty: random.signed_unit(),
                count: 0,
            });
            let adjustments = adjustments.collect();
            let draw = Draw {
                top_k: top_k.then_some([40, 1, 3000, u32::MAX][index % 4]),
                top_p: top_p.then_some([0xe666_6666, u32::MAX, random.bits(), 0, random.bits()][index % 5]),
                lowest_gap: if min_p { [-3.0, -0.7, 0.0][index % 3] } else { -1000.0 },
                inverse_temperature: [1.0 / 0.7, 0.5, 1.0, 1e6, 3.0, 1.0, 0.8][index % 7],
                random: [random.bits(), random.bits(), random.bits(), 0, random.bits(), u32::MAX][index % 6],
            };
            let report = reports.then_some([MAX_TOP_LOGITS, 0, 5][index % 3]);
            // Half of the tokens, or a few; the first is always among them.
            let word =
                |word: usize| random.bits() & if index % 4 == 0 { u32::MAX } else { 1 << 31 } | u32::from(word == 0);
            let allowed = (0..candidates.div_ceil(32)).filter(|_| index % 2 == 0).map(word).collect();
            Pick { candidates, allowed, adjustments, draw: draws.then_some(draw), report, ..Pick::default() }
        });
        Self { vocabulary, logits: logits.to_vec(), picks: picks.collect() }
    }
}
