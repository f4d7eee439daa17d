// A step's rows, and then each segment's page table. src/backend/gpu/table.rs writes them.

var<storage, read> table: array<u32>;

struct Row {
    token: u32,
    position: u32,
    // The last position that the row's query sees.
    viewpoint: u32,
    // Where its sequence's page table starts.
    pages: u32,
    // The row after its segment's last.
    segment_end: u32,
}

fn table_row(index: u32) -> Row {
    let start = index * ROW_WORDS;
    return Row(table[start], table[start + 1u], table[start + 2u], table[start + 3u], table[start + 4u]);
}
