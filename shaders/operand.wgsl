// A packed block of activations takes OPERAND_SIZE vec4s. The first is its header: the scale of its integers, its sum
// of squares, the sum of its integers, and that of their second half. Then come the integers, as dot/ writes them, and
// 32 floats.

const OPERAND_INTEGERS = 1u;
const OPERAND_FLOATS = 5u;
