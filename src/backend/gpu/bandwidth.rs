//! How fast a GPU reads and writes its memory.

use super::Device;
use super::resources::READBACK;
use crate::error::Result;
use wgpu::BufferUsages;

impl Device {
    /// The bytes that a copy reads and writes in a second.
    pub async fn bandwidth(&self, clock: fn() -> f64) -> Result<f64> {
        let (bytes, copies) = (self.facts.binding_bytes.min(256 << 20), if self.facts.is_software { 2 } else { 64 });
        let [from, to] = [(); 2].map(|()| self.buffer(bytes, BufferUsages::COPY_SRC | BufferUsages::COPY_DST));
        let (readback, mut fastest) = (self.buffer(4, READBACK), f64::MAX);
        for _ in 0..3 {
            let start = clock();
            let flight = self.launch(&readback, 4, |encoder| {
                (0..copies).for_each(|_| encoder.copy_buffer_to_buffer(&from, 0, &to, 0, bytes));
                encoder.copy_buffer_to_buffer(&to, 0, &readback, 0, 4);
            });
            flight.words().await?;
            fastest = fastest.min(clock() - start);
        }
        Ok((2 * bytes * copies) as f64 / fastest * 1000.0)
    }
}
