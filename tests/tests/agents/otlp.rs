//! The OTLP export, as OpenTelemetry's own reader sees it.

use intutic_tests::{Api, Host, Process, TestNet, Turn, tools};
use serde_json::Value;

const JOB: (&str, &str) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
const APP: (&str, &str) = ("11112222333344445555666677778888", "aaaabbbbccccdddd");

fn spans(net: &TestNet, collector: &Host) -> Vec<Value> {
    let exports = collector.requests().into_iter().enumerate();
    let files = exports.map(|(n, export)| net.write(&format!("export{n}"), export.body));
    let reader = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/sdk/read_otlp.py");
    let read = Process::run(net.command(tools::sdk_python()).args(["-B", reader]).args(files));
    serde_json::from_str(&read.stdout).unwrap_or_else(|_| panic!("{read}"))
}

#[test]
fn spans_have_the_gen_ai_attributes_and_the_caller_s_trace() {
    TestNet::run(|net| {
        let collector = net.host("otel.example.com").start();
        let _provider = net.provider([Turn::bash("ls"), Turn::bash("sudo id")]);
        let request = serde_json::json!({"model": "traced", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]});
        let lines = [
            "probe agent".to_owned(),
            net.asking(&[&format!("traceparent: 00-{}-{}-01", APP.0, APP.1)], &request),
            "env".to_owned(),
        ];
        let mut intutic = net.intutic();
        intutic
            .env("TRACEPARENT", format!("00-{}-{}-01", JOB.0, JOB.1))
            .envs([("CI", "true"), ("BUILD_URL", "https://ci.example.com/7")])
            .env("INTUTIC_OTLP_HEADERS", "x-team=blue%20sky");
        let flags = ["--otlp", "https://otel.example.com", "--autonomy", "autopilot"];
        let (run, printed) = net.sandbox_lines_through(&mut intutic, &flags, "inspected", &lines);
        assert!(!printed[2].stdout.contains("x-team") && !run.stderr.contains("exported"), "{run}");
        assert!(!run.events().iter().any(|event| event.to_string().contains(APP.0)));
        let export = &collector.requests()[0];
        assert_eq!((&*export.target, export.header("x-team")), ("/v1/traces", Some("blue sky")));

        let spans = spans(net, &collector);
        let named = |name: &str| Vec::from_iter(spans.iter().filter(|span| span["name"] == name));
        let (session, turns, calls) = (
            named("invoke_agent sh")[0],
            named("chat claude-sonnet-4-5"),
            named("execute_tool Bash"),
        );
        assert!(
            session["trace"] == JOB.0
                && session["parent"] == JOB.1
                && session["service.name"] == "intutic",
            "{session}"
        );
        assert_eq!(session["intutic.grade"], "inspected");
        let predicate = run.predicate();
        for span in &spans {
            assert!(span["user.name"] == "root" && span["host.name"] == predicate["machine"]);
            assert_eq!(span["intutic.ci_job"], "https://ci.example.com/7");
        }
        let processes = run.events_of("exec").len();
        assert_eq!((spans.len(), turns.len(), calls.len()), (7 + processes, 2, 3));
        for ((turn, call), logged) in turns.iter().zip(&calls).zip(run.events_of("llm")) {
            assert!(
                turn["trace"] == JOB.0
                    && turn["parent"] == session["id"]
                    && call["parent"] == turn["id"],
                "{turn} {call}"
            );
            assert!(
                session["start"].as_u64() < turn["start"].as_u64()
                    && turn["start"].as_u64() < turn["end"].as_u64()
            );
            for (key, value) in [
                ("operation.name", &"chat".into()),
                ("provider.name", &"anthropic".into()),
                ("request.model", &logged["model"]),
                ("usage.input_tokens", &logged["input_tokens"]),
                ("usage.output_tokens", &logged["output_tokens"]),
                ("conversation.id", &run.predicate()["session"]),
            ] {
                assert!(
                    !value.is_null() && turn[format!("gen_ai.{key}")] == *value,
                    "{key} of {turn}"
                );
            }
        }
        assert!(
            calls[1]["status"] == 2
                && calls[1]["intutic.rule"] == "commands.deny.sudo"
                && calls[0]["status"] == 0
        );
        assert_eq!(turns[1]["events"][0]["intutic.detector_id"], "command_gate");
        let traced = named("chat traced")[0];
        assert!(traced["trace"] == APP.0 && traced["parent"] == APP.1, "{traced}");
    });
}

#[test]
fn vertex_is_named_and_reasoning_counts_as_output() {
    TestNet::run(|net| {
        let (collector, host) = (net.host("otel.example.com").start(), "aiplatform.googleapis.com");
        let _provider =
            net.provider_at(host, &[Api::GeminiInteractions], |_, _, _| Turn::text("Hi."));
        let url = format!("https://{host}/v1beta1/projects/p/locations/global/interactions");
        let flags = ["--otlp", "https://otel.example.com", "--allow", host];
        let run =
            net.sandbox(&flags, &["probe", "http", &url, "-d", r#"{"model":"m","input":"Hi."}"#]);

        let logged = &run.events_of("llm")[0];
        assert_eq!([&logged["output_tokens"], &logged["reasoning_tokens"]], [1, 7]);
        let spans = spans(net, &collector);
        let span = spans.iter().find(|span| span["name"] == "generate_content m").unwrap();
        assert_eq!(span["gen_ai.provider.name"], "gcp.vertex_ai");
        assert_eq!(span["gen_ai.usage.output_tokens"], 8);
    });
}

/// Were any request to wait for an export, these would take hours.
#[test]
fn a_collector_that_never_answers_holds_up_nothing_and_the_loss_is_told() {
    TestNet::run(|net| {
        let _collector = net.host("otel.example.com").serve(|_| std::future::pending());
        let _host = net.host("docs.example.com").without_recording_requests().start();
        let flags = ["--otlp", "https://otel.example.com", "--allow", "docs.example.com"];
        let run = net.sandbox(
            &flags,
            &["probe", "http", "https://docs.example.com/", "--keep-alive", "--repeat", "6000"],
        );
        run.assert_attested("inspected");
        assert_eq!(run.events_of("http").len(), 6000);
        assert!(
            run.status.success() && run.stderr.contains("6002 spans may not have been exported"),
            "{}",
            run.stderr
        );
    });
}

#[test]
fn a_request_s_span_is_below_its_process_and_that_below_its_call() {
    TestNet::run(|net| {
        let collector = net.host("otel.example.com").start();
        let _host = net.host("docs.example.com").start();
        net.write("Makefile", "fetch:\n\tcurl -s https://docs.example.com/guide; exit 3");
        let _provider = net.provider([Turn::bash("make fetch")]);
        let flags = ["--otlp", "https://otel.example.com", "--allow", "docs.example.com"];
        let run = net.sandbox(&flags, &["probe", "agent"]);
        assert!(!run.stderr.contains("exported"), "{run}");

        let spans = spans(net, &collector);
        let parent = |span: &&Value| spans.iter().find(|own| own["id"] == span["parent"]);
        let request = spans.iter().find(|span| span["url.path"] == "/guide");
        let mut chain = Vec::from_iter(std::iter::successors(request, parent));
        chain.retain(|span| {
            !span["name"].as_str().unwrap().ends_with("sh") || span["process.pid"].is_null()
        });
        assert_eq!(
            Vec::from_iter(chain.iter().map(|span| &span["name"])),
            [
                "GET",
                "process curl",
                "process make",
                "execute_tool Bash",
                "chat claude-sonnet-4-5",
                "invoke_agent probe"
            ]
        );
        assert!(
            chain[2]["process.command_line"] == "make fetch" && chain[2]["process.exit.code"] == 2,
            "{}",
            chain[2]
        );
        let processes = spans.iter().filter(|span| span["process.pid"].is_u64());
        assert_eq!(processes.count(), run.events_of("exec").len());
    });
}
