// Widens two f16 weights or scales with the GPU's own instruction. WGSL lets it flush subnormals, so this variant is
// used only where the device check shows that it does not.

fn widen_halves(pair: u32) -> vec2<f32> {
    return exact_half_pair(pair);
}
