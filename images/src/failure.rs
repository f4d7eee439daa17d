//! Why an image cannot be read.

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    /// The image is sound, but its format or its size is not supported.
    pub is_unsupported: bool,
    pub message: String,
}

impl Failure {
    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self { is_unsupported: false, message: message.to_string() }
    }

    pub(crate) fn unsupported(message: impl ToString) -> Self {
        Self { is_unsupported: true, message: message.to_string() }
    }
}
