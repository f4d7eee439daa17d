//! What the engine says about a model's tower.

use crate::failure::{Failure, Result};
use crate::picture::Size;
use crate::resize::Filter;
use serde::Deserialize;
use serde_json::Value;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    SmolVlm,
    Gemma4,
    Lfm2,
}

#[derive(Deserialize)]
pub struct Settings {
    pub kind: Kind,
    /// A patch's side, in pixels.
    pub patch: usize,
    /// A square with so many patches on a side becomes one token.
    pub merge: usize,
    /// Asks for one tile.
    pub is_low: bool,
    /// The image processor's settings, as preprocessor_config.json has them. What is absent has its class's default.
    processor: Value,
}

impl Settings {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let settings: Self = serde_json::from_slice(json).map_err(Failure::invalid)?;
        if settings.kind != Kind::Lfm2 && !settings.flag("do_resize") {
            return Err(settings.refusal("do_resize"));
        }
        let is_numeric = |value: &Value| match value {
            Value::Array(channels) => channels.len() == 3 && channels.iter().all(Value::is_number),
            _ => value.is_number(),
        };
        let numbers = ["image_mean", "image_std", "rescale_factor", "max_pixels_tolerance"];
        if let Some(key) = numbers.into_iter().find(|key| settings.get(key).is_some_and(|value| !is_numeric(value))) {
            return Err(settings.refusal(key));
        }
        Ok(settings)
    }

    /// The side of one token's square, in pixels.
    pub fn unit(&self) -> usize {
        self.patch * self.merge
    }

    pub fn tokens(&self, tile: Size) -> usize {
        (tile.width / self.unit()) * (tile.height / self.unit())
    }

    /// For a switch that is on by default.
    pub fn flag(&self, key: &str) -> bool {
        self.processor[key] != false
    }

    /// `path` has a slash between nested keys.
    pub fn number(&self, path: &str, default: usize, range: RangeInclusive<usize>) -> Result<usize> {
        let Some(given) = self.get(path) else { return Ok(default) };
        let number = given.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as usize);
        number.filter(|number| range.contains(number)).ok_or_else(|| self.refusal(path))
    }

    /// As [`Self::number`], for a tile's side.
    pub fn side(&self, path: &str, default: usize) -> Result<usize> {
        let side = self.number(path, default, self.unit()..=2048)?;
        if side.is_multiple_of(self.unit()) { Ok(side) } else { Err(self.refusal(path)) }
    }

    pub fn float(&self, key: &str, default: f64) -> f64 {
        self.processor[key].as_f64().unwrap_or(default)
    }

    /// `default` is one of Pillow's numbers for its filters.
    pub fn filter(&self, default: usize) -> Result<Filter> {
        let number = self.number("resample", default, 1..=3)?;
        Ok([Filter::Lanczos, Filter::Bilinear, Filter::Bicubic][number - 1])
    }

    /// Each channel's scale and offset.
    pub fn levels(&self) -> ([f64; 3], [f64; 3]) {
        let is_gemma = self.kind == Kind::Gemma4;
        let rescale = if self.flag("do_rescale") { self.float("rescale_factor", 1.0 / 255.0) } else { 1.0 };
        let normalizes = self.processor["do_normalize"].as_bool().unwrap_or(!is_gemma);
        let moment = |key: &str, channel: usize, neutral: f64| {
            let given = self.processor[key][channel].as_f64().or(self.processor[key].as_f64());
            // An mmproj file has them in binary32, and is to give its folder's bits.
            let given = given.map(|moment| f64::from(moment as f32));
            if normalizes { given.unwrap_or(if is_gemma { neutral } else { 0.5 }) } else { neutral }
        };
        // Gemma 4's tower takes 2x - 1 of what its processor gives.
        let (factor, shift) = if is_gemma { (2.0, -1.0) } else { (1.0, 0.0) };
        let gain = |channel| factor / moment("image_std", channel, 1.0);
        let offset = |channel| shift - moment("image_mean", channel, 0.0) * gain(channel);
        (std::array::from_fn(|channel| rescale * gain(channel)), std::array::from_fn(offset))
    }

    fn get(&self, path: &str) -> Option<&Value> {
        self.processor.pointer(&format!("/{path}")).filter(|value| !value.is_null())
    }

    fn refusal(&self, path: &str) -> Failure {
        let value = self.get(path).unwrap_or(&Value::Null);
        Failure::unsupported(format!("the model's image processor sets {path} to {value}, which is not supported"))
    }
}
