#![no_main]

libfuzzer_sys::fuzz_target!(|program: &[u8]| {
    tenon::binding::fuzz::run_program(program);
});
