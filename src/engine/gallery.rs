//! Reads requests' images, on the callers' threads, and keeps the latest ones, so that a chat's are encoded once.

use super::image::{Image, Layout};
use crate::error::{Remedy, Result, error};
use crate::models::tower::TowerSettings;
use crate::plan::FIRST_IMAGE_TOKEN;
use crate::request::ImagePart;
use crate::store::ImageDecoder;
use serde_json::json;
use sha2::{Digest, Sha256};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// The SHA-256 of an image's URL, and whether its detail is low.
type Key = ([u8; 32], bool);

pub struct Gallery {
    decoder: Box<dyn ImageDecoder>,
    tiling: OnceLock<Tiling>,
    /// The one that was used longest ago is first.
    kept: Mutex<Vec<(Key, Arc<Image>)>>,
    /// For the rows of all that are kept.
    room: usize,
    images_made: AtomicU32,
}

struct Tiling {
    /// The decoder's settings, for the model's own detail and for low.
    settings: [String; 2],
    patch: usize,
}

/// An image whose header has been read.
pub struct Shown<'a> {
    pub part: &'a ImagePart,
    pub layout: Layout,
    key: Key,
    url: &'a str,
    settings: &'a str,
}

impl Gallery {
    pub fn new(decoder: Box<dyn ImageDecoder>, room: usize) -> Self {
        Self { decoder, tiling: OnceLock::new(), kept: Mutex::default(), room, images_made: AtomicU32::new(0) }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub fn knows_tower(&self) -> bool {
        self.tiling.get().is_some()
    }

    pub fn set_tower(&self, tower: &TowerSettings) {
        let TowerSettings { tower, patch, merge, processor, .. } = tower;
        let settings = [false, true].map(|is_low| {
            json!({ "kind": tower.name(), "patch": patch, "merge": merge, "is_low": is_low, "processor": processor.0 })
                .to_string()
        });
        self.tiling.get_or_init(|| Tiling { settings, patch: *patch });
    }

    pub fn lay_out<'a>(&'a self, part: &'a ImagePart) -> Result<Shown<'a>> {
        let url = part.url.as_ref().map_err(Clone::clone)?;
        let (true, Some(tiling)) = (self.decoder.is_ready(), self.tiling.get()) else {
            return Err(
                error!(Internal, "the vision tower's settings have yet to be read").with_remedy(Remedy::AwaitTower)
            );
        };
        let settings = &tiling.settings[usize::from(part.is_low)];
        let key = (Sha256::digest(url).into(), part.is_low);
        let layout = match self.find(key) {
            Some(image) => image.layout.clone(),
            None => {
                Layout::parse(&self.decoder.lay_out(settings, url).map_err(|error| part.blame(error))?, tiling.patch)?
            }
        };
        Ok(Shown { part, layout, key, url, settings })
    }

    /// Decodes the image, unless it `is_cached` and has been kept.
    pub fn image(&self, shown: &Shown<'_>, is_cached: bool) -> Result<Arc<Image>> {
        if is_cached && let Some(image) = self.find(shown.key) {
            return Ok(image);
        }
        let pixels = self.decoder.cut(shown.settings, shown.url).map_err(|error| shown.part.blame(error))?;
        let token = FIRST_IMAGE_TOKEN | self.images_made.fetch_add(1, SeqCst);
        let image = Arc::new(Image::new(token, shown.layout.clone(), pixels));
        if !is_cached {
            return Ok(image);
        }
        // Another thread may have decoded it meanwhile.
        Ok(self.find(shown.key).unwrap_or_else(|| {
            self.kept().push((shown.key, image.clone()));
            self.tidy();
            image
        }))
    }

    /// Drops the images that were given up before they were encoded, and the oldest that there is no room for.
    pub fn tidy(&self) {
        let mut kept = self.kept();
        kept.retain(|(_, image)| image.is_encoded() || Arc::strong_count(image) > 1);
        while kept.iter().map(|(_, image)| image.layout.rows).sum::<usize>() > self.room {
            kept.remove(0);
        }
    }

    /// Makes it the newest.
    fn find(&self, key: Key) -> Option<Arc<Image>> {
        let mut kept = self.kept();
        let index = kept.iter().position(|entry| entry.0 == key)?;
        let (_, image) = kept.remove(index);
        kept.push((key, image.clone()));
        Some(image)
    }

    fn kept(&self) -> MutexGuard<'_, Vec<(Key, Arc<Image>)>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
