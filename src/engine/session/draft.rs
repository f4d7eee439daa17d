//! Guesses the next tokens from where the context's end has occurred before.

/// A wrong draft costs about a step, so only a match this long is trusted; and one of [`LONG_MATCH`] with more.
const SHORT_MATCH: usize = 5;
const LONG_MATCH: usize = 24;
/// With the token that they follow, these fill one tile of the CPU's matmul, and two.
const SHORT_DRAFT: usize = 3;
const LONG_DRAFT: usize = 7;

/// What followed the longest, and then the latest, earlier occurrence of the end of `tokens`; at most `most` tokens.
pub fn from_context(tokens: &[u32], most: usize) -> &[u32] {
    if most < SHORT_DRAFT {
        return &[];
    }
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(LONG_MATCH).take_while(|(earlier, later)| earlier == later).count()
    };
    match (1..=tokens.len().saturating_sub(SHORT_DRAFT)).map(|end| (matched(end), end)).max() {
        Some((LONG_MATCH, end)) if most.min(tokens.len() - end) >= LONG_DRAFT => &tokens[end..end + LONG_DRAFT],
        Some((SHORT_MATCH.., end)) => &tokens[end..end + SHORT_DRAFT],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_match_drafts_more() {
        let repeated = |count: u32| (0..40).chain(0..count).collect::<Vec<_>>();
        assert_eq!(from_context(&repeated(4), 7), [0; 0]);
        assert_eq!(from_context(&repeated(5), 7), [5, 6, 7]);
        assert_eq!(from_context(&repeated(24), 7), [24, 25, 26, 27, 28, 29, 30]);
        assert_eq!(from_context(&repeated(24), 6), [24, 25, 26]);
        assert_eq!(from_context(&repeated(24), 2), [0; 0]);
        assert_eq!(from_context(&[7], 7), [0; 0]);
    }
}
