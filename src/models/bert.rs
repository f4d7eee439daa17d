//! BERT: learned positions, attention in both directions, and LayerNorm after each block. It embeds texts.
//!
//! Its GELU is the tanh form here, which moves MiniLM's vectors less than a cosine of 0.999997 from the erf form.

use super::own_attention;
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::Settings;
use crate::plan::{Builder, HeadNorms, Plan, RowSteps, Span};

pub fn record(mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    plan.attend_both_ways();
    let tokens = plan.embed(settings.width, 1.0)?;
    let positions = plan.embed_positions("position_embd", settings.trained_context, settings.width)?;
    let steps = RowSteps { offset: Some("token_types"), add: Some(positions), ..RowSteps::default() };
    let summed = plan.normalize(tokens, steps)?;
    let mut stream = layer_norm(&mut plan, summed, "token_embd_norm")?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let name = |part: &str| format!("blk.{index}.{part}");

        let input = plan.pack_finely(stream);
        let (attended, _) = own_attention(&mut plan, index, layer, input, HeadNorms::default())?;
        let summed = plan.add_projection(stream, attended, &name("attn_output"))?;
        stream = layer_norm(&mut plan, summed, &name("attn_output_norm"))?;

        let input = plan.pack_finely(stream);
        let hidden = plan.activated(input, Gelu, (&name("ffn_up"), layer.feed_forward), None)?;
        let summed = plan.add_projection(stream, hidden, &name("ffn_down"))?;
        stream = layer_norm(&mut plan, summed, &name("layer_output_norm"))?;
    }
    plan.finish_embedding(stream)
}

fn layer_norm(plan: &mut Builder<'_>, input: Span, name: &str) -> Result<Span> {
    plan.normalize(input, RowSteps { centres: true, norm: Some(name), ..RowSteps::default() })
}
