//! What the CPU back end holds between ops, and what its ops share.

use super::cache::Cache;
use super::grouping::Grouping;
use super::matrix::Matrix;
use super::packed::Packed;
use super::pick::Picker;
use super::pool::Pool;
use super::simd::Simd;
use crate::plan::{Plan, WeightId};
use std::rc::Rc;

pub struct Cpu<S: Simd> {
    pub simd: S,
    pub plan: Rc<Plan>,
    pub pool: Pool,
    /// By weight; a weight is either here or in `vectors`.
    pub weights: Vec<Matrix>,
    pub vectors: Vec<Vec<f32>>,
    /// By value; a value has its rows either here or in `packed`.
    pub floats: Vec<Vec<f32>>,
    pub packed: Vec<Packed<S>>,
    pub caches: Vec<Cache>,
    /// Where threads leave an op's sums before they are put in rows.
    pub scratch: Vec<f32>,
    /// What a matmul multiplies the sums of each of its input's rows by.
    pub factors: Vec<f32>,
    pub grouping: Grouping<S>,
    pub picker: Picker,
    pub fault: bool,
}

#[inline(always)]
pub fn vector(vectors: &[Vec<f32>], weight: Option<WeightId>) -> Option<&[f32]> {
    weight.map(|weight| &vectors[weight.0][..])
}
