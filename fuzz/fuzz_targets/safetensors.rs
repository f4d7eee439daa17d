#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| samebit_fuzz::in_folder("/model.safetensors", input));
