#![no_main]

use samebit::request::{EmbeddingRequest, Endpoint, Request, normalize, parse_body};
use samebit::text::{CallSyntax, Thinking};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(body) = parse_body(bytes).map(normalize) else { return };
    _ = EmbeddingRequest::parse(body.body(), 352, 64);
    for request in [Endpoint::Chat, Endpoint::Text].iter().flat_map(|&endpoint| Request::parse(endpoint, &body, 352)) {
        for syntax in [CallSyntax::TAGGED, CallSyntax::GEMMA] {
            _ = request.constraint.grammar(Thinking::Never, &syntax);
        }
    }
});
