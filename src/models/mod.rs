//! One file per architecture. Each records a plan, once for all routes and weight formats.

mod llama;

use crate::error::{Result, error};
use crate::format::Settings;
use crate::plan::{Builder, Plan};

pub type Model = fn(Builder<'_>, &Settings) -> Result<Plan>;

const MODELS: [(&str, Model); 1] = [("llama", llama::record)];

pub fn find(architecture: &str) -> Result<Model> {
    MODELS.iter().find(|(name, _)| *name == architecture).map(|&(_, model)| model).ok_or_else(|| {
        let supported = MODELS.map(|(name, _)| name).join(", ");
        error!(UnsupportedArchitecture, "the architecture {architecture:?} is not supported; these are: {supported}")
    })
}
