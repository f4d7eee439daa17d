//! Records a [`Normalize`]: a norm whose result goes anywhere but into a matmul, and element-wise steps.

use super::{Builder, Gate, MAX_ROW_STEPS, Normalize, Op, RowNorm, RowStep, Span};
use crate::error::{Result, bail};
use crate::exact::{BLOCK, Norm};

/// Steps are taken in the order of the calls. A norm has to be the first.
#[must_use]
pub struct Rows<'b, 'a> {
    plan: &'b mut Builder<'a>,
    input: Span,
    size: usize,
    norm: Option<RowNorm>,
    steps: Vec<RowStep>,
}

impl<'a> Builder<'a> {
    pub fn rows(&mut self, input: Span) -> Rows<'_, 'a> {
        Rows { plan: self, input, size: input.width(), norm: None, steps: Vec::new() }
    }
}

impl Rows<'_, '_> {
    /// Treats each span of `size` columns as a row of its own.
    pub fn in_spans(self, size: usize) -> Result<Self> {
        if size != self.input.width() && !size.is_multiple_of(BLOCK) {
            bail!(UnsupportedArchitecture, "a norm over {size} columns is not supported; it takes multiples of 32");
        }
        Ok(Self { size, ..self })
    }

    pub fn rms_norm(self, gain: &str) -> Result<Self> {
        self.scaled_rms_norm(1.0, gain)
    }

    /// The norm of the input times `scale`. A norm undoes a factor, but for its epsilon.
    pub fn scaled_rms_norm(self, scale: f32, gain: &str) -> Result<Self> {
        let norm = Norm::new(self.size, self.plan.epsilon / (scale * scale));
        self.norm(RowNorm::Rms(norm), gain)
    }

    pub fn layer_norm(self, name: &str) -> Result<Self> {
        let norm = Norm::new(self.size, self.plan.epsilon);
        let mut rows = self.norm(RowNorm::Layer(norm), name)?;
        rows.steps.extend(rows.plan.bias(name, rows.size)?.map(RowStep::Bias));
        Ok(rows)
    }

    pub fn plus(mut self, addend: Span) -> Self {
        self.steps.push(RowStep::Plus(self.plan.whole(addend)));
        self
    }

    /// `gates` has an equal share for each of so many `heads`: one gate for all of the head, or else one for each of its
    /// elements, which are the share's last columns.
    pub fn times_sigmoid(self, gates: Span, heads: usize) -> Self {
        self.gate(gates, heads, false)
    }

    pub fn times_silu(self, gates: Span) -> Self {
        self.gate(gates, 1, true)
    }

    fn gate(mut self, gates: Span, heads: usize, is_silu: bool) -> Self {
        let head_size = self.input.width() / heads;
        let stride = gates.width() / heads;
        let start = gates.start + stride.saturating_sub(head_size);
        let gate = Gate { value: gates.value, start, stride, head_size, is_per_head: stride == 1, is_silu };
        self.steps.push(RowStep::Gate(gate));
        self
    }

    /// Adds a tensor of one row.
    pub fn plus_learned(mut self, name: &str) -> Result<Self> {
        self.steps.push(RowStep::Bias(self.plan.vector(name, self.size)?));
        Ok(self)
    }

    pub fn times(mut self, scale: f32) -> Self {
        self.steps.push(RowStep::Scale(scale));
        self
    }

    /// Multiplies by a tensor of one number, if the file has it.
    pub fn times_learned(mut self, name: &str) -> Result<Self> {
        let name = self.plan.weight_name(name);
        self.steps.extend(self.plan.weights.optional_vector(&name, 1)?.map(RowStep::LearnedScale));
        Ok(self)
    }

    pub fn finish(self) -> Span {
        let Self { plan, input, size, norm, mut steps } = self;
        assert!(steps.len() <= MAX_ROW_STEPS);
        assert!(steps.iter_mut().filter_map(RowStep::value_mut).count() <= 1, "a GPU binds one other value");
        let output = plan.floats(input.width());
        let op = Normalize { input: plan.whole(input), size, norm, steps, output: output.value, pack: None };
        plan.ops.push(Op::Normalize(op));
        output
    }

    fn norm(mut self, norm: RowNorm, gain: &str) -> Result<Self> {
        assert!(self.norm.replace(norm).is_none() && self.steps.is_empty(), "a norm comes first");
        self.steps.push(RowStep::Gain(self.plan.vector(gain, self.size)?));
        Ok(self)
    }
}
