//! The pages of convolutions and recurrent ops, for the back ends that compute on the host.

use super::Segment;
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::{PageId, State};
use crate::reserve::filled;

pub struct StatePages {
    pub shape: State,
    pages: Vec<Vec<f32>>,
}

impl StatePages {
    pub fn new(shape: State) -> Self {
        Self { shape, pages: Vec::new() }
    }

    pub fn grow(&mut self, count: usize) -> Result<()> {
        while self.pages.len() < count {
            self.pages.push(filled(0.0, self.shape.page_bytes() / 4, "the layers' states")?);
        }
        Ok(())
    }

    pub fn copy(&mut self, from: PageId, to: PageId) {
        let [from, to] = self.pages.get_disjoint_mut([from.0, to.0]).expect("a copy is between two pages");
        to.copy_from_slice(from);
    }

    /// A recurrent state as it is before the segment, unless that is the first; and the page for the state after it.
    pub fn before_and_after(&mut self, segment: &Segment<'_>) -> (Option<&[f32]>, &mut [f32]) {
        let pages = segment.recurrent;
        if segment.position == 0 {
            return (None, &mut self.pages[pages.after]);
        }
        let both = self.pages.get_disjoint_mut([pages.before.0, pages.after.0]);
        let [before, after] = both.expect("a segment writes another page than it reads");
        (Some(before), after)
    }

    /// A convolution's input at a position shortly before the segment.
    pub fn kept(&self, segment: &Segment<'_>, position: usize) -> &[f32] {
        let (page, start) = self.place(segment, position, segment.recurrent.before);
        &self.pages[page][start..][..self.shape.width]
    }

    /// Keeps what later steps need of a convolution's `inputs`, which are the segment's.
    pub fn keep(&mut self, segment: &Segment<'_>, inputs: &[f32]) {
        let mut unneeded = 0;
        if self.shape.window.is_none() {
            unneeded = segment.rows().saturating_sub(self.shape.slots);
            if let (Some(before), after) = self.before_and_after(segment) {
                after.copy_from_slice(before);
            }
        }
        for (position, input) in (segment.position..).zip(inputs.chunks_exact(self.shape.width)).skip(unneeded) {
            let (page, start) = self.place(segment, position, segment.recurrent.after);
            self.pages[page][start..][..input.len()].copy_from_slice(input);
        }
    }

    /// In a recurrent page, positions go round the slots.
    fn place(&self, segment: &Segment<'_>, position: usize, recurrent: PageId) -> (PageId, usize) {
        let State { slots, width, window } = self.shape;
        let page = if window.is_some() { segment.pages[position / ATTENTION_TILE].sliding } else { recurrent };
        (page, position % slots * width)
    }
}
