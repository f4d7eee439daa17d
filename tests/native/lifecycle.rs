//! Cancelling, queueing and the prompt cache: none of them may change a bit.

use crate::support::*;
use futures_util::future::join_all;
use samebit::{Endpoint, Engine, ErrorCode, Route};
use serde_json::{Value, json};

/// So long that it cannot end by itself while a test waits.
fn endless() -> Value {
    ask("the hat", json!({ "stream": true, "max_tokens": null, "n": 128 }))
}

#[tokio::test]
async fn after_a_cancel_at_any_point_the_next_answer_has_a_fresh_engines_bits() {
    let text = "it is raining in the north, 12; ".repeat(3);
    let next = ask(
        &format!("{text}the cat"),
        json!({ "temperature": 0.8, "seed": 9, "repeat_penalty": 1.2, "top_logprobs": 3 }),
    );
    let expected = chat(&tiny(Route::Cpu).await, next.clone()).await;
    for route in ROUTES {
        let engine = load(&model("tiny"), route, |options| options.testing.batch = Some(4)).await;
        for point in (0..30).step_by(rounds(3, 1)) {
            let doomed = ask(
                &format!("{text}a hat"),
                json!({ "stream": true, "max_tokens": 200, "cache_prompt": point % 2 == 0 }),
            );
            let (mut doomed, submits) = (engine.create(Endpoint::Chat, doomed).unwrap(), engine.counters().submits);
            doomed.start().unwrap();
            match route {
                Route::Gpu => until(|| engine.counters().submits >= submits + point).await,
                _ => std::thread::sleep(std::time::Duration::from_micros(40 * point)),
            }
            drop(doomed);
            assert_eq!(chat(&engine, next.clone()).await["choices"], expected["choices"], "{route:?}, point {point}");
        }
    }
}

#[tokio::test]
async fn a_cancel_stops_a_prefill_between_batches() {
    let engine = load(&model("tiny"), Route::Gpu, |options| options.testing.batch = Some(1)).await;
    let before = engine.counters().submits;
    let mut long = engine.create(Endpoint::Text, json!({ "prompt": vec![9; 500] })).unwrap();
    long.start().unwrap();
    until(|| engine.counters().submits > before).await;
    drop(long);
    until(|| engine.pending() == 0).await;
    assert!(engine.counters().submits - before < 400);
}

#[tokio::test]
async fn the_next_turn_reuses_the_cache_with_the_same_bits() {
    for route in ROUTES {
        let engine = tiny(route).await;
        let first = chat(&engine, ask("the cat sat on the mat", json!({}))).await;
        let turns = [("user", "the cat sat on the mat"), ("assistant", "hat"), ("user", "and?")];
        let second =
            ask("", json!({ "messages": turns.map(|(role, content)| json!({ "role": role, "content": content })) }));
        let (warm, again) = (chat(&engine, second.clone()).await, chat(&engine, second.clone()).await);
        let cold = chat(&engine, with(second, json!({ "cache_prompt": false }))).await;

        let prompt_tokens = |reply: &Value| reply["usage"]["prompt_tokens"].as_u64().unwrap();
        assert_eq!([&first, &warm, &again, &cold].map(cached), [0, prompt_tokens(&first), prompt_tokens(&warm) - 1, 0]);
        assert_eq!(warm["timings"]["prompt_n"], prompt_tokens(&warm) - cached(&warm));
        assert!(warm["choices"] == cold["choices"] && again["choices"] == cold["choices"]);
    }
}

#[tokio::test]
async fn concurrent_calls_equal_their_solo_results() {
    let requests: Vec<_> =
        (0..12).map(|seed| ask(&"the cat ".repeat(seed % 5 + 1), json!({ "temperature": 1, "seed": seed }))).collect();
    let solo = tiny(Route::Cpu).await;
    for route in ROUTES {
        let engine = tiny(route).await;
        for (reply, request) in
            join_all(requests.iter().map(|request| chat(&engine, request.clone()))).await.iter().zip(&requests)
        {
            assert_eq!(reply["choices"], chat(&solo, request.clone()).await["choices"]);
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_up_nobody_and_loses_nothing() {
    for route in ROUTES {
        let engine = load(&model("tiny"), route, |options| options.max_queue = Some(2)).await;
        let long = ask("the cat", json!({ "max_tokens": 100, "temperature": 1, "seed": 2, "presence_penalty": 1 }));
        let expected = chat(&engine, long.clone()).await;

        let _never_read: Vec<_> = (0..5).map(|_| engine.create(Endpoint::Chat, endless()).unwrap()).collect();
        assert_eq!(engine.pending(), 0);
        let mut neglected = engine.create(Endpoint::Chat, long).unwrap();
        neglected.start().unwrap();
        assert_eq!(ids(&chat(&engine, ask("another", json!({}))).await).len(), 8);
        // It steps aside once it is far enough ahead of its reader.
        until(|| engine.pending() == 0).await;
        assert_eq!(neglected.whole().await.unwrap()["choices"], expected["choices"]);
    }
}

/// A request that keeps the engine busy with prefill alone, which no unread output can pause.
fn occupy(engine: &Engine) -> samebit::Result<samebit::Completion> {
    let prompts = vec![vec![9; 500]; 30];
    let mut completion =
        engine.create(Endpoint::Text, json!({ "prompt": prompts, "max_tokens": 1, "cache_prompt": false }))?;
    completion.start().map(|()| completion)
}

#[tokio::test]
async fn the_queue_has_a_bound_and_a_cancel_frees_a_place() {
    let engine = load(&model("tiny"), Route::Gpu, |options| options.max_queue = Some(2)).await;
    let (running, waiting) = (occupy(&engine).unwrap(), occupy(&engine).unwrap());
    assert_eq!(occupy(&engine).err().unwrap().code, ErrorCode::QueueFull);
    drop(waiting);
    until(|| engine.pending() == 1).await;
    let mut admitted = engine.create(Endpoint::Chat, ask("hi", json!({}))).unwrap();
    admitted.start().unwrap();
    drop(running);
    assert_eq!(ids(&admitted.whole().await.unwrap()).len(), 8);
}

#[tokio::test]
async fn disposing_ends_running_and_later_requests() {
    let engine = tiny(Route::Cpu).await;
    let mut running = engine.create(Endpoint::Chat, endless()).unwrap();
    running.next_chunks().await.unwrap();
    engine.dispose();
    engine.dispose();
    assert_eq!(running.whole().await.unwrap_err().code, ErrorCode::Disposed);
    assert_eq!(complete(&engine, Endpoint::Chat, ask("hi", json!({}))).await.unwrap_err().code, ErrorCode::Disposed);
}

#[tokio::test]
async fn lagging_readers_do_not_make_each_other_start_over_again_and_again() {
    let engine = load(&model("tiny"), Route::Gpu, |options| {
        options.testing.batch = Some(1);
        // There is room for only one of the two, so each takes the other's pages.
        options.context_length = Some(448);
        options.cache_tokens = Some(448);
    })
    .await;
    let start =
        |token: u32| engine.create(Endpoint::Text, ask("", json!({ "prompt": [token], "max_tokens": 400 }))).unwrap();
    let (mut streams, before) = ([start(5), start(6)], engine.counters().submits);
    streams.iter_mut().for_each(|stream| stream.start().unwrap());
    let mut open = true;
    while std::mem::take(&mut open) {
        for stream in &mut streams {
            until(|| engine.pending() == 0).await;
            open |= !stream.next_chunks().await.unwrap().is_empty();
        }
    }
    // With a batch of one, a submit is a token computed. A fixed read-ahead would compute over 5,000.
    let computed = engine.counters().submits - before;
    assert!((800..2400).contains(&computed), "{computed}");
}

#[tokio::test]
async fn a_reader_that_fell_behind_once_does_not_wait_for_later_requests() {
    let engine = tiny(Route::Cpu).await;
    let mut late = engine.create(Endpoint::Chat, ask("the cat", json!({ "max_tokens": 100 }))).unwrap();
    late.start().unwrap();
    until(|| engine.pending() == 0).await;
    let mut later = occupy(&engine).unwrap();
    assert_eq!(ids(&late.whole().await.unwrap()).len(), 100);
    assert_eq!(engine.pending(), 1, "the later request is still running");
    later.whole().await.unwrap();
}
