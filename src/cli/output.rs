//! Standard output.

use crate::error::error;

/// Writes to standard output at once. Unlike `print!`, it does not panic when the reader of a pipe has gone.
pub fn show(text: impl std::fmt::Display) -> crate::Result<()> {
    use std::io::Write;
    let mut out = std::io::stdout();
    write!(out, "{text}")
        .and_then(|()| out.flush())
        .map_err(|cause| error!(Aborted, "cannot write the output: {cause}"))
}
