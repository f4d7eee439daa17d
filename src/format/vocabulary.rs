//! What a model's files say about text: tokens, merges, special ids and the chat template.

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string.as_ref()));
        all
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// Reached by merging bytes.
    Normal,
    /// Matched whole in a prompt, and decoded to nothing.
    Control,
    /// Matched whole in a prompt, and decoded to its text.
    Added,
    /// Fills a hole in the ids.
    Unused,
}

/// How text is cut into words before merging.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitRule {
    Gpt2,
    /// Every digit alone, then as GPT-2.
    SmolLm,
}

pub struct Vocabulary {
    /// By id. Normal tokens are in byte-level BPE's printable alphabet.
    pub tokens: Strings,
    pub kinds: Vec<TokenKind>,
    /// The left and then the right side of each merge, by rank.
    pub merges: Strings,
    pub split: SplitRule,
    /// A word that is a token as it stands is not merged.
    pub ignore_merges: bool,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    /// Whether a raw prompt starts with `bos`.
    pub add_bos: bool,
    /// Further ids that the files name as ending an answer.
    pub stop_ids: Vec<u32>,
    pub chat_template: Option<String>,
}

/// Appends a merge spelt as one string, which splits at the first space after its first character.
pub(super) fn push_joined_merge(merges: &mut Strings, merge: &str) -> crate::Result<()> {
    let Some((space, _)) = merge.char_indices().skip(1).find(|&(_, character)| character == ' ') else {
        crate::error::bail!(InvalidModel, "the tokenizer's merge {merge:?} is not two tokens");
    };
    merges.push(&merge[..space]);
    merges.push(&merge[space + 1..]);
    Ok(())
}
