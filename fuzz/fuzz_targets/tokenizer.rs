#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    samebit_fuzz::in_folder("/tokenizer.json", input);
    samebit_fuzz::in_folder("/tokenizer_config.json", input);
});
