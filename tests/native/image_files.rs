//! Decoding, resizing and tiling, held to Pillow and to Transformers' processors.

use crate::pinned::unpinned;
use crate::support::*;
use crate::vision::{data_url, picture};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use samebit::exact::Random;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh64::xxh64;

fn bytes(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}

/// The real models'.
fn settings(kind: &str, is_low: bool) -> Vec<u8> {
    let (merge, processor) = match kind {
        "smolvlm" => (4, json!({ "size": { "longest_edge": 2048 }, "max_image_size": { "longest_edge": 512 } })),
        "gemma4" => (3, json!({})),
        _ => (2, json!({})),
    };
    json!({ "kind": kind, "patch": 16, "merge": merge, "is_low": is_low, "processor": processor }).to_string().into()
}

/// A PNG file that claims this size, and has no pixels.
pub fn png_header(width: u32, height: u32) -> Vec<u8> {
    let header = [b"IHDR", &width.to_be_bytes()[..], &height.to_be_bytes(), &[8, 2, 0, 0, 0]].concat();
    let step = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    let crc = !header.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    [b"\x89PNG\r\n\x1a\n\0\0\0\x0d", &header[..], &crc.to_be_bytes(), b"\0\0\0\x09IDAT"].concat()
}

#[test]
fn files_as_cameras_save_them_show_pillows_pixels_and_have_the_pinned_ones() {
    let mut digests = Vec::new();
    for case in list(&fixture("image-files.json")) {
        let name = case["name"].as_str().unwrap();
        let (width, height, rgb) = samebit_images::pixels(&bytes(&case["file"])).unwrap();
        assert_eq!(json!([width, height]), case["size"], "{name}");
        assert!(rgb == bytes(&case["rgb"]), "{name}");
        digests.push((name.to_owned(), xxh64(&rgb, 0)));
    }
    let lines = unpinned(include_str!("../fixtures/digests/images.txt"), &digests);
    assert!(lines.is_empty(), "these are not the pinned pixels:\n{}", lines.join("\n"));
}

#[test]
fn files_that_are_cut_anywhere_are_refused_or_have_all_their_pixels() {
    for case in list(&fixture("image-files.json")) {
        let file = bytes(&case["file"]);
        let whole = samebit_images::pixels(&file).unwrap();
        for length in 0..file.len() {
            if let Ok(found) = samebit_images::pixels(&file[..length]) {
                assert!(found == whole, "{} at {length} of {}", case["name"], file.len());
            }
        }
    }
}

#[test]
fn files_with_a_changed_byte_do_not_panic() {
    let mut random = Random::new(1);
    for case in list(&fixture("image-files.json")) {
        for _ in 0..rounds(100, 3000) {
            let mut file = bytes(&case["file"]);
            let place = random.below(file.len());
            file[place] ^= 1 << random.below(8);
            if let Ok((width, height, rgb)) = samebit_images::pixels(&file) {
                assert_eq!(rgb.len(), 3 * width * height);
            }
        }
    }
}

#[test]
fn each_tiling_has_transformers_tiles_and_text() {
    for case in list(&fixture("transformers-tilings.json")["layouts"]) {
        let [width, height] = [0, 1].map(|side| case["size"][side].as_u64().unwrap() as u32);
        let settings = settings(case["kind"].as_str().unwrap(), case["is_low"] == true);
        let layout = samebit_images::lay_out(&settings, data_url(&png_header(width, height)).as_bytes()).unwrap();
        let layout: Value = serde_json::from_slice(&layout).unwrap();
        // The fixture has each run of placeholders as its length, in brackets.
        let pieces = case["text"].as_str().unwrap().split(['[', ']']).enumerate();
        let spelt = |(index, piece): (usize, &str)| match index % 2 {
            0 => piece.to_owned(),
            _ => layout["token"].as_str().unwrap().repeat(piece.parse().unwrap()),
        };
        assert_eq!(layout["tiles"], case["tiles"], "{case}");
        assert!(layout["text"] == pieces.map(spelt).collect::<String>(), "{case}");
    }
}

#[test]
fn each_filter_gives_pillows_bytes() {
    let expected = &fixture("transformers-tilings.json")["pixels"];
    for kind in ["smolvlm", "gemma4", "lfm2"] {
        let tiles = samebit_images::cut(&settings(kind, false), picture("scene-203x91.png").as_bytes()).unwrap();
        assert_eq!(Sha256::digest(tiles)[..], from_hex(&expected[kind]), "{kind}");
    }
}

#[test]
fn a_processors_setting_that_cannot_be_honoured_is_named() {
    for (key, value) in
        [("image_mean", json!([0.5, null, 0.5])), ("rescale_factor", json!("1")), ("resample", json!(0))]
    {
        let settings =
            json!({ "kind": "gemma4", "patch": 16, "merge": 3, "is_low": true, "processor": { key: value } });
        let url = data_url(&png_header(90, 90));
        let failure = samebit_images::lay_out(settings.to_string().as_bytes(), url.as_bytes()).unwrap_err();
        assert!(failure.message.contains(key), "{}", failure.message);
    }
}
