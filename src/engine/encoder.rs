//! The runner's side of images: it loads the tower when one is first wanted, and encodes between the scheduler's steps.

use super::encoding::{Encoding, Watch};
use super::gallery::Gallery;
use super::image::Image;
use crate::api::Progress;
use crate::backend::Backend;
use crate::backend::gpu::Device;
use crate::error::{Error, ErrorCode, Result};
use crate::load::{LoadedTower, TowerBlueprint, TowerLoader, TowerPlace};
use crate::request::TowerProgress;
use crate::schedule::{Pace, Scheduler};
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

pub struct Encoder {
    loader: Rc<TowerLoader>,
    gallery: Arc<Gallery>,
    /// Callers that wait for the tower's settings. Reading those ends if all have gone.
    askers: Vec<oneshot::Sender<Result<()>>>,
    describing: Option<LocalBoxFuture<'static, Result<TowerBlueprint>>>,
    blueprint: Option<Rc<TowerBlueprint>>,
    tower: TowerState,
    /// Only the first is in the middle of a tile.
    encodings: Vec<Encoding>,
    pace: Pace,
    pub encoded_images: u64,
}

enum TowerState {
    Absent,
    /// This too ends if no image waits for it. The cache keeps what it has downloaded.
    Loading {
        future: LocalBoxFuture<'static, Result<LoadedTower>>,
        progress: Rc<Cell<Option<TowerProgress>>>,
        gpu: Option<Rc<Device>>,
    },
    Loaded(LoadedTower),
}

impl Encoder {
    pub fn new(loader: TowerLoader, gallery: Arc<Gallery>) -> Self {
        Self {
            loader: Rc::new(loader),
            gallery,
            askers: Vec::new(),
            describing: None,
            blueprint: None,
            tower: TowerState::Absent,
            encodings: Vec::new(),
            pace: Pace::default(),
            encoded_images: 0,
        }
    }

    pub async fn load_now(&mut self, model: &dyn Backend, on_progress: &dyn Fn(Progress)) -> Result<()> {
        let blueprint = self.keep(self.loader.describe().await?);
        match self.loader.load(&blueprint, &TowerPlace::beside(model), on_progress).await {
            // The first request finds that the GPU is lost, and the first image then loads the tower again.
            Err(error) if error.code == ErrorCode::GpuFailed => {}
            tower => self.tower = TowerState::Loaded(tower?),
        }
        Ok(())
    }

    /// Answers once the gallery knows the tower.
    pub fn describe(&mut self, asker: oneshot::Sender<Result<()>>) {
        self.askers.push(asker);
    }

    /// The image is encoded for as long as somebody holds the watch.
    pub fn watch(&mut self, image: &Arc<Image>) -> Rc<Watch> {
        let begun = self
            .encodings
            .iter()
            .position(|encoding| encoding.watch.image.token == image.token && encoding.is_wanted());
        let index = begun.unwrap_or_else(|| {
            self.encodings.push(Encoding::new(image.clone()));
            self.encodings.len() - 1
        });
        self.encodings[index].watch.clone()
    }

    /// Gets on with any download. Returns whether [`Self::step`] has work.
    pub fn poll(&mut self, context: &mut Context<'_>, scheduler: &mut Scheduler) -> bool {
        self.poll_description(context);
        self.drop_unwanted();
        if let TowerState::Loading { future, progress, gpu } = &mut self.tower {
            let outcome = future.poll_unpin(context);
            let progress = progress.get().filter(|_| outcome.is_pending());
            self.encodings.iter().for_each(|encoding| encoding.watch.tower.set(progress));
            match outcome {
                Poll::Pending => return false,
                Poll::Ready(Ok(tower)) => self.tower = TowerState::Loaded(tower),
                Poll::Ready(Err(error)) => {
                    let gpu = gpu.take();
                    self.tower = TowerState::Absent;
                    if !self.survives(&error, gpu, scheduler) {
                        self.encodings.drain(..).for_each(|encoding| encoding.fail(error.clone()));
                    }
                }
            }
        }
        !self.encodings.is_empty()
    }

    /// Runs one chunk of the first image, or begins to load the tower.
    pub async fn step(&mut self, scheduler: &mut Scheduler) {
        self.drop_unwanted();
        let (Some(encoding), Some(blueprint)) = (self.encodings.first_mut(), self.blueprint.clone()) else { return };
        match &mut self.tower {
            TowerState::Absent => match scheduler.recovered_backend().await {
                Ok(model) => self.begin_load(blueprint, TowerPlace::beside(model)),
                Err(error) => encoding.fail(error),
            },
            TowerState::Loading { .. } => {}
            TowerState::Loaded(tower) => {
                let clock = self.loader.platform().milliseconds;
                match encoding.run_chunk(tower, &blueprint.settings, &mut self.pace, clock).await {
                    Ok(()) if encoding.run.is_some() => {}
                    // After each tile, the next image has its turn.
                    Ok(()) => {
                        self.encoded_images += u64::from(encoding.watch.image.is_encoded());
                        self.encodings.rotate_left(1);
                    }
                    Err(error) => {
                        encoding.run = None;
                        let gpu = tower.backend.gpu().cloned();
                        if !self.survives(&error, gpu, scheduler) {
                            self.encodings[0].fail(error);
                        }
                    }
                }
            }
        }
    }

    /// After a lost GPU, the model and then the tower are loaded again, and only the tile that was under way is repeated.
    fn survives(&mut self, error: &Error, gpu: Option<Rc<Device>>, scheduler: &mut Scheduler) -> bool {
        let Some(gpu) = gpu.filter(|gpu| error.code == ErrorCode::GpuFailed || gpu.has_failed()) else { return false };
        self.tower = TowerState::Absent;
        self.pace.note_loss();
        scheduler.give_up(&gpu, error);
        true
    }

    fn begin_load(&mut self, blueprint: Rc<TowerBlueprint>, place: TowerPlace) {
        let loader = self.loader.clone();
        let gpu = place.gpu.clone();
        let progress = Rc::new(Cell::new(None));
        let reported = progress.clone();
        let report = move |Progress { loaded, total, .. }| reported.set(Some(TowerProgress { loaded, total }));
        let future = async move { loader.load(&blueprint, &place, &report).await }.boxed_local();
        self.tower = TowerState::Loading { future, progress, gpu };
    }

    fn drop_unwanted(&mut self) {
        let count = self.encodings.len();
        self.encodings.retain(Encoding::is_wanted);
        if self.encodings.len() < count {
            self.gallery.tidy();
        }
        if self.encodings.is_empty() && matches!(self.tower, TowerState::Loading { .. }) {
            self.tower = TowerState::Absent;
        }
    }

    fn poll_description(&mut self, context: &mut Context<'_>) {
        self.askers.retain_mut(|asker| asker.poll_canceled(context).is_pending());
        let mut outcome = Ok(());
        if self.blueprint.is_none() && !self.askers.is_empty() {
            let loader = self.loader.clone();
            let future = self.describing.get_or_insert_with(|| async move { loader.describe().await }.boxed_local());
            let Poll::Ready(described) = future.poll_unpin(context) else { return };
            outcome = described.map(|blueprint| drop(self.keep(blueprint)));
        }
        self.describing = None;
        for asker in self.askers.drain(..) {
            // An asker that has just gone needs no answer.
            _ = asker.send(outcome.clone());
        }
    }

    fn keep(&mut self, blueprint: TowerBlueprint) -> Rc<TowerBlueprint> {
        self.gallery.set_tower(&blueprint.settings);
        self.blueprint.insert(Rc::new(blueprint)).clone()
    }
}
