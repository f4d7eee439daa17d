// The arithmetic that every route shares; src/exact is its twin, name for name. It opens every shader.
//
// WGSL lets a compiler fuse and reorder float operations. Only the functions down to `exact_half_pair` may hold one,
// and tests/native/shaders.rs refuses any other.
//
// Bindings are declared without numbers: src/backend/gpu/shader.rs numbers them, and they are bound by name.
// It also declares the constants that shaders share with Rust, and writes out each loop that is marked `unrolled`.
//
// Compilers clamp every index into an array. Arrays of arrays let a written-out loop share one clamp.

struct Batch {
    // Always 0, which no compiler can know.
    zero: u32,
    tokens: u32,
    // The last position that any row's query sees.
    last_viewpoint: u32,
    // How many rows the head makes logits for, and which.
    logit_rows: u32,
    head_rows: array<vec4<u32>, 16>,
}

var<uniform> batch: Batch;
// Set when a value leaves the arithmetic's range.
var<storage, read_write> fault: atomic<u32>;

// Hides where a value came from. With `^`, two pins in a row would cancel; with `|` they merge into one.
fn pin(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) | batch.zero);
}

fn add(a: f32, b: f32) -> f32 {
    return pin(pin(a) + pin(b));
}

fn sub(a: f32, b: f32) -> f32 {
    return pin(pin(a) - pin(b));
}

fn mul(a: f32, b: f32) -> f32 {
    return pin(pin(a) * pin(b));
}

// For factors that were just loaded and have at most 24 significant bits between them: fusing changes nothing.
fn add_exact_product(sum: f32, a: f32, b: f32) -> f32 {
    return pin(pin(sum) + a * b);
}

// Exact for integers below 2^24.
fn exact_float(integer: i32) -> f32 {
    return f32(integer);
}

// An integer below 2^24, held in a float. Arithmetic among such is exact in any order, fused or not, and needs no pin.
// Only the functions from here to `stored_whole` may make one.
struct Whole {
    value: f32,
}

fn add_whole_product(sum: Whole, a: Whole, b: Whole) -> Whole {
    return Whole(sum.value + a.value * b.value);
}

fn whole(integer: i32) -> Whole {
    return Whole(exact_float(integer));
}

// The low 16 bits are an integer as an f16.
fn whole_half(bits: u32) -> Whole {
    return Whole(exact_half_pair(bits).x);
}

// The bits are what `whole_bits` gave.
fn stored_whole(bits: u32) -> Whole {
    return Whole(bitcast<f32>(bits));
}

fn whole_bits(integer: i32) -> u32 {
    return bitcast<u32>(exact_float(integer));
}

// Exact for two f16 values that are not subnormal, as in the KV cache.
fn exact_half_pair(pair: u32) -> vec2<f32> {
    return unpack2x16float(pair);
}

const MAGNITUDE = 0x7fffffffu;
const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;

fn magnitude(value: f32) -> u32 {
    return bitcast<u32>(value) & MAGNITUDE;
}

fn flush(value: f32) -> f32 {
    return select(value, 0.0, magnitude(value) < (87u << 23u));
}

fn settle(value: f32) -> f32 {
    if magnitude(value) >= (167u << 23u) {
        atomicStore(&fault, 1u);
        return 0.0;
    }
    return flush(value);
}

fn round_to_integer(value: f32) -> i32 {
    return bitcast<i32>(add(value, 12582912.0)) - 0x4b400000;
}

fn round_off_bits(bits: u32, dropped: u32) -> u32 {
    return (bits + (1u << (dropped - 1u)) - 1u + ((bits >> dropped) & 1u)) >> dropped;
}

fn round_to_13_bits(value: f32) -> f32 {
    return bitcast<f32>(round_off_bits(bitcast<u32>(value), 11u) << 11u);
}

fn cache_half(value: f32) -> u32 {
    let narrowed = i32(round_off_bits(magnitude(value), 13u)) - (112 << 10u);
    if narrowed >= 0x7c00 {
        atomicStore(&fault, 1u);
        return 0u;
    }
    return select(u32(narrowed) | ((bitcast<u32>(value) & SIGN) >> 16u), 0u, narrowed < 0x400);
}

fn reciprocal(x: f32) -> f32 {
    var y = bitcast<f32>(0x7ef311c7u - bitcast<u32>(x));
    for (var newton = 0u; newton < 3u; newton++) { // unrolled
        y = add(y, mul(y, sub(1.0, mul(x, y))));
    }
    return y;
}

fn reciprocal_sqrt(x: f32) -> f32 {
    var y = bitcast<f32>(0x5f375a86u - (bitcast<u32>(x) >> 1u));
    for (var newton = 0u; newton < 3u; newton++) { // unrolled
        y = add(y, mul(mul(0.5, y), sub(1.0, mul(mul(x, y), y))));
    }
    return y;
}

// Constants are given by their bits: WGSL lets a compiler round a decimal literal either way.
fn constant(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

// `exp` in Rust; here that name belongs to the built-in.
fn exact_exp(x: f32) -> f32 {
    let clamped = select(flush(x), -27.0, x < -27.0);
    let twos = round_to_integer(mul(clamped, constant(0x3fb8aa3bu)));
    let rest = sub(sub(clamped, mul(exact_float(twos), 0x1.63p-1f)), mul(exact_float(twos), constant(0xb95e8083u)));
    var series = add(mul(constant(0x39500d01u), rest), constant(0x3ab60b61u));
    series = add(mul(series, rest), constant(0x3c088889u));
    series = add(mul(series, rest), constant(0x3d2aaaabu));
    series = add(mul(series, rest), constant(0x3e2aaaabu));
    series = add(mul(series, rest), 0.5);
    series = add(mul(series, rest), 1.0);
    series = add(mul(series, rest), 1.0);
    return select(bitcast<f32>(bitcast<i32>(series) + (twos << 23u)), 0.0, x < -27.0);
}

// Dispatches are folded into rows of `GRID_WIDTH`, since one dimension ends at 65,535. The last row may run over.
fn group_index(id: vec3<u32>) -> u32 {
    return id.y * GRID_WIDTH + id.x;
}
