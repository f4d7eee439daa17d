// A packed block of activations takes OPERAND_SIZE vec4: 32 int8 values; their scale, the sum of squares, and the sum of each
// half's int8 values; 32 floats.
