//! The request fields of llama-server and vLLM, and bodies as clients really send them.

use crate::support::*;
use samebit::request::{Input, Request, parse_body};
use samebit::{Endpoint, ErrorCode, Route, normalize};
use serde_json::{Value, json};

fn content(reply: &Value) -> &str {
    reply["choices"][0]["message"]["content"].as_str().unwrap()
}

#[tokio::test]
async fn other_servers_names_mean_the_same() {
    let engine = tiny(Route::Cpu).await;
    let sampled = |more| with(ask("the cat the cat", json!({ "temperature": 1, "seed": 2 })), more);
    for (theirs, ours) in [
        (json!({ "top_k": -1, "store": true, "verbosity": "low" }), json!({})),
        (json!({ "max_tokens": null, "n_predict": 3 }), json!({ "max_tokens": 3 })),
        (json!({ "max_tokens": -1 }), json!({ "max_tokens": null })),
        (
            json!({ "repetition_penalty": 9, "max_tokens": 99 }),
            json!({ "repeat_penalty": 9, "repeat_last_n": -1, "max_tokens": 99 }),
        ),
        (json!({ "reasoning_effort": "medium" }), json!({ "chat_template_kwargs": { "enable_thinking": true } })),
        (json!({ "guided_choice": ["cat", "a\"b"] }), json!({ "regex": "cat|a\"b" })),
        (json!({ "structured_outputs": { "json": { "type": "null" } } }), json!({ "json_schema": { "type": "null" } })),
    ] {
        let (theirs, ours) = (chat(&engine, sampled(theirs)).await, chat(&engine, sampled(ours)).await);
        assert_eq!(theirs["choices"], ours["choices"]);
    }
}

#[tokio::test]
async fn tokens_can_stop_an_answer_be_spelt_and_be_held_back() {
    for route in ROUTES {
        let engine = tiny(route).await;
        let letter = engine.tokenize("d")[0];
        let run = async |token: u32, more: Value| {
            let favoured = json!({ "logit_bias": { token.to_string(): 100, letter.to_string(): 50 }, "max_tokens": 3 });
            let reply = chat(&engine, with(ask("hi", favoured), more)).await;
            json!([content(&reply), reply["choices"][0]["finish_reason"]])
        };
        assert_eq!(run(1, json!({})).await, json!(["", "length"]));
        assert_eq!(run(1, json!({ "skip_special_tokens": false })).await, json!(["<|im_start|>".repeat(3), "length"]));
        assert_eq!(run(1, json!({ "stop": "<|im_start|><|im_start|>" })).await, json!(["", "stop"]));
        assert_eq!(run(1, json!({ "stop": ["<|im_start|>x", "y"] })).await, json!(["", "length"]));
        assert_eq!(run(1, json!({ "stop_token_ids": [1], "min_tokens": 2 })).await, json!(["dd", "stop"]));
        assert_eq!(run(END_OF_TURN, json!({ "ignore_eos": false, "min_tokens": 1 })).await, json!(["d", "stop"]));
        assert_eq!(run(1, json!({ "allowed_token_ids": [letter, 9] })).await, json!(["ddd", "length"]));
        assert_eq!(run(letter, json!({ "stop": "d", "min_tokens": 2 })).await, json!(["dd", "stop"]));
        assert_eq!(
            run(letter, json!({ "stop": "dd", "include_stop_str_in_output": true })).await,
            json!(["dd", "stop"])
        );
    }
}

#[tokio::test]
async fn an_echoed_prompt_has_the_logprobs_that_its_tokens_had_as_an_answer() {
    for route in ROUTES {
        let engine = tiny(route).await;
        let raw = async |more: Value| {
            let body = ask("", json!({ "logprobs": 2, "temperature": 1, "seed": 5, "frequency_penalty": 1 }));
            complete(&engine, Endpoint::Text, with(body, more)).await.unwrap()
        };
        let start = engine.tokenize("the cat");
        let answer = raw(json!({ "prompt": start, "max_tokens": 70 })).await;
        let prompt = [start.clone(), ids(&answer)].concat();
        let scored = raw(json!({ "prompt": prompt, "echo": true, "max_tokens": 0 })).await;
        assert_eq!(entries(&scored)[start.len()..], *entries(&answer));
        assert_eq!(scored["choices"][0]["text"], engine.detokenize(&prompt).unwrap());
        assert!(
            scored["choices"][0]["logprobs"]["token_logprobs"][0].is_null()
                && scored["usage"]["completion_tokens"] == 0
        );

        let echoed = raw(json!({ "prompt": "the cat", "echo": true, "max_tokens": 70 })).await;
        assert_eq!(entries(&echoed), entries(&scored));
        assert_eq!(echoed["choices"][0]["logprobs"]["text_offset"][start.len()], "the cat".len());
    }
}

#[tokio::test]
async fn a_continued_message_goes_on_as_its_raw_prompt_does() {
    let engine = tiny(Route::Cpu).await;
    let raw = ask("<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\nthe cat", json!({}));
    let expected = complete(&engine, Endpoint::Text, raw).await.unwrap();
    for (fields, prefix) in [
        (json!({ "continue_final_message": true }), false),
        (json!({ "add_generation_prompt": false }), false),
        (json!({}), true),
    ] {
        let messages = json!([{ "role": "user", "content": "hi" }, { "role": "assistant", "content": "the cat", "prefix": prefix }]);
        let reply = chat(&engine, with(ask("", json!({ "messages": messages })), fields)).await;
        assert_eq!(
            (entries(&reply), content(&reply)),
            (entries(&expected), expected["choices"][0]["text"].as_str().unwrap())
        );
    }
}

#[test]
fn a_call_that_was_cut_anywhere_can_be_sent_back() {
    let arguments = |text: &str| -> samebit::Result<Value> {
        let call = json!({ "id": "a", "function": { "name": "f", "arguments": text } });
        let body = json!({ "messages": [{ "role": "assistant", "tool_calls": [call] }] });
        let Input::Chat(mut chat) = Request::parse(Endpoint::Chat, &normalize(body), 1)?.input else { unreachable!() };
        Ok(chat.messages[0]["tool_calls"][0]["function"]["arguments"].take())
    };
    let whole = r#"{"a": [1, {}, {"b": "x\"\ud83d\ude00\\", "c": []}, "y"], "d": {"e": true}, "f": -1.5}"#;
    for cut in 0..=whole.len() {
        assert!(arguments(&whole[..cut]).is_ok_and(|it| it.is_object()), "{}", &whole[..cut]);
    }
    assert_eq!(arguments(r#"{"a": 1, "b": ["Par"#).unwrap(), json!({ "a": 1, "b": ["Par"] }));
    assert!(arguments("[1").is_err() && arguments("{'a': 1}").is_err());
}

#[test]
fn half_a_surrogate_pair_is_replaced_and_values_are_counted() {
    let body = parse_body(br#"{"a": "\ud83d \ud83d\ude00 \ude00\ud83d\ud83d\ude00 \\ud83d"}"#).unwrap();
    assert_eq!(body["a"], "\u{fffd} 😀 \u{fffd}\u{fffd}😀 \\ud83d");
    let of = |item: &str, count: usize| parse_body(format!("{{\"a\": [{}]}}", vec![item; count].join(",")).as_bytes());
    for (item, most) in [("0", 1_249_998), ("[ ]", 249_998), ("\"[,\"", 249_998)] {
        assert!(of(item, most).is_ok() && of(item, most + 1).unwrap_err().code == ErrorCode::BodyTooLarge, "{item}");
    }
}

#[tokio::test]
async fn a_completion_can_be_started_again_after_a_full_queue_and_read_only_once() {
    let engine = load(&model("tiny"), Route::Cpu, |options| options.max_queue = Some(1)).await;
    let create = || engine.create(Endpoint::Chat, ask("hi", json!({}))).unwrap();
    let (mut first, mut second) = (engine.create(Endpoint::Chat, ask("hi", json!({ "n": 128 }))).unwrap(), create());
    first.start().unwrap();
    assert_eq!(second.start().unwrap_err().code, ErrorCode::QueueFull);
    let expected = first.whole().await.unwrap();
    assert_eq!(second.whole().await.unwrap()["choices"][0], expected["choices"][0]);
    assert_eq!(second.whole().await.unwrap_err().code, ErrorCode::InvalidRequest);
}
