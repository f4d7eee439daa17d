//! Finds tokens that are matched whole in a text.

use rustc_hash::FxHashMap;

pub struct TokenSet {
    ids: FxHashMap<Box<[u8]>, u32>,
    /// The tokens' lengths, longest first, by their first byte.
    lengths: Vec<Vec<usize>>,
}

impl TokenSet {
    pub fn new<'a>(tokens: impl Iterator<Item = (&'a [u8], u32)>) -> Self {
        let mut set = Self { ids: FxHashMap::default(), lengths: vec![Vec::new(); 256] };
        for (text, id) in tokens.filter(|(text, _)| !text.is_empty()) {
            set.ids.entry(text.into()).or_insert(id);
            let lengths = &mut set.lengths[usize::from(text[0])];
            if let Err(place) = lengths.binary_search_by(|length| text.len().cmp(length)) {
                lengths.insert(place, text.len());
            }
        }
        set
    }

    pub fn id(&self, text: &str) -> Option<u32> {
        self.ids.get(text.as_bytes()).copied()
    }

    /// The id and length of the longest token that `text` starts with.
    pub fn at_start(&self, text: &[u8]) -> Option<(u32, usize)> {
        let lengths = &self.lengths[usize::from(*text.first()?)];
        lengths.iter().find_map(|&length| Some((*self.ids.get(text.get(..length)?)?, length)))
    }

    /// The text before the leftmost token, the token, and the text after it.
    pub fn split<'a>(&self, text: &'a str) -> Option<(&'a str, u32, &'a str)> {
        text.char_indices().find_map(|(start, _)| {
            let (id, length) = self.at_start(&text.as_bytes()[start..])?;
            Some((&text[..start], id, text.get(start + length..)?))
        })
    }
}
