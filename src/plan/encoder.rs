//! Keeps an encoder's memory small. It sees each text once, so no layer needs anything of the layers before the last.

use super::{Cache, CacheId, Cut, Op, Plan, Program, ValueId};

impl Plan {
    /// Comes before [`Self::share_values`], while each value has one writer.
    pub fn arrange_encoder(mut self) -> Self {
        if let [program] = &mut self.programs[..]
            && program.is_bidirectional
        {
            program.cuts = cuts(program, self.values.len());
            self.caches = share_caches(program, &self.caches);
        }
        self
    }
}

fn cuts(program: &mut Program, value_count: usize) -> Vec<Cut> {
    let mut last_use = vec![0; value_count];
    for (index, op) in program.ops.iter_mut().enumerate() {
        op.values().into_iter().for_each(|value| last_use[*value] = index);
    }
    let mut cuts = Vec::new();
    let mut live: Vec<ValueId> = Vec::new();
    for (index, op) in program.ops.iter_mut().enumerate() {
        if matches!(op, Op::Attend(_)) {
            cuts.push(Cut { start: index, values: live.clone() });
        }
        for value in op.values() {
            if !live.contains(value) {
                live.push(*value);
            }
        }
        live.retain(|&value| last_use[value] > index);
    }
    cuts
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
