//! Rules that the real AssemblyScript compiler has built.

use intutic_tests::messages::history;
use intutic_tests::{TestNet, Turn, wasm};
use serde_json::{Value, json};

/// As rules are written for other hosts: it takes the whole context through a general JSON parser,
/// collects its garbage, and leaves allocation to the runtime's own `__new`.
const GENERAL: &str = r#"
import { JSON } from "assemblyscript-json/assembly";
export function evaluate(pointer: usize, length: i32): i32 {
  trace("evaluating");
  const bytes = new Uint8Array(length);
  memory.copy(bytes.dataStart, pointer, length);
  const context = <JSON.Obj>JSON.parse(bytes);
  if (context.getFloat("budget_remaining_usd")!.valueOf() <= 0) return 1;
  const calls = context.getArr("tool_calls")!.valueOf();
  for (let i = 0; i < calls.length; i++) {
    if ((<JSON.Obj>calls[i]).get("arguments")!.toString().includes("apt install")) return 1;
  }
  return 0;
}"#;

const MANIFESTS: &str = r#"
import { ALLOW, block, Context, readFile, reads, reask } from "./intutic";
export { allocate, fields_len, fields_ptr, reason_len, reason_ptr } from "./intutic";
reads("new_calls");
export function evaluate(pointer: usize, length: i32): i32 {
  const context = new Context(pointer, length);
  const calls = context.new_calls;
  if (calls.length === 0) return ALLOW;
  const command = calls[0].get("arguments").get("command").text;
  if (command.startsWith("echo")) return reask(command);
  if (command === "pwd") return context.risk_tier.length;
  const manifest = readFile(command.split(" ").pop());
  return manifest !== null && manifest.includes("privileged") ? block("privileged") : ALLOW;
}"#;

fn conversation(steps: &[(&str, &str)]) -> Value {
    let steps = steps.iter().map(|(command, output)| ("Bash", *command, *output));
    history("Ship it.", &Vec::from_iter(steps))
}

#[test]
fn the_starters_rule_blocks_an_untested_deploy_at_high_risk_and_nothing_else() {
    TestNet::run(|net| {
        net.write(".intutic/wasm/deploy.wasm", wasm::compile(net, None, &[]));
        let _provider = net.provider(vec![Turn::bash("git push"); 200]);
        let names = Vec::from_iter((0..100).map(|n| format!("ls folder{n}")));
        let padding = Vec::from_iter(names.iter().map(|name| (&**name, "")));
        let tested = [&[("pytest", "1 passed in 1s")], &padding[..]].concat();
        for (tier, steps, is_blocked) in
            [("high", &padding, true), ("high", &tested, false), ("medium", &padding, false)]
        {
            // With a rule of its own, the SOP takes the built-in one out of the way.
            net.write(
                ".intutic/sops/a.md",
                format!("---\nrisk_tier: {tier}\nrequires_before: Read -> Write\n---"),
            );
            let mut shell = net.shell(&[]);
            let mut request = conversation(steps);
            request["messages"][0]["content"] = format!("{tier} {is_blocked}").into();
            let asked = shell.ask(&[], &request);
            match is_blocked {
                true => {
                    _ = asked
                        .assert("200 TOOL_DENIED local:deploy.wasm")
                        .assert_says("must be tested")
                }
                false => asked.assert_quiet(),
            }
            shell.finish();
        }
    });
}

#[test]
fn a_rule_for_another_host_keeps_up_with_a_long_conversation() {
    TestNet::run(|net| {
        let rule =
            wasm::compile(net, Some(GENERAL), &["--runtime", "incremental", "--exportRuntime"]);
        net.write(".intutic/wasm/general.wasm", rule);
        let script = [vec![Turn::bash("ls"); 301], vec![Turn::bash("apt install x")]].concat();
        let _provider = net.provider(script);
        let commands =
            Vec::from_iter((0..301).map(|n| format!("echo {n} {}", "\"é\" word\n".repeat(100))));
        let steps = Vec::from_iter(commands.iter().map(|command| (&**command, "")));
        let tools = json!(Vec::from_iter((0..30).map(
            |n| json!({"name": format!("t{n}"), "description": "Does things. ".repeat(200)})
        )));
        let mut shell = net.shell(&[]);
        for (count, answer) in [(300, "200"), (301, "200 TOOL_DENIED local:general.wasm")] {
            let mut request = conversation(&steps[..count]);
            request["tools"] = tools.clone();
            shell.ask(&[], &request).assert(answer);
        }
        shell.finish();
    });
}

#[test]
fn the_starters_library_reads_arguments_and_manifests_and_fails_closed() {
    TestNet::run(|net| {
        net.write(".intutic/wasm/m.wasm", wasm::compile(net, Some(MANIFESTS), &[]));
        net.write("plain.yaml", "replicas: 1");
        net.write("root.yaml", "privileged: true");
        let _biller = net.biller();
        let mut shell = net.shell(&[]);
        for (arguments, text) in [
            (r#"{"command":"lint plain.yaml"}"#, "tool_use"),
            (r#"{"command":"lint absent.yaml"}"#, "tool_use"),
            (
                r#"{ "n" : [1, {"command": "}"}, true] , "command" : "lint root.yaml" }"#,
                "m.wasm): privileged.",
            ),
            (r#"{"command":"echo \u00e9\ud83d\ude00 \/\\x"}"#, r"m.wasm): echo é😀 /\\x."),
            (r#"{"command":"lint /etc/other.yaml"}"#, "/etc/other.yaml cannot be read (code -2)"),
            (r#"{"command":"pwd"}"#, "add risk_tier to reads()"),
        ] {
            let mut request = conversation(&[]);
            let call =
                format!(r#"{{"type":"tool_use","id":"t","name":"Bash","input":{arguments}}}"#);
            request["metadata"]["reply"] =
                format!(r#"{{"content":[{call}],"stop_reason":"tool_use"}}"#).into();
            shell.ask(&[], &request).assert_says(text);
        }
        shell.finish();
    });
}
