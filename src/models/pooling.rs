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
}

impl Embedding {
    pub fn new(pooling: Pooling, normalizes: bool) -> Self {
        Self { pooling, normalizes, max_tokens: None, is_bidirectional: false }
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
pub struct Modules {
    /// The folder of the pooling's config.json.
    pub pooling_folder: String,
    normalizes: bool,
}

impl Modules {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let modules: Vec<Value> = parse_json(bytes).map_err(|cause| error!(InvalidModel, "modules.json: {cause}"))?;
        let kinds: Vec<_> = modules.iter().map(|module| module["type"].as_str()?.rsplit('.').next()).collect();
        let ([Some("Transformer"), Some("Pooling")] | [Some("Transformer"), Some("Pooling"), Some("Normalize")]) =
            kinds[..]
        else {
            let kinds: Vec<_> = kinds.into_iter().flatten().collect();
            bail!(
                UnsupportedArchitecture,
                "modules.json lists {kinds:?}; only Transformer, Pooling and Normalize are supported"
            );
        };
        let folder = modules[1]["path"].as_str().unwrap_or_default();
        if folder.is_empty() || !folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            bail!(InvalidModel, "modules.json names {folder:?}, which is not the plain name of a folder beside it");
        }
        Ok(Self { pooling_folder: folder.to_owned(), normalizes: kinds.len() == 3 })
    }

    /// `limits` is sentence_bert_config.json. Newer models leave the limit to tokenizer_config.json.
    pub fn embedding(&self, pooling: &[u8], limits: Option<&[u8]>, tokenizer: Option<&[u8]>) -> Result<Embedding> {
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
        let max_tokens =
            Config::parse("sentence_bert_config.json", limits.unwrap_or(b"{}"))?.count("max_seq_length")?;
        let tokenizer = Config::parse("tokenizer_config.json", tokenizer.unwrap_or(b"{}"))?;
        // 10^30 stands for no limit there.
        let max_tokens = max_tokens.or(tokenizer.count("model_max_length").ok().flatten()).filter(|&most| most >= 2);
        Ok(Embedding { max_tokens, ..Embedding::new(pooling, self.normalizes) })
    }
}
