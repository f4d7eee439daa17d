//! The full comparison: every kernel in every format, over awkward shapes and values.

use super::digest::{digest_model, digest_picks};
use super::{
    Logits, PickCase, Script, Shape, Synthetic, Values, Verdict, compare_model, compare_picks, hybrids, invent,
    invent_tower, with_adapters,
};
use crate::backend::Target;
use crate::error::Result;
use crate::models::tower::TOWERS;
use crate::models::{Dense, Embedding, Pooling, Settings};
use crate::plan::Layer;
use crate::quant::Format;
use std::rc::Rc;
use xxhash_rust::xxh64::xxh64;

pub struct Case {
    pub name: String,
    kind: Kind,
}

enum Kind {
    Model { model: Synthetic, script: Script },
    Picks(PickCase),
}

impl Case {
    /// A hash of every result's bits on `target`, which tests hold to the stored one.
    pub async fn digest(&self, target: &Target) -> Result<u64> {
        match &self.kind {
            Kind::Model { model, script } => digest_model(model, script, target).await,
            Kind::Picks(case) => digest_picks(case, target).await,
        }
    }

    /// Compares `target` with the reference.
    pub async fn run(&self, target: &Target) -> Result<Verdict> {
        match &self.kind {
            Kind::Model { model, script } => compare_model(model, script, target).await,
            Kind::Picks(case) => compare_picks(case, target).await,
        }
    }
}

/// How many of the first formats the mixed case draws from. Its digest rests on this.
const MIXED_FORMATS: usize = 15;

/// Nothing fills a block or a tile.
const RAGGED: Shape = Shape { layers: 1, width: 45, feed_forward: 77, heads: [3, 1, 10], vocabulary: 67 };
/// Rows of 9 and 17 blocks leave the last parts short or empty.
const UNEVEN: Shape = Shape { layers: 1, width: 288, feed_forward: 544, heads: [6, 2, 48], vocabulary: 130 };

fn llama(shape: Shape) -> (Settings, usize) {
    (shape.settings("llama"), shape.vocabulary)
}

/// With all that the architecture can have. The layers slide, do not, and share the caches of those two.
fn with_every_feature(architecture: &'static str, shape: Shape, window: usize) -> (Settings, usize) {
    let mut settings = Shape { layers: 4, ..shape }.settings(architecture);
    for (index, layer) in settings.layers.iter_mut().enumerate() {
        let (window, head_size) =
            if index % 2 == 0 { (Some(window), layer.head_size) } else { (None, 2 * layer.head_size) };
        *layer = Layer { window, head_size, shares_cache: index >= 2, ..*layer };
    }
    (Settings { per_layer_width: 64, soft_cap: Some(3.0), ..settings }, shape.vocabulary)
}

/// Two layers, and a head of two dense ones. With a `reach`, the first layer slides.
fn encoder(architecture: &'static str, reach: Option<usize>) -> (Settings, usize) {
    let mut settings = Shape { layers: 2, ..RAGGED }.settings(architecture);
    settings.layers[0].reach = reach;
    let dense = [Some(Dense { rows: 70, has_tanh: true }), Some(Dense { rows: 1, has_tanh: false })];
    let embedding =
        Embedding { is_bidirectional: true, dense, token_types: 2, ..Embedding::new(Pooling::First, false) };
    (Settings { embedding: Some(embedding), ..settings }, RAGGED.vocabulary)
}

pub fn suite() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let mut add_model = |name: String, (settings, vocabulary), format: &dyn Fn(&str) -> Format, values, script| {
        // Biases would hide the smallest values, and make the extreme ones uneven.
        let has = |name: &str| values == Values::Ordinary || !name.ends_with(".bias");
        let plan = Rc::new(invent(&settings, vocabulary, &|name| has(name).then(|| format(name)))?);
        // By name, so that a new case leaves the others' digests alone.
        let model = Synthetic { plan, values, seed: xxh64(name.as_bytes(), 0) };
        cases.push(Case { name, kind: Kind::Model { model, script } });
        Ok::<_, crate::Error>(())
    };
    for format in Format::ALL {
        let name = format.row().name;
        add_model(
            format!("{name}, ragged shapes"),
            llama(RAGGED),
            &|_| format,
            Values::Ordinary,
            Script::solo(&[3, 1, 9, 1]),
        )?;
        for values in [Values::Ordinary, Values::Large, Values::Tiny, Values::Extreme, Values::Overflowing] {
            add_model(format!("{name}, {values:?} values"), llama(UNEVEN), &|_| format, values, Script::solo(&[5, 1]))?;
        }
    }
    let q8 = |_: &str| Format::Q8_0;
    let mixed = |name: &str| Format::ALL[name.bytes().map(usize::from).sum::<usize>() % MIXED_FORMATS];
    add_model(
        "mixed formats, three layers".into(),
        llama(Shape { layers: 3, ..RAGGED }),
        &mixed,
        Values::Ordinary,
        Script::solo(&[8, 1, 1]),
    )?;
    add_model(
        "very long rows".into(),
        llama(Shape { feed_forward: 14_336, ..RAGGED }),
        &q8,
        Values::Ordinary,
        Script::solo(&[2, 1]),
    )?;
    for heads in [[2, 2, 2], [4, 2, 64], [2, 1, 130], [1, 1, 512]] {
        for values in [Values::Ordinary, Values::Large] {
            let name = format!("attention over three tiles, heads {heads:?}, {values:?} values");
            add_model(
                name,
                llama(Shape { heads, ..Shape::SMALLEST }),
                &q8,
                values,
                Script::solo(&[63, 1, 1, 62, 1, 1, 3]),
            )?;
        }
    }
    for architecture in ["llama", "qwen3", "gemma3", "gemma4", "gpt2", "bert", "mpnet", "nomic-bert"] {
        for (shape, values) in [(RAGGED, Values::Ordinary), (UNEVEN, Values::Large), (RAGGED, Values::Tiny)] {
            let name = format!("{architecture} with every feature, {values:?} values");
            add_model(name, with_every_feature(architecture, shape, 5), &q8, values, Script::solo(&[7, 1, 2]))?;
        }
    }
    for window in [1, 64, 97] {
        let (name, model) =
            (format!("a window of {window} around its ring"), with_every_feature("gemma4", Shape::SMALLEST, window));
        add_model(name, model, &q8, Values::Ordinary, Script::solo(&[31, 31, 1, 1, 1, 30, 31, 1, 1, 1, 31, 1]))?;
    }
    let bert = (Shape { layers: 2, ..RAGGED }.settings("bert"), RAGGED.vocabulary);
    add_model("attention both ways over three tiles".into(), bert, &q8, Values::Ordinary, Script::solo(&[131]))?;
    for (name, model) in [
        ("two token types, and dense layers", encoder("bert", None)),
        ("a bias by distance over three tiles", encoder("mpnet", None)),
        ("a window that reaches 2 both ways", encoder("gemma3", Some(2))),
        ("a window that reaches 40 both ways", encoder("gemma3", Some(40))),
    ] {
        let script = Script { start: 0, steps: vec![vec![125, 9], vec![6, 3], vec![1]] };
        add_model(name.into(), model, &q8, Values::Ordinary, script)?;
    }
    add_model(
        "a KV cache that grows".into(),
        llama(Shape::SMALLEST),
        &q8,
        Values::Ordinary,
        Script::solo(&[511, 1, 1, 520, 1]),
    )?;
    let tall = Shape { vocabulary: 32 * 4097 - 5, ..Shape::SMALLEST };
    add_model("a head that folds its dispatch".into(), llama(tall), &q8, Values::Ordinary, Script::solo(&[2]))?;
    // Prefills beside decodes, sequences that sit a step out, and pages that are not in their sequence's order.
    let steps = [&[60, 3, 1][..], &[1, 1, 1, 7], &[9, 0, 66], &[0, 1], &[1; 11], &[1, 62, 1, 0, 2]];
    for architecture in ["llama", "gemma4", "gpt2", "bert"] {
        let name = format!("{architecture}, several sequences in a step");
        let script = Script { start: 0, steps: steps.map(<[usize]>::to_vec).into() };
        add_model(name, with_every_feature(architecture, RAGGED, 5), &q8, Values::Ordinary, script)?;
    }
    for (name, settings) in hybrids::models() {
        let model = (settings, hybrids::VOCABULARY);
        let script = Script { start: 0, steps: steps.map(<[usize]>::to_vec).into() };
        // Of these models' own kernels, only the experts' matmul depends on the format.
        let format: &dyn Fn(&str) -> Format = if name == "lfm2moe" { &mixed } else { &q8 };
        add_model(format!("{name}, several sequences in a step"), model.clone(), format, Values::Ordinary, script)?;
        // Tiny values flush a router's logits to zero, so that every expert ties.
        for values in [Values::Large, Values::Tiny] {
            add_model(format!("{name}, {values:?} values"), model.clone(), &q8, values, Script::solo(&[1, 2, 9, 1]))?;
        }
    }
    // Several workgroups of the staged matmul, the last of them partly filled.
    for (name, values) in [("ordinary", Values::Ordinary), ("subnormal", Values::Subnormal)] {
        let (name, model) =
            (format!("mixed formats in a long step, {name} values"), llama(Shape { layers: 3, ..UNEVEN }));
        add_model(name, model, &mixed, values, Script::solo(&[70, 1]))?;
    }
    let (name, model) = ("IQ4_XS, Subnormal values".into(), llama(UNEVEN));
    add_model(name, model, &|_| Format::IQ4_XS, Values::Subnormal, Script::solo(&[5, 1]))?;

    // Gemma 4's matmuls combine their products in every way.
    let (settings, vocabulary) = with_every_feature("gemma4", RAGGED, 5);
    let plan = with_adapters(invent(&settings, vocabulary, &|name| Some(mixed(name)))?, &[3, 33], &|_| true);
    let model = Synthetic { plan: Rc::new(plan), values: Values::Ordinary, seed: 1 };
    let script = Script { start: 0, steps: vec![vec![20, 3, 9], vec![1, 1, 1, 2], vec![1], vec![0, 1], vec![0, 0, 1]] };
    cases.push(Case { name: "two adapters and none in a step".into(), kind: Kind::Model { model, script } });

    for tower in TOWERS {
        let plans = invent_tower(tower, Shape { layers: 2, heads: [3, 1, 12], ..RAGGED }, &|name| Some(mixed(name)))?;
        for (plan, program) in plans.into_iter().zip(["encoder", "projector"]) {
            let model = Synthetic { plan: Rc::new(plan), values: Values::Ordinary, seed: 1 };
            let script = Script { start: 0, steps: vec![vec![66, 4], vec![6, 3], vec![1]] };
            cases.push(Case {
                name: format!("{}'s tower, {program}", tower.name()),
                kind: Kind::Model { model, script },
            });
        }
    }

    for vocabulary in [1, 255, 49_152, 151_936, 262_144, 262_147] {
        cases.push(Case { name: format!("argmax of {vocabulary}"), kind: Kind::Picks(PickCase::argmax(vocabulary)) });
    }
    let usual = [Logits::Random, Logits::Ties, Logits::Flat];
    for (vocabulary, logits, count) in
        [(1, &usual[..], 6), (19, &usual, 12), (2500, &Logits::ALL, 6), (2501, &usual, 30), (262_147, &usual, 3)]
    {
        let kind = Kind::Picks(PickCase::sampling(vocabulary, logits, count));
        cases.push(Case { name: format!("sampling from {vocabulary}"), kind });
    }
    Ok(cases)
}
