//! Rules for tests: small ones in the text format, and real ones through `asc`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Process, TestNet, tools};

/// A module whose `evaluate` has this body, in which `$at` and `$length` are its context.
pub fn module(imports: &str, items: &str, body: &str) -> Vec<u8> {
    let text = format!(
        r#"(module {imports} (memory (export "memory") 8) {items}
            (func (export "allocate") (param i32) (result i32) (i32.const 65536))
            (func (export "evaluate") (param $at i32) (param $length i32) (result i32) {body}))"#
    );
    wat::parse_str(text).expect("valid WebAssembly text")
}

/// A pair of exports, such as `reason_ptr` and `reason_len`, for `text` at the address `at`.
pub fn exported_text(name: &str, at: u32, text: &str) -> String {
    format!(
        r#"{} (func (export "{name}_ptr") (result i32) (i32.const {at}))
           (func (export "{name}_len") (result i32) (i32.const {}))"#,
        data(at, text),
        text.len()
    )
}

pub fn data(at: u32, text: &str) -> String {
    let escaped = String::from_iter(text.bytes().map(|byte| format!("\\{byte:02x}")));
    format!(r#"(data (i32.const {at}) "{escaped}")"#)
}

/// A rule that gives `verdict` if `needle` is anywhere in these `fields`, or with none in any.
pub fn finding(fields: &str, needle: &str, verdict: i32, reason: &str) -> Vec<u8> {
    let items = [
        data(0, needle),
        exported_text("reason", 1024, reason),
        exported_text("fields", 2048, fields),
    ];
    let body = format!(
        "(local $matched i32)
        (loop $next
          (if (i32.eq (local.get $matched) (i32.const {})) (then (return (i32.const {verdict}))))
          (if (i32.ge_u (local.get $matched) (local.get $length)) (then (return (i32.const 0))))
          (if (i32.eq (i32.load8_u (i32.add (local.get $at) (local.get $matched)))
                      (i32.load8_u (local.get $matched)))
            (then (local.set $matched (i32.add (local.get $matched) (i32.const 1))))
            (else (local.set $matched (i32.const 0))
                  (local.set $at (i32.add (local.get $at) (i32.const 1)))
                  (local.set $length (i32.sub (local.get $length) (i32.const 1)))))
          (br $next))
        unreachable",
        needle.len()
    );
    module("", &items.concat(), &body)
}

fn starter() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../wasm-starter")
}

pub fn starter_rule() -> String {
    fs::read_to_string(starter().join("assembly/rule.ts")).expect("the starter's rule")
}

/// Compiles the starter as its `npm run build` does, with any other `rule` in place of its own.
pub fn compile(net: &TestNet, rule: Option<&str>, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir_in(net.scratch()).expect("a writable scratch folder");
    let parts = ["assembly", "asconfig.json"].map(|part| starter().join(part));
    Process::run(net.command("cp").arg("-r").args(parts).arg(folder.path())).assert_exit(0);
    if let Some(rule) = rule {
        fs::write(folder.path().join("assembly/rule.ts"), rule).expect("a writable folder");
    }
    let asc = tools::asc();
    let packages = Path::new(&asc).ancestors().nth(2).expect("its node_modules");
    std::os::unix::fs::symlink(packages, folder.path().join("node_modules")).expect("a link");
    let mut build = net.command(tools::node());
    build
        .current_dir(&folder)
        .args([&asc, "assembly/rule.ts", "--outFile", "rule.wasm"])
        .args(flags);
    Process::run(&mut build).assert_exit(0);
    fs::read(folder.path().join("rule.wasm")).expect("the compiled rule")
}
