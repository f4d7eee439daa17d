//! Guesses the next tokens from where the context's end has occurred before.

/// In wasm a drafted token costs over half a step, so a shorter match loses more on prose than it gains on copies.
const SHORTEST_MATCH: usize = 6;
/// A draft is half as long as its match. Batches of fewer tokens than this save nothing.
const SHORTEST_DRAFT: usize = 3;

/// What followed the longest, and then the latest, earlier occurrence of the end of `tokens`; at most `most` tokens.
pub fn from_context(tokens: &[u32], most: usize) -> &[u32] {
    if most < SHORTEST_DRAFT {
        return &[];
    }
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(2 * most).take_while(|(earlier, later)| earlier == later).count()
    };
    match (1..=tokens.len().saturating_sub(SHORTEST_DRAFT)).map(|end| (matched(end), end)).max() {
        Some((length @ SHORTEST_MATCH.., end)) => &tokens[end..tokens.len().min(end + length / 2)],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_match_drafts_more() {
        let repeated = |count: u32| (0..40).chain(0..count).collect::<Vec<_>>();
        assert_eq!(from_context(&repeated(5), 7), [0; 0]);
        assert_eq!(from_context(&repeated(6), 7), [6, 7, 8]);
        assert_eq!(from_context(&repeated(24), 7), [24, 25, 26, 27, 28, 29, 30]);
        assert_eq!(from_context(&repeated(24), 3), [24, 25, 26]);
        assert_eq!(from_context(&repeated(24), 2), [0; 0]);
        assert_eq!(from_context(&[7], 7), [0; 0]);
    }
}
