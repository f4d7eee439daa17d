//! Tells whether a server still has the same file.

use super::Response;
use serde::{Deserialize, Serialize};

/// What a server shows of which version of a file it has.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Identity {
    etag: Option<String>,
    modified: Option<String>,
    pub size: Option<u64>,
}

impl Identity {
    pub fn of(response: &Response) -> Self {
        let header = &response.header;
        // A compressed body's length is not the file's.
        let is_plain = !response.hides_headers && header("content-encoding").is_none_or(|name| name == "identity");
        let size = match response.status {
            206 => header("content-range").and_then(|range| range.rsplit_once('/')?.1.parse().ok()),
            _ => header("content-length").and_then(|length| length.parse().ok()).filter(|_| is_plain),
        };
        let etag = header("etag").map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
        Self { etag, modified: header("last-modified"), size }
    }

    pub fn contradicts(&self, other: &Self) -> bool {
        // Servers add the encoding to the tag of a compressed reply.
        fn bare(tag: &str) -> &str {
            ["-gzip", "-br", "-zstd"].iter().find_map(|suffix| tag.strip_suffix(suffix)).unwrap_or(tag)
        }
        let tags_differ = match (&self.etag, &other.etag) {
            (Some(one), Some(other)) => bare(one) != bare(other),
            _ => self.modified.as_ref().zip(other.modified.as_ref()).is_some_and(|(one, other)| one != other),
        };
        tags_differ || self.size.zip(other.size).is_some_and(|(one, other)| one != other)
    }

    /// Whether this shows the file to be `earlier` still.
    pub fn vouches_for(&self, earlier: &Self) -> bool {
        let shares_tag =
            self.etag.is_some() && earlier.etag.is_some() || self.modified.is_some() && earlier.modified.is_some();
        shares_tag && !self.contradicts(earlier)
    }
}
