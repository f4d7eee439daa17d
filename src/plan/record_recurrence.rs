//! Records a [`Convolve`] or a [`DeltaRule`], with its state.

use super::{Builder, Convolve, ConvolveGates, DeltaRule, DeltaShape, Op, Span, State, StateId};
use crate::error::Result;
use crate::exact::ATTENTION_TILE;

impl Builder<'_> {
    /// after * convolution(before * input), all three from one projection.
    /// Its inputs are kept by position, so a sequence can be rewound a little, as in a sliding layer.
    pub fn gated_convolution(&mut self, [before, after, input]: [Span; 3], name: &str, taps: usize) -> Result<Span> {
        assert!(before.value == input.value && after.value == input.value);
        let gates = ConvolveGates { before: before.start, after: after.start };
        let state = State { slots: ATTENTION_TILE, width: input.width(), window: Some(taps) };
        self.convolve(input, name, taps, Some(gates), state)
    }

    /// SiLU(convolution(input)), before a recurrent op. That cannot be rewound, so only the last inputs are kept.
    pub fn activated_convolution(&mut self, input: Span, name: &str, taps: usize) -> Result<Span> {
        let state = State { slots: taps - 1, width: input.width(), window: None };
        self.convolve(input, name, taps, None, state)
    }

    /// `input` is the queries, keys and values. The two `gates` are from one projection: the strengths and the steps.
    pub fn delta_rule(&mut self, shape: DeltaShape, input: Span, [strengths, steps]: [Span; 2]) -> Result<Span> {
        assert!(strengths.value == steps.value && strengths.start == 0);
        let heads = shape.value_heads;
        let output = self.floats(shape.value_width());
        let state = State { slots: shape.key_size, width: shape.value_width(), window: None };
        let op = DeltaRule {
            input: self.whole(input),
            shape,
            gates: steps.value,
            steps_start: steps.start,
            step_bias: self.weights.vector(&self.tensor_name("ssm_dt.bias"), heads)?,
            rates: self.weights.vector(&self.tensor_name("ssm_a"), heads)?,
            query_scale: (1.0 / libm::sqrt(shape.key_size as f64)) as f32,
            state: StateId::push(&mut self.states, state),
            output: output.value,
        };
        self.ops.push(Op::DeltaRule(op));
        Ok(output)
    }

    fn convolve(
        &mut self,
        input: Span,
        name: &str,
        taps: usize,
        gates: Option<ConvolveGates>,
        state: State,
    ) -> Result<Span> {
        let width = input.width();
        let output = self.floats(width);
        let op = Convolve {
            input: input.value,
            start: input.start,
            width,
            taps,
            weights: self.vector(name, taps * width)?,
            bias: self.bias(name, width)?,
            gates,
            state: StateId::push(&mut self.states, state),
            output: output.value,
            pack: None,
        };
        self.ops.push(Op::Convolve(op));
        Ok(output)
    }
}
