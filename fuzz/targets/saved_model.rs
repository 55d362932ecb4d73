#![no_main]

libfuzzer_sys::fuzz_target!(|files: &[u8]| {
    tenon::model::fuzz::run_saved_model(files);
});
