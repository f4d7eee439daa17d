//! Drops the lines of WGSL that are only comments, at compile time, so that no page downloads them.

pub const fn length_of_code(source: &str) -> usize {
    copy_code(source.as_bytes(), &mut [])
}

pub const fn code<const LENGTH: usize>(source: &str) -> [u8; LENGTH] {
    let mut code = [0; LENGTH];
    copy_code(source.as_bytes(), &mut code);
    code
}

/// Copies as much as `code` has room for, and returns the length of all.
const fn copy_code(mut source: &[u8], code: &mut [u8]) -> usize {
    let mut length = 0;
    let mut is_comment = starts_with_comment(source);
    while let [byte, rest @ ..] = source {
        if !is_comment {
            if length < code.len() {
                code[length] = *byte;
            }
            length += 1;
        }
        if *byte == b'\n' {
            is_comment = starts_with_comment(rest);
        }
        source = rest;
    }
    length
}

const fn starts_with_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'/', b'/', ..])
}
