#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    tenon::model::fuzz::run_onnx(file);
});
