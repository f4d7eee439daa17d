//! Turns a convolution and the delta rule into dispatches.

use super::dispatch::{Dispatch, Groups};
use super::ops::Lowering;
use super::shader::{ABSENT, Shader};
use crate::exact::BLOCK;
use crate::plan::{Convolve, DeltaRule};

impl Lowering<'_> {
    pub fn convolve(&self, op: &Convolve) -> Dispatch {
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        buffers.extend([("table", &self.memory.table), ("state", &self.memory.states[op.state].buffers[0])]);
        let state = self.plan.states[op.state];
        let width = self.plan.values[op.output].width();
        let params = [
            ("input_width", &[self.plan.values[op.input].width() as u32][..]),
            ("width", &[width as u32]),
            ("size", &[op.width as u32]),
            ("start", &[op.start as u32]),
            ("gate_before", &[op.gates.map_or(ABSENT, |gates| gates.before as u32)]),
            ("gate_after", &[op.gates.map_or(ABSENT, |gates| gates.after as u32)]),
            ("taps", &[op.taps as u32]),
            ("weights", &[self.vector(Some(op.weights))]),
            ("bias", &[self.vector(op.bias)]),
            ("slots", &[state.slots as u32]),
            ("is_recurrent", &[state.window.is_none().into()]),
            ("pack_gain", &pack_gain),
        ];
        let groups = Groups::Threads { per_token: width, size: 256 };
        self.resources.dispatch(&Shader::Convolve { pack: self.dot_for(&op.pack) }, &params, &buffers, groups)
    }

    pub fn delta_rule(&self, op: &DeltaRule) -> Vec<Dispatch> {
        let (mut buffers, _) = self.buffers(op.input, op.output, None);
        buffers.extend([
            ("table", &self.memory.table),
            ("gates", &self.memory.values[op.gates]),
            ("readied", &self.memory.queries),
            ("state", &self.memory.states[op.state].buffers[0]),
        ]);
        let shape = op.shape;
        let params = [
            ("input_width", &[self.plan.values[op.input].width() as u32][..]),
            ("gates_width", &[self.plan.values[op.gates].width() as u32]),
            ("key_heads", &[shape.key_heads as u32]),
            ("key_size", &[shape.key_size as u32]),
            ("value_heads", &[shape.value_heads as u32]),
            ("value_size", &[shape.value_size as u32]),
            ("is_tiled", &[shape.is_tiled.into()]),
            ("steps_start", &[op.steps_start as u32]),
            ("step_bias", &[self.vector(Some(op.step_bias))]),
            ("rates", &[self.vector(Some(op.rates))]),
            ("query_scale", &[op.query_scale.to_bits()]),
            ("epsilon", &[DeltaRule::NORM.epsilon.to_bits()]),
        ];
        let dispatch = |shader, groups| self.resources.dispatch(&shader, &params, &buffers, groups);
        vec![
            dispatch(Shader::DeltaReady, Groups::PerTokens { groups: 2 * shape.key_heads + 1, tokens: 1 }),
            dispatch(Shader::DeltaWalk, Groups::PerSegment(shape.value_width() / BLOCK)),
        ]
    }
}
