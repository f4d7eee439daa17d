//! Places in a plan's lists, and in whatever a back end keeps beside them.

use std::ops::{Index, IndexMut};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub usize);

        impl $name {
            /// Each item of a list, with its id.
            pub fn each<T>(items: &[T]) -> impl Iterator<Item = (Self, &T)> {
                (0..).map(Self).zip(items)
            }

            pub fn push<T>(items: &mut Vec<T>, item: T) -> Self {
                items.push(item);
                Self(items.len() - 1)
            }
        }

        impl<T> Index<$name> for Vec<T> {
            type Output = T;

            #[inline(always)]
            fn index(&self, id: $name) -> &T {
                &self[id.0]
            }
        }

        impl<T> IndexMut<$name> for Vec<T> {
            #[inline(always)]
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0]
            }
        }
    )*};
}

ids! {
    AdapterId,
    CacheId,
    /// Room in every KV cache and every state of one [`PageKind`](super::PageKind).
    PageId,
    ProgramId,
    RopeId,
    StateId,
    ValueId,
    WeightId,
}

impl ProgramId {
    /// The program that answers requests; in a vision tower, the one that encodes patches.
    pub const MAIN: Self = Self(0);
    /// A tower's second program, which makes a text model's rows of merged patches.
    pub const PROJECTOR: Self = Self(1);
}
