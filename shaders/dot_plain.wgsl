// The dot product of four signed bytes, with no extension.

fn signed_bytes(word: u32) -> vec4<i32> {
    return (vec4(bitcast<i32>(word)) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u);
}

fn dot_bytes(a: u32, b: u32) -> i32 {
    return dot(signed_bytes(a), signed_bytes(b));
}
