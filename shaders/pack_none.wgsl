// Takes the place of pack_blocks.wgsl in a kernel whose output no matmul reads.

fn pack_blocks(lane: u32, value: f32, column: u32, at: u32, live: bool) {}
