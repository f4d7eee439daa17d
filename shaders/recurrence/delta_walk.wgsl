// The delta rule's second dispatch. A workgroup takes 32 columns of a value head's matrix through one segment's tokens.
// Each column has a thread for each of its 8 parts, which stays in registers from the first token to the last.

// By page, element of the key, and column.
var<storage, read_write> state: array<f32>;
var<storage, read_write> output: array<f32>;

// By part and column.
var<workgroup> recalled_parts: array<array<f32, BLOCK>, PARTS>;
var<workgroup> output_parts: array<array<f32, BLOCK>, PARTS>;

// The first row of the segment of this number, or the row after the batch's last.
fn first_row_of(segment: u32) -> u32 {
    var row = 0u;
    for (var passed = 0u; passed < segment && row < batch.tokens; passed++) {
        row = table_row(row).segment_end;
    }
    return row;
}

// `count` elements of a query or a key. The zeros after them leave every sum as it is.
fn readied_part(start: u32, count: u32) -> array<f32, MAX_PART> {
    var elements: array<f32, MAX_PART>;
    for (var at = 0u; at < MAX_PART; at++) { // unrolled
        elements[at] = select(0.0, readied[start + at], at < count);
    }
    return elements;
}

fn part_sum(entries: array<f32, MAX_PART>, factors: array<f32, MAX_PART>) -> f32 {
    var sum = 0.0;
    for (var at = 0u; at < MAX_PART; at++) { // unrolled
        sum = add(sum, mul(entries[at], factors[at]));
    }
    return sum;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let width = params.value_heads * params.value_size;
    let first_row = first_row_of(group_index(id) / (width / BLOCK));
    if first_row >= batch.tokens {
        return;
    }
    let row = table_row(first_row);
    let segment = segment_of(row);
    let first_column = group_index(id) % (width / BLOCK) * BLOCK;
    let head = first_column / params.value_size;
    let shared_head = head / (params.value_heads / params.key_heads);
    let key_head = select(shared_head, head % params.key_heads, params.is_tiled != 0u);

    let own = lane % BLOCK;
    let column = first_column + own;
    let part = lane / BLOCK;
    let part_size = (params.key_size + PARTS - 1u) / PARTS;
    let first = min(part * part_size, params.key_size);
    let count = min(part_size, params.key_size - first);

    var entries: array<f32, MAX_PART>;
    for (var at = 0u; at < MAX_PART; at++) { // unrolled
        let kept = state[(segment.before * params.key_size + first + at) * width + column];
        entries[at] = select(0.0, kept, at < count && row.position > 0u);
    }
    for (var token = first_row; token < row.segment_end; token++) {
        let query_start = readied_start(token) + key_head * params.key_size + first;
        let key = readied_part(query_start + key_width(), count);
        let query = readied_part(query_start, count);
        let decay = readied[decay_index(token, head)];
        let strength = readied[decay_index(token, head) + 1u];
        let value = input[token * params.input_width + 2u * key_width() + column];

        recalled_parts[part][own] = part_sum(entries, key);
        workgroupBarrier();
        var recalled = 0.0;
        for (var index = 0u; index < PARTS; index++) { // unrolled
            recalled = add(recalled, recalled_parts[index][own]);
        }
        let correction = settle(mul(sub(value, flush(mul(settle(recalled), decay))), strength));
        for (var at = 0u; at < MAX_PART; at++) { // unrolled
            entries[at] = flush(add(mul(entries[at], decay), mul(key[at], correction)));
        }

        output_parts[part][own] = part_sum(entries, query);
        workgroupBarrier();
        if part == 0u {
            var total = 0.0;
            for (var index = 0u; index < PARTS; index++) { // unrolled
                total = add(total, output_parts[index][own]);
            }
            output[token * width + column] = settle(total);
        }
    }
    for (var at = 0u; at < MAX_PART; at++) { // unrolled
        if at < count {
            state[(segment.after * params.key_size + first + at) * width + column] = entries[at];
        }
    }
}
