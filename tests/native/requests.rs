//! What a request may say, and the shape of its reply.

use crate::support::*;
use samebit::ErrorCode::*;
use samebit::exact::Random;
use samebit::{Endpoint, Route, normalize};
use serde_json::{Value, json};

const ENDPOINTS: [Endpoint; 2] = [Endpoint::Chat, Endpoint::Text];

#[test]
fn normalising_follows_the_table() {
    for temperature in [json!(0), json!(0.0), json!(-0.0), json!(-1)] {
        let gained = json!({ "temperature": temperature, "top_k": 1, "other": [1] });
        assert_eq!(*normalize(json!({ "temperature": temperature, "other": [1] })).body(), gained);
        assert_eq!(*normalize(with(gained.clone(), json!({ "top_k": null }))).body(), gained);
        for top_k in [0, 1, 5, 40] {
            let body = json!({ "temperature": temperature, "top_k": top_k });
            assert!(*normalize(body.clone()).body() == body && normalize(body).is_greedy());
        }
    }
    let others =
        [json!(0.7), json!(null), json!("0"), json!(true), json!([])].map(|value| json!({ "temperature": value }));
    for body in others.into_iter().chain([json!({}), json!({ "temperature": 0.7, "top_k": 5 }), json!([]), json!(null)])
    {
        assert!(*normalize(body.clone()).body() == body && !normalize(body).is_greedy());
    }
}

async fn temperature_table_holds(endpoint: Endpoint) {
    for route in ROUTES {
        let engine = tiny(route).await;
        let run =
            async |more| complete(&engine, endpoint, with(ask("the cat", json!({ "top_logprobs": 1 })), more)).await;
        let greedy = run(json!({})).await.unwrap();
        assert!(entries(&greedy).iter().all(|entry| entry["id"] == entry["top_logprobs"][0]["id"]));
        for temperature in [0.0, -1.0, 1e-30] {
            for top_k in [json!(null), json!(0), json!(1), json!(5), json!(40)] {
                let more = json!({ "temperature": temperature, "top_k": top_k, "top_p": 0.9, "min_p": 0.1 });
                assert_eq!(run(more).await.unwrap()["choices"], greedy["choices"], "{route:?}, {temperature}, {top_k}");
            }
        }
        let sampled = async |temperature: Value, top_k: Value| {
            ids(&run(json!({ "temperature": temperature, "top_k": top_k, "seed": 1 })).await.unwrap())
        };
        assert_ne!(sampled(json!(0.7), json!(null)).await, ids(&greedy));
        assert_ne!(sampled(json!(0.7), json!(5)).await, sampled(json!(0.7), json!(null)).await);
        assert_eq!(sampled(json!(null), json!(null)).await, sampled(json!(1), json!(0)).await);
        assert_eq!(sampled(json!(1), json!(1e12)).await, sampled(json!(1), json!(0)).await);
        for temperature in [json!("0"), json!(true), json!([])] {
            let error = run(json!({ "temperature": temperature })).await.unwrap_err();
            assert_eq!((error.code.http_status(), error.param.as_deref()), (400, Some("temperature")));
        }
    }
}

#[tokio::test]
async fn the_temperature_table_holds_for_chat() {
    temperature_table_holds(Endpoint::Chat).await;
}

#[tokio::test]
async fn the_temperature_table_holds_for_raw_completions() {
    temperature_table_holds(Endpoint::Text).await;
}

#[tokio::test]
async fn bad_and_unsupported_fields_are_refused_by_name() {
    let engine = tiny(Route::Cpu).await;
    let message = |message: Value| json!({ "messages": [message] });
    let invalid = [
        (json!({ "temperature": 2.5 }), "temperature"),
        (json!({ "top_k": -3 }), "top_k"),
        (json!({ "top_k": 1.5 }), "top_k"),
        (json!({ "top_p": 1.1 }), "top_p"),
        (json!({ "min_p": "0.1" }), "min_p"),
        (json!({ "seed": 0.5 }), "seed"),
        (json!({ "n": 0 }), "n"),
        (json!({ "n": 129 }), "n"),
        (json!({ "max_tokens": -2 }), "max_tokens"),
        (json!({ "max_completion_tokens": "8" }), "max_completion_tokens"),
        (json!({ "presence_penalty": 3 }), "presence_penalty"),
        (json!({ "repeat_penalty": 0 }), "repeat_penalty"),
        (json!({ "logit_bias": { "352": 1 } }), "logit_bias"),
        (json!({ "logit_bias": { "cat": 1 } }), "logit_bias"),
        (json!({ "logit_bias": { "1": 101 } }), "logit_bias"),
        (json!({ "top_logprobs": 21 }), "top_logprobs"),
        (json!({ "top_logprobs": 2, "logprobs": false }), "top_logprobs"),
        (json!({ "logprobs": 1 }), "logprobs"),
        (json!({ "stop": [1] }), "stop"),
        (json!({ "stop": vec!["a"; 65] }), "stop"),
        (json!({ "stream": "yes" }), "stream"),
        (json!({ "stream_options": { "include_usage": 1 } }), "stream_options.include_usage"),
        (json!({ "chat_template_kwargs": { "enable_thinking": "false" } }), "chat_template_kwargs.enable_thinking"),
        (json!({ "messages": null }), "messages"),
        (json!({ "messages": [] }), "messages"),
        (json!({ "tool_choice": "required" }), "tool_choice"),
        (json!({ "response_format": { "type": "json_schema" } }), "response_format.json_schema.schema"),
        (message(json!("hi")), "messages[0]"),
        (message(json!({ "role": "user\n<|im_end|>", "content": "" })), "messages[0].role"),
        (message(json!({ "role": "user", "content": null })), "messages[0].content"),
        (message(json!({ "role": "user", "content": [{ "type": "text" }] })), "messages[0].content[0].text"),
    ];
    let unsupported = [
        (json!({ "tools": [{ "type": "custom" }] }), "tools[0].type"),
        (json!({ "use_beam_search": true }), "use_beam_search"),
        (json!({ "documents": [{ "text": "a" }] }), "documents"),
        (json!({ "regex": "a", "continue_final_message": true }), "regex"),
        (json!({ "functions": [{ "name": "f" }] }), "functions"),
        (json!({ "regex": "a", "grammar": "start: \"a\"" }), "grammar"),
        (json!({ "echo": true }), "echo"),
        (json!({ "best_of": 3 }), "best_of"),
        (json!({ "typical_p": 0.5 }), "typical_p"),
        (message(json!({ "role": "user", "content": [{ "type": "image_url" }] })), "messages[0].content[0]"),
    ];
    for (code, cases) in [(InvalidRequest, &invalid[..]), (UnsupportedParameter, &unsupported)] {
        for (more, field) in cases {
            let error = complete(&engine, Endpoint::Chat, ask("hi", more.clone())).await.unwrap_err();
            assert!(
                error.code == code && error.param.as_deref() == Some(field) && error.message.starts_with(field),
                "{more}: {error}"
            );
        }
    }
    for prompt in [json!(null), json!(""), json!([]), json!([352]), json!([1, "a"]), json!([[1], []]), json!(7)] {
        let error = complete(&engine, Endpoint::Text, json!({ "prompt": prompt })).await.unwrap_err();
        assert!(error.code == InvalidRequest && error.param.unwrap().starts_with("prompt"), "{prompt}");
    }
    let harmless = json!({ "novel": {}, "user": "u", "tools": [], "response_format": { "type": "text" }, "typical_p": 1.0, "stop": null });
    assert_eq!(
        chat(&engine, ask("hi", harmless)).await["choices"],
        chat(&engine, ask("hi", json!({}))).await["choices"]
    );
}

#[tokio::test]
async fn other_spellings_of_a_request_give_the_same_answer() {
    let engine = tiny(Route::Cpu).await;
    let parts = json!([{ "type": "text", "text": "the " }, { "type": "text", "text": "cat" }]);
    let plain = chat(&engine, ask("", json!({ "messages": [{ "role": "system", "content": "the cat" }] }))).await;
    let other = json!({ "messages": [{ "role": "developer", "content": parts }], "max_tokens": 99, "max_completion_tokens": 8 });
    assert_eq!(chat(&engine, ask("", other)).await["choices"], plain["choices"]);

    let raw = async |prompt: Value| {
        let body = ask("", json!({ "prompt": prompt, "n": 2, "temperature": 1, "seed": 4 }));
        let reply = complete(&engine, Endpoint::Text, body).await.unwrap();
        assert!(list(&reply["choices"]).iter().zip(0..).all(|(choice, index)| choice["index"] == index));
        list(&reply["choices"]).iter().map(|choice| choice["logprobs"].clone()).collect::<Vec<_>>()
    };
    let alone = [raw(json!("the cat")).await, raw(json!("a hat")).await];
    assert_ne!(alone[0][0], alone[0][1], "choices draw from streams of their own");
    assert_eq!(raw(json!(engine.tokenize("the cat"))).await, alone[0]);
    assert_eq!(raw(json!(["the cat", "a hat"])).await, alone.concat());
    assert_eq!(raw(json!([engine.tokenize("the cat"), engine.tokenize("a hat")])).await, alone.concat());
}

#[tokio::test]
async fn replies_have_openais_shape() {
    let engine = tiny(Route::Cpu).await;
    let ended =
        chat(&engine, ask("hi", json!({ "ignore_eos": false, "logit_bias": { END_OF_TURN.to_string(): 100 } }))).await;
    let message = json!({ "role": "assistant", "content": "", "refusal": null });
    let choice = json!({ "index": 0, "message": message, "logprobs": { "content": [], "refusal": null }, "finish_reason": "stop" });
    assert_eq!(
        (&ended["choices"], &ended["object"], &ended["usage"]["completion_tokens"]),
        (&json!([choice]), &json!("chat.completion"), &json!(0))
    );
    assert_eq!(ended["system_fingerprint"], "samebit-2");

    let legacy =
        complete(&engine, Endpoint::Text, json!({ "prompt": "the", "logprobs": 0, "seed": 3, "ignore_eos": true }))
            .await
            .unwrap();
    let logprobs = &legacy["choices"][0]["logprobs"];
    assert_eq!((&legacy["usage"]["completion_tokens"], &legacy["timings"]["predicted_n"]), (&json!(16), &json!(16)));
    for (index, entry) in entries(&legacy).iter().enumerate() {
        let (token, logprob) = (entry["token"].as_str().unwrap(), entry["logprob"].as_f64().unwrap());
        assert_eq!((&logprobs["tokens"][index], &logprobs["token_logprobs"][index]), (&json!(token), &json!(logprob)));
        assert_eq!(logprobs["top_logprobs"][index], json!({ token: logprob }));
        let through_text: f64 = entry["logprob"].to_string().parse().unwrap();
        assert_eq!(f64::from(through_text as f32).to_bits(), logprob.to_bits());
    }
    assert!(
        list(&logprobs["text_offset"]).is_sorted_by_key(Value::as_u64) && list(&logprobs["text_offset"]).len() == 16
    );

    for include_usage in [false, true] {
        let all = chunks(
            &engine,
            Endpoint::Chat,
            ask("hi", json!({ "max_tokens": 0, "stream_options": { "include_usage": include_usage } })),
        )
        .await;
        assert_eq!(
            (&all[0]["choices"][0]["delta"]["role"], &all[1]["choices"][0]["finish_reason"]),
            (&json!("assistant"), &json!("length"))
        );
        assert!(all.iter().all(|chunk| chunk["id"] == all[0]["id"] && chunk.get("usage").is_some() == include_usage));
        assert_eq!(all.len(), 2 + usize::from(include_usage));
        assert!(
            !include_usage
                || all[1]["usage"].is_null() && all[2]["choices"] == json!([]) && all[2]["usage"]["prompt_tokens"] != 0
        );
    }
}

#[tokio::test]
async fn the_joined_stream_equals_the_whole_reply() {
    let (engine, mut random) = (tiny(Route::Cpu).await, Random::new(1));
    // The bytes of these characters are tokens of their own, so answers are full of whole and broken ones.
    let favoured =
        ["é", "€", "🙂", "a", "b", " ", "\n", "<think>", "</think>"].into_iter().flat_map(|text| engine.tokenize(text));
    let bias: Value = favoured.map(|id| (id.to_string(), json!(9))).collect();
    let (mut stopped, mut multi_byte, mut reasoned) = (0, 0, 0);
    for seed in 0..400 {
        let endpoint = ENDPOINTS[seed % 2];
        let piece = |random: &mut Random| ["a", "b", " ", "é", "\u{fffd}", "\n", "</", "think>"][random.below(8)];
        let stops: Vec<String> =
            (0..random.below(5)).map(|_| (0..=1 + random.below(3)).map(|_| piece(&mut random)).collect()).collect();
        let thinking = [json!(null), json!(true), json!(false)][seed % 3].clone();
        let body = json!({
            "temperature": 1.5, "seed": seed, "logit_bias": bias, "stop": stops, "max_tokens": random.below(50),
            "n": 1 + random.below(2), "ignore_eos": false, "logprobs": seed % 5 > 0, "cache_prompt": false,
            "chat_template_kwargs": { "enable_thinking": thinking }, "stream_options": { "include_usage": true },
        });
        let whole = complete(&engine, endpoint, ask("hi", body.clone())).await.unwrap();
        let all = chunks(&engine, endpoint, ask("hi", body)).await;
        assert_eq!(all.last().unwrap()["usage"], whole["usage"]);

        for choice in list(&whole["choices"]) {
            let own: Vec<_> =
                all.iter().map(|chunk| &chunk["choices"][0]).filter(|part| part["index"] == choice["index"]).collect();
            let text = |value: &Value, pointer: &str| {
                value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
            };
            for (streamed, complete) in [
                ("/text", "/text"),
                ("/delta/content", "/message/content"),
                ("/delta/reasoning_content", "/message/reasoning_content"),
            ] {
                assert_eq!(
                    own.iter().map(|part| text(part, streamed)).collect::<String>(),
                    text(choice, complete),
                    "seed {seed}"
                );
                assert!(!stops.iter().any(|stop| text(choice, complete).contains(stop)), "seed {seed}");
                multi_byte += usize::from(text(choice, complete).contains('é'));
            }
            for (key, expected) in
                choice["logprobs"].as_object().into_iter().flatten().filter(|(_, value)| value.is_array())
            {
                let joined: Value =
                    own.iter().filter_map(|part| part["logprobs"][key].as_array()).flatten().cloned().collect();
                assert_eq!(joined, *expected, "seed {seed}, {key}");
            }
            let (last, earlier) = own.split_last().unwrap();
            assert!(
                last["finish_reason"] == choice["finish_reason"]
                    && earlier.iter().all(|part| part["finish_reason"].is_null())
            );
            stopped += usize::from(choice["finish_reason"] == "stop");
            reasoned += usize::from(choice["message"]["reasoning_content"].is_string());
        }
    }
    assert!(stopped > 30 && multi_byte > 30 && reasoned > 30, "{stopped}, {multi_byte}, {reasoned}");
}

#[tokio::test]
async fn reasoning_is_split_off_and_has_logprobs() {
    for route in ROUTES {
        let engine = tiny(route).await;
        let letter = |text| engine.tokenize(text)[0];
        // Falling biases, and a penalty that is larger than their steps, spell out the tokens in order.
        let forced = async |tokens: &[u32], enable_thinking: Value| {
            let bias: Value =
                tokens.iter().zip(0..).map(|(id, place)| (id.to_string(), json!(100 - 20 * place))).collect();
            let more = json!({ "logit_bias": bias, "repeat_penalty": 100, "repeat_last_n": tokens.len() - 1, "max_tokens": tokens.len() });
            let messages = json!([{ "role": "user", "content": "hi" }]);
            let reply = chat(
                &engine,
                with(
                    ask("", more),
                    json!({ "messages": messages, "chat_template_kwargs": { "enable_thinking": enable_thinking } }),
                ),
            )
            .await;
            assert_eq!(ids(&reply), tokens);
            let message = &reply["choices"][0]["message"];
            json!([
                message["reasoning_content"],
                message["content"],
                reply["usage"]["completion_tokens_details"]["reasoning_tokens"]
            ])
        };
        assert_eq!(forced(&[THINK, letter("x"), END_THINK, letter("z")], json!(null)).await, json!(["x", "z", 3]));
        assert_eq!(forced(&[letter("x"), END_THINK, letter("z")], json!(true)).await, json!(["x", "z", 2]));
        assert_eq!(
            forced(&[letter("x"), letter("z")], json!(true)).await,
            json!(["xz", "", 2]),
            "the limit cuts the block"
        );
        assert_eq!(forced(&[letter("x"), letter("z")], json!(false)).await, json!([null, "xz", 0]));
    }
}

#[tokio::test]
async fn a_prompt_must_leave_room_in_the_context() {
    for route in ROUTES {
        let engine = load(&model("tiny"), route, |options| options.context_length = Some(70)).await;
        let run = async |length| {
            complete(&engine, Endpoint::Text, ask("", json!({ "prompt": vec![9; length], "max_tokens": 99 }))).await
        };
        for length in [70, 71] {
            let error = run(length).await.unwrap_err();
            assert!(
                error.code == ContextLengthExceeded
                    && error.message.contains(&format!("has {length} tokens, and the context of 70"))
            );
        }
        for (length, room) in [(69, 1), (60, 10)] {
            let reply = run(length).await.unwrap();
            assert_eq!((ids(&reply).len(), &reply["choices"][0]["finish_reason"]), (room, &json!("length")));
        }
    }
}

#[tokio::test]
async fn every_id_that_the_files_name_ends_an_answer_and_bos_comes_once() {
    let folder = Folder::tiny()
        .edit_json("generation_config.json", |json| json["eos_token_id"] = json!([2, 77]))
        .edit_json("tokenizer_config.json", |json| json["add_bos_token"] = json!(true));
    let (engine, without_bos) = (load(folder.path(), Route::Cpu, |_| {}).await, tiny(Route::Cpu).await);
    for (id, reason) in [(0, "stop"), (2, "stop"), (77, "stop"), (78, "length")] {
        let reply =
            chat(&engine, ask("hi", json!({ "ignore_eos": false, "logit_bias": { id.to_string(): 100 } }))).await;
        assert_eq!(reply["choices"][0]["finish_reason"], reason, "{id}");
    }
    let expected = complete(&without_bos, Endpoint::Text, ask("<|endoftext|>the", json!({}))).await.unwrap();
    for prompt in ["the", "<|endoftext|>the"] {
        assert_eq!(
            complete(&engine, Endpoint::Text, ask(prompt, json!({}))).await.unwrap()["choices"],
            expected["choices"]
        );
    }
    let bare = complete(&engine, Endpoint::Text, ask("the", json!({ "add_special_tokens": false }))).await.unwrap();
    assert_eq!(
        bare["choices"],
        complete(&without_bos, Endpoint::Text, ask("the", json!({}))).await.unwrap()["choices"]
    );
    assert_eq!(
        chat(&engine, ask("the", json!({}))).await["choices"],
        chat(&without_bos, ask("the", json!({}))).await["choices"]
    );
}

#[tokio::test]
async fn a_whole_reply_has_a_bound_on_its_logprobs() {
    let engine = tiny(Route::Cpu).await;
    let vast = ask("hi", json!({ "n": 128, "max_tokens": 200, "top_logprobs": 20 }));
    let error = complete(&engine, Endpoint::Chat, vast).await.unwrap_err();
    assert!(error.code == InvalidRequest && error.message.contains("stream it"), "{error}");
    assert_eq!(ids(&chat(&engine, ask("hi", json!({}))).await).len(), 8);
}

#[tokio::test]
async fn a_huge_prompt_is_refused_by_its_size_and_offsets_count_held_back_text() {
    let engine = tiny(Route::Cpu).await;
    for endpoint in ENDPOINTS {
        let error = complete(&engine, endpoint, ask(&"the".repeat(400_000), json!({}))).await.unwrap_err();
        assert!(error.code == ContextLengthExceeded && error.message.contains("has at least"), "{error}");
    }
    let bias = json!({ engine.tokenize("d")[0].to_string(): 100 });
    let held = ask("hi", json!({ "max_tokens": 5, "logit_bias": bias, "stop": "ddd#" }));
    let reply = complete(&engine, Endpoint::Text, held).await.unwrap();
    assert_eq!(reply["choices"][0]["logprobs"]["text_offset"], json!([0, 1, 2, 3, 4]));
}
