//! A piece of an answer.

/// Text that has become certain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub reasoning: String,
    pub content: String,
    pub calls: Vec<CallDelta>,
}

/// More of a call. Its first delta has its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallDelta {
    pub index: usize,
    pub name: Option<String>,
    /// A piece of a JSON object.
    pub arguments: String,
}

impl Delta {
    /// Joins the pieces of a call too.
    pub fn append(&mut self, more: &Self) {
        self.reasoning += &more.reasoning;
        self.content += &more.content;
        for call in &more.calls {
            match self.calls.last_mut().filter(|last| last.index == call.index) {
                Some(last) => last.arguments += &call.arguments,
                None => self.calls.push(call.clone()),
            }
        }
    }
}
