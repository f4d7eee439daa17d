//! An image on its way from a request to the rows that the text model reads.

use crate::error::{Result, error};
use crate::format::parse_json;
use crate::models::tower::{Grid, Levels};
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// What the image's header decides.
#[derive(Clone)]
pub struct Layout {
    /// Stands for the image in a prompt. It has the `placeholder` once for each of so many `rows`.
    pub text: String,
    pub placeholder: String,
    pub rows: usize,
    pub tiles: Vec<Grid>,
    pub levels: Levels,
}

impl Layout {
    /// From the JSON that images/src/lib.rs describes. `patch` is a patch's side, in pixels.
    pub fn parse(json: &[u8], patch: usize) -> Result<Self> {
        let json: Value =
            parse_json(json).map_err(|cause| error!(Internal, "the image's layout is malformed: {cause}"))?;
        let [text, placeholder] = ["text", "token"].map(|key| json[key].as_str().unwrap_or_default().to_owned());
        let patches = |pixels: &Value| pixels.as_u64().unwrap_or(0) as usize / patch;
        let sizes = json["tiles"].as_array().into_iter().flatten();
        let channels =
            |key: &str| std::array::from_fn(|channel| json[key][channel].as_f64().unwrap_or(f64::NAN) as f32);
        Ok(Self {
            rows: text.matches(&placeholder).count(),
            text,
            placeholder,
            tiles: sizes.map(|size| Grid { columns: patches(&size[0]), rows: patches(&size[1]) }).collect(),
            levels: Levels { scale: channels("scale"), offset: channels("offset") },
        })
    }
}

pub struct Image {
    /// Stands for each of its rows among a prompt's tokens, and for no other image's. So the prompt cache tells them apart.
    pub token: u32,
    pub layout: Layout,
    /// The tiles' RGB bytes, until they have been encoded.
    pixels: Mutex<Vec<u8>>,
    rows: OnceLock<Vec<f32>>,
}

impl Image {
    pub fn new(token: u32, layout: Layout, pixels: Vec<u8>) -> Self {
        Self { token, layout, pixels: Mutex::new(pixels), rows: OnceLock::new() }
    }

    pub fn pixels(&self) -> MutexGuard<'_, Vec<u8>> {
        self.pixels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_encoded(&self) -> bool {
        self.rows.get().is_some()
    }

    pub fn set_rows(&self, rows: Vec<f32>) {
        self.rows.get_or_init(|| rows);
        *self.pixels() = Vec::new();
    }

    pub fn row(&self, index: usize) -> &[f32] {
        let rows = self.rows.get().expect("a request runs only once its images are encoded");
        let width = rows.len() / self.layout.rows;
        &rows[index * width..][..width]
    }
}
