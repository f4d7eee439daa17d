#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok((width, height, rgb)) = samebit_images::pixels(file) {
        assert_eq!(rgb.len(), 3 * width * height);
    }
});
