//! GPT-2: learned positions, LayerNorm before each block, one matrix for queries, keys and values, and plain GELU.

use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::Settings;
use crate::plan::{Builder, HeadNorms, KeysAndValues, Operand, Plan, RowSteps, Span};

pub fn record(mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    let tokens = plan.embed(settings.width, 1.0)?;
    let positions = plan.embed_positions("position_embd", settings.trained_context, settings.width)?;
    let mut stream = plan.normalize(tokens, RowSteps { add: Some(positions), ..RowSteps::default() })?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let name = |part: &str| format!("blk.{index}.{part}");

        let (normed, rows) = (layer_norm(&mut plan, stream, &name("attn_norm"))?, layer.heads * layer.head_size);
        let [joined] = plan.project(normed, [(&name("attn_qkv"), 3 * rows)])?;
        let [queries, keys, values] = [0, 1, 2].map(|part| joined.piece(part, rows));
        let (attended, _) = plan.attention(layer, queries, KeysAndValues::Own(keys, values), HeadNorms::default())?;
        stream = plan.add_projection(stream, attended, &name("attn_output"))?;

        let normed = layer_norm(&mut plan, stream, &name("ffn_norm"))?;
        let hidden = plan.activated(normed, Gelu, (&name("ffn_up"), layer.feed_forward), None)?;
        stream = plan.add_projection(stream, hidden, &name("ffn_down"))?;
    }
    let normed = layer_norm(&mut plan, stream, "output_norm")?;
    plan.finish(normed, None)
}

fn layer_norm(plan: &mut Builder<'_>, input: Span, name: &str) -> Result<Operand> {
    let normed = plan.normalize(input, RowSteps { centres: true, norm: Some(name), ..RowSteps::default() })?;
    Ok(plan.pack(normed))
}
