//! What sentence-transformers' files say about making one vector of a text.

use crate::error::{Result, bail, error};
use crate::format::{Config, parse_json};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Embedding {
    pub pooling: Pooling,
    /// Scales the vector to length 1.
    pub normalizes: bool,
    /// What the model was tuned for, where that is less than it has positions.
    pub max_tokens: Option<usize>,
    /// The files ask for attention in both directions. An encoder has that without asking.
    pub is_bidirectional: bool,
    /// What follows the pooling. These run on each token's row instead, which comes to the same.
    pub dense: [Option<Dense>; 2],
    /// The text is a query and a document, and the vector's one number is their score.
    pub reranks: bool,
    /// How many rows of the table of token types are read.
    pub token_types: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Dense {
    pub rows: usize,
    pub has_tanh: bool,
}

/// GGUF numbers them as modules.json does.
pub const DENSE_TENSORS: [&str; 2] = ["dense_2", "dense_3"];

impl Embedding {
    pub fn new(pooling: Pooling, normalizes: bool) -> Self {
        Self {
            pooling,
            normalizes,
            max_tokens: None,
            is_bidirectional: false,
            dense: [None; 2],
            reranks: false,
            token_types: 1,
        }
    }

    /// Takes the config.json of the next Dense module.
    pub fn add_dense(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let file = Config::parse(name, bytes)?;
        let text = |key: &str| file.get(key).and_then(Value::as_str);
        let has_tanh = match text("activation_function").and_then(|class| class.rsplit('.').next()) {
            None | Some("Tanh") => true,
            Some("Identity") => false,
            Some(other) => {
                bail!(UnsupportedArchitecture, "{name} has the activation {other}; Tanh and Identity are supported")
            }
        };
        if has_tanh && self.pooling == Pooling::Mean {
            bail!(UnsupportedArchitecture, "{name} has Tanh after mean pooling, which is not supported");
        }
        let is_elsewhere = |key| text(key).is_some_and(|feature| feature != "sentence_embedding");
        if file.flag("use_residual") == Some(true)
            || is_elsewhere("module_input_name")
            || is_elsewhere("module_output_name")
        {
            bail!(UnsupportedArchitecture, "{name} has a residual, or is not for the sentence's embedding");
        }
        let rows = file.required("out_features").map_err(|error| error.about(name))?;
        self.dense[usize::from(self.dense[0].is_some())] = Some(Dense { rows, has_tanh });
        Ok(())
    }
}

/// Which tokens' rows make the vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Pooling {
    Mean,
    First,
    Last,
}

/// modules.json.
#[derive(Default)]
pub struct Modules {
    /// Where each has its files. A reranker has no pooling.
    pub pooling_folder: Option<String>,
    pub dense_folders: Vec<String>,
    normalizes: bool,
}

impl Modules {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let modules: Vec<Value> = parse_json(bytes).map_err(|cause| error!(InvalidModel, "modules.json: {cause}"))?;
        let kind = |index: usize| modules[index]["type"].as_str().and_then(|class| class.rsplit('.').next());
        let kinds: Vec<_> = (0..modules.len()).map(|index| kind(index).unwrap_or_default()).collect();
        let normalizes = kinds.last() == Some(&"Normalize");
        let dense_count = match &kinds[..kinds.len() - usize::from(normalizes)] {
            ["Transformer"] if !normalizes => return Ok(Self::default()),
            ["Transformer", "Pooling"] => 0,
            ["Transformer", "Pooling", "Dense"] => 1,
            ["Transformer", "Pooling", "Dense", "Dense"] => 2,
            _ => bail!(
                UnsupportedArchitecture,
                "modules.json lists {kinds:?}; only Transformer, Pooling, up to two Dense, and Normalize are supported"
            ),
        };
        let dense_folders = modules[2..][..dense_count].iter().map(folder_of).collect::<Result<_>>()?;
        Ok(Self { pooling_folder: Some(folder_of(&modules[1])?), dense_folders, normalizes })
    }

    /// `pooling` is the pooling's config.json.
    pub fn embedding(&self, pooling: &[u8]) -> Result<Embedding> {
        let pooling = Config::parse("the pooling's config.json", pooling)?;
        // Older files have a flag for each mode, and newer ones its name.
        let flagged = pooling.0.iter().filter_map(|(key, on)| key.strip_prefix("pooling_mode_").filter(|_| on == true));
        let modes: Vec<_> = pooling.get("pooling_mode").and_then(Value::as_str).into_iter().chain(flagged).collect();
        let pooling = match modes[..] {
            ["mean" | "mean_tokens"] => Pooling::Mean,
            ["cls" | "cls_token"] => Pooling::First,
            ["lasttoken"] => Pooling::Last,
            _ => bail!(UnsupportedArchitecture, "the pooling {modes:?} is not supported; mean, cls and lasttoken are"),
        };
        Ok(Embedding::new(pooling, self.normalizes))
    }
}

fn folder_of(module: &Value) -> Result<String> {
    let folder = module["path"].as_str().unwrap_or_default();
    if folder.is_empty() || !folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        bail!(InvalidModel, "modules.json names {folder:?}, which is not the plain name of a folder beside it");
    }
    Ok(folder.to_owned())
}

/// `limits` is sentence_bert_config.json. Newer models leave the limit to tokenizer_config.json.
pub fn max_tokens(limits: Option<&[u8]>, tokenizer: Option<&[u8]>) -> Result<Option<usize>> {
    let limit = Config::parse("sentence_bert_config.json", limits.unwrap_or(b"{}"))?.count("max_seq_length")?;
    let tokenizer = Config::parse("tokenizer_config.json", tokenizer.unwrap_or(b"{}"))?;
    // 10^30 stands for no limit there.
    Ok(limit.or(tokenizer.count("model_max_length").ok().flatten()).filter(|&most| most >= 2))
}
