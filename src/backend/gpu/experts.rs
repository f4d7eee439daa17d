//! Turns the ops around a mixture's matmuls into dispatches. The host never learns which experts were chosen.

use super::dispatch::{Dispatch, Groups};
use super::ops::Lowering;
use super::shader::{LONGEST_RUN, MatmulForm, Shader};
use crate::backend::Capacity;
use crate::plan::{Mix, Route, Routing};

impl Lowering<'_> {
    /// The forms of a mixture's matmuls, each with the most rows that it is for. They go by the rows that an average
    /// expert gets, as those of a dense matmul go by a step's.
    pub fn expert_forms(&self, count: usize, used: usize, capacity: Capacity) -> Vec<(usize, MatmulForm)> {
        let mut forms = vec![
            (count / used, MatmulForm::OneToken { row_threads: self.variants.row_threads }),
            ((self.variants.staged_from - 1) * count / used, MatmulForm::FewTokens),
            (usize::MAX, MatmulForm::Staged { tokens: LONGEST_RUN }),
        ];
        forms.truncate(1 + forms.partition_point(|&(most_rows, _)| most_rows < capacity.batch));
        forms
    }

    /// Leaves the seats as matmuls of this form need them.
    pub fn route(&self, op: &Route, form: MatmulForm) -> Vec<Dispatch> {
        let (mut buffers, _) = self.buffers(op.input, op.output, None);
        buffers.extend([("seats", &self.memory.seats), ("choices", &self.memory.values[op.output])]);
        let Routing { is_sigmoid, normalizes, scale } = op.routing;
        let epsilon = if is_sigmoid { Routing::SIGMOID_EPSILON } else { 0.0 };
        let count = ("count", &[op.count as u32][..]);
        let used = ("used", &[op.used as u32][..]);
        let params = [
            count,
            used,
            ("input_width", &[self.plan.values[op.input].width() as u32]),
            ("is_sigmoid", &[is_sigmoid.into()]),
            ("normalizes", &[normalizes.into()]),
            ("epsilon", &[epsilon.to_bits()]),
            ("scale", &[scale.to_bits()]),
            ("bias", &[self.vector(op.bias)]),
        ];
        let each_token = Groups::PerTokens { groups: 1, tokens: 1 };
        let mut dispatches = vec![self.resources.dispatch(&Shader::Route, &params, &buffers, each_token)];
        if form.tokens() > 1 {
            let params = [count, used, ("size", &[form.tokens() as u32])];
            dispatches.push(self.resources.dispatch(&Shader::Group, &params, &buffers, Groups::Fixed(1)));
        }
        dispatches
    }

    pub fn mix(&self, op: &Mix) -> Dispatch {
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        buffers.extend([("choices", &self.memory.values[op.choices]), ("residual", &self.memory.values[op.residual])]);
        let width = self.plan.values[op.output].width();
        let params = [("width", &[width as u32][..]), ("used", &[op.used as u32]), ("pack_gain", &pack_gain)];
        let groups = Groups::Threads { per_token: width, size: 256 };
        self.resources.dispatch(&Shader::Mix { pack: self.dot_for(&op.pack) }, &params, &buffers, groups)
    }
}
