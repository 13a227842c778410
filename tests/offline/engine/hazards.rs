//! Components that no compiler would make, each aimed at one guard of the sandbox; and the cache of compiled code.

use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;
use std::time::Duration;

use wasched_sandbox::{CompileLimits, FailureKind, LoadError, Sandbox, Settings, Setup};

use crate::handmade::{MEMORY, scorer};
use crate::scene::SANDBOX;
use crate::support::{Files, assert_contains};

/// How a component fares that runs `code` while it is being instantiated.
fn start_with(code: &str) -> Result<(), FailureKind> {
    let wasm = scorer(&format!("{MEMORY} (table 1 funcref) (func $start {code}) (start $start)"), "");
    let mut setup = Setup::default();
    setup.budget.fuel = 20_000_000;
    SANDBOX.load(&wasm, CompileLimits::default()).unwrap().validate(&setup).map(drop).map_err(|failure| failure.kind)
}

#[test]
fn code_that_runs_at_instantiation_is_under_the_same_budget() {
    let out_of_fuel = Err(FailureKind::OutOfFuel(20_000_000));
    assert_eq!(start_with(""), Ok(()));
    assert_eq!(start_with("(loop (br 0))"), out_of_fuel);
    assert_eq!(start_with("(return_call $start)"), out_of_fuel);
    assert_eq!(start_with("(loop (drop (memory.grow (i32.const 0))) (br 0))"), out_of_fuel);
    let fill = "(drop (memory.grow (i32.const 1000))) (memory.fill (i32.const 0) (i32.const 1) (i32.const 60000000))";
    assert_eq!(start_with(fill), out_of_fuel);
}

#[test]
fn memory_and_tables_grow_to_their_limits_and_no_further() {
    assert_eq!(start_with("(drop (memory.grow (i32.const 1023)))"), Ok(()));
    let refused = Err(FailureKind::OutOfMemory { wanted: 1025 << 16, limit: 64 << 20 });
    assert_eq!(start_with("(drop (memory.grow (i32.const 1024)))"), refused);
    assert_eq!(start_with("(drop (table.grow (ref.null func) (i32.const 19999)))"), Ok(()));
    assert!(matches!(
        start_with("(drop (table.grow (ref.null func) (i32.const 20000)))"),
        Err(FailureKind::Violation(_))
    ));
}

#[test]
fn not_a_number_has_the_same_bits_on_every_processor() {
    let zero = "(f32.load (i32.const 0))";
    let check = format!(
        "(if (i32.ne (i32.reinterpret_f32 (f32.div {zero} {zero})) (i32.const 0x7fc00000)) (then unreachable))"
    );
    assert_eq!(start_with(&check), Ok(()));
}

#[test]
fn components_beyond_the_limits_are_refused_when_loaded() {
    let relaxed = "(func (param v128) (result v128) (i32x4.relaxed_trunc_f32x4_s (local.get 0)))";
    let many = format!("(core module $empty (func)) {}", "(core instance (instantiate $empty))".repeat(40));
    let cases = [
        (scorer(r#"(memory (export "memory") 65536)"#, ""), "memory"),
        (scorer(MEMORY, r#"(core instance (instantiate $code (with "drop" (instance $drop))))"#), "memories"),
        (scorer(&format!("{MEMORY} (table 100000 funcref)"), ""), "table"),
        (scorer(MEMORY, &many), "instances"),
        (scorer(MEMORY, "(core module (memory i64 1))"), "64"),
        (scorer(&format!("{MEMORY} {relaxed}"), ""), "relaxed SIMD"),
        (
            scorer(MEMORY, r#"(import "example:files/read@1.0.0" (instance (export "open" (func))))"#),
            "example:files/read",
        ),
    ];
    for (wasm, expected) in cases {
        let Err(LoadError::Invalid(why)) = SANDBOX.load(&wasm, CompileLimits::default()) else {
            panic!("{expected} must be refused")
        };
        assert_contains(&why, expected);
    }
}

#[test]
fn a_declared_memory_above_the_budget_fails_validation() {
    let plugin = SANDBOX.load(&scorer(r#"(memory (export "memory") 2048)"#, ""), CompileLimits::default()).unwrap();
    assert!(matches!(plugin.validate(&Setup::default()).unwrap_err().kind, FailureKind::OutOfMemory { .. }));
}

#[test]
fn a_small_component_that_is_costly_to_compile_kills_only_the_compiler() {
    // Each level instantiates the one below twice.
    let doubling = |inner, _| format!("(component {inner} (instance (instantiate 0)) (instance (instantiate 0)))");
    let bomb = (0..40).fold("(component (core module) (core instance (instantiate 0)))".to_owned(), doubling);
    let wasm = wat::parse_str(bomb).unwrap();
    assert!(wasm.len() < 2000);
    let limits = CompileLimits { memory: 128 << 20, cpu_time: Duration::from_secs(2), when_idle: false };
    assert_eq!(SANDBOX.load(&wasm, limits).unwrap_err(), LoadError::TooCostly(limits));
    SANDBOX.load(&scorer(MEMORY, ""), CompileLimits::default()).unwrap();
}

#[test]
fn compiled_code_is_cached_privately_and_only_trusted_while_whole() {
    static WARNINGS: Mutex<String> = Mutex::new(String::new());
    let files = Files::new();
    let wasm = scorer(MEMORY, "");
    let directory = files.path("cache");
    let sandbox = |compiler: &str| {
        let warn = |text: &str| WARNINGS.lock().unwrap().push_str(text);
        Sandbox::new(Settings {
            cache_dir: Some(directory.clone()),
            program: compiler.into(),
            warn,
            ..Settings::default()
        })
        .unwrap()
    };
    let load_without_compiler = || sandbox("/nonexistent").load(&wasm, CompileLimits::default()).map(drop);
    let set_mode = |mode| std::fs::set_permissions(&directory, std::fs::Permissions::from_mode(mode)).unwrap();

    sandbox(env!("CARGO_BIN_EXE_wasched")).load(&wasm, CompileLimits::default()).unwrap();
    assert_eq!(std::fs::metadata(&directory).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(load_without_compiler(), Ok(()));

    set_mode(0o777);
    assert!(!sandbox("/nonexistent").has_private_cache());
    assert_contains(&WARNINGS.lock().unwrap(), "others can write to it");
    assert!(load_without_compiler().is_err());
    set_mode(0o700);

    let file = std::fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    let mut artifact = std::fs::read(&file).unwrap();
    artifact[5000] ^= 1;
    std::fs::write(&file, artifact).unwrap();
    assert!(load_without_compiler().is_err());
    sandbox(env!("CARGO_BIN_EXE_wasched")).load(&wasm, CompileLimits::default()).unwrap();
    assert_eq!(load_without_compiler(), Ok(()));
}
