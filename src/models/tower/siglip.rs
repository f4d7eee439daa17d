//! SigLIP's encoder, which two of the towers have: LayerNorm before each block, and a GELU feed-forward.

use super::TowerSettings;
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::models::TensorNames;
use crate::models::common::{layer_norm, self_attention};
use crate::plan::{Builder, HeadNorms, Span};

pub const TENSORS: TensorNames = &[
    ("embeddings.patch_embedding", "patch_embd"),
    ("embeddings.position_embedding", "position_embd"),
    ("layer_norm1", "ln1"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.out_proj", "attn_out"),
    ("layer_norm2", "ln2"),
    ("mlp.fc1", "ffn_up"),
    ("mlp.fc2", "ffn_down"),
    ("post_layernorm", "post_ln"),
];

/// How every tower begins. Pixels have 8 bits of their own, which another rounding would blur.
pub fn embed_patches(plan: &mut Builder<'_>, settings: &TowerSettings) -> Result<Span> {
    plan.attend_bidirectionally();
    let pixels = plan.input(settings.patch_width());
    let positions = plan.input(settings.width);
    let packed = plan.pack(pixels).unquantised();
    plan.add_product(positions, packed, "patch_embd")
}

/// Records the first program.
pub fn encode(plan: &mut Builder<'_>, settings: &TowerSettings) -> Result<()> {
    let mut residual = embed_patches(plan, settings)?;
    for index in 0..settings.layers {
        let plan = &mut plan.scope(format!("blk.{index}"));

        let normed = layer_norm(plan, residual, "ln1")?;
        let input = plan.pack(normed);
        let attended = self_attention(plan, &settings.layer, input, HeadNorms::None)?;
        residual = plan.add_projection(residual, attended.output, "attn_out")?;

        let normed = layer_norm(plan, residual, "ln2")?;
        let input = plan.pack(normed);
        let hidden = plan.activated(input, Gelu, ("ffn_up", settings.layer.feed_forward), None)?;
        residual = plan.add_projection(residual, hidden, "ffn_down")?;
    }
    let normed = layer_norm(plan, residual, "post_ln")?;
    plan.end_with_rows(normed);
    Ok(())
}
