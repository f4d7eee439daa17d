//! How fast this machine reads its memory.

use std::time::Instant;

/// Far more than any cache holds.
const WORDS: usize = 64 << 20;

/// Bytes a second, for all the threads together.
pub fn of_memory(threads: usize) -> f64 {
    let words = vec![1u64; WORDS];
    let seconds = (0..3).map(|_| {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for share in std::hint::black_box(&words).chunks(WORDS.div_ceil(threads)) {
                scope.spawn(|| std::hint::black_box(read(share)));
            }
        });
        start.elapsed().as_secs_f64()
    });
    size_of_val(&words[..]) as f64 / seconds.fold(f64::MAX, f64::min)
}

/// Several streams at once keep more reads in flight than one does.
fn read(words: &[u64]) -> u64 {
    const STREAMS: usize = 4;
    let (lines, mut sum) = (words.as_chunks::<8>().0, 0);
    let length = lines.len() / STREAMS;
    for line in 0..length {
        sum = (0..STREAMS).fold(sum, |sum, stream| sum ^ lines[stream * length + line][0]);
    }
    sum
}
