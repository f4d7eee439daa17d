//! An answer goes on from any of its chunks, in another engine.

use crate::support::*;
use samebit::{Endpoint, Engine, ErrorCode, Route};
use serde_json::{Value, json};

const RESUME: &str = "samebit_resume";

async fn chunks(engine: &Engine, endpoint: Endpoint, body: Value) -> samebit::Result<Vec<Value>> {
    let mut completion = engine.create(endpoint, body)?;
    let mut all = Vec::new();
    while let more @ [_, ..] = &completion.next_chunks().await?[..] {
        all.extend(more.iter().map(|chunk| with(chunk.clone(), json!({ "timings": null }))));
    }
    Ok(all)
}

#[tokio::test]
async fn an_answer_goes_on_from_any_chunk_with_the_same_bits() {
    let template = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}<think>";
    for name in ["tiny", "gemma3"] {
        let options = options(Route::Cpu, |options| options.chat_template = Some(template.into()));
        let engine = samebit::load(&model(name), options, |_| {}).await.unwrap();
        for (endpoint, fields) in [
            (Endpoint::Chat, json!({ "logprobs": true, "top_logprobs": 2, "presence_penalty": 1 })),
            (Endpoint::Chat, json!({ "reasoning_budget_tokens": 5, "regex": "[a-zé]{3,12}" })),
            (Endpoint::Chat, json!({ "reasoning_budget_tokens": 9, "stop": ["e t", "a"], "min_tokens": 14 })),
            (Endpoint::Text, json!({ "echo": true })),
            (Endpoint::Text, json!({ "echo": true, "logprobs": 1 })),
        ] {
            let messages = json!([{ "role": "user", "content": "the cat" }]);
            let mut body = json!({ "messages": messages, "prompt": "the cat", "max_tokens": 24, "stream": true });
            body = with(body, with(fields, json!({ RESUME: { "entropy": 7, "time": 1 } })));
            let whole = chunks(&engine, endpoint, body.clone()).await.unwrap();
            let mut tokens = Vec::new();
            for (index, chunk) in whole.iter().enumerate() {
                tokens.extend(chunk[RESUME]["token_ids"].as_array().into_iter().flatten().cloned());
                body[RESUME]["token_ids"] = json!([tokens]);
                let resumed = chunks(&engine, endpoint, body.clone()).await.unwrap();
                assert_eq!(resumed[index + 1..], whole[index + 1..], "{body}");
            }
            assert!(tokens.len() > 2, "{body}");
        }
    }
}

#[tokio::test]
async fn known_tokens_are_computed_as_a_prompt_and_only_for_the_same_model() {
    let engine = samebit::load(&model("tiny"), options(Route::Cpu, |_| {}), |_| {}).await.unwrap();
    let resuming = |fields: Value| {
        let resume = with(json!({ "entropy": 7, "time": 1 }), fields);
        chunks(&engine, Endpoint::Text, json!({ "prompt": "a", "max_tokens": 201, "stream": true, RESUME: resume }))
    };
    resuming(json!({ "token_ids": [vec![100; 200]] })).await.unwrap();
    assert!((1..10).contains(&engine.stats().steps));
    assert_eq!(resuming(json!({ "identity": "another" })).await.unwrap_err().code, ErrorCode::ModelMismatch);
    for bad in [json!({ "token_ids": [[9999]] }), json!({ "token_ids": [1] }), json!({ "time": -1 })] {
        assert_eq!(resuming(bad).await.unwrap_err().code, ErrorCode::InvalidRequest);
    }
}

#[tokio::test]
async fn a_models_digest_is_the_same_wherever_its_table_is_kept() {
    let mut digests = Vec::new();
    for route in ROUTES {
        let engine = samebit::load(&model("gemma4"), options(route, |_| {}), |_| {}).await.unwrap();
        digests.push((engine.info().model_digest.clone(), engine.info().memory.weights));
    }
    assert!(digests[0].0 == digests[1].0 && digests[0].1 < digests[1].1, "{digests:?}");
}
