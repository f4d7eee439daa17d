//! Guesses the next tokens from where the context's end has occurred before.

/// A wrong draft costs about as much as a step, so a shorter match is not trusted.
const SHORTEST_MATCH: usize = 4;
/// A match that has held for so many tokens tends to hold for as many more, so that is how long a draft is. Batches of
/// fewer tokens than this save nothing.
const SHORTEST_DRAFT: usize = 3;

/// What followed the longest, and then the latest, earlier occurrence of the end of `tokens`; at most `most` tokens.
pub fn from_context(tokens: &[u32], most: usize) -> &[u32] {
    if most < SHORTEST_DRAFT {
        return &[];
    }
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(most + 1).take_while(|(earlier, later)| earlier == later).count()
    };
    match (1..=tokens.len().saturating_sub(SHORTEST_DRAFT)).map(|end| (matched(end), end)).max() {
        Some((length @ SHORTEST_MATCH.., end)) => &tokens[end..tokens.len().min(end + length - 1)],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_match_drafts_more() {
        let repeated = |count: u32| (0..40).chain(0..count).collect::<Vec<_>>();
        assert_eq!(from_context(&repeated(3), 7), [0; 0]);
        assert_eq!(from_context(&repeated(4), 7), [4, 5, 6]);
        assert_eq!(from_context(&repeated(24), 7), [24, 25, 26, 27, 28, 29, 30]);
        assert_eq!(from_context(&repeated(24), 3), [24, 25, 26]);
        assert_eq!(from_context(&repeated(24), 2), [0; 0]);
        assert_eq!(from_context(&[7], 7), [0; 0]);
    }
}
