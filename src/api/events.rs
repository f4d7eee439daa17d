//! What the engine tells the app of its own accord.

use super::Info;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// None of these needs an answer: the engine goes on by itself.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "events are rare, and programs match on `info` as it is")]
pub enum EngineEvent {
    /// A download failed, and is tried again after a wait.
    Retry {
        message: String,
        wait_ms: u64,
    },
    /// Another tab or process is downloading the model, and this load goes on after it.
    Waiting {
        message: String,
    },
    /// Storage is absent, full or failing.
    NotCached {
        message: String,
    },
    GpuLost {
        message: String,
    },
    /// The model runs again after a loss.
    Recovered {
        info: Info,
    },
}

impl EngineEvent {
    pub(crate) fn waiting() -> Self {
        Self::Waiting { message: "waiting for another tab or process that is downloading this model".to_owned() }
    }
}

impl fmt::Display for EngineEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { message, wait_ms } => write!(formatter, "{message} (retrying in {wait_ms} ms)"),
            Self::Waiting { message } | Self::NotCached { message } | Self::GpuLost { message } => {
                formatter.write_str(message)
            }
            Self::Recovered { info } => write!(formatter, "going on with {}: {}", info.device, info.reason),
        }
    }
}

/// Is called on the engine's thread.
#[derive(Clone)]
pub struct EventHandler(pub Arc<dyn Fn(EngineEvent) + Send + Sync>);

impl EventHandler {
    pub fn new(handle: impl Fn(EngineEvent) + Send + Sync + 'static) -> Self {
        Self(Arc::new(handle))
    }
}

impl fmt::Debug for EventHandler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("EventHandler")
    }
}
