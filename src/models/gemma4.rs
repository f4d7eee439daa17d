//! Gemma 4's text model: Gemma 3, with normed values, last layers that read earlier layers' KV caches, and an
//! embedding of the token for each layer.

use super::gemma3::Block;
use super::own_attention;
use crate::error::{Result, error};
use crate::exact::Activation::Gelu;
use crate::format::Settings;
use crate::plan::{Builder, HeadNorms, KeysAndValues, Plan, RowSteps, Span};

pub fn record(mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    let mut stream = plan.embed(settings.width, (settings.width as f32).sqrt())?;
    let own_width = settings.per_layer_width;
    let per_layer = (own_width > 0).then(|| per_layer_inputs(&mut plan, settings, stream)).transpose()?;
    // The last cache of the full layers, and of the sliding ones.
    let mut caches = [None; 2];

    for (index, layer) in settings.layers.iter().enumerate() {
        let (block, cache) = (Block { index, width: settings.width }, &mut caches[usize::from(layer.window.is_some())]);
        let normed = plan.rms_norm(stream, &block.name("attn_norm"))?;
        let norms = HeadNorms { gains: Some([&block.name("attn_q_norm"), &block.name("attn_k_norm")]), values: true };
        let (attended, used) = if layer.shares_cache {
            let cache = cache.ok_or_else(|| error!(InvalidModel, "layer {index} has no earlier KV cache to share"))?;
            ["attn_k", "attn_v", "attn_k_norm"].into_iter().for_each(|part| plan.ignore(&block.name(part)));
            let [queries] = plan.project(normed, [(&block.name("attn_q"), layer.heads * layer.head_size)])?;
            plan.attention(layer, queries, KeysAndValues::Shared(cache), norms)?
        } else {
            own_attention(&mut plan, index, layer, normed, norms)?
        };
        *cache = Some(used);

        let scale = block.name("layer_output_scale");
        stream = block.after_attention(&mut plan, layer, stream, attended, per_layer.is_none().then_some(&scale))?;
        if let Some(inputs) = per_layer {
            let (packed, own) = (plan.pack(stream), inputs.piece(index, own_width));
            let gated = plan.activated(packed, Gelu, (&block.name("inp_gate"), own_width), Some(own))?;
            stream = block.add_normed(&mut plan, stream, gated, ["proj", "post_norm"], Some(&scale))?;
        }
    }
    let normed = plan.rms_norm(stream, "output_norm")?;
    plan.finish(normed, settings.soft_cap)
}

/// Every layer's input side by side: a row of their own table, plus a projection of the token's embedding.
fn per_layer_inputs(plan: &mut Builder<'_>, settings: &Settings, embedded: Span) -> Result<Span> {
    let (own_width, width) = (settings.per_layer_width, settings.per_layer_width * settings.layers.len());
    let looked_up = plan.embed_from_storage("per_layer_token_embd", width, (own_width as f32).sqrt())?;
    let packed = plan.pack(embedded);
    let [projected] = plan.project(packed, [("per_layer_model_proj", width)])?;
    let steps = RowSteps {
        input_scale: Some(1.0 / (settings.width as f32).sqrt()),
        norm: Some("per_layer_proj_norm"),
        span: Some(own_width),
        add: Some(looked_up),
        scale: Some(std::f32::consts::FRAC_1_SQRT_2),
        ..RowSteps::default()
    };
    plan.normalize(projected, steps)
}
