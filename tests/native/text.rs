//! Templates and answers as text.

use samebit::exact::Random;
use samebit::text::{AnswerDecoder, Date, Delta, Tags, Template, Thinking};
use serde_json::json;

#[test]
fn templates_have_transformers_additions() {
    let render = |source: &str| {
        let variables = json!({ "x": { "b": ["é<", 1.5, null, true], "a": {} } });
        Template::new(source)
            .unwrap()
            .render(variables.as_object().unwrap(), Date::parse("2026-01-02").unwrap())
            .unwrap()
    };
    assert_eq!(render("{{ x | tojson }}"), r#"{"b": ["é<", 1.5, null, true], "a": {}}"#);
    let compact = render("{{ x | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}");
    assert_eq!(compact, r#"{"a":{},"b":["\u00e9<",1.5,null,true]}"#);
    assert_eq!(render("{{ x.b[:2] | tojson(indent=1) }}"), "[\n \"é<\",\n 1.5\n]");
    assert_eq!(render("  {% generation %}\n{{ strftime_now('%d %b %Y') }} {%- endgeneration -%} !"), "02 Jan 2026!");
}

/// Feeds `pieces` until a stop, and returns the joined text and whether it stopped.
fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, stops: &[String], thinking: Thinking) -> (Delta, bool) {
    let (mut decoder, mut deltas) = (AnswerDecoder::new(stops, thinking), Vec::new());
    let stopped = pieces.into_iter().any(|piece| {
        let (delta, stopped) = decoder.push_bytes(piece);
        deltas.push(delta);
        stopped
    });
    deltas.push(decoder.finish());
    let reasoning = deltas.iter().map(|delta| &*delta.reasoning).collect();
    (Delta { reasoning, content: deltas.iter().map(|delta| &*delta.content).collect(), ..Delta::default() }, stopped)
}

#[test]
fn stop_strings_match_across_pieces_and_the_earliest_wins() {
    let mut random = Random::new(2);
    let alphabet: [&[u8]; 7] = [b"a", b"b", b"ab", "é".as_bytes(), "🙂".as_bytes(), b"\xff", b"\xf0\x9f"];
    for _ in 0..5000 {
        let mut text =
            |most| (0..=random.below(most)).flat_map(|_| alphabet[random.below(7)]).copied().collect::<Vec<u8>>();
        let stops = [text(4), text(3)].map(|stop| String::from_utf8_lossy(&stop).into_owned());
        let (bytes, size) = ([text(30), b".".to_vec()].concat(), 1 + random.below(5));

        // The same, worked out on all the text that has arrived after each piece.
        let first_match = (size..bytes.len() + size).step_by(size).find_map(|end| {
            let arrived = &bytes[..end.min(bytes.len())];
            let is_unfinished = |start: &usize| {
                str::from_utf8(&arrived[*start..]).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
            };
            let text =
                String::from_utf8_lossy(&arrived[..(0..arrived.len()).find(is_unfinished).unwrap_or(arrived.len())]);
            stops.iter().filter_map(|stop| text.find(stop)).min().map(|start| text[..start].to_owned())
        });
        let (found, stopped) = decode(bytes.chunks(size), &stops, Thinking::Never);
        assert_eq!(stopped, first_match.is_some());
        assert_eq!(
            found.content,
            first_match.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned()),
            "{stops:?}"
        );
    }
}

#[test]
fn only_what_could_still_be_a_stop_or_a_character_is_held_back() {
    let mut decoder = AnswerDecoder::new(&["3 4".to_owned()], Thinking::Never);
    let shown =
        [&b"1 2 3"[..], b" ", b"5 \xe2\x82", b"\xac 3", b"\xf0\x9f"].map(|piece| decoder.push_bytes(piece).0.content);
    assert_eq!(shown, ["1 2 ", "", "3 5 ", "€ ", ""]);
    assert_eq!(decoder.finish().content, "3", "half a character at the end is dropped");
}

#[test]
fn reasoning_splits_the_same_wherever_the_text_is_cut() {
    for (thinking, text, reasoning, content) in [
        (
            Thinking::Possible(Tags::THINK),
            "\n<think>\nlet é\n\nbe </thin k>\n</think>\n\nso </think> é\n",
            "let é\n\nbe </thin k>",
            "so </think> é\n",
        ),
        (Thinking::Possible(Tags::THINK), "<think>\n\n</think>\n\nplain", "", "plain"),
        (Thinking::Possible(Tags::THINK), " <thinking> and <think>", "", " <thinking> and <think>"),
        (Thinking::Possible(Tags::THINK), " <thi", "", " <thi"),
        (Thinking::Opened(Tags::THINK), "first</think>second", "first", "second"),
        (Thinking::Opened(Tags::THINK), "cut at </thi", "cut at </thi", ""),
        (Thinking::Possible(Tags::CHANNEL), "<|channel>thought\nhm <think>\n<channel|>so", "hm <think>", "so"),
        (Thinking::Closed(Tags::CHANNEL), "a <b<channel|> c<|channel>thought <chan", "", "a <b c <chan"),
        (Thinking::Never, "<think>a</think>b", "", "<think>a</think>b"),
    ] {
        for size in 1..=text.len() {
            let (found, _) = decode(text.as_bytes().chunks(size), &[], thinking);
            assert_eq!((&*found.reasoning, &*found.content), (reasoning, content), "{text:?} in pieces of {size}");
        }
    }
}
