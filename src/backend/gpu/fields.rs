//! Reads a struct's layout out of WGSL, so that Rust fills it by field name and the two cannot drift apart.

/// Where each field of a struct lies, in 32-bit words.
pub struct Fields {
    fields: Vec<(String, std::ops::Range<usize>)>,
    words: usize,
}

impl Fields {
    /// Has no fields if the shader has no such struct.
    pub fn of(source: &str, name: &str) -> Self {
        let body = source.split_once(&format!("struct {name} {{")).map_or("", |(_, rest)| rest);
        let lines = body.lines().map(str::trim).take_while(|line| *line != "}");
        let (mut fields, mut end) = (Vec::new(), 0usize);
        for (field, kind) in lines.filter(|line| !line.starts_with("//")).filter_map(|line| line.split_once(": ")) {
            let (alignment, size) = shape(kind.trim_end_matches(','));
            let start = end.next_multiple_of(alignment);
            end = start + size;
            fields.push((field.to_owned(), start..end));
        }
        Self { fields, words: end.next_multiple_of(4) }
    }

    pub fn bytes(&self) -> u64 {
        4 * self.words as u64
    }

    /// `values` names every field once.
    pub fn encode(&self, values: &[(&str, &[u32])]) -> Vec<u8> {
        assert_eq!(values.len(), self.fields.len(), "every field of a uniform gets a value");
        let mut words = vec![0; self.words];
        values.iter().for_each(|(name, value)| words[self.range(name)].copy_from_slice(value));
        bytemuck::cast_slice(&words).to_vec()
    }

    pub fn range(&self, name: &str) -> std::ops::Range<usize> {
        let field = self.fields.iter().find(|(field, _)| field == name);
        field.unwrap_or_else(|| panic!("the shader's struct has no field {name}")).1.clone()
    }
}

/// A type's alignment and size.
fn shape(kind: &str) -> (usize, usize) {
    if let Some((item, count)) = kind.strip_prefix("array<").and_then(|rest| rest.strip_suffix('>')?.rsplit_once(", "))
    {
        let (alignment, size) = shape(item);
        return (alignment, size.next_multiple_of(alignment) * count.parse::<usize>().expect("a literal array length"));
    }
    match kind {
        "u32" | "f32" | "atomic<u32>" => (1, 1),
        "vec2<u32>" | "vec2<f32>" => (2, 2),
        "vec3<u32>" => (4, 3),
        "vec4<u32>" => (4, 4),
        _ => panic!("no layout is known for the WGSL type {kind}"),
    }
}
