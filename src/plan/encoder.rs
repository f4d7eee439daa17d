//! Keeps an encoder's memory small. It sees each text once, so no layer needs anything of the layers before the last.

use super::{Cache, CacheId, Op, Plan, Program};

impl Plan {
    /// Comes before [`Self::share_values`], while each value has one writer.
    pub fn arrange_encoder(mut self) -> Self {
        if let [program, ..] = &mut self.programs[..]
            && program.is_bidirectional
        {
            program.cuts = program.cuts_before(self.values.len(), &|_, op| matches!(op, Op::Attend(_)));
            self.caches = share_caches(program, &self.caches);
        }
        self
    }
}

/// Layers of one shape take turns at a cache. Neighbours do not, since a chunk fills one while it reads the other.
fn share_caches(program: &mut Program, shapes: &[Cache]) -> Vec<Cache> {
    let mut shared = Vec::new();
    let mut previous = None;
    for op in &mut program.ops {
        let Op::Attend(op) = op else { continue };
        let shape = shapes[op.cache.0];
        let free = CacheId::each(&shared).find(|&(id, other)| *other == shape && Some(id) != previous);
        op.cache = free.map(|(id, _)| id).unwrap_or_else(|| CacheId::push(&mut shared, shape));
        previous = Some(op.cache);
    }
    shared
}
