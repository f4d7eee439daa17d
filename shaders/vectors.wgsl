// Every gain and bias of the model, in one binding. An op's parameters say where its own start.

var<storage, read> vectors: array<f32>;

fn times_vector(value: f32, start: u32, index: u32) -> f32 {
    if start == ABSENT {
        return value;
    }
    return settle(mul(value, vectors[start + index]));
}

fn plus_vector(value: f32, start: u32, index: u32) -> f32 {
    if start == ABSENT {
        return value;
    }
    return settle(add(value, vectors[start + index]));
}
