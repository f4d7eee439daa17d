#![no_main]

use samebit::request::{Endpoint, Request, normalize, parse_body};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(body) = parse_body(bytes).map(normalize) {
        for endpoint in [Endpoint::Chat, Endpoint::Text] {
            _ = Request::parse(endpoint, &body, 352);
        }
    }
});
