//! The one error type. docs/errors.md lists the codes.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error_codes {
    ($($variant:ident = $name:literal, $status:literal;)*) => {
        /// What went wrong, in a spelling that programs can rely on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ErrorCode { $($variant),* }

        impl ErrorCode {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// OpenAI clients choose their exception class, and whether to retry, by this.
            pub fn http_status(self) -> u16 {
                match self { $(Self::$variant => $status),* }
            }
        }
    };
}

error_codes! {
    InvalidRequest = "invalid_request", 400;
    UnsupportedParameter = "unsupported_parameter", 400;
    ContextLengthExceeded = "context_length_exceeded", 400;
    NoChatTemplate = "no_chat_template", 400;
    TemplateFailed = "template_failed", 400;
    InvalidApiKey = "invalid_api_key", 401;
    OriginNotAllowed = "origin_not_allowed", 403;
    UnknownRoute = "unknown_route", 404;
    MethodNotAllowed = "method_not_allowed", 405;
    BodyTooLarge = "body_too_large", 413;
    QueueFull = "queue_full", 429;
    Aborted = "aborted", 499;
    Numerical = "numerical_error", 500;
    GpuFailed = "gpu_failed", 500;
    OutOfMemory = "out_of_memory", 500;
    Internal = "internal_error", 500;
    UpstreamFailed = "upstream_failed", 502;
    Disposed = "disposed", 503;
    InvalidOption = "invalid_option", 400;
    ModelNotFound = "model_not_found", 404;
    AccessDenied = "access_denied", 403;
    ReadFailed = "read_failed", 502;
    NotAModel = "not_a_model", 400;
    TruncatedFile = "truncated_file", 400;
    InvalidModel = "invalid_model", 400;
    UnsupportedArchitecture = "unsupported_architecture", 400;
    UnsupportedFormat = "unsupported_format", 400;
    UnsupportedTokenizer = "unsupported_tokenizer", 400;
    GpuUnavailable = "gpu_unavailable", 500;
    CacheBusy = "cache_busy", 409;
    ModelMismatch = "model_mismatch", 409;
    StorageFailed = "storage_failed", 507;
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    pub code: ErrorCode,
    /// The cause, and what to do about it.
    pub message: String,
    /// The request field or load option at fault.
    pub param: Option<String>,
    /// Set with [`ErrorCode::ContextLengthExceeded`].
    pub overflow: Option<Overflow>,
    pub(crate) remedy: Option<Remedy>,
}

/// A prompt that is too long, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overflow {
    /// A lower bound, for a prompt of over 1 MiB.
    pub prompt_tokens: usize,
    pub context_length: usize,
}

/// How the engine may get past an error by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Send the HTTP request again.
    Retry,
    /// Throw away the cached files, and begin the load again.
    Refetch,
    NewGpu,
    /// Wait for the vision tower's settings, and make the request again.
    AwaitTower,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), param: None, overflow: None, remedy: None }
    }

    pub(crate) fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub(crate) fn with_overflow(self, prompt_tokens: usize, context_length: usize) -> Self {
        Self { overflow: Some(Overflow { prompt_tokens, context_length }), ..self }
    }

    pub fn with_param(self, param: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..self }
    }

    /// Puts the name of the file or tensor at fault before the message.
    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} [{}]", self.message, self.code.name())
    }
}

impl std::error::Error for Error {}

/// `error!(Code, "format", args)` makes an [`Error`].
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorCode::$code, format!($($message)+))
    };
}

/// Returns `error!(..)` from the enclosing function.
macro_rules! bail {
    ($($arguments:tt)+) => { return Err($crate::error::error!($($arguments)+)) };
}

pub(crate) use {bail, error};
