//! A lost GPU does not lose the answer.

use crate::support::*;
use samebit::exact::Random;
use samebit::{Endpoint, Engine, EngineEvent, ErrorCode, EventHandler, Route};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

async fn on_gpu(path: &str) -> (Engine, Arc<Mutex<Vec<String>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let record = events.clone();
    let handler = EventHandler::new(move |event| {
        record.lock().unwrap().push(match event {
            EngineEvent::Recovered { info } => format!("{:?}", info.route),
            EngineEvent::GpuLost { .. } => "lost".to_owned(),
            other => other.to_string(),
        })
    });
    (load(path, Route::Gpu, |options| options.on_event = Some(handler)).await, events)
}

/// The logprobs of a stream whose GPU is destroyed after each of `losses` tokens.
async fn disturbed(engine: &Engine, body: &Value, mut losses: &[usize]) -> Vec<Value> {
    let mut stream = engine.create(Endpoint::Text, with(body.clone(), json!({ "stream": true }))).unwrap();
    let mut all = Vec::new();
    loop {
        if losses.first().is_some_and(|&after| all.len() >= after) {
            losses = &losses[1..];
            engine.lose_gpu();
        }
        let chunks = stream.next_chunks().await.unwrap();
        if chunks.is_empty() {
            return all;
        }
        all.extend(chunks.iter().filter_map(|chunk| chunk["choices"][0]["logprobs"]["content"].get(0).cloned()));
    }
}

#[tokio::test]
async fn the_answer_and_the_queue_go_on_with_the_same_bits_and_the_third_loss_ends_on_the_cpu() {
    let mut random = Random::new(7);
    // Gemma 4 has sliding windows, shared caches and a stored table.
    for (name, sampling) in
        [("tiny", json!({})), ("gemma4", json!({ "temperature": 1, "seed": 3, "frequency_penalty": 0.1 }))]
    {
        let body = with(ask("the cat sat on the hat", json!({ "max_tokens": 220 })), sampling);
        let expected =
            complete(&load(&model(name), Route::Cpu, |_| {}).await, Endpoint::Text, body.clone()).await.unwrap();
        let (engine, events) = on_gpu(&model(name)).await;
        let mut queued = engine.create(Endpoint::Text, with(body.clone(), json!({ "max_tokens": 5 }))).unwrap();
        // A stream runs at most 32 tokens ahead of its reader, so each loss falls within the answer.
        let losses = [0, 45 + random.below(5), 130 + random.below(10)];
        let (answer, queued) = tokio::join!(disturbed(&engine, &body, &losses), queued.whole());
        assert_eq!(answer, entries(&expected));
        assert_eq!(entries(&queued.unwrap()), &entries(&expected)[..5]);
        assert_eq!(*events.lock().unwrap(), ["lost", "Gpu", "lost", "Gpu", "lost", "Cpu"]);
        assert!(engine.info().route == Route::Cpu && engine.info().reason.contains("lost 3 times"));
    }
}

#[tokio::test]
async fn weights_that_have_changed_are_refused_until_they_are_back() {
    let folder = Folder::tiny();
    let ((engine, _), request) = (on_gpu(folder.path()).await, ask("the cat", json!({})));
    let before = chat(&engine, request.clone()).await;
    let folder = folder.edit_tensor("model.norm.weight", |values| values[0][0] ^= 1);
    engine.lose_gpu();
    let error = complete(&engine, Endpoint::Chat, request.clone()).await.unwrap_err();
    assert!(error.code == ErrorCode::GpuFailed && error.message.contains("changed"), "{error}");
    let _folder = folder.edit_tensor("model.norm.weight", |values| values[0][0] ^= 1);
    assert_eq!(chat(&engine, request).await["choices"], before["choices"]);
}
