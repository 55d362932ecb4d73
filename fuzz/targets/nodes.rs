#![no_main]

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    tenon::model::fuzz::run_node(choices);
});
