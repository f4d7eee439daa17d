//! Many short strings in one allocation, for tokens and merges.

use crate::error::Result;

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Strings {
    text: String,
    /// No file of a model is as long as 4 GiB, but for its weights.
    ends: Vec<u32>,
}

impl Strings {
    #[inline(never)]
    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)? as usize;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    #[inline(always)]
    fn bounds_of_pair(&self, index: usize) -> [usize; 3] {
        let start = (2 * index).checked_sub(1).map_or(0, |before| self.ends[before]);
        [start as usize, self.ends[2 * index] as usize, self.ends[2 * index + 1] as usize]
    }

    /// Strings `2 * index` and the next.
    #[inline(always)]
    pub fn pair(&self, index: usize) -> [&[u8]; 2] {
        let ([start, middle, end], text) = (self.bounds_of_pair(index), self.text.as_bytes());
        [&text[start..middle], &text[middle..end]]
    }

    #[inline(always)]
    pub fn joined_pair(&self, index: usize) -> &str {
        let [start, _, end] = self.bounds_of_pair(index);
        &self.text[start..end]
    }

    /// Makes two strings of each.
    pub fn split_each(self, split: fn(&str) -> Result<[&str; 2]>) -> Result<Self> {
        let mut sides = Self { text: String::with_capacity(self.text.len()), ends: Vec::with_capacity(2 * self.len()) };
        for string in self.iter() {
            split(string)?.into_iter().for_each(|side| sides.push(side));
        }
        Ok(sides)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string.as_ref()));
        all
    }
}
