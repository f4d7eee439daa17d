//! What the loader, the scheduler and the checks ask of a back end.

use super::cpu::Pool;
use super::gpu::Device;
use super::{Capacity, Outputs, Step, StoredRows};
use crate::error::{Result, error};
use crate::plan::{ByKind, PageId, PageKind, Pick, Plan, ValueId, WeightId};
use futures_util::future::{Either, LocalBoxFuture};
use std::any::Any;
use std::future::Ready;
use std::rc::Rc;

/// A future that needs no allocation when its result is there at once, as a CPU's is.
pub type Pending<'a, T> = Either<Ready<Result<T>>, LocalBoxFuture<'a, Result<T>>>;

pub fn ready<'a, T>(result: Result<T>) -> Pending<'a, T> {
    Either::Left(std::future::ready(result))
}

pub(super) fn later<'a, T>(work: impl Future<Output = Result<T>> + 'a) -> Pending<'a, T> {
    Either::Right(Box::pin(work))
}

/// A step that has been submitted. Dropping it gives up the step's outputs; the step still runs.
pub struct Ticket(pub Box<dyn Any>);

/// Holds weights and pages, and knows nothing of sequences: each step says which pages it uses. Calls take effect in
/// their order.
pub trait Backend {
    fn plan(&self) -> &Rc<Plan>;

    fn capacity(&self) -> Capacity;

    fn gpu(&self) -> Option<&Rc<Device>> {
        None
    }

    /// A CPU's threads, for a second back end to share.
    fn pool(&self) -> Option<Pool> {
        None
    }

    /// Whether the device is gone, and all that it held.
    fn is_lost(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.has_failed())
    }

    /// Takes padded rows of a weight: whole tiles of 32, or a vector's one row.
    fn upload<'a>(&'a mut self, weight: WeightId, first_row: usize, rows: &'a [u8]) -> Pending<'a, ()>;

    /// Waits until a GPU has taken the weights, and fails if it could not.
    fn confirm_uploads(&mut self) -> Pending<'_, ()> {
        ready(Ok(()))
    }

    /// Waits until a GPU has done all that it was given, and reads nothing back.
    fn wait(&mut self) -> Pending<'_, ()> {
        ready(Ok(()))
    }

    /// Stands in for uploading the plan's stored table.
    fn attach(&mut self, rows: Box<dyn StoredRows>);

    /// Until this succeeds, a GPU can pick only a plain argmax.
    fn compile_sampler(&mut self) -> Pending<'_, ()> {
        ready(Ok(()))
    }

    fn can_pick(&self, _pick: &Pick) -> bool {
        true
    }

    /// How many pages there are now. Their ids count from 0.
    fn pages(&self) -> ByKind<usize>;

    /// Makes sure that there are `count` pages, within the capacity. New ones hold zeros.
    fn grow(&mut self, kind: PageKind, count: usize) -> Pending<'_, ()>;

    fn copy(&mut self, kind: PageKind, from: PageId, to: PageId);

    /// How many steps may have been submitted and not collected. Only one of them may want logits or rows.
    fn max_in_flight(&self) -> usize {
        1
    }

    fn submit<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Ticket>;

    /// A step has one fault flag, so a numerical error does not say which segment caused it. It may come
    /// with any piece of the step.
    fn collect(&mut self, ticket: Ticket) -> Pending<'_, &Outputs>;

    /// Sets a value's first floats.
    fn write(&mut self, value: ValueId, floats: &[f32]);

    /// The first `counts[value]` floats of every value, as they are now. More steps may be sent before they arrive.
    fn read(&mut self, counts: Vec<usize>) -> Pending<'static, Vec<Vec<f32>>>;

    /// Runs a step, and returns the name and the milliseconds of each dispatch.
    fn profile<'a>(&'a mut self, _step: Step<'a>) -> Pending<'a, Vec<(String, f64)>> {
        ready(Err(error!(InvalidOption, "only a GPU's ops are timed")))
    }
}
