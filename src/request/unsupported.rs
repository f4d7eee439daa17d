//! The fields of OpenAI, llama-server and vLLM that would change a reply, and that are not honoured here.

use super::fields::Field;
use crate::error::Result;
use serde_json::Value;

/// A field's name, a JSON list of the values that ask for nothing, and what to do instead.
type Refusal = (&'static str, &'static str, &'static str);

pub const OLD_TOOLS: &str = "function calls in the old form are not supported; use tools, tool_choice and tool_calls";
const NO_SAMPLER: &str = "this sampler is not supported; use top_k, top_p, min_p or the penalties";
const TEXT_ONLY: &str = "only text is supported";
const NO_INFILL: &str = "filling in the middle is not supported";
const NO_TRIGGERS: &str = "a grammar holds from the answer's start; use tools for calls";
const USE_LOGPROBS: &str = "use logprobs, whose entries have the ids";
const RAW_SCORES: &str = "a score is the model's logit; take its sigmoid for a number from 0 to 1";
const ALWAYS_PARSED: &str = "reasoning and calls are always parted from the content";

pub const OF_COMPLETIONS: &[Refusal] = &[
    // OpenAI's.
    ("audio", "[]", TEXT_ONLY),
    ("function_call", r#"["none", "auto"]"#, OLD_TOOLS),
    ("functions", "[[]]", OLD_TOOLS),
    ("modalities", r#"[["text"]]"#, TEXT_ONLY),
    ("suffix", r#"[""]"#, NO_INFILL),
    ("web_search_options", "[]", "the model cannot search; give it a tool that does"),
    // llama-server's.
    ("adaptive_target", "[-1]", NO_SAMPLER),
    ("dry_multiplier", "[0]", NO_SAMPLER),
    ("dynatemp_range", "[0]", NO_SAMPLER),
    ("grammar_lazy", "[false]", NO_TRIGGERS),
    ("lora", "[[]]", "give an adapter's name as the model"),
    ("min_keep", "[0, 1]", NO_SAMPLER),
    ("mirostat", "[0]", NO_SAMPLER),
    ("n_indent", "[0]", NO_INFILL),
    ("n_probs", "[0]", USE_LOGPROBS),
    ("parse_tool_calls", "[true]", ALWAYS_PARSED),
    ("post_sampling_probs", "[false]", "logprobs are always those before sampling"),
    ("preserved_tokens", "[[]]", "set skip_special_tokens to false"),
    ("reasoning_budget_message", r#"[""]"#, "reasoning is closed by its tag alone"),
    ("reasoning_format", r#"["auto", "deepseek"]"#, ALWAYS_PARSED),
    ("samplers", "[]", "the samplers' order is fixed"),
    ("t_max_predict_ms", "[0, -1]", "an answer never depends on time; use max_tokens, or abort the request"),
    ("tfs_z", "[1]", NO_SAMPLER),
    ("top_n_sigma", "[0, -1]", NO_SAMPLER),
    ("typical_p", "[1]", NO_SAMPLER),
    ("xtc_probability", "[0]", NO_SAMPLER),
    // vLLM's.
    ("bad_words", "[[]]", "use logit_bias, or a regex"),
    ("chat_template", "[]", "give it when the model is loaded, as chatTemplate or --chat-template-file"),
    ("guided_whitespace_pattern", "[]", "the white space in JSON is fixed"),
    ("include_reasoning", "[true]", "reasoning is always returned; set reasoning_effort to none"),
    ("logits_processors", "[[]]", NO_SAMPLER),
    ("logprob_token_ids", "[[]]", "use top_logprobs"),
    ("prompt_embeds", "[]", TEXT_ONLY),
    ("prompt_logprobs", "[]", "use echo with logprobs, on raw completions"),
    ("repetition_detection", "[]", NO_SAMPLER),
    ("return_token_ids", "[false]", USE_LOGPROBS),
    ("return_tokens_as_token_ids", "[false]", USE_LOGPROBS),
    ("structural_tag", "[]", NO_TRIGGERS),
    ("top_a", "[0]", NO_SAMPLER),
    ("truncate_prompt_tokens", "[]", "a chat can drop whole turns, with context_overflow"),
    ("use_beam_search", "[false]", "beam search is not supported; use n"),
];

pub const OF_CHAT: &[Refusal] = &[
    ("add_special_tokens", "[false]", "a chat has only the tokens that its template writes"),
    ("echo", "[false]", "only raw completions return their prompt"),
];

pub const OF_EMBEDDINGS: &[Refusal] = &[
    ("add_special_tokens", "[true]", "give the input as token ids, which are used as they are"),
    ("embd_normalize", "[2]", "the model's files decide whether vectors are normalised"),
    ("normalize", "[true]", "the model's files decide whether vectors are normalised"),
    ("truncate_prompt_tokens", "[]", "set truncate to true"),
];

pub const OF_RERANKING: &[Refusal] = &[
    ("instruction", r#"[""]"#, "put it in the query"),
    ("max_chunks_per_doc", "[1]", "a long document is cut; split it into several"),
    ("max_tokens_per_query", "[0]", "only documents are cut"),
    ("rank_fields", r#"[["text"]]"#, "only a document's text is read"),
    ("raw_scores", "[true]", RAW_SCORES),
    ("truncate_prompt_tokens", "[-1]", "use max_tokens_per_doc"),
    ("truncation_direction", r#"["right", "Right"]"#, "a document loses its end"),
    ("truncation_side", r#"["right"]"#, "a document loses its end"),
    ("use_activation", "[false]", RAW_SCORES),
];

pub fn refuse(body: &Field<'_>, refusals: &[Refusal]) -> Result<()> {
    for (name, harmless, advice) in refusals {
        let field = body.get(name);
        if field.is_absent() {
            continue;
        }
        let harmless: Vec<Value> = serde_json::from_str(harmless).expect("the table holds JSON lists");
        let is_same =
            |other: &Value| other == field.value || other.is_number() && other.as_f64() == field.value.as_f64();
        if !harmless.iter().any(is_same) {
            return Err(field.unsupported(advice));
        }
    }
    Ok(())
}
