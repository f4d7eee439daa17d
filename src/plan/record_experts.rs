//! Records a mixture of experts: a [`Route`], two matmuls over stacks of experts, and a [`Mix`].

use super::{Builder, Combine, Experts, Mix, Mixture, Op, Operand, Route, Span};
use crate::error::{Result, bail};
use crate::exact::Activation::Silu;
use crate::exact::BLOCK;

const ROUTER: &str = "ffn_gate_inp";

impl Builder<'_> {
    /// residual + the experts' answer to `input`. Each is a SiLU-gated feed-forward block of `width`.
    pub fn add_mixture(&mut self, mut residual: Span, input: Operand, mixture: Mixture, width: usize) -> Result<Span> {
        if !width.is_multiple_of(BLOCK) || !residual.width().is_multiple_of(BLOCK) {
            bail!(UnsupportedArchitecture, "a mixture's widths must be multiples of 32");
        }
        let router = (ROUTER, mixture.experts);
        let logits;
        if let Some(shared_width) = mixture.shared_width {
            let gate;
            [logits, gate] = self.project(input.unquantised(), [router, ("ffn_gate_inp_shexp", 1)])?;
            let hidden = self.gated(input, Silu, ["ffn_gate_shexp", "ffn_up_shexp"], shared_width)?;
            // The gate is one number, so it can come before the projection, which then adds to the residual.
            let hidden = self.rows(hidden).times_sigmoid(gate, 1).finish();
            residual = self.add_projection(residual, hidden, "ffn_down_shexp")?;
        } else {
            [logits] = self.project(input.unquantised(), [router])?;
        }
        let experts = self.route(logits, mixture)?;
        let Experts { choices, count, used, .. } = experts;

        let mut input = input;
        input.experts = Some(experts);
        let stacks = [("ffn_gate_exps", count * width), ("ffn_up_exps", count * width)];
        let hidden = self.matmul(input, &stacks, Combine::Gate(Silu), used * width)?;

        let mut hidden = self.pack(hidden);
        hidden.width = width;
        hidden.experts = Some(Experts { splits_input: true, ..experts });
        let stack = ("ffn_down_exps", count * residual.width());
        let results = self.matmul(hidden, &[stack], Combine::Concatenate, used * residual.width())?;

        let output = self.floats(residual.width());
        let residual = self.whole(residual);
        self.ops.push(Op::Mix(Mix { input: results.value, choices, used, residual, output: output.value, pack: None }));
        Ok(output)
    }

    fn route(&mut self, logits: Span, mixture: Mixture) -> Result<Experts> {
        let Mixture { experts: count, used, routing, .. } = mixture;
        let bias = if routing.is_sigmoid { self.bias("exp_probs_b", count)? } else { None };
        let choices = self.floats(BLOCK).value;
        self.ops.push(Op::Route(Route { input: logits.value, count, used, routing, bias, output: choices }));
        Ok(Experts { choices, count, used, splits_input: false })
    }
}
