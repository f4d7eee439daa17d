//! Gives a chat's images their places in its prompt.

use super::gallery::Shown;
use super::image::{Image, Layout};
use super::model::Model;
use crate::error::{Result, bail, error};
use crate::load::no_tower;
use crate::request::ImagePart;
use crate::text::{Chat, ChatFormat, ChatPrompt};
use std::sync::Arc;

pub fn lay_out_images<'a>(model: &'a Model, parts: &'a [ImagePart]) -> Result<Vec<Shown<'a>>> {
    let lay_out = |part: &'a ImagePart| match &model.gallery {
        Some(gallery) => gallery.lay_out(part),
        None => {
            Err(part.blame(error!(UnsupportedParameter, "this is an image_url, and {}", no_tower(&model.info().model))))
        }
    };
    parts.iter().map(lay_out).collect()
}

/// A template writes one placeholder for an image, and the image's own text then takes its place.
pub fn with_images(format: &ChatFormat, chat: Chat<'_>, layouts: &[&Layout]) -> Result<ChatPrompt> {
    let Some(Layout { placeholder, .. }) = layouts.first() else { return format.prompt(chat) };
    let prompt = format.prompt_with_images(chat, Some(placeholder))?;
    let pieces: Vec<&str> = prompt.text.split(placeholder).collect();
    if pieces.len() != layouts.len() + 1 {
        bail!(TemplateFailed, "the prompt has {placeholder} {} times for {} images", pieces.len() - 1, layouts.len());
    }
    let mut text = pieces[0].to_owned();
    for (layout, after) in layouts.iter().zip(&pieces[1..]) {
        text.extend([&*layout.text, after]);
    }
    Ok(ChatPrompt { text, ..prompt })
}

/// Puts each image's own token in the place of its placeholders.
pub fn decode_images(
    model: &Model,
    shown: &[Shown<'_>],
    tokens: &mut [u32],
    is_cached: bool,
) -> Result<Vec<Arc<Image>>> {
    let (Some(first), Some(gallery)) = (shown.first(), &model.gallery) else { return Ok(Vec::new()) };
    let placeholder = model.tokenizer.encode(&first.layout.placeholder);
    let mut places: Vec<_> = tokens.iter_mut().filter(|token| placeholder == [**token]).collect();
    if places.len() != shown.iter().map(|image| image.layout.rows).sum::<usize>() {
        bail!(
            UnsupportedTokenizer,
            "the tokenizer has no token {}; is this the tower's model?",
            first.layout.placeholder
        );
    }
    let mut images = Vec::new();
    for shown in shown {
        let image = gallery.image(shown, is_cached)?;
        places.drain(..image.layout.rows).for_each(|place| *place = image.token);
        images.push(image);
    }
    Ok(images)
}
