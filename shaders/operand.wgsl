// The two sides of a matmul's term.
//
// A packed block of activations takes 11 vec4: 32 int8 values; their scale and the sum of squares; 32 floats.
//
// Weights lie in tiles of 32 rows. A tile's block holds the first 16 bytes of every row, then the second 16, and so
// on, and last every row's scale, so that neighbouring threads read neighbouring addresses.

const OPERAND_SIZE = 11u;

struct IntegerBlock {
    // Signed bytes: weights 0 to 15, and 16 to 31.
    low: vec4<u32>,
    high: vec4<u32>,
    scale: f32,
}

alias FloatBlock = array<vec4<f32>, 8>;
