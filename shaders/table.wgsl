// A step's rows, and then each segment's header and page table. src/backend/gpu/table.rs writes them.

var<storage, read> table: array<u32>;

struct Row {
    position: u32,
    // The last position that the row's query sees, unless its window ends sooner.
    viewpoint: u32,
    // Where its sequence's page table starts.
    pages: u32,
    // The row after its segment's last.
    segment_end: u32,
}

fn table_row(index: u32) -> Row {
    let start = index * ROW_WORDS;
    return Row(table[start + 1u], table[start + 3u], table[start + 4u], table[start + 5u]);
}

// A row's token, position or token type, by the number of Rust's `TableKey`.
fn row_key(index: u32, key: u32) -> u32 {
    return table[index * ROW_WORDS + key];
}

struct Segment {
    first_row: u32,
    adapter: u32,
    // The recurrent pages that it reads and writes.
    before: u32,
    after: u32,
}

fn segment_of(row: Row) -> Segment {
    return Segment(table[row.pages - 4u], table[row.pages - 3u], table[row.pages - 2u], table[row.pages - 1u]);
}
