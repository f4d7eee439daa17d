//! Gemma 3: a norm before and after each block, normed heads, mostly sliding windows, and a GELU-gated feed-forward.

use super::own_attention;
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::{Layer, Settings};
use crate::plan::{Builder, HeadNorms, Plan, RowSteps, Span};

pub fn record(mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    let mut stream = plan.embed(settings.width, (settings.width as f32).sqrt())?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let name = |part: &str| format!("blk.{index}.{part}");
        let normed = plan.rms_norm(stream, &name("attn_norm"))?;
        let norms = HeadNorms { gains: Some([&name("attn_q_norm"), &name("attn_k_norm")]), values: false };
        let (attended, _) = own_attention(&mut plan, index, layer, normed, norms)?;
        stream = Block { index, width: settings.width }.after_attention(&mut plan, layer, stream, attended, None)?;
    }
    let normed = plan.rms_norm(stream, "output_norm")?;
    plan.finish(normed, settings.soft_cap)
}

/// The parts of a layer that Gemma 4 has too.
#[derive(Clone, Copy)]
pub struct Block {
    pub index: usize,
    pub width: usize,
}

impl Block {
    pub fn name(self, part: &str) -> String {
        format!("blk.{}.{part}", self.index)
    }

    /// `scale` names a number that the result is multiplied by.
    pub fn after_attention(
        self,
        plan: &mut Builder<'_>,
        layer: &Layer,
        stream: Span,
        attended: Span,
        scale: Option<&str>,
    ) -> Result<Span> {
        let stream = self.add_normed(plan, stream, attended, ["attn_output", "post_attention_norm"], None)?;
        let normed = plan.rms_norm(stream, &self.name("ffn_norm"))?;
        let hidden = plan.gated(normed, Gelu, [&self.name("ffn_gate"), &self.name("ffn_up")], layer.feed_forward)?;
        self.add_normed(plan, stream, hidden, ["ffn_down", "post_ffw_norm"], scale)
    }

    /// (stream + norm(matrix × input)) * scale.
    pub fn add_normed(
        self,
        plan: &mut Builder<'_>,
        stream: Span,
        input: Span,
        [matrix, norm]: [&str; 2],
        learned_scale: Option<&str>,
    ) -> Result<Span> {
        let input = plan.pack(input);
        let [product] = plan.project(input, [(&self.name(matrix), self.width)])?;
        let gain = self.name(norm);
        plan.normalize(product, RowSteps { norm: Some(&gain), add: Some(stream), learned_scale, ..RowSteps::default() })
    }
}
